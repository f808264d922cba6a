"""Sets a GenICam camera's exposure time and gain as the steering asks."""

import math
from typing import Self

from genicam import genapi

from platevision.core.errors import InputError
from platevision.edge.capture.config import ExposureConfig
from platevision.edge.capture.exposure import ExposureSteering
from platevision.edge.capture.sources.driver_errors import reraised_as
from platevision.edge.capture.sources.features import find_writable, set_nearest_below, set_where_offered

GAIN_FEATURES = ("Gain", "GainAbs", "GainRaw")  # the best first
MAX_DB = 60.0  # a range with no unit that reaches further is not in decibels
# No description says what a raw step is worth. Real ranges span about 20 to 48 dB, and steering corrects the rest.
RAW_RANGE_DB = 36.0


class Gain:
    """A camera's gain in decibels, whether the camera counts it in decibels, as a factor or in raw steps."""

    def __init__(self, node: genapi.IFloat | genapi.IInteger) -> None:
        self._node, unit = node, node.unit.lower()
        is_real = isinstance(node, genapi.IFloat)
        self._is_factor = is_real and unit != "db" and node.min == 1
        if self._is_factor:
            self._lowest, self.range_db = 1.0, 20 * math.log10(node.max)
        elif unit == "db" or (is_real and not unit and node.max <= MAX_DB):
            self._lowest = max(node.min, 0)  # with less than none, the sensor is full before the picture is white
            self.range_db = float(node.max - self._lowest)
        else:
            self._lowest, self.range_db = node.min, RAW_RANGE_DB

    @classmethod
    def from_nodes(cls, nodes: genapi.NodeMap) -> Self | None:
        """Find the camera's gain feature. Returns None if it has none that can be set."""
        for name in GAIN_FEATURES:
            node = find_writable(nodes, name)
            if isinstance(node, genapi.IFloat | genapi.IInteger) and node.max > node.min:
                return cls(node)
        return None

    def set(self, gain_db: float) -> None:
        """Set the gain to this many decibels above the camera's lowest."""
        if self._is_factor:
            set_nearest_below(self._node, 10 ** (gain_db / 20))
        else:
            set_nearest_below(self._node, self._lowest + (self._node.max - self._lowest) * gain_db / self.range_db)


class ExposureControl:
    """Applies ExposureSteering to a camera, by splitting each exposure into a time and a gain.

    An exposure is the time that would be as bright at the least gain. Gain adds noise, so it is used only once the
    time has reached the limit on motion blur.
    """

    def __init__(self, nodes: genapi.NodeMap, gain: Gain | None, config: ExposureConfig) -> None:
        set_where_offered(nodes, {"ExposureAuto": "Off", "GainAuto": "Off"})
        self._time, self._gain = exposure_time(nodes), gain
        if config.longest_us < self._time.min:
            raise InputError(
                f"exposure: max_blur_mm allows {config.longest_us:g} microseconds, "
                f"but the camera needs at least {self._time.min:g}"
            )
        self._longest_time_us = min(float(self._time.max), config.longest_us)
        spare_db = min(config.max_gain_db, gain.range_db) if gain else 0.0
        self.steering = ExposureSteering(self._time.min, self._longest_time_us * 10 ** (spare_db / 20))
        self._apply()

    def steer(self, plate_level: float | None, time_s: float) -> bool:
        """Pass a frame's level to the steering, and set the camera to match. Returns whether the exposure changed."""
        if changed := self.steering.observe(plate_level, time_s):
            self._apply()
        return changed

    def _apply(self) -> None:
        exposure_us = self.steering.exposure_us
        time_us = min(exposure_us, self._longest_time_us)
        with reraised_as("the exposure cannot be set"):
            set_nearest_below(self._time, time_us)
            if self._gain:
                self._gain.set(20 * math.log10(exposure_us / time_us))


def exposure_time(nodes: genapi.NodeMap) -> genapi.IFloat | genapi.IInteger:
    """The camera's exposure time feature, in microseconds. Raises InputError if it cannot be set."""
    if (node := find_writable(nodes, "ExposureTime")) is None:
        raise InputError("the camera's exposure time cannot be set; under exposure, give only steer: false")
    return node
