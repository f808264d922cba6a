from platevision.reports.page import KeyFigure, Page

AWKWARD = '<b id="loud">$x^{</b> "$'


def test_a_page_shows_users_text_as_text_and_needs_no_other_file(browser):
    page = Page(AWKWARD, AWKWARD)
    page.key_figures(KeyFigure(AWKWARD, "1"))
    page.table([AWKWARD, "mm"], [[AWKWARD, "-1.5"]])
    with page.chart(AWKWARD) as (plot,):
        plot.semilogy([1, 1000])
        plot.set_title(AWKWARD)
    assert "10" in [label.get_text() for label in plot.get_yticklabels()]

    tab, requests = browser.new_page(), []
    tab.on("request", lambda request: requests.append(request.url))
    tab.set_content(page.html())
    assert tab.locator("#loud").count() == 0
    assert tab.inner_text("h1") == tab.inner_text("td") == tab.get_attribute("img", "alt") == AWKWARD
    assert tab.inner_text("td.figure") == "-1.5"
    assert tab.evaluate("document.images[0].naturalWidth") > 1000
    assert all(url.startswith("data:") for url in requests)
