"""Applies exposure steering to a GenICam camera."""

import math

from genicam import genapi

from platevision.core.errors import InputError
from platevision.edge.capture.config import ExposureConfig
from platevision.edge.capture.exposure import ExposureSteering
from platevision.edge.capture.sources.devices import explained
from platevision.edge.capture.sources.features import is_writable, set_where_offered
from platevision.edge.capture.sources.genicam_camera import GenICamCamera

NO_AUTOMATICS = {"ExposureAuto": "Off", "GainAuto": "Off"}
TIME_FEATURES = ("ExposureTime", "ExposureTimeAbs")  # both in microseconds; older GigE cameras have the second


class ExposureControl:
    """Treats time and gain as one exposure: the time that would be as bright at the least gain.

    Gain adds noise, so it is used only once the time has reached the limit on motion blur.
    """

    def __init__(self, camera: GenICamCamera, config: ExposureConfig) -> None:
        self._camera, nodes = camera, camera.nodes
        set_where_offered(nodes, NO_AUTOMATICS)
        if not (name := next((name for name in TIME_FEATURES if is_writable(nodes, name)), None)):
            raise InputError("the camera's ExposureTime cannot be set; under exposure, set steer to false")
        self._time = nodes.get_node(name)
        if config.longest_us < self._time.min:
            raise InputError(
                f"exposure: max_blur_mm allows {config.longest_us:g} microseconds, "
                f"but the camera needs at least {self._time.min:g}"
            )
        self._longest_time_us = min(float(self._time.max), config.longest_us)
        # Some makers give gain as a factor, or in steps of their own; then it is left alone.
        self._gain = nodes.Gain if is_writable(nodes, "Gain") and nodes.Gain.unit == "dB" else None
        spare_db = min(config.max_gain_db, self._gain.max - self._gain.min) if self._gain else 0.0
        self.steering = ExposureSteering(self._time.min, self._longest_time_us * 10 ** (spare_db / 20))
        self._apply()

    def steer(self, plate_level: float | None, time_s: float) -> None:
        if self.steering.observe(plate_level, time_s):
            self._apply()
            self.steering.expect_late_frames(self._camera.frames_waiting())

    def _apply(self) -> None:
        exposure_us = self.steering.exposure_us
        time_us = min(exposure_us, self._longest_time_us)
        with explained("the exposure cannot be set; check the camera's cable and power"):
            _set_nearest_below(self._time, time_us)
            if self._gain:
                _set_nearest_below(self._gain, self._gain.min + 20 * math.log10(exposure_us / time_us))


def _set_nearest_below(node: genapi.IFloat | genapi.IInteger, value: float) -> None:
    value = min(max(value, node.min), node.max)
    if isinstance(node, genapi.IInteger) or node.has_inc():
        value = node.min + int((value - node.min) / node.inc) * node.inc
    node.value = value
