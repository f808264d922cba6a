"""The service's configuration file. docs/configuration.md explains each key."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, IPvAnyAddress, PrivateAttr, field_validator, model_validator
from pydantic.functional_validators import ModelWrapValidatorHandler

from platevision.core.contours import DEFAULT_TRIM_MM, require_trim_mm
from platevision.core.cuts import DEFAULT_RISK, require_risk
from platevision.core.errors import InputError
from platevision.core.messages import MAX_ID_LENGTH, STANDS, Mode, Stand
from platevision.core.outlines import DEFAULT_SHRINKAGE_PERCENT, require_shrinkage_percent
from platevision.core.profiles import PassLimits
from platevision.edge.capture.config import CameraConfig
from platevision.edge.config import ConfigPath, Section
from platevision.edge.dashboard.config import DashboardConfig
from platevision.edge.history.housekeeping import HistoryConfig
from platevision.edge.links.config import LOOPBACK, LinksConfig, Port
from platevision.edge.tracking.windows import TrackingConfig
from platevision.files.limits import read_limits
from platevision.files.yaml_files import read_yaml

MAX_LIFETIME_S = 3600.0
BOTH_STANDS = "[roughing, finishing]"

# It goes into the names of files and alarms.
CameraName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=MAX_ID_LENGTH)]
SisterName = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]


class PlacedCamera(CameraConfig):
    """A camera, and where it stands on the line."""

    stands: tuple[Stand, ...] = ()  # whose passes can bring a piece into view; by default, the one that it is named for
    side: Literal["exit", "entry"] = "exit"
    least_travel_s: float = Field(default=0.0, ge=0, le=300)  # from a bite until its piece can first be in view

    @property
    def main_stand(self) -> Stand:
        """The stand whose pieces it must measure. On one stand, roughed plates may wait short of an exit camera."""
        return self.stands[0 if self.side == "entry" else -1]


class MetricsConfig(Section):
    """The `metrics:` section."""

    host: IPvAnyAddress = LOOPBACK
    port: Port = 9850


class ServiceConfig(Section):
    """The whole file."""

    data_folder: ConfigPath
    limits: ConfigPath
    cameras: dict[CameraName, PlacedCamera] = Field(min_length=1)
    mode: Mode = "shadow"
    model: ConfigPath | None = None
    learning: bool = True
    hold_out_share: float = Field(default=0.0, ge=0, le=0.5)
    allowance_risk: Annotated[float, AfterValidator(require_risk)] = DEFAULT_RISK
    setup_lifetime_s: float = Field(default=300.0, ge=1, le=MAX_LIFETIME_S)
    trim_mm: Annotated[float, AfterValidator(require_trim_mm)] = Field(default=DEFAULT_TRIM_MM, ge=0, le=500)
    shrinkage_percent: Annotated[float, AfterValidator(require_shrinkage_percent)] = DEFAULT_SHRINKAGE_PERCENT
    links: LinksConfig = LinksConfig()
    dashboard: DashboardConfig | None = DashboardConfig()
    tracking: TrackingConfig = TrackingConfig()
    history: HistoryConfig = HistoryConfig()
    sisters: dict[SisterName, ConfigPath] = Field(default_factory=dict)
    metrics: MetricsConfig | None = None
    _path: Path | None = PrivateAttr(None)
    _model_as_written: str = PrivateAttr("")

    @model_validator(mode="wrap")
    @classmethod
    def _keep_model_as_written(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        config = validate(values)
        if config.model and isinstance(values, dict):
            config._model_as_written = str(values["model"])
        return config

    @field_validator("cameras")
    @classmethod
    def _places_each_camera(cls, cameras: dict[str, PlacedCamera]) -> dict[str, PlacedCamera]:
        placed: dict[str, PlacedCamera] = {}
        for name, camera in cameras.items():
            if not (stands := tuple(stand for stand in STANDS if stand in (camera.stands or [name]))):
                raise ValueError(f"{name} needs `stands`, such as {BOTH_STANDS}, or else the name of its stand")
            for other_name, other in placed.items():
                if (source := camera.serial or camera.feed) and source == (other.serial or other.feed):
                    remedy = f"list it once, with `stands: {BOTH_STANDS}`"
                    raise ValueError(f"{other_name} and {name} are the same camera, {source}; {remedy}")
                if other.side == camera.side and (shared := [stand for stand in stands if stand in other.stands]):
                    raise ValueError(f"{other_name} and {name} both watch the {camera.side} side of {shared[0]}")
            placed[name] = camera.model_copy(update={"stands": stands})
        return placed

    @model_validator(mode="after")
    def _lets_pieces_reach_each_camera(self) -> Self:
        for name, camera in self.cameras.items():
            if camera.least_travel_s >= self.tracking.window_s:
                raise ValueError(f"cameras.{name}.least_travel_s must be under tracking.window_s; raise that")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        config = read_yaml(path, cls, context={"folder": path.absolute().parent})
        config._path = path.absolute()
        return config

    @property
    def path(self) -> Path | None:
        """The file that it was loaded from."""
        return self._path

    @property
    def model_as_written(self) -> str:
        """The key `model`, before it was made a full path."""
        return self._model_as_written

    def load_limits(self, mode: Mode) -> PassLimits:
        """The limits, if they are enough for this mode."""
        limits = read_limits(self.limits)
        self.check_mode(mode, limits)
        return limits

    def check_mode(self, mode: Mode, limits: PassLimits) -> None:
        """Refuse a mode for which the limits are not enough."""
        if mode == "closed_loop" and limits["broadsiding"].max_step is None:
            raise InputError(f"{self.limits}: closed loop needs max_step: how far settings may lie from the mill's own")
