"""One pass's profile on its way: the mill's own, the model's advice, the set that was issued, and what was rolled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from platevision.core.messages import Mode, SetupCode
from platevision.core.pieces import Order, Slab
from platevision.core.profiles import AdditionMeaning, ProfiledPass, ThicknessProfile, is_followed
from platevision.core.records.ends import Calibrations

Ending = Literal["expired", "withdrawn", "rolled"]  # `rolled`: it stood until its slab was rolled or had left


class Moment(NamedTuple):
    """One moment, by both clocks."""

    steady_s: float  # never steps and runs on through restarts: every decision uses this
    wall_s: float  # seconds since 1970, for people


@dataclass(frozen=True)
class Advice:
    """What a model says about a slab, before any limit is applied."""

    settings: ThicknessProfile | None  # None: the model declines
    reason: str
    expected_saving_mm2: float = 0.0
    exploring: bool = False  # nudged away from the best settings, to learn from


@dataclass(frozen=True)
class AdviceContext:
    """What decides how old the model's evidence is, and which of it counts. It is kept so that a replay agrees."""

    issued_at: float
    skipped_s: float = 0.0  # all forward steps of the time of day so far: time that the steady clock may have missed
    lag_s: float = 0.0  # how far the time of day has fallen behind the steady clock since this model was first asked
    calibrations: Calibrations = field(default_factory=dict)
    learning: bool = False  # whether the service was learning, or kept to a fixed bundle


@dataclass(frozen=True)
class IssuedSetup:
    """The answer that a slab request was given, and what has become of it."""

    sequence: int
    code: SetupCode  # the mill was given the advice only if this is `recommended`
    reason: str
    mode: Mode
    model: str | None
    advice: Advice | None
    issued_s: float
    expires_s: float
    context: AdviceContext
    acknowledged: bool = False
    ended: Ending | None = None
    addition: AdditionMeaning = "centre_dip"  # by the limits of that time

    @property
    def is_live(self) -> bool:
        """Whether the mill may roll the advice, unless it has just expired."""
        return self.code == "recommended" and self.ended is None


@dataclass(frozen=True)
class Premises:
    """What a set was worked out from. The request for the piece's other pass may change these facts afterwards."""

    slab: Slab
    order: Order
    trim_mm: float
    profiles: Mapping[ProfiledPass, ThicknessProfile]  # the mill's own for the set's pass, and the other as expected


@dataclass(frozen=True)
class ProfileRecord:
    """All that is known of one pass's profile. Each part is None until Level 2 has sent its message."""

    own: ThicknessProfile | None = None
    setup: IssuedSetup | None = None  # the latest
    applied: ThicknessProfile | None = None
    applied_s: float = 0.0
    said_rolled: bool = False  # by a message that was refused for its values
    premises: Premises | None = None  # of `setup`; format version 1 did not keep them

    @property
    def advice(self) -> Advice | None:
        """What the model said when the latest set was issued, if it was asked."""
        return self.setup.advice if self.setup else None

    @property
    def proposed(self) -> ThicknessProfile | None:
        """What the model proposed, whether or not the mill was given it."""
        return self.advice.settings if self.advice else None

    @property
    def sent(self) -> ThicknessProfile | None:
        """What the mill was given in place of its own, if anything."""
        return self.proposed if self.setup and self.setup.code == "recommended" else None

    @property
    def expected(self) -> ThicknessProfile | None:
        """What was rolled or, until that is reported, what most likely is."""
        has_lapsed = self.setup and self.setup.ended not in (None, "rolled")
        return self.applied or (None if has_lapsed else self.sent) or self.own

    @property
    def followed(self) -> bool | None:
        """Whether the mill rolled what it was sent. None if that is not known, or the set had lapsed by then."""
        if not (self.setup and self.sent and self.applied):
            return None
        return is_followed(self.sent, self.applied) or (False if self.setup.ended == "rolled" else None)

    @property
    def outcome(self) -> SetupCode | None:
        """The set's code; or `expired` or `withdrawn`, if it lapsed before the mill had rolled it."""
        if not (setup := self.setup):
            return None
        return setup.code if setup.ended is None or setup.ended == "rolled" or self.followed else setup.ended
