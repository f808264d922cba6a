"""The shapes that constant volume expects a profile, and the finishing mill, to add to a half. Each has one gain."""

from enum import IntEnum

import numpy as np

from platevision.core.arrays import Array
from platevision.core.profiles import ADDITION, PLATEAU, RAMP, AdditionMeaning, ramp_rise_mm
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.shapes import HALF_FROM_MODES, MODES, MODES_FROM_HALF, POSITIONS, blur, near_end_modes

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
_USUAL_REACH_MM, _USUAL_THICKNESS_MM = 350.0, 230.0
_SOFT_CROP_MM = 150.0


def profile_responses(batch: Batch, settings: Array, meaning: AdditionMeaning) -> Array:
    """The modes, in mm, that each Gain of 1 adds to a half: (slabs, candidates, gains, MODES).

    `settings` is (slabs, candidates, 4). By constant volume, an extra thickness t on a lane lengthens each end of that
    lane by plate length x t / (2 x broadsiding thickness). In sizing, it widens the plate there by plate width x t /
    sizing thickness. An addition at the ends is part of the height.
    """
    plateau, ramp, addition = (settings[..., each, None] for each in (PLATEAU, RAMP, ADDITION))
    height = ramp_rise_mm(settings, meaning)[..., None]
    half_span_mm, leverage = batch.span_mm[:, None, None] / 2, batch.leverage[:, None, None]
    past_foot_mm = (1 - POSITIONS) * half_span_mm - plateau - ramp
    up_ramp = (past_foot_mm / -np.maximum(ramp, 1)).clip(0, 1)
    to_centre = np.maximum(past_foot_mm, 0) / np.maximum(half_span_mm - plateau - ramp, 1)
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


def coupling_strength(settings: Array, slab_thickness_mm: float | Array, meaning: AdditionMeaning) -> Array:
    """How strongly profiles, (..., 4), act on what the other pass shapes: (...), and 1 for a usual one.

    It is in proportion to the height over the slab's thickness, and grows less with how far in the profile reaches.
    """
    reach = np.maximum(settings[..., PLATEAU] + settings[..., RAMP] / 2, 0) / _USUAL_REACH_MM
    height = ramp_rise_mm(settings, meaning) / _USUAL_HEIGHT_MM
    return np.asarray(height * np.sqrt(reach) * _USUAL_THICKNESS_MM / slab_thickness_mm)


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


def widening_responses(batch: Batch, halves_mm: Array) -> Array:
    """What finishing may add to the widths, as `modes_and_mean` in mm: (pieces, FINISHING_SHAPES, 2, MODES + 1).

    `halves_mm`, (pieces, 2, 51), holds the halves of the intermediate widths.
    """
    strain, modes = np.log(batch.stretch)[:, None, None], halves_mm @ MODES_FROM_HALF
    draft = (batch.mid_thickness_mm - batch.target_thickness_mm)[:, None, None] / 40
    width = 3 * np.log(batch.plate_width_mm / 2500)[:, None, None]
    length = 3 * np.log(batch.slabs[:, 2] / 2800)[:, None, None]
    # The free ends spread more than the body does.
    short, middling, long = (10 * near_end_modes(reach) for reach in (0.04, 0.12, 0.4))
    shapes = [strain * short, strain * middling, strain * long / 2, draft * short / 2, draft * middling / 2]
    shapes += [strain * factor * middling / 4 for factor in (width, length, BETWEEN_ENDS)]
    # The whole plate spreads and cools, and the two cameras' scales differ a little.
    means = [np.full_like(strain, 10.0), 5 * strain, 5 * draft, 5 * width]
    smooth_mm = modes @ HALF_FROM_MODES
    moved = (np.gradient(smooth_mm, POSITIONS, axis=-1) * POSITIONS) @ MODES_FROM_HALF  # as the shear lines move
    own = [
        0.1 * modes,
        0.1 * strain * modes,
        0.01 * moved,
        0.01 * strain * moved,
        0.3 * smooth_mm @ (MODES_FROM_HALF - _NEAR),
    ]
    responses = np.zeros((len(batch), FINISHING_SHAPES, 2, MODES + 1))
    responses[:, : len(shapes), :, :MODES] = np.stack(np.broadcast_arrays(*shapes), axis=1)
    responses[:, len(shapes) : TONGUE_SHAPES, :, MODES:] = np.stack(means, axis=1)
    responses[:, TONGUE_SHAPES:, :, :MODES] = np.stack(own, axis=1)
    return responses
