"""The pages in Chromium: against the running demo, and against a service that the test upsets."""

import asyncio
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from playwright.sync_api import expect

from platevision.core.frame_feed import FrameFeed
from platevision.edge.dashboard.config import DashboardConfig
from platevision.edge.dashboard.logins import Logins
from platevision.simulator.level2 import connect, slab_request
from tests.dashboard.visits import PASSWORD, address_of, fill_login, opened, shared_dashboard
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
        for visit in (see_live, see_a_piece, follow_addresses, see_the_learning, see_trends_and_proof, choose_periods):
            visit(page)
        see_predicted_widths(page, address)
        change_the_mode(page, password)
        release_the_model(page)
        demo.send_signal(signal.SIGTERM)
        assert demo.wait() == 130
        expect(page.locator("#contact")).to_contain_text("No answer from the service")


def see_live(page):
    expect(page.get_by_text("Simulated mill")).to_be_visible()
    for stand in ("Roughing", "Finishing"):
        expect(panel(page, f"{stand} camera").locator(".picture:not(.old) img")).to_be_visible()
    expect(panel(page, "Latest plate").locator(".chart .edge")).to_have_count(3)
    expect(panel(page, "Latest plate")).to_contain_text(re.compile(r"finished \d{4}-"))
    for name in ("Height Dh_s", "Height Dh_b"):
        expect(page.get_by_text(name)).to_be_visible()
    expect(page.locator(".caption", has_text=re.compile(r"(Head|Tail): [\d.]+ mm wide")).first).to_be_visible()
    assert_fits(page)

    def with_a_crowded_row(route):
        live = route.fetch().json()
        live["pieces"][0] |= {"off_width": True, "stage": "finishing", "outcome": "simulated_model", "followed": None}
        route.fulfill(json=live)

    page.route(re.compile("/api/live"), with_a_crowded_row)
    expect(panel(page, "Pieces")).to_contain_text("Off width")
    assert_fits(page)
    page.unroute_all(behavior="wait")


def see_the_learning(page):
    go_to(page, "Learning")
    for part in ("ends", "sides"):
        expect(panel(page, f"How sure it is: the {part}").locator(".interval-bar").first).to_be_visible()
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
    expect(panel(page, "Sizing settings").locator(".chart .applied")).to_have_count(1)
    expect(panel(page, "Frames").get_by_text("Calibration")).to_have_count(4)
    expect(panel(page, "Frames").locator("img").first).to_have_js_property("naturalWidth", 1224)
    piece = page.request.get(page.url.split("#")[0] + "api/pieces/1").json()
    whole, plate = panel(page, "The finished plate"), piece["plates"]["finishing"]
    expect(whole).to_contain_text(f"{plate['hot']['length_mm']:,.0f} ±")
    expect(whole).to_contain_text("It makes its order.")
    expect(whole.locator(".top-view .cut")).to_have_count(1 + len(piece["order"]["further_lengths_mm"]))
    expect(whole.locator(".chart .edge")).to_have_count(2)
    assert page.request.get(page.url.split("/#")[0] + plate["picture"]).headers["content-type"] == "image/jpeg"
    contour_mm, width_mm = (piece["ends"]["head"]["intermediate"][name] for name in ("contour_mm", "width_mm"))
    drawn = (
        panel(page, "Contours").locator(".chart .edge").first.evaluate("e => e.getBBox().height / e.getBBox().width")
    )
    # A nearly square end is under a pixel high, and is drawn to a tenth of one.
    assert drawn == pytest.approx(max(contour_mm) / (width_mm - 50), rel=0.03, abs=3e-4)
    assert_fits(page)
    page.get_by_label("From, date").fill("2200-01-01")
    expect(page.get_by_text("No piece matches.")).to_be_visible()


def see_predicted_widths(page, address):
    listed = page.request.get(f"{address}api/pieces").json()["pieces"]
    pieces = (page.request.get(f"{address}api/pieces/{each['id']}").json() for each in listed)
    page.goto(f"{address}#piece/{next(each['piece_id'] for each in pieces if each['width_prediction_error_mm'])}")
    expect(panel(page, "Widths").locator(".chart :is(.other, .band, .predicted, .edge)")).to_have_count(4)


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
    of_sides = ("Side loss", "Width prediction error", "Yield", "Width error", "Camber")
    for title in ("Crop area", "Crop weight", "Prediction error", "Symmetry", *of_sides):
        expect(panel(page, title).locator("circle").first).to_be_visible()
    assert_fits(page)
    go_to(page, "Proof")
    for title in ("The saving", "At the ends", "At the sides", "Allowances"):
        expect(panel(page, title)).to_contain_text("Too few plates to tell")
    for label, start in (("CSV", "\ufefffamily,grade,".encode()), ("Excel", b"PK")):
        with page.expect_download() as download:
            page.get_by_role("link", name=label).click()
        assert download.value.path().read_bytes().startswith(start)
    assert_fits(page)


def change_the_mode(page, password):
    go_to(page, "Control")
    expect(panel(page, "Limits").get_by_role("row", name="Height Dh_s")).to_contain_text("-4.006.003.00")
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
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator("#question")).to_contain_text("Roll back to model constant-volume?")
    page.get_by_role("button", name="Cancel").click()
    expect(panel(page, "Model")).to_contain_text(re.compile(r"Trained \d{4}-.* simulated pieces\.Ready: "))
    expect(panel(page, "Model")).to_contain_text("Sizing profile. ")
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
        expect(panel(page, "Next settings")).to_contain_text("Withdrawn")
        expect(panel(page, "Next settings")).not_to_contain_text(re.compile("Expected saving|Proposed"))
        expect(panel(page, "Next settings").locator(".chart .main")).to_have_count(0)

        panel(page, "Pieces").get_by_role("link", name=MARKUP).click()
        expect(page.get_by_text("No camera has seen this piece.")).to_be_visible()
        expect(panel(page, "Settings")).to_contain_text("The advice was withdrawn")
        expect(page.locator("main")).not_to_contain_text(re.compile("Recommended|Proposed"))
        assert page.locator("img").count() == 0
        assert_fits(page)


def test_a_wall_display_at_an_empty_mill_comes_back_after_a_restart(browser, tmp_path):
    keys = {"mode": "advisory", "learning": False, "dashboard": shared_dashboard(tmp_path)}
    with plant.ServiceProcess(plant.write_config(tmp_path, **keys)) as service, ExitStack() as exits:
        page = exits.enter_context(opened(browser, address := address_of(service)))
        expect(page.locator("main")).to_contain_text("platevision login set")
        Logins(tmp_path / "data").set("pulpit", PASSWORD)
        Logins(tmp_path / "data").set("wall", PASSWORD, may_change=False)
        alarm = page.locator(".alarm", has_text="No model is active")
        log_in_as(page, "wall")
        expect(alarm).to_contain_text("Switch learning on")
        see_empty_pages(page)
        assert page.locator("#alarms button, main button").count() == 0
        log_in_as(page, "pulpit")
        alarm.get_by_role("button", name="Acknowledge").dblclick()
        expect(alarm).to_contain_text("Acknowledged by pulpit")
        log_in_as(page, "wall")
        expect(panel(page, "Log of changes").get_by_text("Acknowledged the alarm: no model is")).to_have_count(1)
        before = alarm.inner_text()
        assert page.context.cookies()[0]["expires"] > 0  # so it outlasts the browser too

        service.stop(signal.SIGKILL)
        expect(page.locator("#contact")).to_be_visible()
        keys["dashboard"]["port"] = urlsplit(address).port
        exits.enter_context(plant.ServiceProcess(plant.write_config(tmp_path, **keys)))
        expect(page.locator("#contact")).to_be_hidden()
        expect(alarm).to_have_text(before, use_inner_text=True)
        expect(page.locator("#account")).to_have_text("Log out wall")


def log_in_as(page, name):
    if page.locator("#account").inner_text() != "Log in":
        page.locator("#account").click()
    page.locator("main").get_by_role("button", name="Log in").click()
    fill_login(page, name, PASSWORD)
    expect(page.locator("#account")).to_have_text(f"Log out {name}")


def see_empty_pages(page):
    for name, words in (
        ("Live", "No slab is waiting to be rolled."),
        ("Piece", "The history holds no piece yet."),
        ("Trends", "No end was refused."),
        ("Proof", "Set hold_out_share"),
        ("Learning", "Learning is off, so it makes no trials."),
        ("Control", "No rollback: there is no earlier model"),
    ):
        go_to(page, name)
        expect(page.get_by_text(words)).to_be_visible()
        assert not re.search("sizing|side loss", page.locator("main").inner_text(), re.IGNORECASE)
        assert_fits(page)


def test_a_chart_ticks_local_midnights_after_summer_time_has_ended(browser, mill):
    period = [datetime(2026, 10, day, 12, tzinfo=UTC).timestamp() for day in (23, 27)]
    with browser.new_context(timezone_id="Europe/Berlin") as context:
        page = context.new_page()
        page.goto(address_of(mill))
        ticks = page.evaluate("async (period) => (await import('/parts/charts.js')).timeTicks(period, 4)", period)
    midnights = [datetime(2026, 10, day, tzinfo=ZoneInfo("Europe/Berlin")) for day in range(24, 28)]
    assert ticks == [[each.timestamp(), f"{each:%Y-%m-%d}"] for each in midnights]
