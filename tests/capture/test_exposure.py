"""Exposure steering against a camera that obeys Planck's law."""

import math
from collections import deque
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from platevision.edge.capture.exposure import SAMPLE_STEP_PX, ExposureSteering, measure_level

SHORTEST_US, LONGEST_US = 10.0, 5300.0  # the default limit on blur, with its 12 dB of gain
FRAME_S = 0.05
TEMPERATURES_C = range(700, 1151, 25)


def radiance(temperature_c, wavelength_um=0.8):
    """In shares of white for each microsecond, through a lens stopped down to suit 700 °C."""

    def planck(celsius):
        return 1 / math.expm1(14388 / (wavelength_um * (celsius + 273.15)))

    return 0.6 / LONGEST_US * planck(temperature_c) / planck(700)


class PlanckCamera:
    """It applies a new exposure some frames late, clips at white, and loses sight of a plate that is too dark."""

    def __init__(self, late_frames=1):
        self.steering = ExposureSteering(SHORTEST_US, LONGEST_US)
        self._exposures_us = deque([LONGEST_US] * late_frames)
        self._time_s = 0.0

    def film(self, temperatures_c):
        """Each frame's level, or NaN where steering kept it from being measured."""
        levels = []
        for temperature_c in temperatures_c:
            self._exposures_us.append(self.steering.exposure_us)
            exposure_us = self._exposures_us.popleft()
            level = min(1.0, 0.005 + (radiance(temperature_c) * exposure_us if temperature_c else 0))
            levels.append(math.nan if self.steering.searching else level)
            self._time_s += FRAME_S
            self.steering.observe(level if level > 0.04 else None, self._time_s)
        return np.array(levels)


def frames_to_settle(levels):
    return 1 + max(np.flatnonzero(~((levels > 0.2) & (levels < 0.97))), default=-1)


def test_the_range_of_brightness_is_several_hundred():
    assert 300 < radiance(1150) / radiance(700) < 400


@pytest.mark.parametrize("late_frames", [0, 1, 2])
def test_any_plate_is_well_exposed_soon_after_any_other(late_frames):
    for before_c, now_c in product(TEMPERATURES_C, repeat=2):
        camera = PlanckCamera(late_frames)
        camera.film([before_c] * 30 + [None] * 30)
        levels = camera.film([now_c] * 30)
        assert frames_to_settle(levels) <= (4 if abs(now_c - before_c) <= 25 else 13), (before_c, now_c)
        assert 0.45 <= levels[-1] <= 0.8
        assert np.sum(levels >= 0.97) <= 1  # only the frame in which the head first shows


def test_it_follows_a_plate_that_cools_along_its_length_without_losing_a_frame():
    camera = PlanckCamera()
    camera.film([1100] * 20)
    assert frames_to_settle(camera.film(np.linspace(1100, 900, 100))) == 0


def test_a_puff_of_steam_does_not_upset_it():
    camera = PlanckCamera()
    camera.film([1100] * 20 + [None] * 10)
    assert frames_to_settle(camera.film([1100] * 5)) == 0


def test_a_plate_beyond_its_range_is_still_measured():
    assert np.all(PlanckCamera().film([1400] * 30)[15:] == 1)


@given(st.lists(st.none() | st.floats(0, 1), max_size=200))
def test_whatever_it_sees_it_keeps_its_limits_and_never_withholds_frames_for_long(levels):
    steering, withheld = ExposureSteering(SHORTEST_US, LONGEST_US), 0
    for index, level in enumerate(levels):
        steering.observe(level, index * FRAME_S)
        withheld = withheld + 1 if steering.searching else 0
        assert SHORTEST_US <= steering.exposure_us <= LONGEST_US
        assert withheld <= 15


def test_a_blinded_camera_counts_as_seeing_a_clipped_plate():
    assert measure_level(np.full((64, 64), 65520, np.uint16), []) == 1
    assert measure_level(np.full((64, 64), 30, np.uint8), []) is None


def test_the_level_is_the_plates_own_without_lamps_and_sparks():
    brightest = np.full((64, 64), 10, np.uint8)
    brightest[10:30, 10:30], brightest[15:25:4, 15:25:4], brightest[40:, 40:] = 51, 255, 255
    assert measure_level(brightest, [SAMPLE_STEP_PX * np.array([[10, 10], [30, 10], [30, 30], [10, 30]])]) == 0.2
