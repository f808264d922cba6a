"""The first step of commissioning that is not yet shown to be done. docs/commissioning.md lists them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from platevision.core.contours import END_NAMES
from platevision.core.messages import Mode
from platevision.core.profiles import PassLimits, is_followed
from platevision.core.records.ends import Calibrations
from platevision.core.records.pieces import PieceRecord
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.health import FAULT_ADVICE
from platevision.edge.service.quality import QualityWatch
from platevision.edge.service.readiness.evidence import RECENT_DAYS, Evidence
from platevision.edge.service.readiness.unheard import APPLIED, has_acknowledged, unheard_messages

SHADOW_PIECES = 20  # learned from, before any advice is sent
FOLLOWED_PIECES = 30
JUDGED_PIECES, FAILED_IN_A_ROW = 20, 5
OBSTACLES = ("no_model", "simulated_model", "camera_sick", "no_feedback")  # setup codes that stop all advice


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
        if missing := [name for name in unheard_messages(pieces, self.config) if has_broadsided or name != APPLIED]:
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
        if count := _failures([record.as_piece() is not None for record in broadsided]):
            causes = Counter(_why_not_learned(each) for each in broadsided[-JUDGED_PIECES:] if not each.as_piece())
            yield f"find out why {count} could not be learned from. Most often, {causes.most_common(1)[0][0]}"

    def _mending(self) -> Iterator[str]:
        evidence = self.evidence
        setups = [record.broadsiding.setup for record in evidence.pieces if record.route == "broadsided"]
        latest = max(filter(None, setups), key=lambda setup: setup.sequence, default=None)
        if not (self.config.learning or self.config.model or evidence.has_bundle):
            yield "switch learning on, or activate a bundle: without either there is no advice"
        if not evidence.has_memory:
            yield "start the service, so that it learns again from its history"
        if fault := evidence.fault:
            yield f"mend a fault: {fault.problem}. {FAULT_ADVICE[fault.name].removesuffix('.')}"
        if latest and latest.code in OBSTACLES:
            yield f"mend what kept the latest slab from being advised, and roll another: {latest.reason}"
        for alarm in QualityWatch().alarms(evidence.pieces, latest.model if latest else None):
            if alarm.name == "model_drift":
                yield f"mend a fault: {alarm.problem}. {alarm.advice.removesuffix('.')}"
        if evidence.proof and evidence.proof.verdict == "loss":
            yield "go back to shadow mode, and find out why the advised plates lost more crop than the held-out ones"

    def _shadowing(self) -> Iterator[str]:
        if (learned := len(self._learned())) < SHADOW_PIECES:
            how = "roll in shadow mode" if self.mode == "shadow" else f"keep rolling, in shadow or {self.mode} mode,"
            yield f"{how} until {SHADOW_PIECES} broadsided pieces have been learned from; so far {learned}"
        if self.has_example_limits:
            yield f"put your mill's own limits in {self.config.limits}, which still holds an example's"

    def _advising(self) -> Iterator[str]:
        if (followed := len(self._followed())) < FOLLOWED_PIECES:
            how = {
                "shadow": "switch to advisory mode, with a hold_out_share, and have the operators take the advice",
                "advisory": "have the operators take the advice",
                "closed_loop": "watch each set, or go back to advisory mode,",
            }[self.mode]
            yield f"{how} until {FOLLOWED_PIECES} pieces have been rolled with advice and measured; so far {followed}"
        if not has_acknowledged(self.evidence.pieces):
            yield "have Level 2 acknowledge each set that it takes"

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

    def _learned(self) -> list[PieceRecord]:
        pieces = self.evidence.pieces
        return [each for each in pieces if each.as_piece() and not each.has_replaced_calibration(self.calibrations)]

    def _followed(self) -> list[PieceRecord]:
        """Those rolled with advice that was not the mill's own, under the present meaning of G_b."""
        return [
            record
            for record in self._learned()
            if (profile := record.broadsiding).sent and profile.applied and profile.own and profile.setup
            if is_followed(profile.sent, profile.applied) and not is_followed(profile.own, profile.applied)
            if profile.setup.addition == self.limits["broadsiding"].addition
        ]


def _failures(successes: Sequence[bool]) -> str:
    """How many of the latest pieces failed, in words, if that is most of them or the last few. Else empty."""
    for latest in (successes[-JUDGED_PIECES:], successes[-FAILED_IN_A_ROW:]):
        failed = len(latest) - sum(latest)
        if failed >= FAILED_IN_A_ROW and 2 * failed > len(latest):
            return f"{failed} of the last {len(latest)} pieces"
    return ""


def _why_not_learned(record: PieceRecord) -> str:
    causes = {
        record.conflict: bool(record.conflict),
        "Level 2 sent no slab": record.slab is None,
        "Level 2 sent no applied": record.broadsiding.applied is None,
        "Level 2 sent no last pass": not any(event.last for event in record.passes),
        "an end was far off its pass's width_mm": any(end.attribution.off_width for end in record.ends),
    }
    otherwise = "no camera measured both ends: check each camera's side and stands, and each last pass's direction"
    return next((cause for cause, holds in causes.items() if holds), otherwise)
