"""Many pieces as arrays, so that the models handle them all at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import VOLUME_RATIO, Piece, Slab
from platevision.core.profiles import SETTING_COLUMNS, ProfiledPass, ThicknessProfile
from platevision.tables.pieces import SLAB_COLUMNS

Rows = TypeVar("Rows", Sequence[Piece], Array)


@dataclass(frozen=True, eq=False)
class Batch:
    """The sizes of many pieces and their settings for one pass, a row for each."""

    slabs: Array  # (pieces, 6), in the order of Slab
    settings: Array  # (pieces, 4)
    mid_thickness_mm: Array  # NaN where not known
    thickness_share: Array  # as of a Piece; NaN where not known
    profiled_pass: ProfiledPass = "broadsiding"

    @classmethod
    def of(cls, pieces: Sequence[Piece], profiled_pass: ProfiledPass = "broadsiding") -> Self:
        """The batch of these pieces, in their order. Each must have a profile for that pass."""
        return cls(
            np.array([list(vars(piece.slab).values()) for piece in pieces], dtype=float).reshape(-1, 6),
            np.array([piece.profiles[profiled_pass].as_array() for piece in pieces], dtype=float).reshape(-1, 4),
            np.array([piece.mid_thickness_mm for piece in pieces], dtype=float),
            np.array([piece.thickness_share for piece in pieces], dtype=float),
            profiled_pass,
        )

    def as_slabs(self) -> list[Piece]:
        """Nameless pieces, as they were before rolling."""
        pairs = zip(self.slabs, self.settings, strict=True)
        return [Piece("", Slab(*slab), {self.profiled_pass: ThicknessProfile(*own)}) for slab, own in pairs]

    def __len__(self) -> int:
        return len(self.slabs)

    def __getitem__(self, rows: Array | slice) -> "Batch":
        arrays = self.slabs[rows], self.settings[rows], self.mid_thickness_mm[rows], self.thickness_share[rows]
        return Batch(*arrays, self.profiled_pass)

    @property
    def target_thickness_mm(self) -> Array:
        """Each finished plate's thickness, (pieces,)."""
        return self.slabs[:, 3]

    @property
    def length_ratio(self) -> Array:
        """Plate length over slab length, (pieces,)."""
        return self.slabs[:, 5]

    @cached_property
    def plate_width_mm(self) -> Array:
        """Each slab's width after broadsiding, (pieces,)."""
        return np.asarray(self.slabs[:, 1] * self.slabs[:, 4])

    @property
    def span_mm(self) -> Array:
        """As Slab.span_mm, (pieces,)."""
        return self.slabs[:, 2] if self.profiled_pass == "sizing" else self.plate_width_mm

    @property
    def stretch(self) -> Array:
        """How many times longer the finishing mill makes the piece."""
        return np.asarray(self.mid_thickness_mm / self.target_thickness_mm)

    def stretched(self, intermediate_mm: Array) -> Array:
        """Both intermediate ends, (pieces, 2, lanes), as constant volume alone would finish them."""
        return np.asarray(intermediate_mm * self.stretch[:, None, None])

    @cached_property
    def leverage(self) -> Array:
        """By constant volume, the mm that an end's length or the plate's width gains for each mm of extra thickness.

        Where the broadsiding thickness is not known, it is guessed as if there were no sizing passes.
        """
        thickness_mm, _, length_mm, _, width_ratio, length_ratio = self.slabs.T
        share = np.where(np.isnan(self.thickness_share), 1.0, self.thickness_share)
        if self.profiled_pass == "sizing":
            return np.asarray(self.plate_width_mm / (share * thickness_mm))
        return np.asarray(length_mm * length_ratio / (2 * share * thickness_mm / width_ratio))

    def slab_columns(self) -> dict[str, Array]:
        """What must be familiar about a slab, under the names that users know."""
        thickness_mm, _, _, target_mm, width_ratio, length_ratio = self.slabs.T
        return {
            **dict(zip(SLAB_COLUMNS, self.slabs.T, strict=True)),
            "plate width": self.plate_width_mm,
            VOLUME_RATIO: target_mm * width_ratio * length_ratio / thickness_mm,
        }

    def slab_and_setting_columns(self) -> dict[str, Array]:
        """The same, and the four settings in mm."""
        return self.slab_columns() | dict(zip(SETTING_COLUMNS[self.profiled_pass], self.settings.T, strict=True))

    def roughed_columns(self, intermediate_mm: Array) -> dict[str, Array]:
        """What must be familiar about intermediate contours, (pieces, 2, 101)."""
        return {
            "Mid_thk": self.mid_thickness_mm,
            "Mid_thk over Tar_thk": self.stretch,
            "stretched crop length": np.ptp(intermediate_mm, axis=2).max(axis=1) * self.stretch,
        }


def in_parts(rows: Rows, size: int) -> Iterator[Rows]:
    """Pieces, or views of an array's rows, in order and `size` at a time."""
    return (rows[start : start + size] for start in range(0, len(rows), size))
