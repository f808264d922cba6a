"""Refuses a history whose columns do not belong together, where the data shows it."""

from collections.abc import Sequence

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.core.pieces import Piece
from platevision.core.profiles import SETTING_COLUMNS, AdditionMeaning
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.prior import slab_logs
from platevision.models.plan_view.estimator.responses import Gain, profile_responses
from platevision.models.plan_view.shapes import MODES_FROM_HALF, to_half

MAX_SCALE_ERROR = 5.0  # as a factor, between finished ends and what constant volume expects
POSSIBLE_GAINS = (0.2, 3.0)  # the effect of Dh_b, over what constant volume expects
LEAST_END_CORRELATION = 0.4
CERTAIN_SIGMAS = 4.0
ROW_SHIFTS = (-2, -1, 1, 2)
OTHER_WIDTH_MM = 100.0  # between two planned widths: more than a plate misses its own by
FAR_BETTER = 0.5  # of the variance that is left unexplained; reacting to the last plate explains less than this


def require_consistent(
    batch: Batch, intermediate_mm: Array, finished_mm: Array, addition: AdditionMeaning, source: str
) -> None:
    """For pieces in rolling order. Both kinds of contour are (pieces, 2, 101)."""
    stretched_mm = batch.stretched(intermediate_mm)
    expected, finished = to_half(stretched_mm) @ MODES_FROM_HALF, to_half(finished_mm) @ MODES_FROM_HALF
    problem = (
        _contours_out_of_scale(stretched_mm, finished_mm)
        or _ends_swapped(expected, finished)
        or _ends_of_other_pieces(expected, finished)
        or _settings_of_other_pieces(batch, finished)
        or _height_out_of_scale(batch, finished, addition)
    )
    if problem:
        raise InputError(f"{source}: {problem}")


def require_own_widths(pieces: Sequence[Piece], source: str) -> None:
    """A sign test, for pieces in rolling order: where the planned width changes, the measured ones change with it."""
    planned_mm = np.array([piece.slab.plate_width_mm for piece in pieces])
    columns = {
        "mid_width_*": [each.mid_widths_mm for each in pieces],
        "width_*": [each.widths_mm for each in pieces],
    }
    for name, rows_mm in columns.items():
        measured_mm = np.array([np.nan if each is None else each.mean() for each in rows_mm])
        for shift in sorted(ROW_SHIFTS, key=abs):
            neighbours_mm = np.roll(planned_mm, -shift)
            agreement = np.sign(np.abs(measured_mm - neighbours_mm) - np.abs(measured_mm - planned_mm))
            agreement = agreement[(np.abs(neighbours_mm - planned_mm) > OTHER_WIDTH_MM) & np.isfinite(agreement)]
            if agreement.sum() < -CERTAIN_SIGMAS * np.sqrt(len(agreement)):
                raise InputError(f"{source}: {name} fit the plate that stands {_rows_apart(shift)}; are they shifted?")


def _rows_apart(shift: int) -> str:
    return f"{abs(shift)} row{'s' * (abs(shift) > 1)} {'later' if shift > 0 else 'earlier'}"


def _contours_out_of_scale(stretched_mm: Array, finished_mm: Array) -> str:
    finished, stretched = np.ptp(finished_mm, axis=2), np.ptp(stretched_mm, axis=2)
    ratios = np.median([*(finished / stretched).T, finished[:, 0] / finished[:, 1]], axis=1)
    after_stretching = "intermediate ones stretched by Mid_thk / Tar_thk"
    compared = [("heads", after_stretching), ("tails", after_stretching), ("heads", "tails")]
    for ratio, (ends, others) in zip(ratios, compared, strict=True):
        if not 1 / MAX_SCALE_ERROR < ratio < MAX_SCALE_ERROR:
            return f"the finished {ends} are {ratio:.2g} times as long as the {others}; give all contours in mm"
    return ""


def _ends_swapped(expected: Array, finished: Array) -> str:
    """A sign test: where the head is the longer tongue after roughing, it still is after finishing."""
    agreement = np.sign(((expected[:, 0] - expected[:, 1]) * (finished[:, 0] - finished[:, 1])).sum(axis=1))
    if agreement.sum() > -CERTAIN_SIGMAS * np.sqrt(len(agreement)):
        return ""
    return (
        f"in {np.mean(agreement < 0):.0%} of the pieces the finished head follows the intermediate tail; "
        "are head_* and tail_* swapped, as when plates are turned between the cameras?"
    )


def _ends_of_other_pieces(expected: Array, finished: Array) -> str:
    ranks = _ranked(expected[..., 0]), _ranked(finished[..., 0])  # of tongues, for the head and for the tail
    if np.corrcoef(ranks[0].ravel(), ranks[1].ravel())[0, 1] >= LEAST_END_CORRELATION:
        return ""
    return (
        "the finished ends do not follow the intermediate ones; "
        "are they of other pieces, as when columns are shifted by a row?"
    )


def _settings_of_other_pieces(batch: Batch, finished: Array) -> str:
    """A slab and its ends tell its own settings better than those of any neighbour."""
    margin = max(ROW_SHIFTS)
    rows = np.arange(margin, len(batch) - margin)
    effects = finished.mean(axis=1)[:, :3] / batch.leverage[:, None]
    clues = _ranked(np.column_stack([slab_logs(batch), effects]))[rows]
    for name, setting in zip(SETTING_COLUMNS["broadsiding"], _ranked(batch.settings).T, strict=True):
        own, *others = (_residuals(clues, setting[rows + shift]).var() for shift in (0, *ROW_SHIFTS))
        chance_factor = np.exp(-CERTAIN_SIGMAS * 2 / np.sqrt(len(rows)))
        if min(others) < own * min(FAR_BETTER, chance_factor):
            rows_apart = _rows_apart(ROW_SHIFTS[int(np.argmin(others))])
            return f"each piece fits the {name} that stands {rows_apart} far better than its own; are settings shifted?"
    return ""


def _height_out_of_scale(batch: Batch, finished: Array, addition: AdditionMeaning) -> str:
    """Compares what Dh_b does to the tongue with what constant volume expects of it."""
    expected_mm = profile_responses(batch, batch.settings[:, None], addition)[:, 0, Gain.MAIN, 0]
    logs = slab_logs(batch)
    # Whatever the slab alone can explain says nothing about the settings.
    clues = batch.length_ratio[:, None] / 10 * np.column_stack([np.ones(len(batch)), logs, logs**2])
    pairs_mm = _residuals(clues, np.column_stack([expected_mm, finished[..., 0].mean(axis=1)]))
    # Settings that follow a drift hide their effect, and from row to row they overstate it. So both views must agree.
    gains, margins = np.transpose([_slope(pairs_mm), _slope(np.diff(pairs_mm, axis=0))])
    low, high = gains - margins, gains + margins
    if (low > POSSIBLE_GAINS[1]).all() or ((low > 0) & (high < POSSIBLE_GAINS[0])).all():
        return f"Dh_b does {gains[0]:.2g} times what constant volume expects; give settings and contours in mm"
    return ""


def _slope(points: Array) -> tuple[float, float]:
    """Of the least-squares line through the origin and `points`, (n, 2); and how far it could be off."""
    x, y = points.T
    slope = x @ y / (x @ x + 1e-9)
    return slope, CERTAIN_SIGMAS * np.sqrt(np.mean((y - slope * x) ** 2) / (x @ x + 1e-9))


def _ranked(columns: Array) -> Array:
    """Ranks within each column, so that no wild row decides. Equal values share their mean rank."""
    # This is scipy.stats.rankdata, whose import would add half a second to each training.
    pairs = zip(np.sort(columns.T), columns.T, strict=True)
    ranks = [(ordered.searchsorted(each) + 1 + ordered.searchsorted(each, "right")) / 2 for ordered, each in pairs]
    return np.asarray(np.column_stack(ranks) / len(columns))


def _residuals(clues: Array, targets: Array) -> Array:
    """What least squares on `clues`, (rows, clues), and a constant leaves of `targets`."""
    design = np.column_stack([np.ones(len(clues)), clues])
    return np.asarray(targets - design @ np.linalg.lstsq(design, targets, rcond=1e-6)[0])
