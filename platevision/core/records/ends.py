"""Passes as Level 2 reported them, and ends as the cameras saw them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from platevision.core.contours import DEFAULT_TRIM_MM, EndName, EndRefusalCode
from platevision.core.messages import Direction, Stand
from platevision.core.records.plates import PlateRecord

Calibrations = Mapping[str, str]  # by camera: the fingerprint of the one in use
AttributionCode = Literal[
    EndRefusalCode,
    "attributed",
    "repeat",
    "earlier_pass",
    "no_pass",
    "wrong_direction",
    "wrong_width",
    "ambiguous",
    "interrupted",
    "unconfirmed",
]


@dataclass(frozen=True)
class PassEvent:
    """One pass of a piece through a stand. Its sizes are those after the pass."""

    piece: int  # the piece's row in the history: a mill may use a piece id twice
    stand: Stand
    number: int
    last: bool
    direction: Direction
    thickness_mm: float
    width_mm: float
    turned_deg: int
    bite_s: float = field(compare=False)
    length_mm: float = field(default=0.0, compare=False)  # by constant volume; 0 if the slab was not known
    trim_mm: float = field(default=DEFAULT_TRIM_MM, compare=False)  # its piece's
    age_s: float = field(default=0.0, compare=False)  # how far Level 2 was behind when it reported this


@dataclass(frozen=True)
class EndShape:
    """A measured end, rounded as the history keeps it. docs/measurement.md defines the fields."""

    thickness_mm: float  # the height at which it was measured
    width_mm: float
    contour_mm: list[float]  # (101,)
    area_mm2: float
    symmetry_ratio: float
    uncertainty_mm: float
    skew_deg: float
    shear_point_mm: tuple[float, float]
    bridged_lanes: tuple[int, ...]
    trim_mm: float = DEFAULT_TRIM_MM  # which placed its lanes
    width_uncertainty_mm: float | None = None  # not known for an end from format version 1


@dataclass(frozen=True)
class Attribution:
    """Whose end it is, or why it is nobody's. Only an `attributed` end is published and learned from."""

    code: AttributionCode
    reason: str = ""
    piece: int | None = None  # these three name the pass that it followed, if just one fits
    stand: Stand | None = None
    pass_number: int | None = None
    shape: EndShape | None = None
    off_width: bool = False  # attributed though far off its pass's width, since no other piece can explain it

    def clears(self, end: EndName) -> bool:
        """Whether, being of this end, it shows that no earlier piece can still be on its way to the camera."""
        return end == "tail" and self.code == "attributed"


@dataclass(frozen=True)
class Crossing:
    """What the camera saw around an end. Each duration is 0 if it is not known."""

    duration_s: float = 0.0  # until it was last seen
    steel_before_s: float = 0.0  # for how long steel had been in view without a break, when the end came
    empty_before_s: float = 0.0  # for how long the table had been seen empty before that steel came


@dataclass(frozen=True)
class EndRecord:
    """An end that crossed a camera's view. The camera may serve several stands, so only attribution tells the stand."""

    id: int
    camera: str
    end: EndName
    seen_s: float
    seen_at: float
    travel_mm: float  # along x
    frame_count: int
    calibration: str  # its fingerprint
    frame: str | None  # the key frame's file within the frames folder, until it is pruned
    attribution: Attribution
    decided_s: float = field(default=0.0, compare=False)  # when it was given to its piece
    crossing: Crossing = Crossing()
    plate: PlateRecord | None = None  # on the end that came last, once that is attributed
