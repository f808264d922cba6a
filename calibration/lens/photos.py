"""Photos of a board: which of them can be used, and why not the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from platevision.calibration.lens.boards import NO_CORNERS, Board, Corners
from platevision.calibration.readout import Readout, readout_of_picture
from platevision.core.errors import InputError
from platevision.files.images import images_in, read_image

MAX_PHOTOS = 200
SAME_VIEW_PX = 3.0


@dataclass(frozen=True, eq=False)
class Photo:
    """One photo of the board: the corners found in it and, after the fit, its errors."""

    name: str
    corners: Corners = NO_CORNERS
    left_out: str = ""  # the reason, if it is not used
    readout: Readout = field(default_factory=dict)
    dropped_corners: int = 0
    rms_px: float | None = None
    held_out_px: float | None = None  # its error under a lens that was fitted without it

    @property
    def remark(self) -> str:
        """Why the photo was left out, or else how many corners it gave."""
        dropped = f"; {self.dropped_corners} more did not fit" if self.dropped_corners else ""
        return self.left_out or f"{len(self.corners)} corners{dropped}"


def find_boards(
    sources: Sequence[Path], board: Board, progress: Callable[[str, float], None]
) -> tuple[list[Photo], tuple[int, int]]:
    """Look for the board in each image, or each image of a folder. Also returns the size that they all have."""
    paths = [path for source in sources for path in (images_in(source) if source.is_dir() else [source])]
    if not 0 < len(paths) <= MAX_PHOTOS:
        raise InputError(f"{sources[0]}: found {len(paths)} photos; give 15 to 30, and at most {MAX_PHOTOS}")
    photos: list[Photo] = []
    first_of_size: dict[tuple[int, int], Path] = {}
    names = Counter(path.name for path in paths)
    for index, path in enumerate(paths):
        progress("Finding the board", 0.8 * index / len(paths))
        name = path.name if names[path.name] == 1 else str(path)
        try:
            image = read_image(path)
            first_of_size.setdefault((image.shape[1], image.shape[0]), path)
            corners = board.find(image)
            photos.append(Photo(name, corners, _duplicate_reason(photos, corners), readout_of_picture(path)))
        except InputError as error:
            photos.append(Photo(name, left_out=str(error).removeprefix(f"{path}: ")))
        if len(first_of_size) > 1:
            sizes = ", but ".join(f"{path} is {width}x{height}" for (width, height), path in first_of_size.items())
            raise InputError(f"the photos differ in size: {sizes}; take them all with one camera and setting")
    if not first_of_size:
        raise InputError(f"{paths[0]}: {photos[0].left_out}")
    return photos, next(iter(first_of_size))


def _duplicate_reason(photos: list[Photo], corners: Corners) -> str:
    """Name an earlier photo of the same view, if any. A repeat would flatter the uncertainty and held-out error."""
    for photo in photos:
        if not photo.left_out and len(photo.corners) == len(corners):
            # Sorted, because a chessboard's corners may be numbered from either end.
            gaps_px = np.sort(photo.corners.pixels, axis=0) - np.sort(corners.pixels, axis=0)
            if np.abs(gaps_px).max() < SAME_VIEW_PX:
                return f"the same view as {photo.name}"
    return ""
