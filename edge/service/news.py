"""What the mill is told when a piece's record changes."""

from dataclasses import asdict
from typing import Any

from platevision.core.messages import (
    MAX_REASON_LENGTH,
    CutPlan,
    Measurement,
    Outline,
    Prediction,
    Publication,
    SizingSetup,
    Stand,
    WidthDeviation,
    WidthPrediction,
)
from platevision.core.records.ends import EndRecord
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.plates import PlateRecord
from platevision.core.records.setups import Moment
from platevision.edge.control.setups import setup_message, without_curve

TAKEN_BACK = PlateRecord("it is taken back: it may be another piece's")


def news_of(before: PieceRecord, after: PieceRecord, now: Moment) -> list[Publication]:
    """What the mill has not yet been told."""
    news: list[Publication] = []
    for name, new in after.setups.items():
        if (old := before.profile(name).setup) is None or (old.sequence, old.ended) != (new.sequence, new.ended):
            message = setup_message(after, name, now)
            news.append(message if isinstance(message, SizingSetup) else without_curve(message))
    news += [each for end in before.ends if end not in after.ends for each in _news_of_end(after, end, valid=False)]
    news += [each for end in after.ends if end not in before.ends for each in _news_of_end(after, end, valid=True)]
    if (forecast := after.forecast) and forecast != before.forecast and not forecast.unfamiliar:
        head, tail = forecast.head, forecast.tail
        news.append(
            Prediction(
                piece_id=after.piece_id,
                head_area_mm2=head.area_mm2,
                tail_area_mm2=tail.area_mm2,
                head_mm=head.contour_mm,
                tail_mm=tail.contour_mm,
            )
        )
        if forecast.widths:
            news.append(WidthPrediction(piece_id=after.piece_id, **vars(forecast.widths)))
    return news


def _news_of_end(record: PieceRecord, end: EndRecord, valid: bool) -> list[Publication]:
    stand, shape = end.attribution.stand, end.attribution.shape
    assert stand and shape
    measurement = Measurement(
        piece_id=record.piece_id,
        stand=stand,
        end=end.end,
        valid=valid,
        width_mm=shape.width_mm,
        area_mm2=shape.area_mm2,
        symmetry_ratio=shape.symmetry_ratio,
        uncertainty_mm=shape.uncertainty_mm,
        contour_mm=shape.contour_mm,
    )
    whole = _news_of_plate(record, stand, end.plate if valid else TAKEN_BACK) if end.plate else []
    if not end.attribution.off_width:
        return [measurement, *whole]
    shared = measurement.model_dump(include={"piece_id", "stand", "end", "valid", "width_mm"})
    return [WidthDeviation(**shared, expected_width_mm=record.pass_before(end).width_mm), measurement, *whole]


def _news_of_plate(record: PieceRecord, stand: Stand, plate: PlateRecord) -> list[Publication]:
    """The shears hear of each finished plate that has an order, even if there is nothing to cut by."""
    piece_id, shape, cuts = record.piece_id, plate.shape, plate.cuts
    outline = Outline(piece_id=piece_id, stand=stand, valid=bool(shape), reason=plate.reason[:MAX_REASON_LENGTH])
    if shape:
        cold, (first_mm, last_mm) = shape.cooled(plate.shrinkage_percent), shape.shear_lines_mm
        sizes = {name: figure for name, figure in shape.figures().items() if name in Outline.model_fields}
        sizes |= {"cold_length_mm": cold.length_mm, "cold_width_mm": cold.width_mm}
        outline = outline.model_copy(update=sizes | {"first_station_mm": first_mm, "last_station_mm": last_mm})
    if not (stand == "finishing" and record.order.size_mm):
        return [outline]
    dividing_mm = list(cuts.dividing_mm) if cuts else []
    positions: dict[str, Any] = (asdict(cuts) if cuts else {}) | {
        "dividing_count": len(dividing_mm),
        "dividing_mm": dividing_mm,
    }
    return [outline, CutPlan(piece_id=piece_id, valid=bool(cuts), **positions)]
