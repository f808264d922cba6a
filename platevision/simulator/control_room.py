"""The simulated line's Level 2: it sets each slab up, reports its passes, and keeps what the service says of it."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

import numpy as np

from platevision.core import messages
from platevision.core.contours import END_NAMES, EndName
from platevision.core.messages import (
    HANDSHAKES,
    CutPlan,
    Direction,
    Measurement,
    Outline,
    Prediction,
    SetupCurve,
    Stand,
    WidthDeviation,
    WidthPrediction,
)
from platevision.core.pieces import Piece
from platevision.core.profiles import ProfiledPass
from platevision.simulator.audit import EndAudit
from platevision.simulator.frames import Plate
from platevision.simulator.level2 import Level2, sizing_order, slab_order
from platevision.simulator.orders import ordered_size_mm
from platevision.simulator.passes import RolledPass, trim_of
from platevision.simulator.plates import TruePlates
from platevision.simulator.rolling import RollingMill

LATEST_END_S = 2.0  # after `left`, which may be what confirms an end
ORDERS = {"sizing": sizing_order, "broadsiding": slab_order}


class LineStoppedError(Exception):
    """The service has refused a sound message, or has stopped following."""


@dataclass(frozen=True)
class SimulatedPiece:
    """One plate: what the service said of it, beside what only a simulation can know."""

    rolled: Piece  # with its true width and shapes, and the mill's own settings
    plate: TruePlates
    twin: TruePlates  # from the same slab, with the same luck, on the mill's own settings
    drifted: bool
    setups: Mapping[ProfiledPass, SetupCurve]
    prediction: Prediction | None = None
    width_prediction: WidthPrediction | None = None
    measured: Mapping[EndName, Measurement] | None = None  # both finished ends
    off_width_mm: float = 0.0  # by how much broadsiding badly missed the width that Level 2 planned and reported
    flagged: frozenset[EndName] = frozenset()  # the finished ends that the service published as off their width
    wrong_ends: tuple[str, ...] = ()  # each end, of any piece, that went to a wrong one since the plate before
    shown: Plate | None = None  # the finished plate, as it went past the camera
    outline: Outline | None = None
    cuts: CutPlan | None = None


@dataclass(eq=False)
class Workpiece:
    """A piece on the line."""

    known: SimulatedPiece  # so far
    passes: Mapping[Stand, list[RolledPass]]

    @property
    def rolled(self) -> Piece:
        return self.known.rolled

    @property
    def roughed(self) -> RolledPass:
        return self.passes["roughing"][-1]


class ControlRoom:
    """Takes orders from the mill's schedule, and applies whatever settings it may."""

    def __init__(self, level2: Level2, mill: RollingMill, rng: np.random.Generator) -> None:
        self.audit = EndAudit()
        self._level2, self._mill, self._rng = level2, mill, rng
        self._orders = enumerate(mill.schedule(rng, ""), start=1)

    async def open(self) -> None:
        """Ask to hear of whole plates and their widths, too."""
        await self._report(messages.Subscribe())

    async def set_up(self, drifted: bool) -> Workpiece:
        """Announce the next slab, and work out how it will roll on the settings that are agreed."""
        number, ordered = next(self._orders)
        ordered = replace(ordered, piece_id=f"S{number:05d}")
        width_mm, (length_mm, *further_mm) = ordered_size_mm(ordered.slab, trim_of(ordered), ordered.route)
        size = {"ordered_width_mm": width_mm, "ordered_length_mm": length_mm, "further_lengths_mm": further_mm}
        setups = {name: await self._agree(ORDERS[name](ordered, **size)) for name in ordered.profiles}
        agreed = {name: setup.settings if setup.apply else ordered.profiles[name] for name, setup in setups.items()}
        mill, luck = self._mill.drifted() if drifted else self._mill, int(self._rng.integers(2**32))
        true = replace(mill.with_true_width(ordered, np.random.default_rng([luck, 1])), own=ordered.profiles)
        rolled, passes = mill.roll_in_passes(replace(true, profiles=agreed), np.random.default_rng(luck))
        _, on_table = mill.roll_in_passes(true, np.random.default_rng(luck))
        plate, twin = (TruePlates.after(each["finishing"][-1], trim_of(true)) for each in (passes, on_table))
        off_width_mm = true.slab.plate_width_mm - ordered.slab.plate_width_mm
        return Workpiece(SimulatedPiece(rolled, plate, twin, drifted, setups, off_width_mm=off_width_mm), passes)

    async def report_pass(
        self, piece: Workpiece, stand: Stand, number: int, last: bool, direction: Direction, after: RolledPass
    ) -> None:
        """Report a bite, with the width that was planned: Level 2 does not know when the mill has missed it."""
        has_final_width = after.widths_mm is not None
        await self._report(
            messages.Pass(
                piece_id=piece.rolled.piece_id,
                stand=stand,
                number=number,
                last=last,
                direction=direction,
                thickness_mm=round(after.thickness_mm, 2),
                width_mm=round(after.width_mm - piece.known.off_width_mm * has_final_width, 1),
                turned_deg=after.turned_deg,
            )
        )

    async def report_applied(self, piece: Workpiece, profiled_pass: ProfiledPass) -> None:
        """Report the settings that were rolled in this pass."""
        settings = asdict(piece.rolled.profiles[profiled_pass])
        await self._report(HANDSHAKES[profiled_pass].applied(piece_id=piece.rolled.piece_id, **settings))

    async def report_left(self, piece: Workpiece, shown: Plate | None) -> SimulatedPiece:
        """Report that the plate has gone, which a camera saw as `shown`, and gather what was published of it."""
        piece_id, level2 = piece.rolled.piece_id, self._level2
        await self._report(messages.PieceLeft(piece_id=piece_id))  # whatever was published before its reply has arrived
        ends: dict[EndName, Measurement] = {}
        wrong_ends = []
        while published := await self._next_end(wait=len(ends) < len(END_NAMES)):
            if published.valid and (mistake := self.audit.mistake(published)):
                wrong_ends.append(mistake)
            if (published.piece_id, published.stand) == (piece_id, "finishing"):
                ends.pop(published.end, None)
                ends |= {published.end: published} if published.valid else {}
        about = {"piece_id": piece_id, "stand": "finishing", "valid": True}
        return replace(
            piece.known,
            prediction=level2.take_if_here(Prediction, piece_id=piece_id),
            width_prediction=level2.take_if_here(WidthPrediction, piece_id=piece_id),
            measured=ends if len(ends) == len(END_NAMES) else None,
            flagged=frozenset(end for end in END_NAMES if level2.take_if_here(WidthDeviation, end=end, **about)),
            wrong_ends=tuple(wrong_ends),
            shown=shown,
            outline=level2.take_if_here(Outline, piece_id=piece_id, stand="finishing"),
            cuts=level2.take_if_here(CutPlan, piece_id=piece_id),
        )

    async def _agree(self, order: messages.SlabOrder) -> SetupCurve:
        """The service's settings for the order's pass. They apply only if it accepts the acknowledgement."""
        setup = await self._report(order)
        assert isinstance(setup, SetupCurve)
        if not setup.apply:
            return setup
        acknowledge = HANDSHAKES[order.profiled_pass].acknowledge(piece_id=setup.piece_id, sequence=setup.sequence)
        answer = await self._level2.request(acknowledge)
        return setup.model_copy(update={"apply": isinstance(answer, messages.Accepted)})

    async def _next_end(self, wait: bool) -> Measurement | None:
        if wait:
            with suppress(TimeoutError):
                return await asyncio.wait_for(self._level2.take(Measurement), LATEST_END_S)
        return self._level2.take_if_here(Measurement)

    async def _report(self, request: messages.Request) -> messages.Reply:
        reply = await self._level2.request(request)
        if isinstance(reply, messages.Refused):
            raise LineStoppedError(f"the service refused a {request.type} message: {reply.reason}")
        return reply
