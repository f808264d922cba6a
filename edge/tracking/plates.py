"""Measures the whole plate whose trailing end has been given to a piece, and checks it against that piece."""

import logging

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.core.cuts import plan_cuts
from platevision.core.errors import InputError
from platevision.core.records.ends import PassEvent
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.plates import PlateRecord
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.picture import as_pairs
from platevision.edge.scan.outline import measure_passage
from platevision.edge.scan.passages import Passage

VOLUME_TOLERANCE = 0.08  # scale, crown, a thickness that is a little out, and slab sizes that were taken cold
DRAWN_WITHIN_MM = 1.5

log = logging.getLogger(__name__)


def measure_plate(
    passage: Passage, gauge: Gauge, piece: PieceRecord, event: PassEvent, shrinkage_percent: float
) -> tuple[PlateRecord, Array | None]:
    """The plate after this pass of the piece, and its picture unless it is refused. It never raises."""
    try:
        return _measured(passage, gauge.with_trim(event.trim_mm), piece, event, shrinkage_percent)
    except InputError as error:
        return PlateRecord(str(error)), None
    except Exception:  # one strange plate must not stop the settings for every other piece
        log.exception("the outline of piece %s could not be measured", piece.piece_id)
        return PlateRecord("the gauge failed on this plate; see the log"), None


def _measured(
    passage: Passage, gauge: Gauge, piece: PieceRecord, event: PassEvent, shrinkage_percent: float
) -> tuple[PlateRecord, Array | None]:
    if isinstance(plate := measure_passage(passage, gauge, event.thickness_mm), str):
        return PlateRecord(plate), None
    shape, size_mm = plate.shape, piece.order.size_mm if event.stand == "finishing" else None
    if (
        piece.slab
        and abs((ratio := shape.area_mm2 * event.thickness_mm / piece.slab.volume_mm3) - 1) > VOLUME_TOLERANCE
    ):
        lengths_m = (
            f"{shape.length_mm / 1000:.1f} m long, where its slab's volume gives {shape.length_mm / ratio / 1000:.1f}"
        )
        return PlateRecord(f"it measures {lengths_m}"), None
    cuts = plan_cuts(plate.outline_mm, shape, shrinkage_percent, *size_mm) if size_mm else None
    corners_mm = cv2.approxPolyDP(as_pairs(plate.outline_mm).astype(np.float32), DRAWN_WITHIN_MM, closed=True)[:, 0]
    drawn_mm = tuple((round(x_mm), round(y_mm)) for x_mm, y_mm in corners_mm.tolist())
    return PlateRecord("", shape, drawn_mm, shrinkage_percent, cuts), plate.picture
