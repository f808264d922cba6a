"""The first step of commissioning that is not yet shown to be done. docs/configuration.md lists them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from platevision.core.contours import END_NAMES
from platevision.core.messages import STANDS, Mode
from platevision.core.profiles import PassLimits, ProfiledPass, is_followed
from platevision.core.records.ends import Calibrations
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import IssuedSetup
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.health import fault_alarms
from platevision.edge.service.quality import DRIFT_ALARMS, QualityWatch
from platevision.edge.service.readiness.evidence import RECENT_DAYS, Evidence
from platevision.edge.service.readiness.unheard import APPLIED, unheard_acknowledgements, unheard_messages
from platevision.edge.status.alarms import Alarm

SHADOW_PIECES = 20  # learned from, before any advice is sent
FOLLOWED_PIECES = 30
JUDGED_PIECES, FAILED_IN_A_ROW = 20, 5
OBSTACLES = ("no_model", "simulated_model", "camera_sick", "no_feedback")  # setup codes that stop all advice
_FOR: dict[ProfiledPass, str] = {"sizing": " for sizing", "broadsiding": ""}  # how a step names its pass


@dataclass(frozen=True)
class Progress:
    """A configuration that has passed its checks, and its history."""

    config: ServiceConfig
    mode: Mode  # the one that the service runs in, or will
    limits: PassLimits
    has_example_limits: bool
    calibrations: Calibrations  # those in the configuration
    evidence: Evidence

    def next_step(self) -> str:
        """One or two sentences, without a capital or a full stop."""
        stages = self._connecting, self._measuring, self._mending, self._shadowing, self._advising, self._proving
        for open_steps in stages:
            if step := next(open_steps(), None):
                return step
        done = "none, as it runs in closed loop" if self.mode == "closed_loop" else "ready for closed loop"
        saved = self.evidence.proof.percent if self.evidence.proof else None
        assert saved
        return f"{done}. The hold-out shows {saved.low:.0f}% to {saved.high:.0f}% less crop, and no fault stands"

    def _connecting(self) -> Iterator[str]:
        pieces = self.evidence.pieces
        if not self.evidence.calibrations:
            yield "start the service with `platevision run`, and connect Level 2"
        if not pieces:
            yield f"connect Level 2, which has reported no piece in the last {RECENT_DAYS} days"
        if not self.calibrations.items() <= self.evidence.calibrations.items():
            yield "restart the service, which has not yet run with these cameras and calibrations"
        has_broadsided = any(record.route == "broadsided" for record in pieces)
        unheard = unheard_messages(pieces, self.config, self.limits)
        if missing := [name for name in unheard if has_broadsided or name not in APPLIED]:
            yield f"have Level 2 report each piece in full; it has not sent {', '.join(missing)}"

    def _measuring(self) -> Iterator[str]:
        over = self._over()
        for name, camera in self.config.cameras.items():
            stand, towards = camera.main_stand, "forward" if camera.side == "exit" else "reverse"
            passing = [each for each in over if (last := each.last_pass(stand)) and last.direction == towards]
            if count := _failures([len(each.shapes(stand)) == len(END_NAMES) for each in passing]):
                cause = self.evidence.commonest_refusal(name)
                hint = f"Its commonest refusal is: {cause}" if cause else "It has refused none, so check its view"
                yield f"find out why the {name} camera missed an end of {count} after {stand}. {hint}"
        broadsided = [record for record in over if record.route == "broadsided"]
        for profiled_pass in self._passes():
            if count := _failures([record.teaches(profiled_pass) for record in broadsided]):
                failed = (each for each in broadsided[-JUDGED_PIECES:] if not each.teaches(profiled_pass))
                ((cause, _),) = Counter(_why_not_learned(each, profiled_pass) for each in failed).most_common(1)
                yield f"find out why {count} could not be learned from{_FOR[profiled_pass]}. Most often, {cause}"

    def _mending(self) -> Iterator[str]:
        evidence = self.evidence
        latest = self._latest_set("broadsiding")
        if not (self.config.learning or self.config.model or evidence.has_bundle):
            yield "switch learning on, or activate a bundle: without either there is no advice"
        if not evidence.has_memory:
            yield "start the service, so that it learns again from its history"
        yield from map(_mend, fault_alarms(evidence.faults))
        for setup in map(self._latest_set, self._passes()):
            if setup and setup.code in OBSTACLES:
                yield f"mend what kept the latest slab from being advised, and roll another: {setup.reason}"
        for alarm in QualityWatch().alarms(evidence.pieces, latest.model if latest else None):
            if alarm.name in DRIFT_ALARMS:
                yield _mend(alarm)
        if evidence.proof and evidence.proof.verdict == "loss":
            yield "go back to shadow mode, and find out why the advised plates lost more crop than the held-out ones"

    def _shadowing(self) -> Iterator[str]:
        how = "roll in shadow mode" if self.mode == "shadow" else f"keep rolling, in shadow or {self.mode} mode,"
        for name in self._passes():
            if (count := len(self._learned(name))) < SHADOW_PIECES:
                goal = f"{SHADOW_PIECES} broadsided pieces have been learned from{_FOR[name]}"
                yield f"{how} until {goal}; so far {count}"
        if self.has_example_limits:
            yield f"put your mill's own limits in {self.config.limits}, which still holds an example's"

    def _advising(self) -> Iterator[str]:
        how = {
            "shadow": "switch to advisory mode, with a hold_out_share, and have the operators take the advice",
            "advisory": "have the operators take the advice",
            "closed_loop": "watch each set, or go back to advisory mode,",
        }[self.mode]
        for name in self._passes():
            if (count := len(self._followed(name))) < FOLLOWED_PIECES:
                goal = f"{FOLLOWED_PIECES} pieces have been rolled with advice{_FOR[name]} and measured"
                yield f"{how} until {goal}; so far {count}"
        if missing := unheard_acknowledgements(self.evidence.pieces, self.limits):
            yield f"have Level 2 acknowledge each set that it takes; it has not sent {', '.join(missing)}"

    def _proving(self) -> Iterator[str]:
        """That no fault is found proves little: a mill that ignores the advice can go a long time without one."""
        proof = self.evidence.proof
        if not any("finishing" in camera.stands for camera in self.config.cameras.values()):
            yield "show at the shear that the advice saves crop. With no finishing camera, this check cannot tell"
        if not any(record.shapes("finishing") for record in self.evidence.pieces):
            yield "let the last finishing pass run towards a camera: only finished ends can show that crop is saved"
        if not proof or proof.verdict != "saving":
            if not self.config.hold_out_share:
                yield "set hold_out_share, say to 0.2, to show that the advice saves crop"
            so_far = f". {proof.statement.removesuffix('.')}" if proof else ""
            yield f"keep rolling with the advice until the hold-out shows a saving{so_far}"
        if self.limits["broadsiding"].max_step is None:
            yield f"add max_step to {self.config.limits}, as closed loop needs it"

    def _over(self) -> list[PieceRecord]:
        """The pieces that will get no more ends: those that have left, and those that many have overtaken."""
        rolled = [record for record in self.evidence.pieces if record.is_past_setup and not record.rejected]
        return [each for age, each in enumerate(rolled[::-1]) if each.left_s is not None or age >= JUDGED_PIECES][::-1]

    def _passes(self) -> list[ProfiledPass]:
        """Those that have limits. Broadsiding comes first, since most of what it needs, sizing needs too."""
        return list(self.limits)[::-1]

    def _latest_set(self, profiled_pass: ProfiledPass) -> IssuedSetup | None:
        setups = (
            record.profile(profiled_pass).setup for record in self.evidence.pieces if record.route == "broadsided"
        )
        return max(filter(None, setups), key=lambda setup: setup.sequence, default=None)

    def _learned(self, profiled_pass: ProfiledPass) -> list[PieceRecord]:
        taught = (record for record in self.evidence.pieces if record.teaches(profiled_pass))
        return [record for record in taught if not record.has_replaced_calibration(self.calibrations)]

    def _followed(self, profiled_pass: ProfiledPass) -> list[PieceRecord]:
        """Those rolled with advice that was not the mill's own, under the present meaning of the addition."""
        return [
            record
            for record in self._learned(profiled_pass)
            if (profile := record.profile(profiled_pass)).sent and profile.applied and profile.own and profile.setup
            if is_followed(profile.sent, profile.applied) and not is_followed(profile.own, profile.applied)
            if profile.setup.addition == self.limits[profiled_pass].addition
        ]


def _mend(alarm: Alarm) -> str:
    return f"mend a fault: {alarm.problem}. {alarm.advice.removesuffix('.')}"


def _failures(successes: Sequence[bool]) -> str:
    """How many of the latest pieces failed, in words, if that is most of them or the last few. Else empty."""
    for latest in (successes[-JUDGED_PIECES:], successes[-FAILED_IN_A_ROW:]):
        failed = len(latest) - sum(latest)
        if failed >= FAILED_IN_A_ROW and 2 * failed > len(latest):
            return f"{failed} of the last {len(latest)} pieces"
    return ""


def _why_not_learned(record: PieceRecord, profiled_pass: ProfiledPass) -> str:
    causes = {
        record.conflict: bool(record.conflict),
        "Level 2 sent no slab": record.slab is None,
        "Level 2 sent no applied": record.broadsiding.applied is None,
        "Level 2 sent no sizing_applied": record.profile(profiled_pass).applied is None,
        "Level 2 sent no last pass": not any(event.last for event in record.passes),
        "an end was far off its pass's width_mm": any(end.attribution.off_width for end in record.ends),
    }
    if profiled_pass == "sizing":
        refusals = [f"the outline was refused: {plate.reason}" for plate in map(record.plate, STANDS) if plate]
        otherwise = refusals[-1] if refusals else "no camera measured the whole plate"
    else:
        otherwise = "no camera measured both ends: check each camera's side and stands, and each last pass's direction"
    return next((cause for cause, holds in causes.items() if holds), otherwise)
