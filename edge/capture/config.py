"""A camera's section of the service's configuration. docs/cameras.md explains each key."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from platevision.edge.config import ConfigPath, Section

FeatureValue = bool | int | float | str
EXPOSURE_FEATURES = ("ExposureTime", "ExposureTimeAbs", "ExposureTimeRaw")
RATE_FEATURE = "AcquisitionFrameRate"
DEFAULT_FRAMES_PER_S = 20.0


class ExposureConfig(Section):
    """How a camera's exposure is set: steered within limits on blur and gain, fixed, or left alone."""

    time_us: PositiveFloat | None = None  # a fixed exposure, in place of steering
    steer: bool = True
    max_blur_mm: PositiveFloat = 4.0  # how far the plate may move during one exposure
    max_speed_m_s: PositiveFloat = 3.0  # of the plate under this camera
    max_gain_db: float = Field(default=12.0, ge=0)  # added only once the exposure has reached the limit on blur

    @property
    def longest_us(self) -> float:
        """The longest exposure time that keeps motion blur within `max_blur_mm`."""
        return 1000 * self.max_blur_mm / self.max_speed_m_s

    @model_validator(mode="after")
    def _is_fixed_or_steered(self) -> Self:
        if self.time_us and self.steer and "steer" in self.model_fields_set:
            raise ValueError("time_us fixes the exposure, so it cannot also be steered; remove one of the two")
        return self


class CameraSettings(Section):
    """Which GenICam camera to open, and how to set it."""

    serial: str | None = Field(None, min_length=1)
    producer: ConfigPath | None = None  # the vendor's .cti file; by default those on GENICAM_GENTL64_PATH
    frames_per_s: float | None = Field(None, ge=0.1, le=1000)  # also the pace of a recording
    exposure: ExposureConfig = ExposureConfig()
    features: dict[str, FeatureValue] = Field(default_factory=dict)  # set in this order

    @field_validator("serial", mode="before")
    @classmethod
    def _is_text(cls, serial: object) -> object:
        if isinstance(serial, int | float):  # YAML has already dropped its leading zeros, or read it as octal
            raise ValueError('put the serial number in quotes, as in "40123456"')
        return serial


class CameraConfig(CameraSettings):
    """One camera of the service: where its frames come from, and its calibration."""

    calibration: ConfigPath
    region_px: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None  # left, top, width, height
    timeout_s: float = Field(5.0, ge=1)  # a camera that is silent for this long is restarted

    # Frames come from exactly one of `serial` and these two.
    recording: ConfigPath | None = None  # a folder of images, or a video
    feed: ConfigPath | None = None  # a folder that a FrameFeed writes to

    repeat: bool = False  # with `recording`

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(source is not None for source in (self.serial, self.recording, self.feed)) != 1:
            raise ValueError("give exactly one of serial, recording and feed")
        if self.serial is None and (self.producer or self.features):
            raise ValueError("producer and features apply only to a camera chosen by serial")
        fixed = [name for name in EXPOSURE_FEATURES if name in self.features]
        if fixed and (self.exposure.steer or self.exposure.time_us):
            raise ValueError(f"features fixes {fixed[0]}; remove it, and under exposure give time_us")
        if self.frames_per_s and self.features.keys() & {RATE_FEATURE, f"{RATE_FEATURE}Abs"}:
            raise ValueError("both frames_per_s and features give the frame rate; keep only frames_per_s")
        return self
