"""All that the line asks of a model."""

from typing import Protocol

from platevision.core.pieces import Piece
from platevision.core.profiles import PassLimits
from platevision.core.records.pieces import Forecast, PieceRecord
from platevision.core.records.setups import Advice, AdviceContext


class Adviser(Protocol):
    """Proposes settings and predicts ends. Its methods never raise, and its advice still has to pass the limits."""

    def observe(self, record: PieceRecord) -> None:
        """Take in a piece as it is now stored. The same piece comes again with each change, and may lose an end."""

    def advise(self, slab: Piece, limits: PassLimits, steady_s: float, context: AdviceContext) -> Advice | None:
        """Settings for a slab that carries the mill's own and is announced at `steady_s`. None if there is no model."""

    def forecast(self, piece: Piece) -> Forecast | None:
        """The finished ends of a piece that has been seen after roughing, if they can be predicted."""
