"""The pieces that can be learned from, as arrays, split by time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_opening, binary_propagation

from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, irregular_area_mm2
from platevision.core.errors import InputError
from platevision.core.pieces import UNADVISED_ROUTES, VOLUME_RATIO, Piece
from platevision.core.profiles import Limits
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.familiarity import ranges_of
from platevision.models.plan_view.plausibility import (
    far_below_usual,
    impossible_order,
    require_near_limits,
    require_plausible,
)
from platevision.models.plan_view.shapes import MAX_CROP_MM, stacked
from platevision.models.plan_view.training.consistency import require_consistent

LEAST_PIECES = 60
MOST_PIECES = 100_000  # older ones say little of today's mill
HELD_OUT_SHARE = 0.1  # for the intervals, and as much again for the test
LEAST_HELD_OUT = 10
VALIDATION_EVERY, MOST_VALIDATION = 8, 100  # pieces
LEAST_SLIPPED_RUN = 4  # rows
SHARE_WHILE_SLIPPED = 1 / 3  # of a setting's usual size
MAX_VOLUME_ERROR = 0.2
MAX_SIZE_FACTOR = 3.0  # beyond nearly all other pieces: more likely a slipped decimal point than a product
REPLACED_CALIBRATION = "measured under a calibration that was later replaced; if it was right, give --old-calibrations"
NO_ROUGHED_ENDS = (
    "has finished ends only, and a bundle is trained to predict those from the intermediate ones. "
    "A mill with only a finishing camera needs no bundle: the service learns its settings without one"
)


@dataclass(frozen=True, eq=False)
class TrainingPieces:
    """Whole pieces in rolling order, all on the lanes of `conventions`, and the same as arrays.

    The contours are stacked anew on each use: were they kept, every selection of pieces would hold a copy.
    """

    pieces: Array  # of Piece
    batch: Batch
    conventions: Conventions

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, rows: Array | slice) -> "TrainingPieces":
        return TrainingPieces(self.pieces[rows], self.batch[rows], self.conventions)

    @property
    def intermediate_mm(self) -> Array:
        """The contours after roughing, (pieces, 2, 101)."""
        return stacked(piece.intermediate for piece in self.pieces)

    @property
    def finished_mm(self) -> Array:
        """The contours after finishing, (pieces, 2, 101)."""
        return stacked(piece.finished for piece in self.pieces)

    def areas_mm2(self, contours_mm: Array) -> Array:
        """The irregular areas, (pieces, 2), of these pieces' finished ends, as measured or as predicted."""
        return irregular_area_mm2(contours_mm, self.batch.plate_width_mm[:, None], self.conventions.trim_mm)

    def ranges(self) -> dict[str, tuple[float, float]]:
        """The least and the greatest of each quantity that makes a piece familiar."""
        batch = self.batch
        ranges = ranges_of(batch.slab_and_setting_columns() | batch.roughed_columns(self.intermediate_mm))
        # No end is too square to predict.
        return ranges | {"stretched crop length": (0.0, ranges["stretched crop length"][1])}


class Split(NamedTuple):
    """The last two parts have no part in the networks' fit, and are the latest."""

    training: TrainingPieces
    validation: TrainingPieces  # from among the training pieces' time: they choose the checkpoint
    calibration: TrainingPieces  # they size the intervals
    test: TrainingPieces  # they only score


def count_held_out(pieces: int) -> int:
    """How many of a history's latest pieces are its test."""
    return max(LEAST_HELD_OUT, round(HELD_OUT_SHARE * pieces))


def split_by_time(history: TrainingPieces) -> Split:
    """The latest tenth is the test, and the tenth before it sizes the intervals."""
    held_out = count_held_out(len(history))
    early = history[: -2 * held_out]
    is_validation = np.arange(1, len(early) + 1) % max(VALIDATION_EVERY, len(early) // MOST_VALIDATION) == 0
    return Split(early[~is_validation], early[is_validation], history[-2 * held_out : -held_out], history[-held_out:])


def learnable(
    pieces: Sequence[Piece], limits: Limits, source: str, trim_mm: float = DEFAULT_TRIM_MM
) -> tuple[TrainingPieces, Counter[str]]:
    """The usable pieces in their order, and how many were left out for each reason.

    `trim_mm` is the side trim of those that state none. All are put on the lanes of the median trim.
    """
    routes = [pieces[row].route for row in last_rows(pieces)]
    left_out = Counter(UNADVISED_ROUTES[route] for route in routes if route in UNADVISED_ROUTES)
    pieces = [piece for piece, route in zip(pieces, routes, strict=True) if route == "broadsided"]
    left_out[f"older than the latest {MOST_PIECES:,}"] = len(pieces) - MOST_PIECES
    pieces = [replace(each, trim_mm=trim_mm) if each.trim_mm is None else each for each in pieces[-MOST_PIECES:]]
    if any(piece.finished for piece in pieces) and not any(piece.intermediate for piece in pieces):
        raise InputError(f"{source}: {NO_ROUGHED_ENDS}")
    require_plausible(pieces, source)
    is_impossible = np.array([bool(impossible_order(piece)) for piece in pieces], dtype=bool)
    conventions = Conventions(median_low([piece.trim_mm or 0.0 for piece in pieces] or [trim_mm]), limits.addition)
    pieces = list(map(conventions.adopted, pieces))
    require_near_limits(pieces, limits, source, may_exceed=True)
    history = TrainingPieces(np.array(pieces), Batch.of(pieces), conventions)
    kept = np.ones(len(pieces), dtype=bool)
    with np.errstate(all="ignore"):
        faults = {
            "repeated later": np.array(last_rows(pieces)) != np.arange(len(pieces)),
            REPLACED_CALIBRATION: np.array([piece.calibration_replaced for piece in pieces], dtype=bool),
            **_faults(history, limits),
            "Broad_thk or trim_mm is impossible for its slab": is_impossible,
        }
    for reason, faulty in faults.items():
        left_out[reason] = int((kept & faulty).sum())
        kept &= ~faulty
    history = history[kept]
    if len(history) >= LEAST_PIECES:
        far = _far_from_the_rest(history.batch)
        history, left_out["a size far from all others"] = history[~far], int(far.sum())
    left_out = +left_out
    if len(history) < LEAST_PIECES:
        causes = "".join(f"; {count} left out: {reason}" for reason, count in left_out.items())
        raise InputError(f"{source}: training needs {LEAST_PIECES} usable pieces, but there are {len(history)}{causes}")
    require_consistent(history.batch, history.intermediate_mm, history.finished_mm, limits.addition, source)
    return history, left_out


def last_rows(pieces: Sequence[Piece]) -> list[int]:
    """For each row, the last one of its piece, which corrects the others. An id alone may come round again."""
    keys = [(piece.piece_id or row, piece.slab) for row, piece in enumerate(pieces)]
    last_row = {key: row for row, key in enumerate(keys)}
    return [last_row[key] for key in keys]


def _faults(history: TrainingPieces, limits: Limits) -> dict[str, Array]:
    batch = history.batch
    sizes = np.column_stack([batch.slabs, batch.mid_thickness_mm])
    largest = limits.largest_mm()
    # Limits may be narrower than the mill's past practice, so only a value beyond both is taken for a mistake.
    usual = np.quantile(np.abs(np.nan_to_num(batch.settings)), 0.9, axis=0) if len(batch) else 0
    volume = batch.slab_columns()[VOLUME_RATIO]
    crop_mm = np.hstack([np.ptp(history.intermediate_mm, axis=2), np.ptp(history.finished_mm, axis=2)])
    # A change of unit lasts. Lone rows are more likely trials, and the robust fit outvotes those that are not.
    surely_in_cm = binary_opening(far_below_usual(batch), np.ones(LEAST_SLIPPED_RUN, bool))
    # It goes on through the products whose settings are large, and so less far below the usual.
    in_cm = np.asarray(binary_propagation(surely_in_cm, mask=far_below_usual(batch, SHARE_WHILE_SLIPPED)))
    return {
        "a size or setting is missing": ~(np.isfinite(np.hstack([sizes, batch.settings])).all(1) & (sizes > 0).all(1)),
        "a contour is missing": ~np.isfinite(crop_mm).all(axis=1),
        "a contour is blank or impossibly long": ((crop_mm == 0) | (crop_mm > MAX_CROP_MM)).any(axis=1),
        "Mid_thk is not between Tar_thk and Plt_thk": (batch.stretch < 1) | (sizes[:, -1] > sizes[:, 0]),
        "the plate's volume is not the slab's": np.abs(volume - 1) > MAX_VOLUME_ERROR,
        "a setting is far outside the limits": (np.abs(batch.settings) > 2 * np.maximum(largest, usual)).any(axis=1),
        "a setting is under a sixth of its usual size, as if in cm": in_cm,
    }


def _far_from_the_rest(batch: Batch) -> Array:
    low, high = np.quantile(batch.slabs, [0.05, 0.95], axis=0)
    return np.asarray(((batch.slabs < low / MAX_SIZE_FACTOR) | (batch.slabs > high * MAX_SIZE_FACTOR)).any(axis=1))
