"""The one gate between a model's advice and the mill: modes, limits and expiry."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf

from platevision.core.contours import DEFAULT_TRIM_MM
from platevision.core.messages import HANDSHAKES, MAX_REASON_LENGTH, Mode, Setup, SetupCode, SetupCurve
from platevision.core.pieces import UNADVISED_ROUTES
from platevision.core.profiles import AdditionMeaning, PassLimits, ProfiledPass, mean_offset_mm
from platevision.core.records.ends import Calibrations
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import Advice, AdviceContext, Ending, IssuedSetup, Moment

ENDINGS = {
    "expired": "the settings have expired",
    "withdrawn": "withdrawn: the mode, model or limits changed, or a camera or feedback failed",
    "rolled": "withdrawn: the piece was rolled, or has left the line",
}

LEAST_STEP_S = 60.0  # a smaller difference between the clocks is their drift

Obstacle = tuple[SetupCode, str]  # why no slab can be given advice just now


@dataclass(frozen=True)
class Conditions:
    """The state of the service, as far as settings depend on it."""

    mode: Mode
    limits: PassLimits
    lifetime_s: float
    hold_out_share: float = 0.0
    model: str | None = None
    obstacle: Obstacle | None = None  # to every pass
    calibrations: Calibrations = field(default_factory=dict)
    learning: bool = False
    # By pass: a set that was issued before this time is withdrawn, because a fault has been found since.
    trusted_from_s: Mapping[ProfiledPass, float] = field(default_factory=dict)
    trim_mm: float = DEFAULT_TRIM_MM  # for a piece whose order has none
    pass_obstacles: Mapping[ProfiledPass, Obstacle] = field(default_factory=dict)

    def obstacle_to(self, profiled_pass: ProfiledPass) -> Obstacle | None:
        """Why no slab can be given advice for this pass just now, if so."""
        if profiled_pass not in self.limits:
            return "declined", _no_limits(profiled_pass)
        return self.obstacle or self.pass_obstacles.get(profiled_pass)

    @property
    def addition(self) -> AdditionMeaning:
        """What the addition means, which is the same in each pass."""
        return self.limits["broadsiding"].addition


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
    record: PieceRecord,
    profiled_pass: ProfiledPass,
    advice: Advice | None,
    state: Conditions,
    context: AdviceContext,
    sequence: int,
    now: Moment,
) -> IssuedSetup:
    """A new set. Its code is `recommended` only if the mode, the hold-out's draw and every limit allow the advice."""
    code, reason = _judge(record, profiled_pass, advice, state)
    times_s = now.steady_s, now.steady_s + state.lifetime_s
    return IssuedSetup(
        sequence, code, reason, state.mode, state.model, advice, *times_s, context, addition=state.addition
    )


def _judge(
    record: PieceRecord, profiled_pass: ProfiledPass, advice: Advice | None, conditions: Conditions
) -> tuple[SetupCode, str]:
    if record.is_past(profiled_pass):
        return "withdrawn", "the slab was announced after it had been rolled"
    if (obstacle := conditions.obstacle_to(profiled_pass)) or advice is None:
        return obstacle or ("no_model", "no model is active")
    problems = "; ".join(violations(record, profiled_pass, advice, conditions.limits)) if advice.settings else ""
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


def violations(
    record: PieceRecord, profiled_pass: ProfiledPass, advice: Advice | None, limits: PassLimits
) -> list[str]:
    """Each limit that the advice for one pass of this piece breaks, in words."""
    own = record.profile(profiled_pass).own
    assert own and advice and advice.settings
    if profiled_pass not in limits:
        return [_no_limits(profiled_pass)]
    return limits[profiled_pass].violations(advice.settings, own, _span_mm(record, profiled_pass))


def reviewed(record: PieceRecord, conditions: Conditions, now: Moment) -> PieceRecord:
    """End each of the piece's sets that no longer holds. The same object is returned if all do."""
    for profiled_pass, setup in record.setups.items():
        if setup.is_live and (how := _ending(record, profiled_pass, conditions, now)):
            record = ended(record, profiled_pass, how)
    return record


def _ending(record: PieceRecord, profiled_pass: ProfiledPass, conditions: Conditions, now: Moment) -> Ending | None:
    """Only expiry, rolling, a limit or a change of route ends an acknowledged set."""
    setup = record.setups[profiled_pass]
    if now.steady_s >= setup.expires_s:
        return "expired"
    changed = (setup.mode, setup.model) != (conditions.mode, conditions.model) or conditions.obstacle_to(profiled_pass)
    is_suspect = changed or setup.issued_s < conditions.trusted_from_s.get(profiled_pass, -inf)
    problems = violations(record, profiled_pass, setup.advice, conditions.limits)
    is_unfit = problems or setup.addition != conditions.addition or record.announced_route != "broadsided"
    if (is_suspect and not setup.acknowledged) or is_unfit:
        return "withdrawn"
    return "rolled" if record.is_past(profiled_pass) else None


def ended(record: PieceRecord, profiled_pass: ProfiledPass, how: Ending) -> PieceRecord:
    """The record with that pass's set marked as no longer valid."""
    return record.with_profile(profiled_pass, setup=replace(record.setups[profiled_pass], ended=how))


def setup_message(
    record: PieceRecord, profiled_pass: ProfiledPass, now: Moment, fresh: bool = False, request_id: int = 0
) -> SetupCurve:
    """What the mill is told about one pass of a piece that has been reviewed."""
    setup, own = record.setups[profiled_pass], record.profile(profiled_pass).own
    assert own
    left_s = setup.expires_s - now.steady_s
    advice = setup.advice if setup.is_live and left_s > 0 else None
    settings = (advice and advice.settings) or own
    curve = settings.curve(_span_mm(record, profiled_pass), setup.addition)
    return HANDSHAKES[profiled_pass].setup(
        request_id=request_id,
        piece_id=record.piece_id,
        **vars(settings),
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
        mean_offset_mm=round(mean_offset_mm(curve), 4) + 0.0,  # never -0.0
        curve_position_mm=[round(position_mm, 2) for position_mm, _ in curve],
        curve_thickness_mm=[round(extra_mm, 4) + 0.0 for _, extra_mm in curve],
    )


def without_curve(message: SetupCurve) -> Setup:
    """A broadsiding set in the form that every client can read."""
    assert message.profiled_pass == Setup.profiled_pass
    return Setup(**message.model_dump(include=Setup.model_fields.keys() - {"type"}))


def _span_mm(record: PieceRecord, profiled_pass: ProfiledPass) -> float:
    return record.premises(profiled_pass).slab.span_mm(profiled_pass)


def _no_limits(profiled_pass: ProfiledPass) -> str:
    return f"the limits file has no limits for the {profiled_pass} profile"
