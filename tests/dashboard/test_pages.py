"""The pages in Chromium: against the running demo, and against a service that the test upsets."""

import asyncio
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from playwright.sync_api import expect

from platevision.core.frame_feed import FrameFeed
from platevision.edge.dashboard.config import DashboardConfig
from platevision.edge.dashboard.logins import Logins
from platevision.simulator.level2 import connect, slab_request
from tests.dashboard.visits import PASSWORD, address_of, fill_login, opened
from tests.demo.test_demo import running_demo
from tests.service import plant

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=1000 * plant.PATIENCE_S)


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def go_to(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def assert_fits(page):
    for width in (1920, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.querySelectorAll('.scroll')].every((e) => e.scrollWidth <= e.clientWidth)")
    assert not re.search(r"\b(NaN|undefined|null|false)\b", page.locator("body").inner_text())


def test_a_newcomer_tours_the_demo_while_its_usual_port_is_taken(browser, tmp_path):
    with ExitStack() as exits:
        with suppress(OSError):  # then someone else has taken it
            exits.enter_context(socket.create_server(("127.0.0.1", DashboardConfig().port)))
        demo = exits.enter_context(running_demo(tmp_path))
        address = next(line for line in demo.stdout if line.startswith("Dashboard:")).split()[1]
        password = demo.stdout.readline().split()[-1]
        page = exits.enter_context(opened(browser, address))
        for visit in (see_live, see_a_piece, follow_addresses, see_trends_and_proof, choose_periods):
            visit(page)
        change_the_mode(page, password)
        release_the_model(page)
        demo.send_signal(signal.SIGTERM)
        assert demo.wait() == 130
        expect(page.locator("#contact")).to_contain_text("No answer from the service")


def see_live(page):
    expect(page.get_by_text("Simulated mill")).to_be_visible()
    for stand in ("Roughing", "Finishing"):
        expect(panel(page, f"{stand} camera").locator(".picture:not(.old) img")).to_be_visible()
    expect(panel(page, "Latest plate").locator(".chart .edge")).to_have_count(2)
    expect(page.get_by_text("Height Dh_b")).to_be_visible()
    assert_fits(page)


def see_a_piece(page):
    go_to(page, "Piece")
    expect(page.get_by_text("Choose a piece from the list.")).to_be_visible()
    page.get_by_label("Piece id, or a part of it").fill("00001")
    expect(panel(page, "Find a piece").get_by_role("link").first).to_have_text("S00001")
    page.get_by_label("Piece id, or a part of it").fill("s00001")
    expect(panel(page, "Find a piece").get_by_role("link")).to_have_text(["S00001"])
    panel(page, "Find a piece").get_by_role("link").click()
    expect(page.get_by_role("heading", name="S00001")).to_be_visible()
    expect(panel(page, "Contours").locator(".chart .edge")).to_have_count(4)
    expect(panel(page, "Contours").locator(".chart .band")).to_have_count(2)
    expect(panel(page, "Frames").get_by_text("Calibration")).to_have_count(4)
    expect(panel(page, "Frames").locator("img").first).to_have_js_property("naturalWidth", 1224)
    piece = page.request.get(page.url.split("#")[0] + "api/pieces/1").json()
    contour_mm, width_mm = (piece["ends"]["head"]["intermediate"][name] for name in ("contour_mm", "width_mm"))
    drawn = (
        panel(page, "Contours").locator(".chart .edge").first.evaluate("e => e.getBBox().height / e.getBBox().width")
    )
    # A nearly square end is under a pixel high, and is drawn to a tenth of one.
    assert drawn == pytest.approx(max(contour_mm) / (width_mm - 50), rel=0.03, abs=3e-4)
    assert_fits(page)
    page.get_by_label("From, date").fill("2200-01-01")
    expect(page.get_by_text("No piece matches.")).to_be_visible()


def follow_addresses(page):
    for address, words in (
        ("piece/s00002", "S00002"),
        ("piece/1", "no piece with the id 1."),
        ("piece/S00001?row=2", "This S00001 is not in the history."),
        ("piece/100%", "no piece with the id 100%."),
        ("piece", "Choose a piece"),
    ):
        page.goto(f"{page.url.split('#')[0]}#{address}")
        expect(page.locator(".with-list > .stack")).to_contain_text(words, use_inner_text=True)
        expect(page.locator("h1")).to_have_count(int(words == "S00002"))


def choose_periods(page):
    page.get_by_label("From, date").fill("2001-02-03")
    page.get_by_label("Until, date").fill("2001-02-03")
    page.reload()
    expect(page.locator(".period")).to_have_text("Slabs announced from 2001-02-03 00:00 until 2001-02-04 00:00")
    expect(panel(page, "The saving")).to_contain_text("No slab was announced in this period")
    expect(page.get_by_text("Choose another period.")).to_be_visible()
    page.get_by_role("button", name="7 days").click()
    page.reload()
    expect(page.get_by_role("button", name="7 days")).to_have_attribute("aria-pressed", "true")
    page.get_by_label("From, time").fill("06:00")
    expect(page.get_by_text('"From" needs a whole date.')).to_be_visible()
    expect(panel(page, "The saving")).to_be_hidden()


def see_trends_and_proof(page):
    go_to(page, "Trends")
    for title in ("Crop area", "Crop weight", "Prediction error", "Symmetry"):
        expect(panel(page, title).locator("circle").first).to_be_visible()
    assert_fits(page)
    go_to(page, "Proof")
    expect(page.get_by_text("Too few plates to tell")).to_be_visible()
    assert_fits(page)


def change_the_mode(page, password):
    go_to(page, "Control")
    page.get_by_role("button", name="Shadow").dblclick()
    page.get_by_role("button", name="Confirm").dblclick()
    fill_login(page, "demo", "a wrong password")
    expect(page.get_by_text("The name or the password is wrong.")).to_be_visible()
    fill_login(page, "demo", password)
    expect(page.locator("#state")).to_contain_text("Shadow")
    expect(panel(page, "Log of changes")).to_contain_text("Set the mode to shadowdemo (dashboard)")
    expect(panel(page, "Log of changes").get_by_text("demo (dashboard)")).to_have_count(1)
    assert_fits(page)


def release_the_model(page):
    expect(panel(page, "Model")).to_contain_text("a person chose this model")
    page.get_by_role("button", name="Release").click()
    page.get_by_role("button", name="Confirm").click()
    expect(panel(page, "Model")).to_contain_text("promotes those that are better")
    expect(page.get_by_role("button", name="Release")).to_have_count(0)
    expect(panel(page, "Log of changes")).to_contain_text("Released model")
    assert_fits(page)


def test_text_stays_text_and_nothing_stale_looks_live(browser, mill, client):
    async def announce():
        order = plant.MILL.order(np.random.default_rng(0), MARKUP)
        async with connect(mill.port()) as level2:
            await level2.request(slab_request(MARKUP, order.slab, order.broadsiding))

    frame, feed = plant.film([], "roughing")[0], FrameFeed(mill.folder / "feed")
    plant.wait_for(lambda: client.get("live").json()["health"] == "normal", "the camera")
    with ThreadPoolExecutor() as thread:  # playwright runs an event loop in this one
        thread.submit(asyncio.run, announce()).result()
    with opened(browser, address_of(mill)) as page:
        expect(panel(page, "Next settings").get_by_role("heading", name=MARKUP)).to_be_visible()
        expect(panel(page, "Next settings")).to_contain_text("Offered, valid for")
        expect(page.get_by_text("No picture yet")).to_be_visible()
        plant.wait_for(lambda: feed.send(frame) or page.locator(".picture:not(.old)").count(), "a live picture")
        expect(page.locator(".picture.old")).to_contain_text("Not live: this picture is")

        mill.process.send_signal(signal.SIGSTOP)
        try:
            expect(page.locator("#contact")).to_contain_text("Nothing on this page is live")
            expect(page.locator("#state")).to_have_css("opacity", "0.4")
        finally:
            mill.process.send_signal(signal.SIGCONT)
        expect(page.locator("#contact")).to_be_hidden()

        expect(panel(page, "Next settings").locator(".chart .main")).to_have_count(1)
        client.post("session", json={"name": "pulpit", "password": PASSWORD}).raise_for_status()
        client.post("mode", json={"mode": "shadow"}).raise_for_status()
        expect(panel(page, "Latest settings")).to_contain_text("Withdrawn")
        expect(panel(page, "Latest settings")).not_to_contain_text("Expected saving")
        expect(panel(page, "Latest settings").locator(".chart .main")).to_have_count(0)

        panel(page, "Pieces").get_by_role("link", name=MARKUP).click()
        expect(page.get_by_text("No camera has seen this piece.")).to_be_visible()
        expect(panel(page, "Settings")).to_contain_text("The advice was withdrawn")
        expect(page.locator("main")).not_to_contain_text(re.compile("Recommended|Proposed"))
        assert page.locator("img").count() == 0
        assert_fits(page)


def test_an_empty_mill_shows_its_alarm_and_how_to_set_a_login(browser, tmp_path):
    config = plant.write_config(tmp_path, mode="advisory", learning=False)
    with plant.ServiceProcess(config) as service, opened(browser, address_of(service)) as page:
        for name, words in (
            ("Live", "No slab has been announced yet."),
            ("Piece", "The history holds no piece yet."),
            ("Trends", "No end was refused."),
            ("Proof", "Set hold_out_share"),
        ):
            go_to(page, name)
            expect(page.get_by_text(words)).to_be_visible()
            assert_fits(page)
        alarm = page.locator(".alarm", has_text="No model is active")
        expect(alarm).to_contain_text("Switch learning on")
        alarm.get_by_role("button", name="Acknowledge").click()
        expect(page.locator("#login")).to_contain_text("platevision login set")
        Logins(tmp_path / "data").set("pulpit", PASSWORD)
        fill_login(page, "pulpit", PASSWORD)
        expect(alarm).to_contain_text("Acknowledged by pulpit")
        go_to(page, "Control")
        expect(panel(page, "Model")).to_contain_text("Learning is off")
        expect(panel(page, "Log of changes")).to_contain_text("Acknowledged the alarm: no model is active")
