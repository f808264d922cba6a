"""The point-clicking page, served by the real command and driven in Chromium."""

import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from platevision import Calibration, InputError
from platevision.calibration.table.survey import COLUMNS, read_survey
from platevision.files.images import write_image
from platevision.simulator.frames import mill_camera
from platevision.tables.reading import read_table
from platevision.tables.rows import write_table
from tests.calibration.scenes import lens_of, surveyed, true_error_mm

CAMERA = mill_camera()
SURVEY = surveyed(CAMERA, np.random.default_rng(5), 8, noise_px=0)
MAGNIFICATION = 8
expect.set_options(timeout=120_000)


@contextmanager
def picker(folder, *options):
    """Serve a black frame with one white pixel at each surveyed point, and yield the address."""
    frame = np.zeros(CAMERA.image_size[::-1], np.uint8)
    frame[tuple(SURVEY.pixels.round().astype(int).T[::-1])] = 255
    write_image(folder / "frame.png", frame)
    lens_of(CAMERA).save(folder / "lens.yaml")
    command = [sys.executable, "-m", "platevision", "calibrate", "pick", "frame.png", "--points", "points.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *options], cwd=folder, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=120)[1]


@contextmanager
def opened(browser, address):
    """A page on a small laptop. Each has a browser profile of its own."""
    page, complaints = browser.new_page(viewport={"width": 1280, "height": 590}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: request.url.startswith(address) or complaints.append(request.url))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(address)
    expect(page.locator("#notes")).not_to_be_empty()
    yield page
    page.close()
    assert not complaints


def on_screen(page, pixel):
    """Where a pixel is while the whole frame is shown."""
    box = page.locator("#frame").bounding_box()
    size, room = np.array(CAMERA.image_size), np.array([box["width"], box["height"]])
    return [box["x"], box["y"]] + room / 2 + (pixel - (size - 1) / 2) * (room / size).min()


def click_frame(page, pixel):
    page.mouse.click(*on_screen(page, pixel))


def cell(page, row, name):
    return page.locator("tbody tr").nth(row).locator(f"[name={name}]")


def save(page, message):
    page.locator("#save").click()
    expect(page.locator("#saved")).to_contain_text(message)


def selected_pixel(page):
    return np.array(page.locator("tr.selected .pixel").inner_text().split(","), float)


def click_magnifier(page, pixel):
    box = page.locator("#magnifier").bounding_box()
    middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    page.mouse.click(*(middle + MAGNIFICATION * (pixel - selected_pixel(page))).round())


def test_clicking_and_typing_gives_a_calibration_once_slips_are_mended_and_the_arrow_is_confirmed(browser, tmp_path):
    with picker(tmp_path, "--lens", "lens.yaml", "-o", "camera.yaml") as address, opened(browser, address) as page:
        for index, (pixel, (x, y, _)) in enumerate(zip(SURVEY.pixels, SURVEY.points_mm, strict=True)):
            click_frame(page, pixel + 3)
            click_magnifier(page, pixel)
            metres = f"{-y / 1000:.4f} m".replace(".", ",")
            page.keyboard.type(f"{-x + 100 * (index == 2):.1f}mm\n{metres}\n\n")  # x upstream, y to the right
        cell(page, 0, "z_mm").fill("")
        expect(page.locator("#figures")).to_contain_text("7 of 8")
        expect(page.locator("#notes")).to_contain_text("Left out P3")
        expect(page.locator("#pose")).to_contain_text("downstream is down in the frame. The grid is 500 mm")
        assert float(page.locator("tr.blunder .residual").inner_text()) == pytest.approx(100, abs=2)
        assert float(cell(page, 1, "y_mm").input_value()) == pytest.approx(-SURVEY.points_mm[1, 1], abs=0.06)

        cell(page, 2, "x_mm").fill("1,250")
        expect(page.locator("#unclear")).to_contain_text("P3, x: '1,250' could be 1.25 or 1250")
        save(page, "Not saved. Mend the red cells of P3")
        assert not (tmp_path / "points.csv").exists()
        page.reload()
        expect(page.locator("input:invalid")).to_have_value("1,250")
        cell(page, 2, "x_mm").fill(f"{-SURVEY.points_mm[2, 0]:,.2f}".replace(",", " "))
        expect(page.locator("#figures")).to_contain_text("8 of 8")

        save(page, "Saved 8 points to points.csv. No calibration was written. Look at the arrow")
        assert not (tmp_path / "camera.yaml").exists()
        assert arrow_reach_px(page) < 0
        page.locator("#turn").click()
        expect(page.locator("#pose")).to_contain_text("downstream is up")
        assert arrow_reach_px(page) > 0
        page.locator("#confirm").check()
        save(page, "camera.report.html")
        expect(page.locator("#saved")).to_have_class("complete")
        assert page.locator("#points").bounding_box()["height"] > 7 * cell(page, 0, "name").bounding_box()["height"]
        page.reload()
        expect(page.locator("tbody tr")).to_have_count(8)
        expect(page.locator("#restored")).to_be_hidden()
    assert read_survey(tmp_path / "points.csv").pixels == pytest.approx(SURVEY.pixels, abs=0.15)
    assert true_error_mm(Calibration.load(tmp_path / "camera.yaml"), CAMERA, 0) < 0.5


def arrow_reach_px(page):
    """How much wider the yellow arrow is drawn at its top than at its bottom."""
    return page.locator("#frame").evaluate("""({ width, height }) => {
        const { data } = document.querySelector("#frame").getContext("2d").getImageData(0, 0, width, height);
        const rows = [];
        for (let at = 0; at < data.length; at += 4) {
            if (data[at] > 240 && data[at + 1] > 210 && data[at + 2] < 90) rows.push(Math.floor(at / 4 / width));
        }
        const dotsNear = (end) => rows.filter((row) => Math.abs(row - end) < 20).length;
        return dotsNear(rows[0]) - dotsNear(rows.at(-1));
    }""")


def test_a_surveyors_list_is_placed_in_turn_and_no_entry_is_lost_to_a_stop_or_another_tab(browser, tmp_path):
    original = "North camera\nPoint;x_mm;y_mm;remark\n<img src=x>;1,5;2;=bolt\nB;3;4;Süd\nC;5;6;\nD;7;8;\nE;9;9;\n"
    (tmp_path / "points.csv").write_text(original, "cp1252")
    with ExitStack() as pages:
        with picker(tmp_path, "--encoding", "cp1252") as address:
            page, older = (pages.enter_context(opened(browser, address)) for _ in range(2))
            click_frame(page, SURVEY.pixels[0])
            click_magnifier(page, SURVEY.pixels[0].round())
            # The magnifier must show the white pixel exactly under its crosshair: half a pixel is a millimetre.
            levels = page.evaluate(
                "[...document.querySelector('#magnifier').getContext('2d').getImageData(86, 58, 4, 4).data]"
            )
            assert np.reshape(levels, (4, 4, 4))[[0, 0, 3, 3], [0, 3, 0, 3], 1].min() > 120
            for key in ("ArrowRight", "Shift+ArrowUp"):
                page.keyboard.press(key)

            click_frame(page, SURVEY.pixels[1])
            page.locator("#clear").click()
            page.locator("#skip").click()
            page.mouse.move(*(pointer := on_screen(page, SURVEY.pixels[2]).round()))
            page.mouse.wheel(0, -900)  # eight times, about the pointer
            page.mouse.down()
            page.mouse.move(*(pointer + 40))
            page.mouse.up()
            page.mouse.click(*(pointer + 80))
            per_px = on_screen(page, 1) - on_screen(page, 0)
            assert selected_pixel(page) == pytest.approx(SURVEY.pixels[2] + 40 / 8 / per_px, abs=1.2)
            cell(page, 1, "name").focus()
            expect(page.locator("#next")).to_have_text("The next click places D")

            page.locator(".remove").nth(3).dblclick()
            expect(page.locator("tr.removed")).to_have_count(1)
            page.locator(".restore").nth(3).click()
            page.locator(".remove").last.click()
            save(page, "Saved 4 points to points.csv")
            assert page.locator("img").count() == 0

        cell(page, 3, "x_mm").fill(",5")
        save(page, "Not saved. The tool has stopped")
        with picker(tmp_path, "--encoding", "cp1252") as again:
            assert again == address
            save(page, "Saved 4 points")
            cell(older, 1, "y_mm").fill("4 cm")
            save(older, "Not saved yet. points.csv was changed in another tab")
            save(older, "Saved 4 points")
    table = read_table(tmp_path / "points.csv")
    assert (table.text("name"), table.text("remark")) == (["<img src=x>", "B", "C", "D"], ["=bolt", "Süd", "", ""])
    assert table.numbers(["x_mm", "y_mm"]).tolist() == [[1.5, 2], [3, 40], [5, 6], [0.5, 8]]
    survey = read_survey(tmp_path / "points.csv")
    assert survey.names.tolist() == ["<img src=x> (line 2)", "C (line 4)"]
    assert survey.pixels[0] == pytest.approx(SURVEY.pixels[0].round() + np.array([0.2, -1]), abs=0.15)
    assert (tmp_path / "points.csv.original").read_text("cp1252") == original


@pytest.fixture(scope="module")
def old_survey(tmp_path_factory):
    """The path and the page's address of a survey whose first pixel is from another frame. The others name none."""
    path = tmp_path_factory.mktemp("old") / "points.csv"
    rows = [[*row, ""] for row in np.c_[SURVEY.pixels, SURVEY.points_mm].tolist()]
    rows[0][-1] = "frame-before-the-knock"
    write_table(path, [*COLUMNS, "clicked_on"], rows)
    with picker(path.parent, "--lens", "lens.yaml") as address:
        yield path, address


def test_pixels_from_another_frame_are_not_used_and_nor_are_those_from_an_unknown_one_unasked(browser, old_survey):
    path, address = old_survey
    with opened(browser, address) as page:
        expect(page.locator("#notes")).to_contain_text("Too few points")
        page.locator("#unknown-frame button").click()
        expect(page.locator("#figures")).to_contain_text("7 of 7")
        expect(page.locator("#other-frame")).to_be_visible()
        save(page, "7 of them are placed on this frame")
    with pytest.raises(InputError, match=r"line 3, column clicked_on: .* same frame as that of line 2"):
        read_survey(path)


def test_other_sites_other_jobs_and_oversized_requests_are_refused(old_survey):
    path, address = old_survey
    with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
        start, before = client.get("/start").json(), path.read_bytes()
        entries = {"job": start["job"], "base": start["base"], "points": [{"name": "A"}]}
        assert address.startswith("http://127.0.0.1:")
        assert client.get("/frame.png", headers={"Host": "other.example"}).status_code == 403
        for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}):
            assert client.post("/save", json=entries, headers=headers).status_code == 403
        assert client.post("/save", content=b" " * 1_000_001).status_code == 413
        assert client.post("/save", json=entries | {"points": [{"u": "nan"}]}).status_code == 422
        assert "another frame or file" in client.post("/save", json=entries | {"job": "earlier"}).json()["problem"]
        assert path.read_bytes() == before
        assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]
        assert client.post("/save", json=start, headers={"Origin": address.rstrip("/")}).json()["complete"]
