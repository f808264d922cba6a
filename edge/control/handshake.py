"""What each message from Level 2 does to a piece's record. Hearing it twice does no more than hearing it once."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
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
from platevision.core.profiles import PROFILED_PASSES, ProfiledPass, ThicknessProfile
from platevision.core.records.ends import PassEvent
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import Advice, AdviceContext, IssuedSetup, Moment
from platevision.edge.control.setups import ENDINGS, Conditions, ended, issue, reviewed, setup_message, without_curve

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
    """Issue a new set for one pass of a slab, or repeat the one that stands.

    `sequence` is the next unused number, and `draw` is uniform from 0 to 1.
    """
    record, profiled_pass = reviewed(record, conditions, now), request.profiled_pass
    setup = record.profile(profiled_pass).setup

    def answer(record: PieceRecord, fresh: bool) -> Outcome:
        message = setup_message(record, profiled_pass, now, fresh, request.request_id)
        return Outcome(record, message if isinstance(request, SlabOrder) else without_curve(message))

    def refuse_change(record: PieceRecord, frozen: ProfiledPass) -> Outcome:
        if not _same(record.premises(frozen).slab, request.slab):  # a late correction, or another slab with this id
            record = _with_conflict(record, "two different slabs were announced under this id", now)
        reason = f"set {record.setups[frozen].sequence} was acknowledged or the piece was rolled"
        return Outcome(record, refuse("frozen", f"{reason}, so its data cannot change", request.request_id))

    if setup:
        is_frozen = setup.acknowledged or record.is_past(profiled_pass)
        if _is_repeat(record, request) and (is_frozen or (setup.ended is None and now.steady_s < setup.expires_s)):
            return answer(record, fresh=False)
        if is_frozen:
            return refuse_change(record, profiled_pass)
    if not _same(record.slab, request.slab):
        # A correction may follow a pass that has been rolled, but cannot reach a set that is about to be.
        for name, other in record.setups.items():
            if record.is_past(profiled_pass) or (other.is_live and other.acknowledged):
                return refuse_change(record, name)
            if other.is_live and name != profiled_pass:
                record = ended(record, name, "withdrawn")
    record = _with_request(record, request, conditions)
    can_advise = not (conditions.obstacle_to(profiled_pass) or record.is_past(profiled_pass)) and conditions.model
    if setup is None and can_advise and conditions.mode != "shadow":
        record = _with_draw(record, conditions.hold_out_share, draw)
    advice = advise(record.as_slab(profiled_pass)) if can_advise else None
    issued = issue(record, profiled_pass, advice, conditions, context, sequence, now)
    return answer(reviewed(record.with_profile(profiled_pass, setup=issued), conditions, now), fresh=True)


def answer_report(
    record: PieceRecord, report: Acknowledge | Applied | Pass | PieceLeft, conditions: Conditions, now: Moment
) -> Outcome:
    """Enter what Level 2 reports of a piece, and end any set that is now outdated."""
    record = reviewed(record, conditions, now)
    match report:
        case Acknowledge():
            setup = record.profile(report.profiled_pass).setup
            if refusal := _refuse_acknowledgement(setup, report):
                return Outcome(record, refusal)
            assert setup
            record = record.with_profile(report.profiled_pass, setup=replace(setup, acknowledged=True))
        case Applied():
            if (applied := record.profile(report.profiled_pass).applied) is None:
                record = record.with_profile(report.profiled_pass, applied=report.settings, applied_s=now.steady_s)
            elif not _same(applied, report.settings):
                record = _with_conflict(record, "two different sets of applied settings were reported", now)
        case Pass():
            record = _with_pass(record, report, now)
        case PieceLeft():
            left_s = now.steady_s if record.left_s is None else record.left_s
            record = replace(record, left_s=left_s, rejected=record.rejected or report.rejected)
    return Outcome(reviewed(record, conditions, now), messages.Accepted(request_id=report.request_id))


def after_refusal(record: PieceRecord, message: PieceMessage, conditions: Conditions, now: Moment) -> PieceRecord:
    """A report with impossible values still shows that a pass has been rolled, or that an earlier one was wrong."""
    match message:
        case Applied():
            rolled = list(PROFILED_PASSES[: PROFILED_PASSES.index(message.profiled_pass) + 1])
            is_second = record.profile(message.profiled_pass).applied is not None
        case Pass():
            rolled = [name for name in PROFILED_PASSES if record.comes_after(name, message)]
            is_second = any((known.stand, known.number) == (message.stand, message.number) for known in record.passes)
        case _:
            return record
    if is_second:
        record = _with_conflict(record, f"a second {message.type} message contradicted the first", now)
    if record.setups.keys() & rolled and not record.is_past(rolled[-1]):
        record = record.with_profile(rolled[-1], said_rolled=True)
    return reviewed(record, conditions, now)


def is_for_other_sizes(record: PieceRecord, profiled_pass: ProfiledPass) -> bool:
    """Whether the other pass's request has corrected the slab since this pass's set was worked out."""
    return not _same(record.slab, record.premises(profiled_pass).slab)


def _is_repeat(record: PieceRecord, request: SlabRequest) -> bool:
    """Whether the request is the one that its pass's set answered. A plain `slab` says nothing of the order."""
    asked = record.premises(request.profiled_pass)
    has_same_order = not isinstance(request, SlabOrder) or _same(asked.order, request.order)
    own = record.profile(request.profiled_pass).own
    return _same(asked.slab, request.slab) and _same(own, request.settings) and has_same_order


def _with_request(record: PieceRecord, request: SlabRequest, conditions: Conditions) -> PieceRecord:
    """Enter the request's data, and note what its set is to be worked out from."""
    profiled_pass, heard = request.profiled_pass, record
    for name, own in request.own.items():
        if name == profiled_pass or name not in record.setups:  # a set's limits are judged by its own request
            heard = heard.with_profile(name, own=own)
    heard = replace(heard, slab=request.slab, order=request.order if isinstance(request, SlabOrder) else record.order)
    if not any(event.last for event in record.passes):  # after that, its ends are being measured
        heard = replace(heard, trim_mm=conditions.trim_mm if heard.order.trim_mm is None else heard.order.trim_mm)
    heard = heard.with_profile(profiled_pass, premises=heard.present_premises(profiled_pass))
    # A request that has been overtaken by the one for a later pass holds the older data.
    is_overtaken = record.is_past(profiled_pass) and PROFILED_PASSES[-1] in record.setups
    return replace(record, profiles=heard.profiles) if is_overtaken else heard


def _with_draw(record: PieceRecord, share: float, draw: float) -> PieceRecord:
    """Decide whether the piece is held out: once, and before the model is asked, so that both groups are alike."""
    is_decided = record.hold_out_share or any(profile.sent for profile in record.profiles.values())
    if is_decided or not share or record.route != "broadsided":
        return record
    return replace(record, held_out=draw < share, hold_out_share=share, slab_at_draw=record.slab)


def _refuse_acknowledgement(setup: IssuedSetup | None, report: Acknowledge) -> messages.Refused | None:
    which = "sizing " if report.profiled_pass == "sizing" else ""
    if setup is None:
        return refuse("unknown_piece", f"no {which}settings were issued for {report.piece_id}", report.request_id)
    if report.sequence != setup.sequence:
        return refuse("wrong_sequence", f"this piece's {which}settings are set {setup.sequence}", report.request_id)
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
    return known is not None and _same_values(astuple(known), astuple(heard))


def _same_values(old: object, new: object) -> bool:
    if isinstance(old, tuple) and isinstance(new, tuple):
        return len(old) == len(new) and all(map(_same_values, old, new))
    if isinstance(old, float) and isinstance(new, float):
        return isclose(old, new, rel_tol=FLOAT32_ROUNDING)
    return old == new
