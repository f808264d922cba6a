"""What the page works on, and what Save does."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from platevision.calibration.lens.model import Lens
from platevision.calibration.outputs import save_calibration
from platevision.calibration.picker.points import Point, merged, point_names, survey_of
from platevision.calibration.picker.points_file import keep_original, read_points, write_points
from platevision.calibration.readout import Readout
from platevision.calibration.stale_pixels import frame_fingerprint
from platevision.calibration.table.fit import fit_table
from platevision.calibration.table.layout import MIN_POINTS
from platevision.calibration.table.result import TableFit
from platevision.calibration.table.survey import FrameDirection
from platevision.core.arrays import Array
from platevision.core.errors import InputError

NAMES_LISTED = 8


@dataclass(frozen=True)
class SaveResult:
    """What came of a Save."""

    message: str
    complete: bool = False  # everything was written, and no placed point was passed over
    base: list[str] | None = None  # the digests of the rows that the file now holds, if they are known
    merged: list[Point] | None = None  # if the file had changed: the page's points with those changes, not yet saved


@dataclass(frozen=True, eq=False)
class PickingJob:
    """A frame and a survey file, with the options of `calibrate pick`. The file alone holds the saved points."""

    frame: Array
    frame_name: str
    points_path: Path
    encoding: str = "utf-8"
    output: Path | None = None  # None when only points are wanted, as for a check
    lens: Lens | None = None
    camera_height_mm: float | None = None
    readout: Readout = field(default_factory=dict)

    @cached_property
    def frame_id(self) -> str:
        """The frame's fingerprint, which each point that is clicked on it carries."""
        return frame_fingerprint(self.frame)

    @property
    def name(self) -> str:
        """Tells this job from one on another frame or file, whose page may still be open."""
        return f"{self.frame_id} {self.points_path.resolve()}"

    def stored_points(self) -> list[Point]:
        """The points that the file holds now."""
        return read_points(self.points_path, self.encoding) if self.points_path.exists() else []

    def solve(self, points: list[Point]) -> tuple[TableFit, list[int]]:
        """Fit a camera to the complete points on this frame. Also returns their indices in `points`."""
        survey, complete = survey_of(points, self.frame_id, self.points_path.name)
        if len(survey) < MIN_POINTS:
            raise InputError("Too few points are placed on this frame and given x and y.")
        size = self.frame.shape[1], self.frame.shape[0]
        return fit_table(survey, size, self.lens, self.camera_height_mm), complete

    def save(self, points: list[Point], base: list[str], downstream: FrameDirection | None) -> SaveResult:
        """Write the points, and the calibration if they give one. Raises InputError if nothing can be written.

        `base` has the digests of the file's rows as the page last saw them. `downstream` is the direction of the
        arrow that the user has confirmed, if any.
        """
        if not points:
            raise InputError("There are no points.")
        names = point_names(points)
        if unclear := [name for name, point in zip(names, points, strict=True) if point.unclear]:
            raise InputError(f"Mend the red cells of {_listed(unclear)} first. Your entries stay on this page.")
        stored = self.stored_points()
        if stored and (digests := [point.digest for point in stored]) != base:
            message = (
                f"Not saved yet. {self.points_path} was changed in another tab or program, and those changes are now "
                "in this list. A point that was changed in both places is listed twice. Look it over, and Save again."
            )
            return SaveResult(message, base=digests, merged=merged(points, stored, base))
        original = keep_original(self.points_path)
        write_points(self.points_path, points)
        done = [f"Saved {len(points)} point{'s' * (len(points) > 1)} to {self.points_path}."]
        if original:
            done.append(f"The file as it came is kept as {original}.")
        placed = [(name, point) for name, point in zip(names, points, strict=True) if point.is_placed_on(self.frame_id)]
        if len(placed) < len(points):
            done.append(f"{len(placed)} of them are placed on this frame.")
        problems = [f"{name} has no {' or '.join(point.missing_axes)}." for name, point in placed if point.missing_axes]
        if self.output:
            try:
                fit = self.solve(points)[0]
                done.append(self._write_calibration(fit, self.output, downstream))
                if not fit.used.all():
                    problems.append(f"It leaves out {_listed(fit.survey.names[~fit.used].tolist())}.")
            except (InputError, OSError) as error:
                problems.insert(0, f"No calibration was written. {error}")
        return SaveResult(" ".join(done + problems[:NAMES_LISTED]), not problems, [point.digest for point in points])

    def _write_calibration(self, fit: TableFit, output: Path, downstream: FrameDirection | None) -> str:
        if downstream is None:
            raise InputError("Look at the arrow on the frame, confirm that it points downstream, and Save again.")
        fit.require_downstream(downstream)
        return save_calibration(fit, output, self.frame, self.readout)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:NAMES_LISTED]) + (" and others" if len(names) > NAMES_LISTED else "")
