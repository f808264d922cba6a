"""Alarms that only many plates together can raise: a model that has drifted, and plates that keep leaning one way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from platevision.core.contours import END_NAMES, EndName
from platevision.core.outlines import PlateShape
from platevision.core.records.pieces import PieceRecord
from platevision.edge.status.alarms import Alarm

JUDGED_PLATES = 20
# Of those plates. An alarm clears at a lower count than raises it, so that it does not come and go.
DRIFTED_PLATES, RECOVERED_PLATES = 12, 6
LEANING_PLATES, STRAIGHTENED_PLATES = 18, 12
DRIFT_ALARMS = {"model_drift": "predicted band", "sizing_model_drift": "predicted widths' band"}  # and what was missed
LEANING_RATIO = 1.15
LEAST_CAMBER_MM = 5.0  # beyond its uncertainty


class _Miss(NamedTuple):
    error_mm: float
    band_mm: float  # the mean reach of the predicted band: about twice the error that the model expects


@dataclass(frozen=True)
class _Plate:
    model: str | None  # the one that predicted it, if its slab was familiar
    misses: dict[str, _Miss]  # of its ends and of its widths, by the names in DRIFT_ALARMS
    symmetry: dict[EndName, float]
    whole: PlateShape | None


class QualityWatch:
    """Judges the latest finished plates. It remembers its alarms, so that they clear with hysteresis."""

    def __init__(self, raised: Iterable[str] = ()) -> None:
        self._plates: dict[tuple[int, float], _Plate | None] = {}
        self._raised = set(raised)

    def alarms(self, records: Iterable[PieceRecord], model: str | None) -> list[Alarm]:
        """The alarms for the latest pieces, oldest first. Each piece is worked out only when it has changed."""
        keyed = (((record.id, record.touched_s), record) for record in records)
        self._plates = {key: self._plates[key] if key in self._plates else _plate(record) for key, record in keyed}
        plates = [plate for plate in self._plates.values() if plate]
        predicted = [plate for plate in plates if model and plate.model == model]
        alarms = [*self._drift(predicted), *self._asymmetry(plates[-JUDGED_PLATES:])]
        alarms += self._camber([plate.whole for plate in plates if plate.whole][-JUDGED_PLATES:])
        self._raised = {alarm.name for alarm in alarms}
        return alarms

    def _drift(self, plates: list[_Plate]) -> Iterator[Alarm]:
        for name, band in DRIFT_ALARMS.items():
            misses = [plate.misses[name] for plate in plates if name in plate.misses][-JUDGED_PLATES:]
            missed = sum(each.error_mm > each.band_mm for each in misses)
            if missed >= (RECOVERED_PLATES if name in self._raised else DRIFTED_PLATES):
                error_mm = median(each.error_mm for each in misses)
                problem = f"{missed} of the last {len(misses)} plates missed their {band}; error {error_mm:.1f} mm"
                advice = "Check both cameras' calibrations. If they hold, release the model or train a new one."
                yield Alarm(name, "off_spec", problem, advice)

    def _asymmetry(self, plates: list[_Plate]) -> Iterator[Alarm]:
        for end in END_NAMES:
            name, ratios = f"{end}_asymmetry", [plate.symmetry[end] for plate in plates]
            sides = {
                "+y": sum(ratio > LEANING_RATIO for ratio in ratios),
                "-y": sum(ratio < 1 / LEANING_RATIO for ratio in ratios),
            }
            for side, count in sides.items():
                if count >= (STRAIGHTENED_PLATES if name in self._raised else LEANING_PLATES):
                    problem = f"{count} of the last {len(plates)} {end}s have more crop on the {side} side"
                    advice = "Plan-view settings cannot cure this. Check roll levelling, centring and even heating."
                    yield Alarm(name, "maintenance_required", problem, advice)

    def _camber(self, plates: list[PlateShape]) -> Iterator[Alarm]:
        for side, sign in (("left", 1), ("right", -1)):
            count = sum(sign * plate.camber_mm > plate.camber_uncertainty_mm + LEAST_CAMBER_MM for plate in plates)
            if count >= (STRAIGHTENED_PLATES if "camber" in self._raised else LEANING_PLATES):
                usual_mm = median(sign * plate.camber_mm for plate in plates)
                problem = f"{count} of the last {len(plates)} plates bow to the {side}, usually by {usual_mm:.0f} mm"
                advice = (
                    "Check one cold plate with a string. If it is bowed, check roll levelling, centring and even "
                    "heating. If it is straight, calibrate the camera again."
                )
                yield Alarm("camber", "maintenance_required", problem, advice)


def _plate(record: PieceRecord) -> _Plate | None:
    finished, forecast = record.shapes("finishing"), record.forecast
    if len(finished) < len(END_NAMES) or record.rejected or record.conflict:
        return None
    symmetry = {end: shape.symmetry_ratio for end, shape in finished.items()}
    whole = plate.shape if (plate := record.plate("finishing")) else None
    if forecast is None or forecast.unfamiliar or (error_mm := record.forecast_error_mm()) is None:
        return _Plate(None, {}, symmetry, whole)
    band_mm = fmean(fmean(end.high_mm) - fmean(end.contour_mm) for end in (forecast.head, forecast.tail))
    misses = {"model_drift": _Miss(error_mm, band_mm)}
    if (widths := forecast.widths) and (error_mm := record.width_forecast_error_mm()) is not None:
        misses["sizing_model_drift"] = _Miss(error_mm, fmean(widths.high_mm) - fmean(widths.widths_mm))
    return _Plate(forecast.model, misses, symmetry, whole)
