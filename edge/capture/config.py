"""A camera's section of the service's configuration. docs/cameras.md explains each key."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


# A relative path starts at the `folder` of the validation context: the one that holds the configuration file.
ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
_STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ExposureConfig(BaseModel):
    model_config = _STRICT

    steer: bool = True
    max_blur_mm: PositiveFloat = 2.0  # how far the plate may move during one exposure
    max_speed_m_s: PositiveFloat = 3.0  # of the plate under this camera

    @property
    def longest_us(self) -> float:
        return 1000 * self.max_blur_mm / self.max_speed_m_s


class CameraConfig(BaseModel):
    model_config = _STRICT

    calibration: ConfigPath
    region_px: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None  # left, top, width, height
    timeout_s: float = Field(5.0, ge=1)  # a camera that is silent for this long is restarted

    # Frames come from exactly one of these three.
    serial: str | None = Field(None, min_length=1)
    recording: ConfigPath | None = None  # a folder of images, or a video
    feed: ConfigPath | None = None  # a folder that a FrameFeed writes to

    # With `serial`:
    producer: ConfigPath | None = None  # the vendor's .cti file; by default those on GENICAM_GENTL64_PATH
    features: dict[str, bool | int | float | str] = {}  # set in this order
    exposure: ExposureConfig = ExposureConfig()

    # With `recording`:
    frames_per_s: float = Field(20.0, ge=0.1, le=1000)
    repeat: bool = False

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.serial, self.recording, self.feed)) != 1:
            raise ValueError("give exactly one of serial, recording and feed")
        if self.serial is None and (self.producer or self.features):
            raise ValueError("producer and features apply only to a camera chosen by serial")
        return self
