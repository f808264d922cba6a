"""Measure the ends of hot steel plates, predict their finished shape and set plan-view control."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from platevision.calibration.camera import Calibration
    from platevision.core.errors import InputError
    from platevision.edge.gauge.gauge import Gauge
    from platevision.edge.scan.plate_scan import PlateScan
    from platevision.models.plan_view.controller import Controller

__all__ = ["Calibration", "Controller", "Gauge", "InputError", "PlateScan"]

# Loaded on first use, so that the command line starts without OpenCV.
_HOMES = {
    "Calibration": "calibration.camera",
    "Controller": "models.plan_view.controller",
    "Gauge": "edge.gauge.gauge",
    "InputError": "core.errors",
    "PlateScan": "edge.scan.plate_scan",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'platevision' has no attribute '{name}'")
    return getattr(import_module(f"platevision.{_HOMES[name]}"), name)
