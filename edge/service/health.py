"""The causes of alarms. docs/operation.md lists them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import inf

from platevision.core.messages import HANDSHAKES
from platevision.core.profiles import HEIGHT, SETTING_COLUMNS, ProfiledPass
from platevision.core.records.pieces import PieceRecord
from platevision.edge.service.controls import Controls
from platevision.edge.service.housekeeper import Housekeeper
from platevision.edge.service.station import Station
from platevision.edge.status.alarms import Alarm
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.faults import Fault
from platevision.models.plan_view.model import PlanViewModel
from platevision.wire.fields import type_name

MISSED_PIECES = 5  # in a row, before a camera that delivers frames counts as blind
BACKWARD_PIECES = 3  # in a row; one may be a held piece that swung back into view
PIECES_WITHOUT_FEEDBACK = 10
DROPPED_FRAMES_LINGER_S = 60.0
PLATE_ALARM_LINGERS_S = 600.0

FAULT_ADVICE = {
    "settings_reversed": "Check the sign that Level 2 gives {height} on its way to the gap cylinders.",
    "settings_ineffective": "Check that the gap cylinders roll the settings that Level 2 reports as applied.",
    "applied_echoed": "Have Level 2 report in `{applied}` the settings that were really rolled.",
    "advice_harms": "Look for what changes from slab to slab, such as uneven heating. Advice is tried again later.",
    "pieces_unexplained": "Look at the latest pieces on the dashboard, and check the calibrations.",
}
CAMERA_ADVICE = {
    "starting": "Wait a moment.",
    "lost": "Mend the cause that is named. The camera is opened again by itself.",
    "wrong_size": "Restore the camera's image size, or calibrate again.",
    "knocked": "Check its mount, calibrate again, and restart the service.",
    "finished": "Restart the service to play the recording again.",
}


def camera_fault(station: Station) -> Alarm | None:
    """Why this camera cannot give the feedback that settings rely on."""
    status, name = station.camera.status, station.name
    if not status.healthy:
        problem = f"the {name} camera: {status.problem or status.state}"
        advice = CAMERA_ADVICE[status.state]
        return Alarm(f"{name}_camera", "check_function" if status.state == "starting" else "failure", problem, advice)
    if (backwards := station.backwards_in_a_row) >= BACKWARD_PIECES:
        problem = (
            f"the {name} camera saw each of the last {backwards} pieces move against its last pass; "
            "x probably points upstream in its calibration, which swaps head and tail"
        )
        advice = (
            "Calibrate again with the arrow pointing downstream. If it did, check the direction in Level 2's passes."
        )
        return Alarm(f"{name}_wrong_way", "failure", problem, advice)
    if (missed := station.missed_in_a_row) >= MISSED_PIECES:
        problem = f"the {name} camera has missed an end of each of the last {missed} pieces"
        advice = "Clean its window, clear the steam, and check Level 2's pass messages. The history gives each reason."
        return Alarm(f"{name}_not_measuring", "failure", problem, advice)
    return None


class CameraWatch:
    """One camera's alarms. That for lost frames stays for a minute after the last one."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._lost_frames, self._lost_at_s = 0, -inf

    def alarms(self, now_s: float) -> Iterator[Alarm]:
        status, name = self._station.camera.status, self._station.name
        if fault := camera_fault(self._station):
            yield fault
        if (lost_frames := status.dropped_frames + status.refused_frames) > self._lost_frames:
            self._lost_frames, self._lost_at_s = lost_frames, now_s
        if now_s - self._lost_at_s < DROPPED_FRAMES_LINGER_S:
            problem = f"the {name} camera has lost frames in the last minute, {lost_frames} in all"
            yield Alarm(f"{name}_frames", "off_spec", problem, "Check its network and this computer's load.")


def feedback_fault(without_feedback: Sequence[PieceRecord], stations: Collection[Station]) -> Alarm | None:
    """For a run of pieces that give no feedback, without which a model can make things worse once the mill drifts."""
    after_roughing = [station for station in stations if station.stands == ("roughing",)]
    # Without a camera that every roughed piece must pass, those in their cooling hold are not yet overdue.
    overdue = [each for each in without_feedback if after_roughing or _is_finished(each)]
    missing = max([len(overdue), *(station.tracker.unreported_in_a_row for station in after_roughing or stations)])
    if missing < PIECES_WITHOUT_FEEDBACK:
        return None
    problem = f"the last {missing} pieces lack their slab, passes, applied set or an end, or are not as announced"
    advice = "Check that Level 2 reports each slab, pass and applied set, the width as rolled, and any cross-rolling."
    return Alarm("no_feedback", "failure", problem, advice)


def sizing_feedback_fault(without_feedback: Sequence[PieceRecord]) -> Alarm | None:
    """For a run of pieces that were given a sizing set, and show nothing of its effect. Broadsiding advice goes on."""
    asked = [each for each in without_feedback if "sizing" in each.setups]
    # A slab's outline may be refused after roughing, and its plate's still be measured.
    if (missing := sum(map(_is_finished, asked))) < PIECES_WITHOUT_FEEDBACK:
        return None
    problem = f"the last {missing} pieces lack their applied sizing set or their widths, so sizing is not advised"
    advice = "Check that Level 2 sends sizing_applied. Each piece's page says why its outline was refused."
    return Alarm("no_sizing_feedback", "maintenance_required", problem, advice)


def width_alarms(records: Iterable[PieceRecord], now_s: float) -> Iterator[Alarm]:
    """For the latest plate that was far off the width that Level 2 gave for it."""
    flagged = [(end, record) for record in records for end in record.ends if end.attribution.off_width]
    if lately := [(end, record) for end, record in flagged if now_s - end.decided_s < PLATE_ALARM_LINGERS_S]:
        end, record = max(lately, key=lambda each: each[0].decided_s)
        problem = f"piece {record.piece_id} is off its width after {end.attribution.stand}: {end.attribution.reason}"
        advice = "Check the plate, and that Level 2 gives the width as rolled, not as ordered."
        yield Alarm("off_width", "off_spec", problem, advice, subject=record.piece_id)


def order_alarms(records: Iterable[PieceRecord], now_s: float) -> Iterator[Alarm]:
    """For the latest plate that is too short or too narrow for its order, beyond doubt."""
    short = [
        (end.decided_s, record.piece_id, end.plate.cuts)
        for record in records
        for end in record.ends
        if end.plate and end.plate.cuts and end.plate.cuts.fit == "short" and not record.rejected
    ]
    if lately := [each for each in short if now_s - each[0] < PLATE_ALARM_LINGERS_S]:
        _, piece_id, cuts = max(lately, key=lambda each: each[0])
        margins_mm = {"short": cuts.length_margin_mm, "narrow": cuts.width_margin_mm}
        lacks = " and ".join(f"{-mm:.0f} mm too {word}" for word, mm in margins_mm.items() if mm < 0)
        advice = "Hold it before the shears, and see whether it makes another order. Its page shows the outline."
        problem = f"piece {piece_id} will not make its order: it is {lacks}"
        yield Alarm("misses_order", "off_spec", problem, advice, subject=piece_id)


def simulated_fault(model: PlanViewModel | None, posteriors: Iterable[Posterior]) -> Alarm | None:
    """For a real mill whose model, or what has been learned on top of it, comes from a simulated one."""
    if model and model.simulated:
        cause = f"model {model.bundle_id} was trained on simulated data"
        advice = "Roll it back, or activate one that was trained on this mill's history."
    elif any(posterior.simulated for posterior in posteriors):
        cause, advice = "the service has learned from simulated pieces", "Give this mill a data folder of its own."
    else:
        return None
    return Alarm("simulated_model", "check_function", f"{cause}, so the mill keeps its own settings", advice)


def model_alarms(controls: Controls) -> Iterator[Alarm]:
    """For a model that is damaged or missing."""
    if controls.model_problem:
        advice = "Activate a sound bundle, or roll back: platevision model --help"
        yield Alarm("model_refused", "maintenance_required", controls.model_problem, advice)
    if controls.model_id is None and controls.mode != "shadow":
        problem = "no model is active, so the mill keeps its own settings"
        yield Alarm("no_model", "check_function", problem, "Switch learning on, or activate a sound bundle.")


def fault_alarms(faults: Mapping[ProfiledPass, Fault]) -> Iterator[Alarm]:
    """For each fault that the controller finds in its own results."""
    for name, fault in faults.items():
        prefix, settings = ("sizing_", "sizing settings") if name == "sizing" else ("", "settings")
        words = {"height": SETTING_COLUMNS[name][HEIGHT], "applied": type_name(HANDSHAKES[name].applied)}
        problem = f"{fault.problem}, so the mill keeps its own {settings}"
        yield Alarm(prefix + fault.name, "failure", problem, FAULT_ADVICE[fault.name].format(**words))


def learning_alarms(problem: str) -> Iterator[Alarm]:
    """For learning that cannot be stored or trained."""
    if problem:
        yield Alarm("learning", "maintenance_required", problem, "Mend that cause. Advice goes on.")


def message_alarms(problem: str) -> Iterator[Alarm]:
    """For a message that screening has lately refused, if `problem` names one."""
    if problem:
        advice = "Check that Level 2 sends lengths in mm and age_s in seconds, and check its clock."
        yield Alarm("impossible_message", "off_spec", f"refused the {problem}", advice)


def storage_alarms(write_problem: str, keeper: Housekeeper) -> Iterator[Alarm]:
    """For a history that cannot be written or pruned, and for a disk that is nearly full."""
    if write_problem:
        problem = f"the history cannot be written ({write_problem}), so messages are refused"
        advice = keeper.rescue_note or "Free some space on its disk, or replace the disk."
        yield Alarm("history", "failure", problem, advice)
    if keeper.problem:
        problem = f"old history cannot be removed: {keeper.problem}"
        yield Alarm("housekeeping", "maintenance_required", problem, "Check the data folder's disk and permissions.")
    if keeper.disk_is_low:
        problem = "the disk is nearly full, so key frames are not kept"
        yield Alarm("disk_low", "maintenance_required", problem, "Free some space, or lower history.max_gb.")


def _is_finished(record: PieceRecord) -> bool:
    """Whether the piece has had its last finishing pass, or has left the line."""
    return bool(record.last_pass("finishing") or record.left_s)
