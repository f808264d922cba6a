"""What each message from Level 2 does to a piece's record. Hearing it twice does no more than hearing it once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isclose

from platevision.core import messages
from platevision.core.messages import (
    Acknowledge,
    Applied,
    Pass,
    PieceLeft,
    PieceMessage,
    Reply,
    SlabOrder,
    SlabRequest,
    refuse,
)
from platevision.core.pieces import Order, Piece, Slab
from platevision.core.profiles import ThicknessProfile
from platevision.core.records.ends import PassEvent
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import Advice, AdviceContext, IssuedSetup, Moment
from platevision.edge.control.setups import ENDINGS, Conditions, issue, reviewed, setup_message, with_curve

# A slab that comes back from the furnace keeps its id, and ids wrap round. After these times an id is a new piece.
REUSE_AFTER_LEAVING_S = 600.0
REUSE_AFTER_SILENCE_S = 12 * 3600.0
FLOAT32_ROUNDING = 1e-6  # a message may be repeated over a link that carries fewer digits


@dataclass(frozen=True)
class Outcome:
    """Store the record first, and then send the reply."""

    record: PieceRecord
    reply: Reply


def is_over(record: PieceRecord, message: PieceMessage, now: Moment) -> bool:
    """Whether this message, which has the piece's id, is about a new piece."""
    if record.rejected and isinstance(message, SlabRequest):  # it has been reheated, or another takes its place
        return True
    if record.left_s is not None and now.steady_s - record.left_s > REUSE_AFTER_LEAVING_S:
        return True
    return now.steady_s - record.touched_s > REUSE_AFTER_SILENCE_S


def answer_slab(
    record: PieceRecord,
    request: SlabRequest,
    conditions: Conditions,
    now: Moment,
    *,
    advise: Callable[[Piece], Advice | None],
    context: AdviceContext,
    sequence: int,
    draw: float,
) -> Outcome:
    """Issue a new set for a slab, or repeat the one that stands.

    `sequence` is the next unused number, and `draw` is uniform from 0 to 1.
    """
    record = reviewed(record, conditions, now)
    order = request.order if isinstance(request, SlabOrder) else record.order

    def answer(record: PieceRecord, fresh: bool) -> Outcome:
        message = setup_message(record, now, fresh, request.request_id)
        return Outcome(record, with_curve(message, record) if isinstance(request, SlabOrder) else message)

    if setup := record.broadsiding.setup:
        pairs = (record.slab, request.slab), (record.broadsiding.own, request.settings), (record.order, order)
        repeated, frozen = all(_same(*pair) for pair in pairs), setup.acknowledged or record.is_past_setup
        if repeated and (frozen or (setup.ended is None and now.steady_s < setup.expires_s)):
            return answer(record, fresh=False)
        if frozen:
            if not _same(record.slab, request.slab):  # a correction that came too late, or another slab with this id
                record = _with_conflict(record, "two different slabs were announced under this id", now)
            reason = f"set {setup.sequence} was acknowledged or the piece was rolled, so its data cannot change"
            return Outcome(record, refuse("frozen", reason, request.request_id))
    record = replace(record, slab=request.slab, order=order).with_profile("broadsiding", own=request.settings)
    if not any(event.last for event in record.passes):  # after that, its ends are being measured
        record = replace(record, trim_mm=conditions.trim_mm if order.trim_mm is None else order.trim_mm)
    can_advise = conditions.obstacle is None and conditions.model is not None and not record.is_past_setup
    if setup is None and can_advise and conditions.mode != "shadow" and record.route == "broadsided":
        # Drawn once, before the model speaks, so that both groups hold the same kinds of slab.
        share = conditions.hold_out_share
        drawn = request.slab if share else None
        record = replace(record, held_out=draw < share, hold_out_share=share, slab_at_draw=drawn)
    advice = advise(record.as_slab(request.settings)) if can_advise else None
    record = record.with_profile("broadsiding", setup=issue(record, advice, conditions, context, sequence, now))
    return answer(record, fresh=True)


def answer_report(
    record: PieceRecord, report: Acknowledge | Applied | Pass | PieceLeft, conditions: Conditions, now: Moment
) -> Outcome:
    """Enter what Level 2 reports of a piece, and end its set if that is now outdated."""
    record = reviewed(record, conditions, now)
    profile = record.broadsiding
    match report:
        case Acknowledge():
            if refusal := _refuse_acknowledgement(profile.setup, report):
                return Outcome(record, refusal)
            assert profile.setup
            record = record.with_profile("broadsiding", setup=replace(profile.setup, acknowledged=True))
        case Applied() if profile.applied is None:
            record = record.with_profile("broadsiding", applied=report.settings, applied_s=now.steady_s)
        case Applied() if not _same(profile.applied, report.settings):
            record = _with_conflict(record, "two different sets of applied settings were reported", now)
        case Pass():
            record = _with_pass(record, report, now)
        case PieceLeft():
            left_s = now.steady_s if record.left_s is None else record.left_s
            record = replace(record, left_s=left_s, rejected=record.rejected or report.rejected)
    return Outcome(reviewed(record, conditions, now), messages.Accepted(request_id=report.request_id))


def after_refusal(record: PieceRecord, message: PieceMessage, conditions: Conditions, now: Moment) -> PieceRecord:
    """A report with impossible values still shows that a piece has been rolled, or that an earlier one was wrong."""
    match message:
        case Applied():
            is_rolled, is_second = True, record.broadsiding.applied is not None
        case Pass():
            is_rolled = message.last or message.stand == "finishing"
            is_second = any((known.stand, known.number) == (message.stand, message.number) for known in record.passes)
        case _:
            return record
    if is_second:
        record = _with_conflict(record, f"a second {message.type} message contradicted the first", now)
    if is_rolled and record.broadsiding.setup and not record.is_past_setup:
        record = replace(record, said_rolled=True)
    return reviewed(record, conditions, now)


def _refuse_acknowledgement(setup: IssuedSetup | None, report: Acknowledge) -> messages.Refused | None:
    if setup is None:
        return refuse("unknown_piece", f"no settings were issued for {report.piece_id}", report.request_id)
    if report.sequence != setup.sequence:
        return refuse("wrong_sequence", f"this piece's settings are set {setup.sequence}", report.request_id)
    if setup.ended:
        return refuse("expired", ENDINGS[setup.ended], report.request_id)
    return None


def _with_pass(record: PieceRecord, report: Pass, now: Moment) -> PieceRecord:
    sizes_mm = round(report.thickness_mm, 2), round(report.width_mm, 1)
    described = (report.stand, report.number, report.last, report.direction, *sizes_mm, report.turned_deg)
    length_mm = record.slab.volume_mm3 / (report.thickness_mm * report.width_mm) if record.slab else 0.0
    event = PassEvent(record.id, *described, now.steady_s - report.age_s, length_mm, record.trim_mm, report.age_s)
    for known in record.passes:
        if (known.stand, known.number) == (event.stand, event.number):
            conflict = f"{event.stand} pass {event.number} was reported in two different ways"
            return record if known == event else _with_conflict(record, conflict, now)
    return replace(record, passes=(*record.passes, event))


def _with_conflict(record: PieceRecord, conflict: str, now: Moment) -> PieceRecord:
    return record if record.conflict else replace(record, conflict=conflict, conflict_s=now.steady_s)


def _same(known: Slab | ThicknessProfile | Order | None, heard: Slab | ThicknessProfile | Order) -> bool:
    return known is not None and all(
        isclose(old, new, rel_tol=FLOAT32_ROUNDING) if isinstance(old, float) and isinstance(new, float) else old == new
        for old, new in zip(vars(known).values(), vars(heard).values(), strict=True)
    )
