"""The picture that `platevision scan --picture` saves."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from platevision.core.cuts import FIT_WORDS, Cuts
from platevision.core.outlines import PICTURE_MARGIN_MM
from platevision.edge.scan.plate_scan import ScannedPlate
from platevision.files.atomic import write_file

WIDTH_INCHES, CHART_INCHES, TALLEST_PLATE_INCHES = 14.0, 1.9, 5.0
OUTLINE, CUT, LINE = "#2ecc55", "#1e90ff", "#c2410c"


def save_picture(path: Path, name: str, plate: ScannedPlate, cuts: Cuts | None) -> None:
    """A measured plate from above, to scale, with its outline and cuts, over charts of its width and centre line."""
    shape, picture, outline_mm = plate.hot, plate.picture, plate.outline_mm
    assert shape and picture is not None and outline_mm is not None
    span_m, aspect = (shape.length_mm + 2 * PICTURE_MARGIN_MM) / 1000, picture.shape[0] / picture.shape[1]
    heights = [min(WIDTH_INCHES * aspect, TALLEST_PLATE_INCHES), CHART_INCHES, CHART_INCHES]
    figure = Figure(figsize=(WIDTH_INCHES, sum(heights) + 1.2), layout="constrained")
    above, widths, centres = figure.subplots(3, height_ratios=heights)

    left_m, right_m = -PICTURE_MARGIN_MM / 1000, span_m - PICTURE_MARGIN_MM / 1000
    above.imshow(picture, "gray", extent=(left_m, right_m, -span_m * aspect / 2, span_m * aspect / 2), vmin=0, vmax=255)
    above.fill(*outline_mm.T / 1000, fill=False, color=OUTLINE, linewidth=1)
    for corners_mm in cuts.ordered_plates_mm(plate.shrinkage_percent) if cuts else ():
        above.fill(corners_mm.real / 1000, corners_mm.imag / 1000, fill=False, color=CUT, linewidth=1)
    title = f"{name}: {shape.length_mm:.0f} x {shape.width_mm:.1f} mm hot, yield {shape.yield_share:.1%}"
    title += ". The outline is green"
    above.set_title(title + (f", and the cuts are blue. {FIT_WORDS[cuts.fit]}." if cuts else "."), parse_math=False)
    above.set_ylabel("To the left, m")

    for axes, label, values_mm, within_mm in (
        (widths, "Width, mm", np.array(shape.widths_mm), shape.width_uncertainty_mm),
        (centres, "Centre line, mm", np.array(shape.centres_mm), shape.camber_uncertainty_mm),
    ):
        axes.fill_between(
            shape.stations_mm / 1000, values_mm - within_mm, values_mm + within_mm, color=LINE, alpha=0.2, lw=0
        )
        axes.plot(shape.stations_mm / 1000, values_mm, color=LINE)
        axes.set(xlim=(left_m, right_m), ylabel=label)
        axes.ticklabel_format(useOffset=False)
        axes.grid(alpha=0.3)
    centres.set_xlabel("From the tip of the tail, m. The bands show the uncertainty.")
    figure.savefig(content := io.BytesIO(), format="png", dpi=110)
    write_file(path, content.getvalue())
