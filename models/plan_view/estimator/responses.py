"""The shapes that constant volume expects a profile, and the finishing mill, to add to an end. Each has one gain."""

from enum import IntEnum

import numpy as np

from platevision.core.arrays import Array
from platevision.core.profiles import ADDITION, PLATEAU, RAMP, AdditionMeaning, ramp_rise_mm
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.shapes import HALF_FROM_MODES, MODES, MODES_FROM_HALF, POSITIONS, blur

BETWEEN_ENDS = np.array([[1.0], [-1.0]])  # more at the head, and as much less at the tail
FINISHING_SHAPES, TONGUE_SHAPES = 17, 12  # the tongues come first; the others follow the end itself


class Gain(IntEnum):
    """The shapes of `profile_responses`. All but the first describe how the mill departs from constant volume."""

    MAIN = 0  # the ramp and plateau, lightly smoothed
    NEAR_FLOW = 1  # steel flows sideways, which smooths them further
    FAR_FLOW = 2
    SATURATION = 3  # the stand's spring swallows more of a tall profile
    RAMP_LENGTH = 4  # lagging cylinders lose more of a short ramp
    BOW = 5  # the ramp is not straight
    CENTRE = 6  # the addition, where it is said to be a dip at the centre
    SIDES = 7  # the addition, were it to raise the plateau by more or less than is said


_LIGHT, _SHARP, _NEAR, _FAR = (blur(width) @ MODES_FROM_HALF for width in (0.06, 0.02, 0.11, 0.3))
_RAMP_FILTERS = np.hstack([_LIGHT, _NEAR - _SHARP, _FAR - _LIGHT])
_USUAL_HEIGHT_MM, _USUAL_RAMP_MM = 5.0, 500.0
_SOFT_CROP_MM = 150.0


def profile_responses(batch: Batch, settings: Array, meaning: AdditionMeaning) -> Array:
    """The modes, in mm, that each Gain of 1 adds to an end: (slabs, candidates, gains, MODES).

    `settings` is (slabs, candidates, 4). By constant volume, an extra thickness t on a lane lengthens each end of that
    lane by plate length x t / (2 x broadsiding thickness). An addition at the ends is part of the height.
    """
    plateau, ramp, addition = (settings[..., each, None] for each in (PLATEAU, RAMP, ADDITION))
    height = ramp_rise_mm(settings, meaning)[..., None]
    half_width_mm, leverage = batch.plate_width_mm[:, None, None] / 2, batch.leverage[:, None, None]
    past_foot_mm = (1 - POSITIONS) * half_width_mm - plateau - ramp
    up_ramp = (past_foot_mm / -np.maximum(ramp, 1)).clip(0, 1)
    to_centre = np.maximum(past_foot_mm, 0) / np.maximum(half_width_mm - plateau - ramp, 1)
    filtered = up_ramp @ _RAMP_FILTERS
    lift_mm, main = leverage * height, filtered[..., :MODES]
    lift, added_mm = lift_mm * filtered, leverage * (meaning != "unused") * addition
    shapes = [
        lift,
        lift[..., :MODES] * (np.abs(height) / _USUAL_HEIGHT_MM - 1),
        lift[..., :MODES] * (ramp / _USUAL_RAMP_MM - 1),
        lift_mm * ((up_ramp * (1 - up_ramp)) @ _LIGHT),
        -added_mm * (to_centre @ _LIGHT) if meaning == "centre_dip" else 0 * main,
        added_mm * main,
    ]
    return np.concatenate(shapes, axis=-1).reshape(*settings.shape[:2], len(Gain), MODES)


def finishing_responses(batch: Batch, stretched_mm: Array) -> Array:
    """What finishing may add to ends beyond stretching them, as modes in mm: (pieces, FINISHING_SHAPES, 2, MODES).

    `stretched_mm`, (pieces, 2, 51), holds the halves of the intermediate ends, stretched by Mid_thk / Tar_thk.
    """
    stretch, modes = batch.stretch[:, None, None], stretched_mm @ MODES_FROM_HALF
    draft, strain = stretch - 1, np.log(stretch)
    thickness = np.log(batch.target_thickness_mm / 20)[:, None, None]
    width = 3 * np.log(batch.plate_width_mm / 2500)[:, None, None]
    # A tongue of its own, which grows with the draft.
    tongues = 15 * 0.4 ** np.arange(MODES)[:, None, None] * np.eye(MODES)[:, None] * np.ones((2, 1))
    shapes = [draft * tongue for tongue in tongues[:4]] + [strain * tongue for tongue in tongues[:2]]
    shapes += [draft * factor * tongue / 2 for factor in (thickness, width, BETWEEN_ENDS) for tongue in tongues[:2]]
    # Lanes that stand far ahead are held back, and fine detail is smoothed.
    softened = _SOFT_CROP_MM * np.tanh(stretched_mm / _SOFT_CROP_MM) @ MODES_FROM_HALF
    detail = modes @ HALF_FROM_MODES @ (MODES_FROM_HALF - _NEAR)
    shapes += [0.1 * modes, 0.1 * strain * modes, 0.1 * softened, 0.1 * draft * softened, 0.3 * detail]
    return np.stack(shapes, axis=1)
