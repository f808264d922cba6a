"""What passes between the service and the process that retrains its networks."""

from pathlib import Path
from typing import NamedTuple

from platevision.core.profiles import PassLimits

CANDIDATE_FOLDER = ".candidate"  # among the bundles; a hidden name is neither listed nor backed up


class RetrainingJob(NamedTuple):
    """Train on the history in `data_folder`, and compare the result with the bundle `active`, if there is one."""

    data_folder: Path
    limits: PassLimits
    active: Path | None


class RetrainingResult(NamedTuple):
    """The candidate's folder if it should be promoted, and in either case why."""

    candidate: Path | None
    reason: str
    has_failed: bool = False  # the history was refused, or the candidate could not be written
