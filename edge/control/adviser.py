"""All that the line asks of a model."""

from typing import Protocol

from platevision.core.pieces import Piece
from platevision.core.profiles import PassLimits, ProfiledPass
from platevision.core.records.pieces import Forecast, PieceRecord
from platevision.core.records.setups import Advice, AdviceContext


class Adviser(Protocol):
    """Proposes settings and predicts ends. Its methods never raise, and its advice still has to pass the limits."""

    def observe(self, record: PieceRecord) -> None:
        """Take in a piece as it is now stored. The same piece comes again with each change, and may lose an end."""

    def advise(
        self, slab: Piece, profiled_pass: ProfiledPass, limits: PassLimits, steady_s: float, context: AdviceContext
    ) -> Advice | None:
        """Settings for one pass of a slab that is announced at `steady_s`. None if there is no model.

        The slab carries the mill's own profile for that pass, and the one that is expected in the other.
        """

    def forecast(self, piece: Piece) -> Forecast | None:
        """The finished ends and widths of a piece that has been seen after roughing, if they can be predicted."""
