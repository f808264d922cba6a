"""The lines with which `platevision check` ends."""

from collections.abc import Iterator, Sequence

from platevision.calibration.camera import Calibration
from platevision.core.errors import InputError
from platevision.edge.service.checks import Finding, mode_in_force
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.readiness.evidence import read_evidence
from platevision.edge.service.readiness.steps import Progress
from platevision.edge.service.readiness.unheard import unheard_acknowledgements, unheard_fields, unheard_messages


def outlook(config: ServiceConfig, findings: Sequence[Finding], has_example_limits: bool) -> Iterator[str]:
    """What Level 2 has not been heard to send, if the history can tell, and then the next step."""
    failed = [finding.subject for finding in findings if not finding.ok]
    calibrations = {name: _fingerprint(config, name) for name in config.cameras}
    progress, unreadable = None, ""
    try:
        limits, (mode, _) = config.load_limits("shadow"), mode_in_force(config)
        progress = Progress(config, mode, limits, has_example_limits, calibrations, read_evidence(config, limits))
    except (InputError, OSError) as error:
        unreadable = str(error)
    if progress:
        yield from _unheard(progress)
    if uncalibrated := [name for name, fingerprint in calibrations.items() if not fingerprint]:
        step = f"calibrate the camera: {', '.join(uncalibrated)}. See `platevision calibrate --help`"
    elif failed:
        step = f"mend what has failed above: {', '.join(failed)}"
    else:
        step = progress.next_step() if progress else f"mend {unreadable}"
    yield f"Next step: {step}."


def _unheard(progress: Progress) -> Iterator[str]:
    pieces = progress.evidence.pieces
    lists = {
        "needed": unheard_messages(pieces, progress.config, progress.limits),
        "needed to take advice": unheard_acknowledgements(pieces, progress.limits),
        "optional": unheard_fields(pieces),
    }
    if not any(lists.values()):
        yield "Level 2 has been heard to send every message and every optional field."
        return
    yield f"Not yet heard from Level 2{f', in its latest {len(pieces)} pieces' * (len(pieces) > 1)}:"
    yield from (f"  {kind}: {', '.join(names)}" for kind, names in lists.items() if names)


def _fingerprint(config: ServiceConfig, camera: str) -> str:
    """Empty if the camera has no calibration that loads."""
    try:
        return Calibration.load(config.cameras[camera].calibration).fingerprint
    except InputError:
        return ""
