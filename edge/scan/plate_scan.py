"""`platevision.PlateScan`: the frames of a plate's passage in, its whole outline out."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, EndName
from platevision.core.cuts import Cuts, plan_cuts
from platevision.core.errors import InputError
from platevision.core.outlines import DEFAULT_SHRINKAGE_PERCENT, PlateShape, require_shrinkage_percent
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.picture import Region, as_complex, as_pairs
from platevision.edge.gauge.readings import EndMeasurement, Refusal
from platevision.edge.scan.following import Passed, PlateFollower
from platevision.edge.scan.outline import measure_passage
from platevision.edge.scan.passages import ONE_END_ONLY, Passage


@dataclass(frozen=True, eq=False)
class ScannedPlate:
    """One plate. Where its outline is refused, `reason` says why, and its ends are still given."""

    reason: str = ""
    ends: tuple[EndMeasurement, ...] = ()
    refusals: tuple[Refusal, ...] = ()  # of ends
    outline_mm: Array | None = None  # (n, 2): hot and anticlockwise, in the plate's own axes
    hot: PlateShape | None = None
    picture: Array | None = None
    shrinkage_percent: float = DEFAULT_SHRINKAGE_PERCENT

    @property
    def cold(self) -> PlateShape | None:
        return self.hot and self.hot.cooled(self.shrinkage_percent)

    def cuts(self, width_mm: float, lengths_mm: float | Sequence[float]) -> Cuts | None:
        """For an order of this cold width, and one cold length or several from the head on. None without an outline."""
        if self.outline_mm is None or self.hot is None:
            return None
        lengths_mm = np.atleast_1d(lengths_mm).tolist()
        return plan_cuts(as_complex(self.outline_mm), self.hot, self.shrinkage_percent, width_mm, lengths_mm)


@dataclass
class _Seen:
    verdicts: dict[EndName, EndMeasurement | Refusal] = field(default_factory=dict)
    passage: Passage = field(default_factory=lambda: Passage(problem=ONE_END_ONLY))


class PlateScan:
    """Measures a whole plate as it passes one camera, at any speed, with no signal of that speed."""

    def __init__(
        self,
        calibration: Calibration,
        thickness_mm: float,
        trim_mm: float = DEFAULT_TRIM_MM,
        region_px: Region | None = None,
        shrinkage_percent: float = DEFAULT_SHRINKAGE_PERCENT,
    ) -> None:
        self._gauge = Gauge(calibration, trim_mm, region_px)
        self._gauge.require_thickness(thickness_mm)
        self._thickness_mm, self._shrinkage_percent = thickness_mm, require_shrinkage_percent(shrinkage_percent)
        self._follower, self._time_s = PlateFollower(self._gauge), -math.inf
        self._plates: defaultdict[int, _Seen] = defaultdict(_Seen)

    def add(self, frame: Array, time_s: float) -> None:
        """Take the next frame, as `Gauge.measure` would. `time_s` is when it was taken, in seconds on any clock."""
        if not self._time_s < time_s < math.inf:
            raise InputError(f"each frame must be later than the one before, but {time_s} s follows {self._time_s} s")
        own = frame.copy() if isinstance(frame, np.ndarray) else frame  # a camera's library may use its buffer again
        self._take(self._follower.add(own, time_s, self._thickness_mm)[1])
        self._time_s = time_s

    def finish(self) -> ScannedPlate:
        """The plate, once all its frames have been added."""
        plates = self.finish_all()
        plates = [each for each in plates if len(each.ends + each.refusals) > 1] or plates  # an end may have looked in
        if len(plates) > 1:
            return ScannedPlate(f"{len(plates)} plates went by; finish_all() gives each")
        return plates[0] if plates else ScannedPlate("no end of a plate was seen to pass")

    def finish_all(self) -> list[ScannedPlate]:
        """Each plate that has gone by, in turn."""
        self._take(self._follower.flush())
        return [self._measured(seen) for _, seen in sorted(self._plates.items())]

    def _take(self, passed: list[Passed]) -> None:
        """An end that comes by again, as its plate backs up, counts if it was refused before."""
        for sighting, number, passage in passed:
            seen = self._plates[number]
            if not isinstance(seen.verdicts.get(sighting.end), EndMeasurement):
                seen.verdicts[sighting.end] = sighting.measure(self._gauge, self._thickness_mm)
            if passage and (seen.passage.problem or not passage.problem):
                seen.passage = passage

    def _measured(self, seen: _Seen) -> ScannedPlate:
        verdicts = [verdict for _, verdict in sorted(seen.verdicts.items())]
        ends = tuple(each for each in verdicts if isinstance(each, EndMeasurement))
        refusals = tuple(each for each in verdicts if isinstance(each, Refusal))
        if isinstance(plate := measure_passage(seen.passage, self._gauge, self._thickness_mm), str):
            return ScannedPlate(plate, ends, refusals)
        outline_mm = as_pairs(plate.outline_mm)
        return ScannedPlate("", ends, refusals, outline_mm, plate.shape, plate.picture, self._shrinkage_percent)
