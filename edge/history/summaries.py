"""A piece's narrow row in the history."""

from collections.abc import Iterator

from platevision.core.messages import Stand
from platevision.core.outlines import cold_over_hot
from platevision.core.pieces import Order, Slab
from platevision.core.profiles import ProfiledPass
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.plates import PlateRecord

HOT_STEEL_KG_MM3 = 7.6e-6  # 7.85 cold, and hot lengths are about 1.2% longer
PROFILE_COLUMNS: dict[ProfiledPass, tuple[str, ...]] = {
    "sizing": ("sizing_code", "sizing_outcome", "sizing_followed", "sizing_saving_mm2"),
    "broadsiding": ("setup_code", "outcome", "followed", "expected_saving_mm2"),
}
ALLOWANCE_COLUMNS = (
    *("given_length_percent", "given_width_mm", "needed_length_percent", "needed_width_mm"),
    *("uncertain_length_percent", "uncertain_width_mm"),
)


def summarise(record: PieceRecord) -> dict[str, str | float | None]:
    """The piece's row in the table `pieces`, by column. schema.sql describes the columns."""
    slab, forecast, sets = record.slab_at_draw or record.slab, record.forecast, list(record.setups.values())
    piece, finished, area_mm2 = record.as_piece(), record.shapes("finishing"), _area_mm2(record, "finishing")
    finishing = record.last_pass("finishing")
    plate = None if record.conflict else record.plate("finishing")
    whole = plate.shape if plate else None
    return {
        "id": record.id,
        "piece_id": record.piece_id,
        "created_at": record.created_at,
        "touched_s": record.touched_s,
        "simulated": record.simulated,
        "rejected": record.rejected,
        "pass_count": len(record.passes),
        "learnable": bool(piece and piece.intermediate and piece.finished),
        "gives_feedback": bool(piece) or record.teaches("sizing"),
        "slab_thickness_mm": slab.thickness_mm if slab else None,
        "plate_thickness_mm": slab.target_thickness_mm if slab else None,
        "plate_width_mm": slab.plate_width_mm if slab else None,
        "plate_length_mm": slab.plate_length_mm if slab else None,
        "width_ratio": slab.width_ratio if slab else None,
        "held_out": record.held_out,
        "hold_out_share": record.hold_out_share,
        "mode": sets[-1].mode if sets else None,
        "model": sets[-1].model if sets else None,
        "live": any(setup.is_live for setup in sets),
        **{column: value for name in PROFILE_COLUMNS for column, value in _of_profile(record, name)},
        "route": record.route,
        "intermediate_area_mm2": _area_mm2(record, "roughing"),
        "predicted_area_mm2": forecast.head.area_mm2 + forecast.tail.area_mm2 if forecast else None,
        "area_mm2": area_mm2,
        "crop_kg": area_mm2 * finishing.thickness_mm * HOT_STEEL_KG_MM3 if finishing and area_mm2 is not None else None,
        "prediction_error_mm": record.forecast_error_mm(),
        "head_symmetry": finished["head"].symmetry_ratio if "head" in finished else None,
        "tail_symmetry": finished["tail"].symmetry_ratio if "tail" in finished else None,
        "length_mm": whole.length_mm if whole else None,
        "width_error_mm": round(whole.width_mm - finishing.width_mm, 2) if whole and finishing else None,
        "camber_mm": whole.camber_mm if whole else None,
        "yield_share": round(whole.yield_share, 5) if whole else None,
        "fit": plate.cuts.fit if plate and plate.cuts else None,
        "side_mm2": whole.uneven_width_mm2 if whole else None,
        "side_kg": whole.uneven_width_mm2 * finishing.thickness_mm * HOT_STEEL_KG_MM3 if whole and finishing else None,
        "width_prediction_error_mm": record.width_forecast_error_mm(),
        "grade": record.order.grade.upper(),
        **allowance_columns(record.slab, record.order, plate),
    }


def _of_profile(record: PieceRecord, profiled_pass: ProfiledPass) -> Iterator[tuple[str, str | float | None]]:
    profile = record.profile(profiled_pass)
    code, advice = profile.setup.code if profile.setup else None, profile.advice
    saving_mm2 = advice.expected_saving_mm2 if advice and advice.settings else None
    return zip(PROFILE_COLUMNS[profiled_pass], (code, profile.outcome, profile.followed, saving_mm2), strict=True)


def allowance_columns(slab: Slab | None, order: Order, plate: PlateRecord | None) -> dict[str, float | None]:
    """The allowances that a finished plate was given, and those that it needed."""
    if not (slab and plate and plate.shape):
        return dict.fromkeys(ALLOWANCE_COLUMNS)
    cold, scale = plate.shape.cooled(plate.shrinkage_percent), cold_over_hot(plate.shrinkage_percent)
    length_mm, width_mm = scale * slab.plate_length_mm, scale * slab.plate_width_mm

    def beyond(inner_length_mm: float, inner_width_mm: float) -> tuple[float, float]:
        return 100 * (length_mm / inner_length_mm - 1), width_mm - inner_width_mm

    given = beyond(sum(size[1]), size[0] + 2 * cold.trim_mm) if (size := order.size_mm) else (None, None)
    needed = beyond(cold.rectangle_length_mm, cold.rectangle_width_mm)
    uncertain = (100 + needed[0]) * cold.length_uncertainty_mm / cold.rectangle_length_mm
    values = (*given, *needed, uncertain, cold.rectangle_width_uncertainty_mm)
    return {name: value and round(value, 3) for name, value in zip(ALLOWANCE_COLUMNS, values, strict=True)}


def _area_mm2(record: PieceRecord, stand: Stand) -> float | None:
    shapes = record.shapes(stand)
    return sum(shape.area_mm2 for shape in shapes.values()) if len(shapes) == 2 and not record.conflict else None
