"""What `platevision scan` prints."""

import json
from dataclasses import asdict
from pathlib import Path

from platevision.cli.measure_output import json_fields
from platevision.core.cuts import FIT_WORDS, Cuts
from platevision.core.outlines import PlateShape
from platevision.edge.scan.plate_scan import ScannedPlate


def text_lines(name: str, plate: ScannedPlate, cuts: Cuts | None) -> str:
    """One plate, for people."""
    lines = [name]
    if plate.hot and plate.cold:
        hot, cold = _figures(plate.hot), _figures(plate.cold)
        lines += [f"  {'':<24}{'Hot':>20}{'Cold':>20}", *(f"  {key:<24}{hot[key]:>20}{cold[key]:>20}" for key in hot)]
    else:
        lines.append(f"  The outline is refused: {plate.reason}.")
    lines += [
        f"  The {end.end} is {end.width_mm:.1f} mm wide, with {end.area_mm2:,.0f} mm2 of crop." for end in plate.ends
    ]
    lines += [f"  The {refusal.end} is refused: {refusal.reason}." for refusal in plate.refusals]
    return "\n".join(lines + (_cut_lines(cuts) if cuts else []))


def json_line(source: Path, number: int, plate: ScannedPlate, cuts: Cuts | None) -> str:
    """One plate as a line of JSON."""
    return json.dumps(
        {
            "source": str(source),
            "plate": number,
            "reason": plate.reason,
            "hot": plate.hot and plate.hot.figures(),
            "cold": plate.cold and plate.cold.figures(),
            "cuts": cuts and asdict(cuts),
            "ends": [json_fields(end) for end in plate.ends],
            "refusals": [asdict(refusal) for refusal in plate.refusals],
            "outline_mm": None if plate.outline_mm is None else plate.outline_mm.round(2).tolist(),
        }
    )


def _figures(shape: PlateShape) -> dict[str, str]:
    figures = {
        "Length, mm": (shape.length_mm, shape.length_uncertainty_mm, ".0f"),
        "Mean width, mm": (shape.width_mm, shape.width_uncertainty_mm, ".1f"),
        "Least width, mm": (min(shape.widths_mm), shape.width_uncertainty_mm, ".1f"),
        "Camber to the left, mm": (shape.camber_mm, shape.camber_uncertainty_mm, ".1f"),
        "Side loss, m2": (shape.side_loss_mm2 / 1e6, shape.side_loss_uncertainty_mm2 / 1e6, ".2f"),
        "Rectangle's length, mm": (shape.rectangle_length_mm, shape.length_uncertainty_mm, ".0f"),
        "Rectangle's width, mm": (shape.rectangle_width_mm, shape.rectangle_width_uncertainty_mm, ".1f"),
        "Yield, %": (100 * shape.yield_share, 100 * shape.yield_uncertainty, ".2f"),
    }
    return {name: f"{value:{digits}} +/- {within:{digits}}" for name, (value, within, digits) in figures.items()}


def _cut_lines(cuts: Cuts) -> list[str]:
    margins = (
        f"{cuts.length_margin_mm:.0f} +/- {cuts.length_uncertainty_mm:.0f} mm in length, and "
        f"{cuts.width_margin_mm:.1f} +/- {cuts.width_uncertainty_mm:.1f} mm in width beyond the trim"
    )
    across = ", ".join(f"{x_mm:.0f}" for x_mm in (cuts.head_mm, *cuts.dividing_mm, cuts.tail_mm))
    return [
        f"  {FIT_WORDS[cuts.fit]}. Its margins are {margins}.",
        f"  Cut the cold plate across at {across} mm from the tip of the tail.",
        f"  Cut its sides at {cuts.right_mm:+.1f} and {cuts.left_mm:+.1f} mm, turned by {cuts.angle_deg:+.3f} degrees.",
    ]
