"""The point-clicking page, served by the real command and driven in Chromium."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from platevision import Calibration
from platevision.calibration.table.survey import read_survey
from platevision.files.images import write_image
from platevision.simulator.frames import mill_camera
from platevision.tables.reading import read_table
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
    command = [
        sys.executable,
        "-m",
        "platevision",
        "calibrate",
        "pick",
        "frame.png",
        "--points",
        "points.csv",
        *options,
    ]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=120)[1]


@contextmanager
def opened(browser, address):
    page, complaints = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: request.url.startswith(address) or complaints.append(request.url))
    page.goto(address)
    expect(page.locator("#notes")).not_to_be_empty()
    yield page
    page.close()
    assert not complaints


def click_frame(page, pixel):
    box = page.locator("#frame").bounding_box()
    size, room = np.array(CAMERA.image_size), np.array([box["width"], box["height"]])
    page.mouse.click(*(room / 2 + (pixel - (size - 1) / 2) * (room / size).min()))


def click_magnifier(page, pixel):
    roughly = np.array(page.locator("tr.selected .pixel").inner_text().split(","), float)
    box = page.locator("#magnifier").bounding_box()
    middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    page.mouse.click(*(middle + MAGNIFICATION * (pixel - roughly)).round())


def test_clicking_and_typing_gives_a_calibration_and_shows_a_slip(browser, tmp_path):
    with picker(tmp_path, "--lens", "lens.yaml", "-o", "camera.yaml") as address, opened(browser, address) as page:
        for index, (pixel, (x, y, _)) in enumerate(zip(SURVEY.pixels, SURVEY.points_mm, strict=True)):
            click_frame(page, pixel + 3)
            click_magnifier(page, pixel)
            page.keyboard.type(f"{x + 100 * (index == 2):.1f}\n{y:.1f}\n\n")
        expect(page.locator("#figures")).to_contain_text("7 of 8")
        expect(page.locator("#notes")).to_contain_text("Left out P3")
        expect(page.locator("#pose")).to_contain_text("The grid is 500 mm")
        assert float(page.locator("tr.blunder .residual").inner_text()) == pytest.approx(100, abs=2)

        page.locator("tr.blunder [name=x_mm]").fill(f"{SURVEY.points_mm[2, 0]:.2f}".replace(".", ","))
        expect(page.locator("#figures")).to_contain_text("8 of 8")
        page.locator("#save").click()
        expect(page.locator("#saved")).to_contain_text("camera.report.html")
        page.reload()
        expect(page.locator("tbody tr")).to_have_count(8)
    assert read_survey(tmp_path / "points.csv").pixels == pytest.approx(SURVEY.pixels, abs=0.15)
    assert true_error_mm(Calibration.load(tmp_path / "camera.yaml"), CAMERA, 0) < 0.5


def test_a_surveyors_list_is_placed_in_turn_and_keeps_its_own_columns(browser, tmp_path):
    (tmp_path / "points.csv").write_text("Point;x_mm;y_mm;remark\n<img src=x>;1,5;2;=bolt\nB;3;4;\nC;5;6;\n")
    with picker(tmp_path, "-o", "camera.yaml") as address, opened(browser, address) as page:
        click_frame(page, SURVEY.pixels[0])
        click_magnifier(page, SURVEY.pixels[0].round())
        # The magnifier must show the white pixel exactly under its crosshair: half a pixel is a millimetre.
        levels = page.evaluate(
            "[...document.querySelector('#magnifier').getContext('2d').getImageData(118, 86, 4, 4).data]"
        )
        assert np.reshape(levels, (4, 4, 4))[[0, 0, 3, 3], [0, 3, 0, 3], 1].min() > 120
        for key in ("ArrowRight", "Shift+ArrowUp"):
            page.keyboard.press(key)
        click_frame(page, SURVEY.pixels[1])
        page.locator("tbody tr").nth(1).locator("[name=y_mm]").fill("1,250")
        expect(page.locator("input:invalid")).to_have_count(1)
        page.locator(".remove").last.click()
        page.locator("#save").click()
        expect(page.locator("#saved")).to_contain_text("Saved 2 points to points.csv. No calibration was written")
        assert page.locator("img").count() == 0
    table = read_table(tmp_path / "points.csv")
    assert (table.text("name"), table.text("remark"), table.text("y_mm")) == (
        ["<img src=x>", "B"],
        ["=bolt", ""],
        ["2.0", ""],
    )
    assert table.numbers(["u", "v"])[0] == pytest.approx(SURVEY.pixels[0].round() + np.array([0.2, -1]), abs=0.15)
    assert not (tmp_path / "camera.yaml").exists()


def test_other_sites_and_oversized_requests_are_refused(tmp_path):
    points = [{"name": "A", "u": 1, "v": 2}]
    with picker(tmp_path) as address, httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
        assert address.startswith("http://127.0.0.1:")
        assert client.get("/frame.png", headers={"Host": "other.example"}).status_code == 403
        for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}):
            assert client.post("/save", json=points, headers=headers).status_code == 403
        assert client.post("/save", content=b" " * 1_000_001).status_code == 413
        assert client.post("/save", json=[{"u": "nan"}]).status_code == 422
        assert not (tmp_path / "points.csv").exists()
        assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]
        assert client.post("/save", json=points, headers={"Origin": address.rstrip("/")}).json()["complete"]
