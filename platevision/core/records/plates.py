"""A whole plate, as a camera measured it after a last pass."""

from dataclasses import dataclass

from platevision.core.cuts import Cuts
from platevision.core.outlines import DEFAULT_SHRINKAGE_PERCENT, PlateShape


@dataclass(frozen=True)
class PlateRecord:
    """Its shape, or else the reason why that is refused."""

    reason: str = ""
    shape: PlateShape | None = None  # hot
    outline_mm: tuple[tuple[int, int], ...] = ()  # hot, and only to within a few mm: for drawing
    shrinkage_percent: float = DEFAULT_SHRINKAGE_PERCENT
    cuts: Cuts | None = None  # after the finishing mill, if the order is known
