"""The schema of a plan-view bundle's manifest, beside what every bundle's holds.

Each field's name is a key in the file. After changing one, add a step to MIGRATIONS.
"""

from typing import Any, Literal

from pydantic import BaseModel

from platevision.core.profiles import SETTING_COLUMNS
from platevision.files.limits import LimitsFile
from platevision.models.bundles import Migrations, Network

KIND = "plan-view"

Method = Literal["default", "paper"]
Vector = list[float]
Matrix = list[Vector]


class Intervals(BaseModel):
    """An end's expected error is `error_terms` times finishing.error_causes; an interval reaches a multiple of it."""

    error_terms: Vector
    contour_multiple: float
    area_multiple: float


class Support(BaseModel):
    """How far history's settings strayed from those usual for each slab."""

    varied: list[bool]  # for each setting, whether enough to learn from
    below_mm: Vector
    above_mm: Vector
    # Settings that only ever moved together must go on doing so: bounds along the principal axes of the changes.
    to_axes: Matrix
    from_axes: Matrix
    axis_reach: Vector


class Scatter(BaseModel):
    """How pieces scatter about the forward model, for the head and then the tail."""

    axes: list[Matrix]  # (modes, directions): the directions are independent, largest first
    variance_terms: list[Matrix]  # (forward.scatter_causes, directions)


class Control(BaseModel):
    typical_slab: Vector  # the centre of forward.slab_logs
    support: Support
    scatter: Scatter
    natural_size_mm: float  # the RMS of an uncontrolled end, for each unit of length ratio


class PaperControl(BaseModel):
    asked_areas_mm2: tuple[float, float]  # low areas seen in history, of the head and the tail


class Details(BaseModel):
    method: Method
    seed: int
    pieces: int
    limits: LimitsFile
    trim_mm: float
    intervals: Intervals
    control: Control | PaperControl
    least_settings_mm: Vector  # see Familiarity
    history_until_s: float | None  # when its last piece was rolled, in seconds since 1970, if the history says


def _from_version1(manifest: dict[str, Any], networks: dict[str, Network]) -> None:
    if "doubt" in networks:
        networks["posterior_draws"] = networks.pop("doubt")
    # It kept neither its history's date nor its least settings. A fifteenth of the greatest stands in for those.
    least_mm = [max(map(abs, manifest["training_range"][name])) / 15 for name in SETTING_COLUMNS]
    manifest["details"] = {"least_settings_mm": least_mm, "history_until_s": None, **manifest["details"]}


MIGRATIONS: Migrations = {1: _from_version1}
