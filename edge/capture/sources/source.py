"""Opens the source that a camera's configuration names."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from platevision.calibration.readout import Readout
from platevision.edge.capture.config import DEFAULT_FRAMES_PER_S, CameraConfig, CameraSettings
from platevision.edge.capture.driver_calls import Connection, choose_producer
from platevision.edge.capture.sources.deliveries import Deliveries, with_timeout
from platevision.edge.capture.sources.files import feed_frames, recorded_frames
from platevision.edge.capture.stored_readout import CalibratedReadout

if TYPE_CHECKING:
    from platevision.edge.capture.sources.exposure_control import ExposureControl


@dataclass(frozen=True)
class Source:
    """An open source of frames: a GenICam camera, a recording or a feed."""

    deliveries: Deliveries
    # Only a real camera has these:
    readout: Readout = field(default_factory=dict)
    exposure: "ExposureControl | None" = None
    frames_waiting: Callable[[], int] = lambda: 0


def open_source(config: CameraConfig, calibrated: CalibratedReadout, exits: ExitStack) -> Source:
    """Open the feed, recording or camera that `config` names. `exits` closes it."""
    if config.feed:
        frames = exits.enter_context(closing(feed_frames(config.feed)))
        return Source(with_timeout(frames, f"the feed {config.feed}", config.timeout_s))
    if config.recording:
        frames = recorded_frames(config.recording, config.frames_per_s or DEFAULT_FRAMES_PER_S, config.repeat)
        return Source(exits.enter_context(closing(frames)))
    return open_genicam(config, calibrated, config.timeout_s, exits)


def open_genicam(
    settings: CameraSettings, calibrated: CalibratedReadout | None, timeout_s: float, exits: ExitStack
) -> Source:
    """Open a GenICam camera, set it up and start its stream. `exits` closes it.

    With no `calibrated` readout, any is accepted. Its deliveries raise InputError after `timeout_s` without a frame.
    """
    # Only a real camera pays for loading the GenICam libraries.
    from platevision.edge.capture.sources.drivers import open_camera
    from platevision.edge.capture.sources.set_up import set_up
    from platevision.edge.capture.sources.stream import Stream

    assert settings.serial
    device = open_camera(Connection(settings.serial, choose_producer(settings.serial, settings.producer)), exits)
    readout, exposure = set_up(device, settings, calibrated)
    stream = Stream(device, exits)
    deliveries = with_timeout(stream.deliveries(), f"camera {settings.serial}", timeout_s)
    return Source(deliveries, readout, exposure, stream.frames_waiting)
