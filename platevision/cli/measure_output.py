"""What `platevision measure` prints and saves."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.overlay import draw_outlines, draw_top_view
from platevision.edge.gauge.readings import EndMeasurement, Reading
from platevision.files.footage import FileFrame
from platevision.files.images import write_image

_COLUMNS = "{:<4}  {:>8}  {:>7}  {:>9}  {:>8}  {:>8}  {:>9}  {:>7}  {:>15}"


def table_header(name_width: int) -> str:
    """The line of headings. `name_width` is the width of the first column, in characters."""
    titles = (
        "End",
        "Width mm",
        "Crop mm",
        "Crop mm2",
        "Symmetry",
        "Skew deg",
        "Within mm",
        "Bridged",
        "Width within mm",
    )
    return f"{'Source':<{name_width}}  {_COLUMNS.format(*titles)}"


def table_lines(frame: FileFrame, reading: Reading, name_width: int, is_calibrated: bool) -> str:
    """The table's lines for one frame: one for each end, measured or refused, or one that says why there is none."""
    lines = [_table_row(end) for end in reading.ends]
    lines += [f"{refusal.end:<4}  refused ({refusal.code}): {refusal.reason}" for refusal in reading.refusals]
    if not reading.outlines_px:
        lines = ["no plate"]
    elif not lines:
        lines = ["a plate, but neither end is in view" if is_calibrated else f"{len(reading.outlines_px)} outlined"]
    return "\n".join(f"{frame.name:<{name_width}}  {line}" for line in lines)


def json_line(frame: FileFrame, reading: Reading) -> str:
    """One frame's reading as a line of JSON."""
    return json.dumps(
        {
            "source": frame.name,
            "plates": len(reading.outlines_px),
            "ends": [json_fields(end) for end in reading.ends],
            "refusals": [asdict(refusal) for refusal in reading.refusals],
            "outlines_px": [outline_px.round(1).tolist() for outline_px in reading.outlines_px],
        }
    )


class Overlays:
    """Saves the pictures of `--overlay` to a folder."""

    def __init__(self, folder: Path, gauge: Gauge | None, thickness_mm: float) -> None:
        self._folder, self._gauge, self._thickness_mm = folder, gauge, thickness_mm
        self._uses: Counter[str] = Counter()

    def save(self, frame: FileFrame, reading: Reading) -> None:
        """Save the frame with its outlines and, if there is a calibration, each end seen from above."""
        stem = frame.path.stem if frame.number is None else f"{frame.path.stem}-{frame.number:05d}"
        write_image(self._free_path(f"{stem}.outline"), draw_outlines(frame.image, reading))
        if self._gauge:
            for end in reading.ends:
                picture = draw_top_view(frame.image, end, self._gauge.calibration, self._thickness_mm)
                write_image(self._free_path(f"{stem}.{end.end}"), picture)

    def _free_path(self, name: str) -> Path:
        """Two sources may share a name, and one frame may show two heads."""
        self._uses[name] += 1
        return self._folder / (f"{name}.jpg" if self._uses[name] == 1 else f"{name}.{self._uses[name]}.jpg")


def _table_row(end: EndMeasurement) -> str:
    sizes = (f"{end.width_mm:.1f}", f"{end.contour_mm.max():.1f}", f"{end.area_mm2:,.0f}")
    checks = (f"{end.symmetry_ratio:.3f}", f"{end.skew_deg:.2f}", f"{end.uncertainty_mm:.2f}", len(end.bridged_lanes))
    return _COLUMNS.format(end.end, *sizes, *checks, f"{end.width_uncertainty_mm:.2f}")


def json_fields(end: EndMeasurement) -> dict[str, object]:
    """An end as `--json` prints it."""
    return {
        "end": end.end,
        "width_mm": round(end.width_mm, 3),
        "area_mm2": round(end.area_mm2, 1),
        "symmetry_ratio": round(end.symmetry_ratio, 5),
        "skew_deg": round(end.skew_deg, 4),
        "shear_point_mm": [round(value, 2) for value in end.shear_point_mm],
        "uncertainty_mm": round(end.uncertainty_mm, 3),
        "width_uncertainty_mm": round(end.width_uncertainty_mm, 3),
        "bridged_lanes": end.bridged_lanes,
        "contour_mm": end.contour_mm.round(3).tolist(),
        "symmetric_contour_mm": end.symmetric_contour_mm.round(3).tolist(),
    }
