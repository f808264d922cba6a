from dataclasses import replace

import cv2
import numpy as np
import pytest

from platevision import InputError
from platevision.calibration.knock.background import Background, background_path
from platevision.calibration.knock.detector import KnockDetector, KnockMonitor
from platevision.simulator.frames import ImagingConditions, Plate, Renderer, mill_camera
from tests.calibration.scenes import Yard

CAMERA = mill_camera((800, 640), spin_deg=0, position_mm=(1500, 0, 9000))


@pytest.fixture
def yard():
    return Yard(np.random.default_rng(0))


@pytest.fixture
def detector(yard):
    return KnockDetector(CAMERA, Background.from_frame(yard.frame(), CAMERA.fingerprint))


def states(detector, frames, start_s=0):
    return [detector.check(frame, [], time_s).state for time_s, frame in enumerate(frames, start_s)]


@pytest.mark.parametrize("rolled_px", [0, 45], ids=["rolls still", "rolls turned"])
@pytest.mark.parametrize(
    "knock",
    [{"shift_px": (1, 0)}, {"shift_px": (0, 1.2)}, {"turn_deg": 0.2}, {"shift_px": (-40, 25), "turn_deg": 4}],
    ids=str,
)
def test_a_knock_is_distrusted_at_once_and_confirmed_in_three_frames(yard, detector, knock, rolled_px):
    mountings = [detector.check(yard.frame(rolled_px, **knock), [], time_s) for time_s in range(3)]
    assert [mounting.state for mounting in mountings] == ["suspect", "suspect", "knocked"]
    assert not any(mounting.trusted for mounting in mountings)


def test_the_move_is_measured(yard, detector):
    assert detector.check(yard.frame(shift_px=(3, -4)), [], 0).shift_px == pytest.approx(5, abs=0.2)


def test_turning_rolls_are_no_knock_although_they_hold_most_landmarks(yard, detector):
    assert set(states(detector, (yard.frame(rolled_px) for rolled_px in [1, 2, 2, 2, 3, 5, 20, 20, 20]))) == {"steady"}


def test_rolls_that_come_round_again_are_no_knock_even_while_all_else_is_hidden(yard, detector):
    assert set(states(detector, (yard.frame(rolled_px=45) for _ in range(12)))) == {"steady"}
    rolls_only = yard.frame(rolled_px=3)
    rolls_only[~yard.on_roll] = 47
    assert set(states(detector, [rolls_only] * 3, start_s=12)) == {"cannot tell"}
    assert states(detector, (yard.frame(45, shift_px=(0, 2)) for _ in range(3)), start_s=15)[-1] == "knocked"


def test_exposure_and_bit_depth_do_not_matter(yard, detector):
    frames = [yard.frame(gain=0.3), yard.frame(gain=3), yard.frame().astype(np.uint16) * 64]
    assert set(states(detector, [*frames, cv2.cvtColor(yard.frame(), cv2.COLOR_GRAY2BGR)])) == {"steady"}


def test_steam_sun_and_passing_plates_are_no_knock():
    renderer, rng = Renderer(CAMERA), np.random.default_rng(0)
    detector = KnockDetector(
        CAMERA, Background.from_frame(renderer.render([], ImagingConditions(ambient=40), rng), CAMERA.fingerprint)
    )
    weathers = [
        ImagingConditions(ambient=40, steam=steam, daylight=sun, sparks=9) for steam in (0, 1, 4) for sun in (0, 60)
    ] * 2
    plates = [[Plate(2400, 60, 3000, np.zeros(101), np.zeros(101), head_mm)] for head_mm in range(-2000, 4000, 500)]
    seen = states(detector, (renderer.render(*each, rng) for each in zip(plates, weathers, strict=True)))
    assert "steady" in seen
    assert set(seen) <= {"steady", "cannot tell"}


def test_a_plate_is_not_learnt_as_background(yard):
    outline = np.array([[300, 0], [500, 0], [500, 400], [300, 400]])
    centres = Background.from_frame(yard.frame(), CAMERA.fingerprint, [outline]).centres_px
    assert not ((np.abs(centres[:, 0] - 400) < 125) & (centres[:, 1] < 400)).any()


def test_a_shake_raises_no_alarm(yard, detector):
    frames = [yard.frame(shift_px=(2, 0)), yard.frame(shift_px=(-2, 0)), yard.frame()] * 2
    assert states(detector, frames) == ["suspect", "suspect", "steady"] * 2


def test_a_sensors_own_pattern_is_no_background(yard, detector):
    rng = np.random.default_rng(1)
    pattern = rng.normal(12, 2, (640, 800)) + rng.normal(0, 1, 800) + 200 * (rng.random((640, 800)) < 0.001)
    dark = [rng.normal(pattern, 1).astype(np.uint8) for _ in range(8)]
    assert set(states(KnockDetector(CAMERA), dark)) == set(states(detector, dark)) == {"cannot tell"}


def test_a_frame_of_another_size_is_refused(detector):
    with pytest.raises(InputError, match="400x320"):
        detector.check(np.zeros((320, 400), np.uint8), [], 0)


def test_a_knock_during_a_stop_is_noticed_and_outlasts_restart_and_darkness(yard, tmp_path):
    def start(camera=CAMERA):
        return KnockMonitor(camera, tmp_path / "camera.yaml", tmp_path / "state.npz")

    assert states(start(), (yard.frame() for _ in range(7)))[-2:] == ["cannot tell", "steady"]
    assert states(start(), (yard.frame(shift_px=(2, 1)) for _ in range(3)))[-1] == "knocked"
    assert states(start(), [yard.frame(gain=0)]) == ["knocked"]
    recalibrated = replace(CAMERA, tvec_mm=CAMERA.tvec_mm + 1)
    assert states(start(recalibrated), [yard.frame(shift_px=(2, 1))]) == ["cannot tell"]
    assert states(start(), (yard.frame() for _ in range(3))) == ["knocked", "knocked", "steady"]


def test_the_background_from_calibration_serves_from_the_first_frame_even_if_nothing_can_be_stored(yard, tmp_path):
    Background.from_frame(yard.frame(), CAMERA.fingerprint).save(background_path(tmp_path / "camera.yaml"))
    (tmp_path / "file").touch()
    monitor = KnockMonitor(CAMERA, tmp_path / "camera.yaml", tmp_path / "file" / "state.npz")
    assert states(monitor, (yard.frame(shift_px=(2, 1)) for _ in range(3))) == ["suspect", "suspect", "knocked"]
    assert "could not be stored" in monitor.storage_problem


def test_a_background_is_stored_under_the_keys_of_format_version_1(detector, tmp_path):
    detector.background.save(tmp_path / "state.npz")
    with np.load(tmp_path / "state.npz") as file:
        assert file.files == ["format_version", "fingerprint", "centres_px", "patches", "overview", "knocked"]
        assert file["format_version"] == 1


def test_a_damaged_background_is_refused_by_name(detector, tmp_path):
    detector.background.save(tmp_path / "state.npz")
    content = (tmp_path / "state.npz").read_bytes()
    method_at = content.rindex(b"PK\1\2") + 10  # of compression, in the last entry of the archive's directory
    for damaged in (content[:5000], content[:method_at] + b"\xff" + content[method_at + 1 :]):
        (tmp_path / "state.npz").write_bytes(damaged)
        with pytest.raises(InputError, match=r"state\.npz: is damaged"):
            KnockMonitor(CAMERA, tmp_path / "camera.yaml", tmp_path / "state.npz")
