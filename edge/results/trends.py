"""Crop, side loss, prediction error, symmetry, yield, width error and camber over time, and what was refused."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.history.reading import Period
from platevision.edge.results.columns import SETUP_CODES, Columns

MOST_POINTS = 72
HOUR_S, DAY_S = 3600, 86_400
STEPS_S = (30, 60, 300, 600, 1800, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S)  # and then whole days
SYMMETRY_RANGE = (0.1, 10.0)  # an end with all its crop on one side must not swamp a mean
USED_ENDS = ("attributed", "repeat", "earlier_pass")
END_REASONS = {
    "hidden": "Hidden by steam or scale",
    "clipped": "Partly outside the view",
    "implausible": "Implausible shape",
    "no_pass": "No pass was reported",
    "wrong_direction": "Not seen leaving the stand",
    "wrong_width": "Width differs from Level 2's",
    "ambiguous": "Could be another piece's",
    "interrupted": "Tracking was interrupted",
    "unconfirmed": "Waiting for the next pass",
}
SETUP_REASONS = {
    "recommended": "Recommended",
    "shadow": "Shadow mode",
    "held_out": "Held out",
    "no_model": "No model",
    "simulated_model": "Simulated model",
    "camera_sick": "Camera fault",
    "declined": "Declined",
    "out_of_limits": "Outside the limits",
    "expired": "Expired",
    "withdrawn": "Withdrawn",
    "no_feedback": "No feedback",
}


@dataclass(frozen=True)
class Count:
    """How often one code occurred."""

    code: str
    label: str
    count: int


@dataclass(frozen=True)
class Trends:
    """A period's totals, and its means over time."""

    pieces: int
    measured: int
    outlined: int  # finished plates whose whole outline was measured
    simulated: bool
    crop_tonnes: float
    means: dict[str, float]  # over the whole period; NaN where nothing was measured
    step_s: int
    times_at: list[float]  # the start of each step
    series: dict[str, list[float]]  # the same means, for each step
    setups: list[Count]
    refusals: list[Count]
    side_tonnes: float  # lost to uneven width
    sizing_setups: list[Count]  # empty at a mill with no sizing profile


def trends(connection: sqlite3.Connection, pieces: Columns, period: Period) -> Trends:
    """The trends of a period's pieces, in at most about MOST_POINTS steps."""
    step_s, times_at, steps = _steps(pieces["created_at"])
    means, series = {}, {}
    for name, values in _figures(pieces):
        known = np.isfinite(values)
        sums = np.bincount(steps, np.where(known, values, 0), len(times_at))
        counts = np.bincount(steps, known, len(times_at))
        with np.errstate(invalid="ignore"):
            averages = np.append(sums, sums.sum()) / np.append(counts, counts.sum())
        *series[name], means[name] = (np.exp(averages) if name.endswith("symmetry") else averages).round(4).tolist()
    crop_kg = pieces["crop_kg"][np.isfinite(pieces["crop_kg"])]
    counted = len(steps), len(crop_kg), int(np.isfinite(pieces["yield_share"]).sum())
    totals = bool(pieces["simulated"].any()), float(crop_kg.sum(dtype=float)) / 1000
    answers = _setups(pieces["outcome"]), _refusals(connection, period)
    sides = float(np.nansum(pieces["side_kg"], dtype=float)) / 1000, _setups(pieces["sizing_outcome"])
    return Trends(*counted, *totals, means, step_s, times_at, series, *answers, *sides)


def _steps(created_at: Array) -> tuple[int, list[float], Array]:
    """The length of a step, when each starts, and which one each piece falls in."""
    if not len(created_at):
        return STEPS_S[0], [], np.zeros(0, int)
    least_s = np.ptp(created_at) / MOST_POINTS
    step_s = next((step_s for step_s in STEPS_S if step_s >= least_s), DAY_S * int(np.ceil(least_s / DAY_S)))
    start_at = created_at.min() // step_s * step_s
    steps = ((created_at - start_at) / step_s).astype(int)
    return step_s, (start_at + step_s * np.arange(steps.max() + 1)).tolist(), steps


def _figures(pieces: Columns) -> Iterator[tuple[str, Array]]:
    broadsided = pieces["broadsided"] == 1
    for name, advice in (("area_mm2", "followed"), ("crop_kg", "followed"), ("side_kg", "sizing_followed")):
        followed = pieces[advice] == 1
        groups = {"advised": broadsided & followed, "other": broadsided & ~followed, "unprofiled": ~broadsided}
        yield name, (values := pieces[name])
        for group, members in groups.items():
            yield f"{group}_{name}", np.where(members, values, np.nan)
    yield "prediction_error_mm", pieces["prediction_error_mm"]
    yield "width_prediction_error_mm", pieces["width_prediction_error_mm"]
    yield "yield_percent", 100 * pieces["yield_share"]
    yield "width_error_mm", pieces["width_error_mm"]
    yield "camber_mm", (cambers_mm := pieces["camber_mm"])
    yield "camber_size_mm", np.abs(cambers_mm)
    for name in ("head_symmetry", "tail_symmetry"):
        yield name, np.log(pieces[name].clip(*SYMMETRY_RANGE))  # averaged as logarithms, 2 and 1/2 cancel


def _setups(numbers: Array) -> list[Count]:
    counts = {code: int(np.count_nonzero(numbers == number)) for number, code in enumerate(SETUP_CODES)}
    found = [Count(code, SETUP_REASONS.get(code, code), count) for code, count in counts.items() if count]
    return sorted(found, key=lambda each: -each.count)


def _refusals(connection: sqlite3.Connection, period: Period) -> list[Count]:
    """Ends are counted by the hour, so this takes in every hour that the period touches."""
    rows = connection.execute(
        "SELECT camera, code, sum(count) AS ends FROM end_counts WHERE hour > ? AND hour < ? AND code NOT IN (?, ?, ?)"
        " GROUP BY camera, code HAVING ends ORDER BY ends DESC",
        [period[0] / HOUR_S - 1, period[1] / HOUR_S, *USED_ENDS],
    )
    return [Count(f"{name}.{code}", f"{END_REASONS.get(code, code)} ({name})", ends) for name, code, ends in rows]
