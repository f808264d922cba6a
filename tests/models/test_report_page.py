import warnings

from platevision.reports.page import KeyFigure, Page

AWKWARD = '<b id="loud">$x^{</b> "$'
CHINESE = "铁水重量与废钢重量之比"


def test_a_page_shows_users_text_as_text_and_needs_no_other_file(browser):
    page = Page(AWKWARD, AWKWARD)
    page.key_figures(KeyFigure(AWKWARD, "1"))
    page.table([AWKWARD, "mm"], [[AWKWARD, "-1.5"]])
    with warnings.catch_warnings(action="error"), page.chart(AWKWARD) as (plot,):
        plot.semilogy([1, 1000])
        plot.set(title=AWKWARD, xlabel="a\x0bcontrol character", xlim=(0, 1))
        plot.set_yticks([50], [CHINESE], minor=True)
    assert "10" in [label.get_text() for label in plot.get_yticklabels()]

    tab, requests = browser.new_page(), []
    tab.on("request", lambda request: requests.append(request.url))
    tab.set_content(page.html())
    assert tab.locator("#loud").count() == 0
    assert tab.inner_text("h1") == tab.inner_text("td") == tab.get_attribute("img", "alt") == AWKWARD
    assert tab.inner_text("td.figure") == "-1.5"
    assert tab.evaluate("document.images[0].naturalWidth") > 900
    assert all(url.startswith("data:") for url in requests)

    tab.goto(tab.get_attribute("img", "src"))
    assert {AWKWARD, CHINESE, "a control character"} <= set(tab.locator("text").all_text_contents())
    # Chinese letters are as wide as the font is high, and the layout must have left room for that.
    label = tab.get_by_text(CHINESE)
    assert label.evaluate("text => text.x.baseVal[0].value / parseFloat(getComputedStyle(text).fontSize)") > len(
        CHINESE
    )
