"""The JSON in which the database keeps records: every key of the present format version, with its type.

The keys are the format, and a class's fields are not. After renaming a field, leave its key, and give the new name in
the form `key="field"`. After any other change here, add a step to migrations.py.
"""

from dataclasses import fields
from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler, GetPydanticSchema, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from platevision.core.contours import EndName
from platevision.core.cuts import Cuts, Fit
from platevision.core.messages import Direction, Mode, SetupCode, Stand
from platevision.core.outlines import PlateShape
from platevision.core.pieces import Order, Route, Slab
from platevision.core.profiles import AdditionMeaning, ProfiledPass, ThicknessProfile
from platevision.core.records.ends import Attribution, AttributionCode, Crossing, EndRecord, EndShape, PassEvent
from platevision.core.records.pieces import Forecast, ForecastEnd, ForecastWidths, PieceRecord
from platevision.core.records.plates import PlateRecord
from platevision.core.records.setups import Advice, AdviceContext, Ending, IssuedSetup, Premises, ProfileRecord


def stored(kind: type, keys: dict[str, Any], /, **field_of_key: str) -> Any:
    """The pydantic type that keeps the dataclass `kind` as a JSON object with exactly these keys."""
    key_of_field = {field_of_key.get(key, key): key for key in keys}
    if unmatched := key_of_field.keys() ^ {field.name for field in fields(kind)}:
        raise TypeError(f"{kind.__name__} and its stored keys differ in {sorted(unmatched)}")

    def schema(_: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        members = [
            core_schema.dataclass_field(
                name, handler.generate_schema(keys[key]), validation_alias=key, serialization_alias=key
            )
            for name, key in key_of_field.items()
        ]
        arguments = core_schema.dataclass_args_schema(kind.__name__, members, extra_behavior="forbid")
        config = core_schema.CoreConfig(serialize_by_alias=True)
        return core_schema.dataclass_schema(kind, arguments, list(key_of_field), config=config)

    return Annotated[kind, GetPydanticSchema(schema)]


def _all(kind: Any, keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), kind)


_Profile: Any = stored(ThicknessProfile, _all(float, "plateau_mm ramp_mm height_mm addition_mm"))
_Slab: Any = stored(Slab, _all(float, "thickness_mm width_mm length_mm target_thickness_mm width_ratio length_ratio"))
_Advice: Any = stored(
    Advice, {"settings": _Profile | None, "reason": str, "expected_saving_mm2": float, "exploring": bool}
)
_Context: Any = stored(
    AdviceContext, _all(float, "issued_at skipped_s lag_s") | {"calibrations": dict[str, str], "learning": bool}
)
_Setup: Any = stored(
    IssuedSetup,
    {"sequence": int, "code": SetupCode, "reason": str, "mode": Mode, "model": str | None, "advice": _Advice | None}
    | {"issued_s": float, "expires_s": float, "context": _Context, "acknowledged": bool, "ended": Ending | None}
    | {"addition": AdditionMeaning},
)
_Pass: Any = stored(
    PassEvent,
    {"piece": int, "stand": Stand, "number": int, "last": bool, "direction": Direction}
    | {"thickness_mm": float, "width_mm": float, "turned_deg": int, "bite_s": float}
    | _all(float, "length_mm trim_mm age_s"),
)
_Shape: Any = stored(
    EndShape,
    _all(float, "thickness_mm width_mm area_mm2 symmetry_ratio uncertainty_mm skew_deg trim_mm")
    | {"width_uncertainty_mm": float | None}
    | {"contour_mm": list[float], "shear_point_mm": tuple[float, float], "bridged_lanes": tuple[int, ...]},
)
_Attribution: Any = stored(
    Attribution,
    {"code": AttributionCode, "reason": str, "shape": _Shape | None, "off_width": bool}
    | {"piece": int | None, "stand": Stand | None, "pass_number": int | None},
)
_PlateShape: Any = stored(
    PlateShape,
    _all(float, "length_mm length_uncertainty_mm width_uncertainty_mm camber_uncertainty_mm area_mm2 side_loss_mm2")
    | _all(float, "rectangle_length_mm rectangle_width_mm trim_mm")
    | _all(list[float], "widths_mm centres_mm")
    | {"shear_lines_mm": tuple[float, float]},
)
_Cuts: Any = stored(
    Cuts,
    _all(float, "length_margin_mm width_margin_mm length_uncertainty_mm width_uncertainty_mm angle_deg")
    | _all(float, "tail_mm head_mm right_mm left_mm")
    | {"fit": Fit, "dividing_mm": tuple[float, ...]},
)
_Plate: Any = stored(
    PlateRecord,
    {"reason": str, "shape": _PlateShape | None, "outline_mm": tuple[tuple[int, int], ...]}
    | {"shrinkage_percent": float, "cuts": _Cuts | None},
)
_End: Any = stored(
    EndRecord,
    {"id": int, "camera": str, "end": EndName, "seen_s": float, "seen_at": float, "travel_mm": float}
    | {"frame_count": int, "calibration": str, "frame": str | None, "attribution": _Attribution, "decided_s": float}
    | {"crossing": stored(Crossing, _all(float, "duration_s steel_before_s empty_before_s")), "plate": _Plate | None},
)
_Order: Any = stored(
    Order,
    {"grade": str, "route": Route | None, "further_lengths_mm": tuple[float, ...]}
    | _all(float | None, "temperature_c broadsiding_thickness_mm ordered_width_mm ordered_length_mm trim_mm"),
)
_Premises: Any = stored(
    Premises, {"slab": _Slab, "order": _Order, "trim_mm": float, "profiles": dict[ProfiledPass, _Profile]}
)
_ProfileRecord: Any = stored(
    ProfileRecord,
    {"own": _Profile | None, "setup": _Setup | None, "applied": _Profile | None, "applied_s": float}
    | {"said_rolled": bool, "premises": _Premises | None},
)
_ForecastEnd: Any = stored(ForecastEnd, _all(list[float], "contour_mm low_mm high_mm") | {"area_mm2": float})
_ForecastWidths: Any = stored(ForecastWidths, _all(list[float], "widths_mm low_mm high_mm"))
_Forecast: Any = stored(
    Forecast,
    {"model": str, "head": _ForecastEnd, "tail": _ForecastEnd, "unfamiliar": str, "widths": _ForecastWidths | None},
)
_Piece: Any = stored(
    PieceRecord,
    {"id": int, "piece_id": str, "created_at": float, "created_s": float, "touched_s": float, "simulated": bool}
    | {"slab": _Slab | None, "profiles": dict[ProfiledPass, _ProfileRecord]}
    | {"held_out": bool, "hold_out_share": float, "slab_at_draw": _Slab | None}
    | {"passes": tuple[_Pass, ...], "ends": tuple[_End, ...], "forecast": _Forecast | None}
    | {"left_s": float | None, "rejected": bool, "conflict": str, "conflict_s": float}
    | {"order": _Order, "trim_mm": float},
)

PIECE_JSON: TypeAdapter[PieceRecord] = TypeAdapter(_Piece)
END_JSON: TypeAdapter[EndRecord] = TypeAdapter(_End)
SETUP_JSON: TypeAdapter[IssuedSetup] = TypeAdapter(_Setup)
