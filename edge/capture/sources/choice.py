"""Opens the source that a camera's configuration names."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from platevision.edge.capture.config import CameraConfig
from platevision.edge.capture.sources.deliveries import Deliveries
from platevision.edge.capture.sources.feed import fed_frames
from platevision.edge.capture.sources.recording import recorded_frames

if TYPE_CHECKING:
    from platevision.edge.capture.sources.exposure_control import ExposureControl


@dataclass(frozen=True)
class Source:
    deliveries: Deliveries
    exposure: "ExposureControl | None" = None


def open_source(config: CameraConfig) -> Source:
    if config.feed:
        return Source(fed_frames(config.feed))
    if config.recording:
        return Source(recorded_frames(config.recording, config.frames_per_s, config.repeat))
    # Only a real camera pays for loading the GenICam libraries.
    from platevision.edge.capture.sources.exposure_control import ExposureControl
    from platevision.edge.capture.sources.genicam_camera import GenICamCamera

    assert config.serial
    camera = GenICamCamera(config.serial, config.producer, config.features)
    exposure = ExposureControl(camera, config.exposure) if config.exposure.steer else None
    return Source(camera.frames(config.timeout_s), exposure)
