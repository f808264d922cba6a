"""The terms in which one model sees all pieces: one pass, one set of lanes, and one meaning of the addition."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import (
    DEFAULT_TRIM_MM,
    LANE_POSITIONS,
    LANES,
    from_shear_line,
    resampling,
    symmetric,
    usable_width_mm,
)
from platevision.core.pieces import Ends, Piece
from platevision.core.profiles import AdditionMeaning, ProfiledPass
from platevision.models.plan_view.shapes import HALF_FROM_MODES, MODES_FROM_HALF, stacked, to_contour, to_half


class Conventions(NamedTuple):
    """Pieces of any side trim are resampled onto the lanes of `trim_mm`, and answers back onto their own."""

    trim_mm: float = DEFAULT_TRIM_MM  # also that of a piece that states none
    addition: AdditionMeaning = "centre_dip"
    profiled_pass: ProfiledPass = "broadsiding"  # widths have no lanes, so a model of the sizing pass ignores the trim

    def adopted(self, piece: Piece) -> Piece:
        """The piece with its contours on the model's lanes, and with 0 for an addition that does nothing."""
        if (piece.intermediate or piece.finished) and (span := self._span(piece)) != 1:
            both_mm = from_shear_line(stacked([piece.intermediate, piece.finished]) @ resampling(1 / span))
            intermediate, finished = piece.intermediate and Ends(*both_mm[0]), piece.finished and Ends(*both_mm[1])
            piece = replace(piece, intermediate=intermediate, finished=finished, trim_mm=self.trim_mm)
        if self.addition == "unused":
            profiles, own, sent = (
                {name: replace(profile, addition_mm=0.0) for name, profile in each.items()}
                for each in (piece.profiles, piece.own, piece.sent)
            )
            piece = replace(piece, profiles=profiles, own=own, sent=sent)
        return piece

    def trims_mm(self, pieces: Sequence[Piece]) -> Array:
        """Each piece's own side trim, (pieces,)."""
        return np.array([self.trim_mm if piece.trim_mm is None else piece.trim_mm for piece in pieces])

    def extents_mm(self, slabs: Sequence[Piece]) -> Array:
        """What turns each slab's mean loss into an area, (slabs,): its usable width, or the plate's length."""
        if self.profiled_pass == "sizing":
            return np.array([each.slab.plate_length_mm for each in slabs])
        return usable_width_mm(np.array([each.slab.plate_width_mm for each in slabs]), self.trims_mm(slabs))

    def on_own_lanes(self, pieces: Sequence[Piece], finished_mm: Array) -> Array:
        """Symmetric contours that were predicted on the model's lanes, (pieces, 2, 101), on each piece's own."""
        finished_mm = finished_mm.copy()
        for row, piece in enumerate(pieces):
            if (span := self._span(piece)) != 1:
                # The camera has seen the corners beyond the model's lanes. Finishing stretches them like the rest.
                seen_mm = stacked([piece.intermediate])[0]
                corners_mm = seen_mm - seen_mm @ resampling(1 / span) @ resampling(span)
                corners_mm *= np.abs(span * LANE_POSITIONS) > 1
                stretch = (piece.mid_thickness_mm or np.nan) / piece.slab.target_thickness_mm
                finished_mm[row] = symmetric(finished_mm[row] @ resampling(span) + stretch * corners_mm)
        return finished_mm

    def own_from_modes(self, slabs: Sequence[Piece]) -> Array | None:
        """For each slab, the matrix from modes on the model's lanes to modes on its own; None if no lanes differ."""
        spans = [self._span(slab) for slab in slabs]
        return None if all(span == 1 for span in spans) else np.array(list(map(_resampled_modes, spans)))

    def _span(self, piece: Piece) -> float:
        """The width that the piece's lanes span, over that of the model's. 1 if its sizes are of no use."""
        if piece.trim_mm is None or piece.trim_mm == self.trim_mm or self.profiled_pass == "sizing":
            return 1.0
        own_mm, ours_mm = (usable_width_mm(piece.slab.plate_width_mm, each) for each in (piece.trim_mm, self.trim_mm))
        return float(own_mm / ours_mm) if LANES < own_mm < np.inf and ours_mm > LANES else 1.0


@lru_cache(256)
def _resampled_modes(span: float) -> Array:
    return np.asarray(to_half(to_contour(HALF_FROM_MODES) @ resampling(span)) @ MODES_FROM_HALF, np.float32)
