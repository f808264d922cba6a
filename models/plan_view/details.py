"""The schema of a plan-view bundle's manifest, beside what every bundle's holds.

Each field's name is a key in the file. After changing one, add a step to migrations.py.
"""

from typing import Literal

from pydantic import BaseModel

from platevision.files.limits import LimitsFile

KIND = "plan-view"
POSTERIOR_FILE = "posterior.npz"  # estimator/storage.py gives its keys
SIZING_POSTERIOR_FILE = "sizing_posterior.npz"
SIZING_SCORES = "sizing_"  # what the names of the sides' scores start with
Method = Literal["default", "paper"]


class Intervals(BaseModel):
    """An end's expected error is `error_terms` times finishing.error_causes; an interval reaches a multiple of it."""

    error_terms: list[float]
    contour_multiple: float
    area_multiple: float


class SizingDetails(BaseModel):
    """What a model that has learned the sides needs beside their posterior."""

    pieces: int
    ranges: dict[str, tuple[float, float]]  # these two make its Familiarity
    least_settings_mm: list[float]
    fault: str


class Details(BaseModel):
    """How the model was trained, and what it needs beside its networks and its posterior."""

    method: Method
    seed: int
    pieces: int
    limits: LimitsFile
    trim_mm: float  # which places the model's lanes
    intervals: Intervals
    least_settings_mm: list[float]  # see Familiarity
    history_until_s: float | None  # when its last piece was rolled, in seconds since 1970, if the history says
    asked_areas_mm2: tuple[float, float] | None  # for the paper's method: low areas of the head and the tail
    fault: str  # what the estimator found wrong at the history's end, if anything
    by_service: bool  # trained by the service itself, under limits that it goes on enforcing as they change
    sizing: SizingDetails | None = None
