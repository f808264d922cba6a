"""Measures a sighting at whichever thickness and side trim tracking asks about, once for each."""

import logging
from dataclasses import dataclass, field
from typing import Self, get_args

import numpy as np

from platevision.core.contours import EndName, EndRefusalCode
from platevision.core.errors import InputError
from platevision.core.records.ends import Attribution, EndShape
from platevision.edge.gauge.fusion import Sighting
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.readings import EndMeasurement, Refusal

log = logging.getLogger(__name__)


def end_shape(measured: EndMeasurement, thickness_mm: float, trim_mm: float) -> EndShape:
    """A measurement as the history keeps it. Raises ValueError for a NaN, which JSON could not hold."""
    np.asarray_chkfinite([*measured.contour_mm, measured.width_mm, measured.uncertainty_mm])
    return EndShape(
        thickness_mm,
        round(float(measured.width_mm), 2),
        measured.contour_mm.astype(float).round(2).tolist(),
        round(measured.area_mm2, 0),
        round(measured.symmetry_ratio, 4),
        round(float(measured.uncertainty_mm), 3),
        round(float(measured.skew_deg), 3),
        (round(float(measured.shear_point_mm[0]), 1), round(float(measured.shear_point_mm[1]), 1)),
        tuple(map(int, measured.bridged_lanes)),
        trim_mm,
        round(float(measured.width_uncertainty_mm), 3),
    )


@dataclass
class Measurer:
    """Call it with a thickness and a side trim, in mm, to get the end's shape at that height, or a refusal."""

    end: EndName
    gauge: Gauge
    sighting: Sighting | None  # large, so it is let go after a while; what has been measured stays known
    refusal: Refusal | None = None  # one that holds at any thickness
    known: dict[tuple[float, float], EndShape | Refusal] = field(default_factory=dict)

    @classmethod
    def restored(cls, end: EndName, gauge: Gauge, attribution: Attribution) -> Self:
        """For an end from before a restart, of which only the attribution is left."""
        codes, shape = [code for code in get_args(EndRefusalCode) if code == attribution.code], attribution.shape
        refusal = Refusal(end, codes[0], attribution.reason) if codes else None
        return cls(end, gauge, None, refusal, {(shape.thickness_mm, shape.trim_mm): shape} if shape else {})

    def __call__(self, thickness_mm: float, trim_mm: float) -> EndShape | Refusal:
        if (thickness_mm, trim_mm) not in self.known:
            self.known[thickness_mm, trim_mm] = self.refusal or self._measure(thickness_mm, trim_mm)
        return self.known[thickness_mm, trim_mm]

    def _measure(self, thickness_mm: float, trim_mm: float) -> EndShape | Refusal:
        if self.sighting is None:
            return Refusal(self.end, "hidden", "its thickness was reported too late to measure it")
        try:
            measured = self.sighting.measure(self.gauge.with_trim(trim_mm), thickness_mm)
            return measured if isinstance(measured, Refusal) else end_shape(measured, thickness_mm, trim_mm)
        except InputError as error:
            return Refusal(self.end, "implausible", str(error))
        except Exception:  # one strange end must not stop the settings for every other piece
            log.exception("a %s could not be measured", self.end)
            return Refusal(self.end, "implausible", "the gauge failed on this end; see the log")
