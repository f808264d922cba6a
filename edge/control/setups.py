"""The one gate between a model's advice and the mill: modes, limits and expiry."""

from dataclasses import dataclass, field, replace
from math import inf

from platevision.core.contours import DEFAULT_TRIM_MM
from platevision.core.messages import MAX_REASON_LENGTH, Mode, Setup, SetupCode, SetupCurve
from platevision.core.pieces import UNADVISED_ROUTES
from platevision.core.profiles import PassLimits, mean_offset_mm
from platevision.core.records.ends import Calibrations
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import Advice, AdviceContext, Ending, IssuedSetup, Moment

ENDINGS = {
    "expired": "the settings have expired",
    "withdrawn": "withdrawn: the mode, model or limits changed, or a camera or feedback failed",
    "rolled": "withdrawn: the piece was rolled, or has left the line",
}

LEAST_STEP_S = 60.0  # a smaller difference between the clocks is their drift


@dataclass(frozen=True)
class Conditions:
    """The state of the service, as far as settings depend on it."""

    mode: Mode
    limits: PassLimits
    lifetime_s: float
    hold_out_share: float = 0.0
    model: str | None = None
    obstacle: tuple[SetupCode, str] | None = None  # why no slab can be given advice just now
    calibrations: Calibrations = field(default_factory=dict)
    learning: bool = False
    trusted_from_s: float = -inf  # earlier sets were advised without knowing of a fault that has been found since
    trim_mm: float = DEFAULT_TRIM_MM  # for a piece whose order has none


def next_context(previous: IssuedSetup | None, conditions: Conditions, now: Moment) -> AdviceContext:
    """The context of a slab that is announced now. `previous` is the set that was issued last, for any piece.

    Neither clock is sure, so the one that says more time has passed is believed. The steady clock stands still while a
    virtual machine is paused, and only guesses how long a reboot took. The time of day can be wrong, and can be stepped
    either way.
    """
    if previous is None:
        return AdviceContext(now.wall_s, calibrations=conditions.calibrations, learning=conditions.learning)
    before = previous.context
    step_s = (now.wall_s - before.issued_at) - (now.steady_s - previous.issued_s)
    step_s = step_s if abs(step_s) > LEAST_STEP_S else 0.0
    lag_s = max(before.lag_s - step_s, 0.0) if previous.model == conditions.model else 0.0
    return AdviceContext(
        now.wall_s, before.skipped_s + max(step_s, 0.0), lag_s, conditions.calibrations, conditions.learning
    )


def issue(
    record: PieceRecord, advice: Advice | None, state: Conditions, context: AdviceContext, sequence: int, now: Moment
) -> IssuedSetup:
    """A new set. Its code is `recommended` only if the mode, the hold-out's draw and every limit allow the advice."""
    code, reason = _judge(record, advice, state)
    times_s = now.steady_s, now.steady_s + state.lifetime_s
    return IssuedSetup(
        sequence,
        code,
        reason,
        state.mode,
        state.model,
        advice,
        *times_s,
        context,
        addition=state.limits["broadsiding"].addition,
    )


def _judge(record: PieceRecord, advice: Advice | None, conditions: Conditions) -> tuple[SetupCode, str]:
    if record.is_past_setup:
        return "withdrawn", "the slab was announced after it had been rolled"
    if conditions.obstacle or advice is None:
        return conditions.obstacle or ("no_model", "no model is active")
    problems = "; ".join(violations(record, advice, conditions.limits)) if advice.settings else ""
    if conditions.mode == "shadow":
        if problems:  # people read shadow advice, and may copy it
            return "out_of_limits", problems
        return "shadow", "in shadow mode, advice is only recorded"
    if reason := UNADVISED_ROUTES.get(record.route):
        return "declined", reason
    if record.held_out:
        return "held_out", "drawn at random to stay on the mill's own settings, to measure the saving"
    if advice.settings is None:
        return "declined", advice.reason
    return ("out_of_limits", problems) if problems else ("recommended", advice.reason)


def violations(record: PieceRecord, advice: Advice | None, limits: PassLimits) -> list[str]:
    """Each limit that the advice for this piece breaks, in words."""
    assert record.slab and record.broadsiding.own and advice and advice.settings
    return limits["broadsiding"].violations(advice.settings, record.broadsiding.own, record.slab.plate_width_mm)


def reviewed(record: PieceRecord, conditions: Conditions, now: Moment) -> PieceRecord:
    """End the piece's settings if they no longer hold. Only expiry, rolling or a limit ends acknowledged ones."""
    setup = record.broadsiding.setup
    if setup is None or not setup.is_live:
        return record
    if now.steady_s >= setup.expires_s:
        return ended(record, "expired")
    changed = (setup.mode, setup.model) != (conditions.mode, conditions.model) or conditions.obstacle
    is_suspect = changed or setup.issued_s < conditions.trusted_from_s
    breaks_limits = setup.addition != conditions.limits["broadsiding"].addition or violations(
        record, setup.advice, conditions.limits
    )
    if (is_suspect and not setup.acknowledged) or breaks_limits:
        return ended(record, "withdrawn")
    return ended(record, "rolled") if record.is_past_setup else record


def ended(record: PieceRecord, how: Ending) -> PieceRecord:
    """The record with its set marked as no longer valid."""
    assert record.broadsiding.setup
    return record.with_profile("broadsiding", setup=replace(record.broadsiding.setup, ended=how))


def setup_message(record: PieceRecord, now: Moment, fresh: bool = False, request_id: int = 0) -> Setup:
    """What the mill is told about a piece that has been reviewed."""
    setup = record.broadsiding.setup
    assert setup and record.broadsiding.own
    left_s = setup.expires_s - now.steady_s
    advice = setup.advice if setup.is_live and left_s > 0 else None
    return Setup(
        request_id=request_id,
        piece_id=record.piece_id,
        **vars((advice and advice.settings) or record.broadsiding.own),
        sequence=setup.sequence,
        valid=advice is not None,
        apply=advice is not None and setup.mode == "closed_loop",
        fresh=fresh,
        mode=setup.mode,
        code="withdrawn" if setup.ended == "rolled" else setup.ended or setup.code,
        reason=(ENDINGS[setup.ended] if setup.ended else setup.reason)[:MAX_REASON_LENGTH],
        valid_for_s=left_s if advice else 0.0,
        expires_at_s=now.wall_s + left_s,
        expected_saving_mm2=advice.expected_saving_mm2 if advice else 0.0,
    )


def with_curve(message: Setup, record: PieceRecord) -> SetupCurve:
    """The same message, with the curve of whichever settings it carries."""
    assert record.slab and record.broadsiding.setup
    curve = message.settings.curve(record.slab.plate_width_mm, record.broadsiding.setup.addition)
    return SetupCurve(
        **message.model_dump(exclude={"type"}),
        mean_offset_mm=round(mean_offset_mm(curve), 4),
        curve_position_mm=[round(position_mm, 2) for position_mm, _ in curve],
        curve_thickness_mm=[round(extra_mm, 4) + 0.0 for _, extra_mm in curve],  # never -0.0
    )
