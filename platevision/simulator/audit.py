"""Holds the service to account: its settings against the limits, and its ends against what the cameras were shown."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from platevision.core.contours import shape_distance_mm
from platevision.core.messages import Measurement, SetupCurve, Stand
from platevision.core.pieces import Ends, Piece
from platevision.core.profiles import ProfiledPass
from platevision.simulator.rolling import EXAMPLE_LIMITS

KEPT_SHOWINGS = 100
NEARER_BY = 2.0  # like slabs can have ends that differ by no more than the gauge's own error
CURVE_ROUNDING_MM = 0.05


def setup_mistakes(rolled: Piece, setups: Mapping[ProfiledPass, SetupCurve], off_width_mm: float) -> Iterator[str]:
    """What was wrong with a piece's settings, in words. It came out `off_width_mm` wider than planned."""
    name = rolled.piece_id
    if rolled.route != "broadsided":
        if any(setup.valid for setup in setups.values()):
            yield f"{name} was advised, though its route is {rolled.route}"
        return
    for profiled_pass, setup in setups.items():
        span_mm = rolled.slab.span_mm(profiled_pass) - off_width_mm * (profiled_pass == "broadsiding")
        profile, own = rolled.profiles[profiled_pass], rolled.own[profiled_pass]
        yield from (f"{name}: {limit}" for limit in EXAMPLE_LIMITS[profiled_pass].violations(profile, own, span_mm))
        sent_mm = np.c_[setup.curve_position_mm, setup.curve_thickness_mm]
        if np.abs(sent_mm - setup.settings.curve(span_mm)).max() > CURVE_ROUNDING_MM:
            yield f"{name}: the {profiled_pass} curve is not that of its settings"
    if any(setup.code == "held_out" for setup in setups.values()) and any(setup.apply for setup in setups.values()):
        yield f"{name} was held out in one pass and advised in the other"


@dataclass(frozen=True, eq=False)
class _Showing:
    piece_id: str
    last_of: Stand | None  # the stand whose last pass left it so
    ends: Ends

    def distance_mm(self, measured: Measurement) -> float:
        true_mm = self.ends.head_mm if measured.end == "head" else self.ends.tail_mm
        return shape_distance_mm(true_mm, measured.contour_mm)


class EndAudit:
    """Remembers the latest true ends."""

    def __init__(self) -> None:
        self._shown: deque[_Showing] = deque(maxlen=KEPT_SHOWINGS)

    def note(self, piece_id: str, last_of: Stand | None, ends: Ends) -> None:
        """Note what a camera is about to see: a piece after the last pass of a stand or, with None, before it."""
        self._shown.append(_Showing(piece_id, last_of, ends))

    def mistake(self, measured: Measurement) -> str:
        """How this end was given to the wrong piece or pass, in words; or an empty text."""
        named = f"the {measured.stand} {measured.end} of {measured.piece_id}"
        own = [each for each in self._shown if (each.piece_id, each.last_of) == (measured.piece_id, measured.stand)]
        if not own:
            return f"{named} was published, but no camera had seen it"
        nearest = min(self._shown, key=lambda each: each.distance_mm(measured))
        if own[0].distance_mm(measured) <= NEARER_BY * nearest.distance_mm(measured):
            return ""
        when = f"after {nearest.last_of}" if nearest.last_of else "before a last pass"
        return f"{named} is really that of {nearest.piece_id} {when}"
