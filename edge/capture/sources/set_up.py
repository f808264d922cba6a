"""Makes an open GenICam camera ready to stream, the same way for the service and for a snapshot."""

import time

from genicam import genapi

from platevision.calibration.readout import Readout
from platevision.core.errors import InputError, errors_at
from platevision.edge.capture.config import DEFAULT_FRAMES_PER_S, RATE_FEATURE, CameraSettings, FeatureValue
from platevision.edge.capture.sources import features
from platevision.edge.capture.sources.driver_errors import reraised_as
from platevision.edge.capture.sources.drivers import Device
from platevision.edge.capture.sources.exposure_control import GAIN_FEATURES, ExposureControl, Gain, exposure_time
from platevision.edge.capture.sources.features import find_writable, is_writable, read_number, set_nearest_below
from platevision.edge.capture.sources.known_state import enter_known_state, require_known_state
from platevision.edge.capture.sources.readout_control import read_readout, restore_readout, write_readout
from platevision.edge.capture.sources.stream import stop_acquisition
from platevision.edge.capture.stored_readout import CalibratedReadout

RATE_SWITCH = "AcquisitionFrameRateEnable"
RATE_TOLERANCE = 0.05  # a sensor's rates come in steps
LOAD_TIMEOUT_S = 2.0


def set_up(
    device: Device, settings: CameraSettings, calibrated: CalibratedReadout | None
) -> tuple[Readout, ExposureControl | None]:
    """Set the known state, the user's features, the readout, the exposure and the frame rate, in that order.

    Returns the camera's readout, and its exposure control if it is steered. With no `calibrated` readout, any is
    accepted.
    """
    nodes, stated, wanted = device.nodes, settings.features, calibrated.readout if calibrated else {}
    # The frame rate comes last, because size, pixel format and exposure all limit it.
    rate_features = [name for name in stated if name.startswith(RATE_FEATURE)]
    with reraised_as(f"camera {device.serial} cannot be set up"):
        stop_acquisition(device)
        _reset(nodes, wanted)
        if gain := Gain.from_nodes(nodes):
            gain.set(0)
        for name in (name for name in stated if name not in rate_features):
            _set_user_feature(nodes, name, stated[name])
            if name == "UserSetLoad" and stated[name]:
                _wait_until_loaded(nodes)
                _reset(nodes, wanted)
        enter_known_state(nodes, stated)  # again: another pixel format can bring gamma or sharpening with it
        require_known_state(nodes, stated)
        readout = restore_readout(nodes, calibrated, stated) if calibrated else read_readout(nodes)
        control = _set_exposure(nodes, settings)
        _set_frame_rate(nodes, settings.frames_per_s)
        for name in rate_features:
            _set_user_feature(nodes, name, stated[name])
    return readout, control


def _reset(nodes: genapi.NodeMap, readout: Readout) -> None:
    enter_known_state(nodes)
    write_readout(nodes, readout)
    # On some cameras the frame rate limits the exposure.
    features.set_where_offered(nodes, {"GainSelector": "All", RATE_SWITCH: False})
    if not is_writable(nodes, RATE_SWITCH) and (rate := find_writable(nodes, RATE_FEATURE)) is not None:
        set_nearest_below(rate, 0)


def _set_user_feature(nodes: genapi.NodeMap, name: str, value: FeatureValue) -> None:
    with errors_at("features", InputError):
        features.set_feature(nodes, name, value)


def _wait_until_loaded(nodes: genapi.NodeMap) -> None:
    deadline_s = time.monotonic() + LOAD_TIMEOUT_S  # a camera need not ever say that it is done
    while not nodes.UserSetLoad.is_done() and time.monotonic() < deadline_s:
        time.sleep(0.01)
    nodes.UserSetLoad.node.node_map.invalidate_nodes()  # not every description says that all cached values are void


def _set_exposure(nodes: genapi.NodeMap, settings: CameraSettings) -> ExposureControl | None:
    if (time_us := settings.exposure.time_us) is not None:
        _set_within_range(exposure_time(nodes), time_us, "an exposure of", "microseconds")
    elif settings.exposure.steer:
        gain = None if settings.features.keys() & GAIN_FEATURES else Gain.from_nodes(nodes)
        return ExposureControl(nodes, gain, settings.exposure)
    return None


def _set_frame_rate(nodes: genapi.NodeMap, frames_per_s: float | None) -> None:
    """With none stated, the camera comes as near to the usual rate as it can."""
    # A Blackfly lets its automatic rate be switched off only once the rate is switched on.
    features.set_where_offered(nodes, {RATE_SWITCH: True, "AcquisitionFrameRateAuto": "Off"})
    if (rate := find_writable(nodes, RATE_FEATURE)) is None:
        if frames_per_s is not None:
            raise InputError("frames_per_s: the camera's frame rate cannot be set; leave this key out")
        return
    fastest = 1e6 / max(read_number(nodes, "ExposureTime") or 0, 1)  # a camera may shorten its exposure to go faster
    if frames_per_s is None:
        set_nearest_below(rate, min(DEFAULT_FRAMES_PER_S, fastest))
        return
    _set_within_range(rate, frames_per_s, "a rate of", "frames a second")
    fastest = min(fastest, read_number(nodes, "ResultingFrameRate") or fastest)
    if fastest < (1 - RATE_TOLERANCE) * frames_per_s:
        raise InputError(f"frames_per_s: with this size, format and exposure the camera gives only {fastest:.3g}")


def _set_within_range(node: genapi.IFloat | genapi.IInteger, value: float, what: str, unit: str) -> None:
    if not node.min <= value <= node.max:
        raise InputError(f"{what} {value:g} {unit} is outside the camera's range of {node.min:g} to {node.max:g}")
    set_nearest_below(node, value)
