"""Everything that is known of one piece."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, END_NAMES, EndName, symmetric
from platevision.core.messages import STANDS, Pass, Stand
from platevision.core.pieces import Ends, Order, Piece, Route, Slab, likely_route
from platevision.core.profiles import PROFILED_PASSES, ProfiledPass
from platevision.core.records.ends import Calibrations, EndRecord, EndShape, PassEvent
from platevision.core.records.plates import PlateRecord
from platevision.core.records.setups import IssuedSetup, Premises, ProfileRecord

SIZING_SPREAD = 0.1  # of the slab's width: sizing passes, with any edging, change it by less

_NOTHING_KNOWN = ProfileRecord()


@dataclass(frozen=True)
class ForecastEnd:
    """A predicted end: its symmetric contour and that contour's interval, each (101,), and its irregular area."""

    contour_mm: list[float]
    low_mm: list[float]
    high_mm: list[float]
    area_mm2: float


@dataclass(frozen=True)
class ForecastWidths:
    """The predicted widths and their interval, each (101,), from the tail to the head."""

    widths_mm: list[float]
    low_mm: list[float]
    high_mm: list[float]


@dataclass(frozen=True)
class Forecast:
    """The predicted symmetric ends and widths of the finished plate, lying as the piece did after the roughing mill."""

    model: str
    head: ForecastEnd
    tail: ForecastEnd
    unfamiliar: str = ""  # what lies outside the model's history, if anything does
    widths: ForecastWidths | None = None


@dataclass(frozen=True)
class PieceRecord:
    """One piece, from Level 2's first message about it until it has left the line."""

    id: int  # its row in the history
    piece_id: str  # the mill's name for it, which may come round again
    created_at: float
    created_s: float
    touched_s: float  # when it last changed
    simulated: bool = False
    slab: Slab | None = None  # None if we heard of the piece only after it had been set up
    profiles: Mapping[ProfiledPass, ProfileRecord] = field(default_factory=dict)
    held_out: bool = False  # for both profiles
    hold_out_share: float = 0.0  # above 0 only if the draw decided whether the mill could be given advice
    slab_at_draw: Slab | None = None  # the proof may use only what was known before the draw
    passes: tuple[PassEvent, ...] = ()
    ends: tuple[EndRecord, ...] = ()  # the attributed ones
    forecast: Forecast | None = None
    left_s: float | None = None
    rejected: bool = False
    conflict: str = ""  # how Level 2 contradicted itself about this piece
    conflict_s: float = 0.0
    order: Order = field(default_factory=Order)
    trim_mm: float = DEFAULT_TRIM_MM  # the order's, or else the configured one

    @property
    def broadsiding(self) -> ProfileRecord:
        """The profile that shapes the ends."""
        return self.profile("broadsiding")

    def profile(self, profiled_pass: ProfiledPass) -> ProfileRecord:
        """What is known of one pass's profile, which may be nothing."""
        return self.profiles.get(profiled_pass, _NOTHING_KNOWN)

    @property
    def setups(self) -> dict[ProfiledPass, IssuedSetup]:
        """The latest set of each pass that has one, in rolling order."""
        return {name: setup for name in PROFILED_PASSES if (setup := self.profile(name).setup)}

    def with_profile(self, profiled_pass: ProfiledPass, **changes: Any) -> Self:
        """A copy in which these fields of one pass's ProfileRecord are changed."""
        changed = replace(self.profile(profiled_pass), **changes)
        return replace(self, profiles={**self.profiles, profiled_pass: changed})

    def last_pass(self, stand: Stand) -> PassEvent | None:
        """The piece's highest pass at this stand, if Level 2 called it the last."""
        at_stand = [event for event in self.passes if event.stand == stand]
        highest = max(at_stand, key=lambda event: event.number, default=None)
        return highest if highest and highest.last else None

    @property
    def is_past_setup(self) -> bool:
        """Whether it is too late for any settings."""
        return self.is_past(PROFILED_PASSES[-1])

    def is_past(self, profiled_pass: ProfiledPass) -> bool:
        """Whether it is too late for this pass's settings."""
        this_and_later = map(self.profile, PROFILED_PASSES[PROFILED_PASSES.index(profiled_pass) :])
        if self.left_s is not None or any(each.applied or each.said_rolled for each in this_and_later):
            return True
        return any(self.comes_after(profiled_pass, event) for event in self.passes)

    def comes_after(self, profiled_pass: ProfiledPass, event: PassEvent | Pass) -> bool:
        """Whether a pass of this piece shows that the profiled one is over."""
        if event.last or event.stand == "finishing":
            return True
        # Level 2 need not report turns. A piece that has been turned or broadsided shows it by its width.
        has_other_width = self.slab is not None and abs(event.width_mm / self.slab.width_mm - 1) > SIZING_SPREAD
        return profiled_pass == "sizing" and (event.turned_deg % 180 != 0 or has_other_width)

    @property
    def announced_route(self) -> Route:
        """As Level 2 has stated it, or else as its slab shows. This decides whether it is advised."""
        own = self.broadsiding.own
        return self.order.route or (likely_route(self.slab, own) if self.slab and own else "broadsided")

    @property
    def route(self) -> Route:
        """As announced, unless Level 2 did not say and the piece lies a quarter turn round."""
        last = self.last_pass("finishing") or self.last_pass("roughing")
        return "cross" if last and last.turned_deg % 180 and not self.order.route else self.announced_route

    def pass_before(self, end: EndRecord) -> PassEvent:
        """The pass to which one of its ends is attributed."""
        named = end.attribution.stand, end.attribution.pass_number
        return next(event for event in self.passes if (event.stand, event.number) == named)

    def final_ends(self, stand: Stand) -> list[EndRecord]:
        """The ends measured after a stand's last pass."""
        after_last = (stand, last.number) if (last := self.last_pass(stand)) else None
        return [end for end in self.ends if (end.attribution.stand, end.attribution.pass_number) == after_last]

    def shapes(self, stand: Stand) -> dict[EndName, EndShape]:
        """The shapes of `final_ends`, named by how they lay on the table."""
        return {end.end: end.attribution.shape for end in self.final_ends(stand) if end.attribution.shape}

    def plate(self, stand: Stand) -> PlateRecord | None:
        """The whole plate after a stand's last pass, as it lay on the table."""
        return next((end.plate for end in self.final_ends(stand) if end.plate), None)

    @property
    def turned_deg(self) -> int | None:
        """How far the piece was turned between its two last passes."""
        roughing, finishing = self.last_pass("roughing"), self.last_pass("finishing")
        return (finishing.turned_deg - roughing.turned_deg) % 360 if roughing and finishing else None

    def present_premises(self, profiled_pass: ProfiledPass) -> Premises:
        """What a new set for this pass of an announced slab would be worked out from."""
        assert self.slab
        known = {name: each.own if name == profiled_pass else each.expected for name, each in self.profiles.items()}
        return Premises(self.slab, self.order, self.trim_mm, {name: each for name, each in known.items() if each})

    def premises(self, profiled_pass: ProfiledPass) -> Premises:
        """What this pass's latest set was worked out from."""
        return self.profile(profiled_pass).premises or self.present_premises(profiled_pass)

    def as_slab(self, profiled_pass: ProfiledPass = "broadsiding") -> Piece:
        """The announced slab as models saw it when they were asked for this pass's settings."""
        return self._piece_from(self.premises(profiled_pass))

    def teaches(self, profiled_pass: ProfiledPass) -> bool:
        """Whether models may learn from it what that pass's profile does.

        It must be broadsided, with its slab and what was rolled known. Broadsiding then needs both ends after either
        stand, and sizing needs the widths after either.
        """
        is_reported = self.slab and self.broadsiding.applied and self.profile(profiled_pass).applied
        if not (is_reported and self.ends) or self.rejected or self.conflict or self.route != "broadsided":
            return False
        return any(map(self._has_widths if profiled_pass == "sizing" else self._has_both_ends, STANDS))

    def as_piece(self) -> Piece | None:
        """The rolled piece as models see it, if it has both ends after either stand and they may learn from it."""
        return self.as_evidence() if self.teaches("broadsiding") else None

    def as_evidence(self) -> Piece | None:
        """Like `as_piece`, but widths alone will do. It has a sizing profile only if that was reported as applied."""
        if not (self.slab and any(map(self.teaches, reversed(PROFILED_PASSES)))):
            return None
        roughing, setup = self.last_pass("roughing"), self.broadsiding.setup or self.profile("sizing").setup
        intermediate, finished = map(self._both_ends, STANDS)
        mid_widths_mm, widths_mm = map(self._widths_mm, STANDS)
        if self.turned_deg == 180:
            # The same steel must be called the head after both stands. Half a turn also swaps left and right.
            finished = finished and Ends(finished.tail_mm[::-1], finished.head_mm[::-1])
            widths_mm = None if widths_mm is None else widths_mm[::-1]
        applied = {name: each.applied for name, each in self.profiles.items() if each.applied}
        return replace(
            self._piece_from(Premises(self.slab, self.order, self.trim_mm, applied)),
            mid_thickness_mm=roughing.thickness_mm if roughing else None,
            intermediate=intermediate,
            finished=finished,
            mid_widths_mm=mid_widths_mm,
            widths_mm=widths_mm,
            calibration="+".join(dict.fromkeys(end.calibration for end in self.ends)),
            own={name: each.own for name, each in self.profiles.items() if each.own},
            sent={name: each.sent for name, each in self.profiles.items() if each.sent},
            addition=setup.addition if setup else None,
            stated_route="broadsided",
        )

    def first_view(self) -> PassEvent | None:
        """The first last pass after which both ends were measured or, failing that, the widths."""
        seen = (stand for has in (self._has_both_ends, self._has_widths) for stand in STANDS if has(stand))
        return next(map(self.last_pass, seen), None)

    def has_replaced_calibration(self, in_use: Calibrations) -> bool:
        """Whether a camera that measured it has been calibrated again since."""
        return any(in_use.get(end.camera, end.calibration) != end.calibration for end in self.ends)

    def forecast_error_mm(self) -> float | None:
        """The mean distance between the predicted and the measured symmetric contours."""
        piece = self.as_piece()
        if not (self.forecast and piece and piece.finished):
            return None
        measured_mm = symmetric(np.array([piece.finished.head_mm, piece.finished.tail_mm]))
        predicted_mm = [self.forecast.head.contour_mm, self.forecast.tail.contour_mm]
        return round(float(np.abs(measured_mm - predicted_mm).mean()), 3)

    def width_forecast_error_mm(self) -> float | None:
        """The mean distance between the predicted and the measured finished widths."""
        if not (self.forecast and self.forecast.widths and (piece := self.as_piece())) or piece.widths_mm is None:
            return None
        return round(float(np.abs(piece.widths_mm - self.forecast.widths.widths_mm).mean()), 3)

    def _piece_from(self, premises: Premises) -> Piece:
        order = premises.order
        return Piece(
            self.piece_id,
            premises.slab,
            premises.profiles,
            simulated=self.simulated,
            trim_mm=premises.trim_mm,
            grade=order.grade,
            temperature_c=order.temperature_c,
            stated_route=order.route,
            broadsiding_thickness_mm=order.broadsiding_thickness_mm,
        )

    def _trusted_ends(self, stand: Stand) -> list[EndRecord]:
        """An end that is far off its width shows a plate that was not rolled as announced."""
        if stand == "roughing" and self.turned_deg in (90, 270):
            return []  # they have become the plate's sides
        ends = self.final_ends(stand)
        return [] if any(end.attribution.off_width for end in ends) else ends

    def _has_both_ends(self, stand: Stand) -> bool:
        return len({end.end for end in self._trusted_ends(stand)}) == len(END_NAMES)

    def _has_widths(self, stand: Stand) -> bool:
        return any(end.plate and end.plate.shape for end in self._trusted_ends(stand))

    def _widths_mm(self, stand: Stand) -> Array | None:
        plate = self.plate(stand)
        return np.array(plate.shape.widths_mm) if plate and plate.shape and self._has_widths(stand) else None

    def _both_ends(self, stand: Stand) -> Ends | None:
        shapes = self.shapes(stand)
        return Ends(*(np.array(shapes[name].contour_mm) for name in END_NAMES)) if self._has_both_ends(stand) else None
