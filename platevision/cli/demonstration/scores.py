"""One plate of the demo, held against the simulator's truth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, symmetric
from platevision.core.messages import Outline
from platevision.edge.tracking.windows import TrackingConfig
from platevision.simulator.audit import setup_mistakes
from platevision.simulator.control_room import SimulatedPiece
from platevision.simulator.plates import TruePlates, uneven_area_mm2

WORST_MEASUREMENT_MM = 2.0  # mean distance of a contour from the simulated truth
WORST_OUTLINE_MM = 30.0, 15.0, 2.0  # the errors of the whole plate's length and camber, and the mean one of its widths
SKEWED_ABOVE = 1.4  # the crop over that of the same ends made symmetric
WIDTH_TOLERANCE_MM = TrackingConfig().width_tolerance_mm
CLOSE_TO_TOLERANCE_MM = 8.0  # so near, a tapered end may be flagged or not


@dataclass(frozen=True)
class Loss:
    """What one profile left to be cut off, at the ends or at the sides. Each is None if the service did not give it."""

    true_mm2: float
    table_mm2: float  # the same on the mill's own settings
    predicted_mm2: float | None
    measured_mm2: float | None
    measurement_error_mm: float | None  # mean distance of the contours, or the widths, from the truth
    prediction_error_mm: float | None  # and of the prediction from the measurement

    @classmethod
    def at_ends(cls, outcome: SimulatedPiece) -> Self:
        prediction, measured_mm = outcome.prediction, _measured_contours_mm(outcome)
        predicted_mm = np.array([prediction.head_mm, prediction.tail_mm]) if prediction else None
        return cls(
            float(outcome.plate.crop_mm2),
            float(outcome.twin.crop_mm2),
            prediction.head_area_mm2 + prediction.tail_area_mm2 if prediction else None,
            sum(end.area_mm2 for end in outcome.measured.values()) if outcome.measured else None,
            _distance_mm(measured_mm, outcome.plate.ends_mm),
            _distance_mm(predicted_mm, None if measured_mm is None else symmetric(measured_mm)),
        )

    @classmethod
    def at_sides(cls, outcome: SimulatedPiece) -> Self:
        outline, prediction = whole_outline(outcome), outcome.width_prediction
        measured_mm, predicted_mm = (np.array(each.widths_mm) if each else None for each in (outline, prediction))
        planned_mm = outcome.rolled.slab.plate_length_mm
        length_mm = outline.last_station_mm - outline.first_station_mm if outline else planned_mm
        return cls(
            float(outcome.plate.side_loss_mm2),
            float(outcome.twin.side_loss_mm2),
            None if predicted_mm is None else float(uneven_area_mm2(predicted_mm, planned_mm)),
            None if measured_mm is None else float(uneven_area_mm2(measured_mm, length_mm)),
            _distance_mm(measured_mm, outcome.plate.widths_mm),
            _distance_mm(predicted_mm, measured_mm),
        )


def whole_outline(outcome: SimulatedPiece) -> Outline | None:
    """The finished plate's outline, unless it was refused."""
    return outcome.outline if outcome.outline and outcome.outline.valid else None


def outline_errors_mm(outcome: SimulatedPiece) -> tuple[float, float, float] | None:
    """Of the length, the camber and the widths, if the whole plate was measured."""
    if not ((outline := whole_outline(outcome)) and (true := outcome.shown)):
        return None
    length_mm, camber_mm = outline.length_mm - true.own_outline_mm()[:, 0].max(), outline.camber_mm - true.camber_mm
    return abs(length_mm), abs(camber_mm), float(np.abs(outline.widths_mm - outcome.plate.widths_mm).mean())


def is_skewed(plate: TruePlates) -> bool:
    """Whether much of its crop comes from skew, which no profile cures."""
    return bool(plate.crop_mm2 > SKEWED_ABOVE * replace(plate, ends_mm=symmetric(plate.ends_mm)).crop_mm2)


def is_spared(outcome: SimulatedPiece) -> bool:
    """Held out, or set up while someone had left closed loop on the dashboard: no fault of the chain."""
    return any(setup.code == "held_out" or setup.mode != "closed_loop" for setup in outcome.setups.values())


def faults(outcome: SimulatedPiece) -> Iterator[str]:
    """What must not happen even once."""
    name = outcome.rolled.piece_id
    yield from outcome.wrong_ends
    yield from setup_mistakes(outcome.rolled, outcome.setups, outcome.off_width_mm)
    if (error_mm := Loss.at_ends(outcome).measurement_error_mm or 0) > WORST_MEASUREMENT_MM:
        yield f"{name} was measured {error_mm:.1f} mm off"
    if (errors_mm := outline_errors_mm(outcome)) and np.greater(errors_mm, WORST_OUTLINE_MM).any():
        yield name + " was measured {:.0f} mm off in length, {:.0f} in camber and {:.1f} in width".format(*errors_mm)
    if outcome.measured and outcome.shown:
        planned_mm = outcome.rolled.slab.plate_width_mm - outcome.off_width_mm
        for end in END_NAMES:
            off_mm, is_flagged = abs(outcome.shown.body_width_mm(end) - planned_mm), end in outcome.flagged
            if is_flagged != (off_mm > WIDTH_TOLERANCE_MM) and abs(off_mm - WIDTH_TOLERANCE_MM) > CLOSE_TO_TOLERANCE_MM:
                verdict = "was flagged" if is_flagged else "was published without a flag"
                yield f"the {end} of {name} was {off_mm:.0f} mm off its width, and {verdict}"


def _measured_contours_mm(outcome: SimulatedPiece) -> Array | None:
    return np.array([outcome.measured[end].contour_mm for end in END_NAMES]) if outcome.measured else None


def _distance_mm(one_mm: Array | None, other_mm: Array | None) -> float | None:
    return None if one_mm is None or other_mm is None else float(np.abs(one_mm - other_mm).mean())
