"""A piece of steel on its way from slab to plate. All lengths are hot."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from platevision.core.arrays import Array
from platevision.core.profiles import AdditionMeaning, ProfiledPass, ThicknessProfile

# By the attributes of Slab. Each range takes in every plate mill, and leaves out a tenth and ten times the usual value.
POSSIBLE_SLABS = {
    "thickness_mm": (45, 1200),
    "width_mm": (500, 5500),
    "length_mm": (700, 15_000),
    "width_ratio": (0.5, 5),
    "volume_ratio": (0.5, 2),
}
VOLUME_RATIO = "plate volume over slab volume"  # as reasons name it

# The thickness after the profiled pass, over the slab's thickness divided by the width ratio. Sizing passes lower it.
POSSIBLE_THICKNESS_SHARES = (0.4, 1.15)

# Turned by a quarter, rolled out to its width and turned back; never turned; or turned by a quarter for good.
Route = Literal["broadsided", "straight", "cross"]
# A slab of unknown route counts as rolled straight under the first width ratio or, with all settings 0, the second.
STRAIGHT_RATIO, UNPROFILED_STRAIGHT_RATIO = 1.03, 1.1
UNADVISED_ROUTES: dict[Route, str] = {
    "straight": "it is rolled straight, so it has no broadsiding pass to profile",
    "cross": "it is cross-rolled, so a broadsiding profile would not shape its ends",
}


@dataclass(frozen=True)
class Slab:
    """A slab and the plate ordered from it."""

    thickness_mm: float
    width_mm: float
    length_mm: float
    target_thickness_mm: float
    width_ratio: float  # plate width over slab width. The plate's sizes are as rolled: hot, and before any trim.
    length_ratio: float  # plate length over slab length

    @property
    def plate_width_mm(self) -> float:
        return self.width_mm * self.width_ratio

    @property
    def plate_length_mm(self) -> float:
        return self.length_mm * self.length_ratio

    def span_mm(self, profiled_pass: ProfiledPass) -> float:
        """The length of that pass's curve: the slab's length from its tail, or the plate's width from the -y side."""
        return self.length_mm if profiled_pass == "sizing" else self.plate_width_mm

    @property
    def volume_mm3(self) -> float:
        return self.thickness_mm * self.width_mm * self.length_mm

    @property
    def volume_ratio(self) -> float:
        """The plate's volume over the slab's. Rolling keeps it near 1."""
        return self.target_thickness_mm * self.width_ratio * self.length_ratio / self.thickness_mm


def likely_route(slab: Slab, profile: ThicknessProfile) -> Route:
    """The route of a slab with this broadsiding profile, where the mill does not say. Spread alone adds about 1%."""
    least_ratio = STRAIGHT_RATIO if any(vars(profile).values()) else UNPROFILED_STRAIGHT_RATIO
    # An impossible ratio says nothing of the route, and is refused as such.
    return "straight" if POSSIBLE_SLABS["width_ratio"][0] <= slab.width_ratio < least_ratio else "broadsided"


@dataclass(frozen=True)
class Order:
    """What Level 2 may know of a piece beyond its sizes. Each default stands for not known."""

    grade: str = ""
    temperature_c: float | None = None  # as it left the furnace
    route: Route | None = None
    broadsiding_thickness_mm: float | None = None  # after the profiled pass, at the curve's datum
    ordered_width_mm: float | None = None  # cold, as the customer gets it
    ordered_length_mm: float | None = None
    trim_mm: float | None = None  # on each side
    further_lengths_mm: tuple[float, ...] = ()  # of more plates that are to be cut from it, from the head on

    @property
    def size_mm(self) -> tuple[float, tuple[float, ...]] | None:
        """The ordered width and each ordered length, if they are known."""
        width_mm, length_mm = self.ordered_width_mm, self.ordered_length_mm
        return (width_mm, (length_mm, *self.further_lengths_mm)) if width_mm and length_mm else None


@dataclass(frozen=True, eq=False)
class Ends:
    """Both contours of a piece, 101 points each."""

    head_mm: Array
    tail_mm: Array


@dataclass(frozen=True, eq=False)
class Piece:
    """A piece as the models and the tables see it, at any stage from slab to finished plate."""

    piece_id: str
    slab: Slab
    profiles: Mapping[ProfiledPass, ThicknessProfile]  # as rolled or, before that, the mill's own
    mid_thickness_mm: float | None = None
    intermediate: Ends | None = None  # seen after the roughing mill
    finished: Ends | None = None  # seen after the finishing mill
    simulated: bool = False
    time_s: float | None = None  # when it was or will be rolled; in tables, seconds since 1970
    trim_mm: float | None = None  # its side trim, which places its contours' lanes
    calibration: str = ""  # the fingerprints of the calibrations that measured it, joined by +
    calibration_replaced: bool = False  # whether one of those has since given way to another
    grade: str = ""  # the mill's name for its steel; empty if it is not known
    temperature_c: float | None = None  # as it left the furnace
    # Of a rolled piece, where they are known: the mill's own profiles, and those that it was sent instead.
    own: Mapping[ProfiledPass, ThicknessProfile] = field(default_factory=dict)
    sent: Mapping[ProfiledPass, ThicknessProfile] = field(default_factory=dict)
    stated_route: Route | None = None
    broadsiding_thickness_mm: float | None = None  # after the profiled pass, at the curve's datum
    addition: AdditionMeaning | None = None  # what the limits said of it when the piece was set up, if that is known
    mid_widths_mm: Array | None = None  # (101,), from the tail to the head, after the roughing mill
    widths_mm: Array | None = None  # likewise, after the finishing mill

    @property
    def thickness_share(self) -> float | None:
        """The broadsiding thickness over what it would be with no sizing passes. None if unknown or impossible."""
        if self.broadsiding_thickness_mm is None:
            return None
        share = self.broadsiding_thickness_mm * self.slab.width_ratio / self.slab.thickness_mm
        return share if POSSIBLE_THICKNESS_SHARES[0] <= share <= POSSIBLE_THICKNESS_SHARES[1] else None

    @property
    def route(self) -> Route:
        """Only a broadsided piece is advised, predicted and learned from."""
        return self.stated_route or likely_route(self.slab, self.broadsiding)

    @property
    def broadsiding(self) -> ThicknessProfile:
        """The profile that shapes the ends."""
        return self.profiles["broadsiding"]

    def with_profile(self, profiled_pass: ProfiledPass, profile: ThicknessProfile) -> Self:
        """A copy with this profile for that pass."""
        return replace(self, profiles={**self.profiles, profiled_pass: profile})

    def without_sides(self) -> Self:
        """A copy as a mill with no sizing profile knows it: with neither sizing settings nor widths."""

        def others(profiles: Mapping[ProfiledPass, ThicknessProfile]) -> dict[ProfiledPass, ThicknessProfile]:
            return {name: profile for name, profile in profiles.items() if name != "sizing"}

        profiles, own, sent = map(others, (self.profiles, self.own, self.sent))
        return replace(self, profiles=profiles, own=own, sent=sent, mid_widths_mm=None, widths_mm=None)

    def views(self, profiled_pass: ProfiledPass) -> tuple[bool, bool]:
        """Whether what that pass shapes, the widths or the ends, was seen after roughing and after finishing."""
        if profiled_pass == "sizing":
            return self.mid_widths_mm is not None, self.widths_mm is not None
        return self.intermediate is not None, self.finished is not None

    def shows(self, profiled_pass: ProfiledPass) -> bool:
        """Whether both the profile of that pass and what came of it are known."""
        return profiled_pass in self.profiles and any(self.views(profiled_pass))
