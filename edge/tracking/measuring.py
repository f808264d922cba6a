"""Measures a sighting at whichever thickness tracking asks about, once for each."""

import logging
from dataclasses import dataclass, field
from typing import Self, get_args

from platevision.core.contours import EndName
from platevision.core.errors import InputError
from platevision.edge.gauge.fusion import Sighting
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.readings import Refusal, RefusalCode
from platevision.edge.tracking.events import EndShape, Verdict

log = logging.getLogger(__name__)


@dataclass
class Measurer:
    end: EndName
    gauge: Gauge
    sighting: Sighting | None  # large, so it is let go after a while; what has been measured stays known
    refusal: Refusal | None = None  # one that holds at any thickness
    known: dict[float, EndShape | Refusal] = field(default_factory=dict)

    @classmethod
    def restored(cls, end: EndName, gauge: Gauge, verdict: Verdict) -> Self:
        """For an end from before a restart, of which only the verdict is left."""
        refusal = next(
            (Refusal(end, code, verdict.reason) for code in get_args(RefusalCode) if code == verdict.code), None
        )
        return cls(end, gauge, None, refusal, {verdict.shape.thickness_mm: verdict.shape} if verdict.shape else {})

    def __call__(self, thickness_mm: float) -> EndShape | Refusal:
        if thickness_mm not in self.known:
            self.known[thickness_mm] = self.refusal or self._measure(thickness_mm)
        return self.known[thickness_mm]

    def _measure(self, thickness_mm: float) -> EndShape | Refusal:
        if self.sighting is None:
            return Refusal(self.end, "hidden", "its thickness was reported too late to measure it")
        try:
            measured = self.sighting.measure(self.gauge, thickness_mm)
            return measured if isinstance(measured, Refusal) else EndShape.of(measured, thickness_mm)
        except InputError as error:
            return Refusal(self.end, "implausible", str(error))
        except Exception:  # one strange end must not stop the settings for every other piece
            log.exception("a %s could not be measured", self.end)
            return Refusal(self.end, "implausible", "the gauge failed on this end; see the log")
