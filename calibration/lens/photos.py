"""Photos of a board: which of them can be used, and why not the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from platevision.calibration.lens.boards import NO_CORNERS, Board, Corners
from platevision.calibration.readout import Readout, readout_of_picture
from platevision.core.errors import InputError
from platevision.files.footage import files_in
from platevision.files.images import read_image

MIN_PHOTOS, MAX_PHOTOS = 4, 200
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
    """Look for the board in each image, or each image of a folder. Also returns the size that most of them have.

    A picture of another size is left out.
    """
    paths = files_in(sources)
    if len(paths) > MAX_PHOTOS:
        raise InputError(f"{sources[0]}: found {len(paths)} photos; give 15 to 30, and at most {MAX_PHOTOS}")
    photos: list[Photo] = []
    sizes: dict[Photo, tuple[int, int]] = {}  # of those that show the board
    names = Counter(path.name for path in paths)
    for index, path in enumerate(paths):
        progress("Finding the board", 0.8 * index / len(paths))
        name = path.name if names[path.name] == 1 else str(path)
        try:
            image = read_image(path)
            photo = Photo(name, board.find(image), readout=readout_of_picture(path))
            sizes[photo] = image.shape[1], image.shape[0]
        except InputError as error:
            photo = Photo(name, left_out=str(error).removeprefix(f"{path}: "))
        photos.append(photo)
    if not sizes:
        raise too_few_views(photos)
    ((size, _),) = Counter(sizes.values()).most_common(1)
    judged: list[Photo] = []
    for photo in photos:
        why = photo.left_out or _size_reason(sizes[photo], size) or _duplicate_reason(judged, photo.corners)
        judged.append(replace(photo, left_out=why))
    return judged, size


def too_few_views(photos: list[Photo]) -> InputError:
    """The error for photos of which too many were left out, with the commonest reasons."""
    reasons = Counter(photo.left_out for photo in photos if photo.left_out)
    examples = {photo.left_out: photo.name for photo in reversed(photos)}
    return InputError(
        f"too few views: {len(photos) - reasons.total()} of {len(photos)} photos can be used, and {MIN_PHOTOS} is the "
        "least; take 15 or more, all different"
        + "".join(f"\n  {count} left out, such as {examples[why]}: {why}" for why, count in reasons.most_common(3))
    )


def _size_reason(size: tuple[int, int], usual: tuple[int, int]) -> str:
    return "" if size == usual else f"is {size[0]}x{size[1]}, but most are {usual[0]}x{usual[1]}"


def _duplicate_reason(photos: list[Photo], corners: Corners) -> str:
    """Name an earlier photo of the same view, if any. A repeat would flatter the uncertainty and held-out error."""
    for photo in photos:
        if not photo.left_out and len(photo.corners) == len(corners):
            # Sorted, because a chessboard's corners may be numbered from either end.
            gaps_px = np.sort(photo.corners.pixels, axis=0) - np.sort(corners.pixels, axis=0)
            if np.abs(gaps_px).max() < SAME_VIEW_PX:
                return f"the same view as {photo.name}"
    return ""
