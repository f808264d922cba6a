"""A whole plate's keyframes and picture, kept beside the key frame of the end that came last."""

from pathlib import Path

import numpy as np

from platevision.core.contours import END_NAMES
from platevision.edge.history.edge_files import opened_silhouettes, pack_silhouettes, parted
from platevision.edge.scan.passages import Keyframe, Passage

SUFFIX, PICTURE_SUFFIX = ".plate.npz", ".plate.jpg"
# The schema, beside that of an end's silhouettes and `shows_ends`, `picture` and `first_landmark`.
LANDMARK_KEYS = ("landmarks", "landmarks_px", "landmark_errors_px")  # `landmark_counts` parts them by keyframe


def pack_passage(passage: Passage, image_size: tuple[int, int]) -> bytes:
    """The content of the file of a passage that was followed."""
    keyframes = passage.keyframes
    more = {key: np.concatenate([vars(each)[key] for each in keyframes]) for key in LANDMARK_KEYS}
    more["landmark_counts"] = np.array([len(each.landmarks) for each in keyframes])
    more["shows_ends"] = np.array([[end in each.ends for end in END_NAMES] for each in keyframes])
    more |= {"picture": passage.picture, "first_landmark": np.array(passage.first_landmark)}
    return pack_silhouettes([each.silhouette for each in keyframes], image_size, more)


def read_passage(path: Path, image_size: tuple[int, int]) -> Passage:
    """Raises InputError if the file is gone or damaged, or is of another camera."""
    with opened_silhouettes(path, image_size) as (silhouettes, stored):
        ends = (tuple(end for end, shows in zip(END_NAMES, row, strict=True) if shows) for row in stored["shows_ends"])
        landmarks = (parted(stored[key], stored["landmark_counts"]) for key in LANDMARK_KEYS)
        keyframes = tuple(map(Keyframe, silhouettes, ends, *landmarks))
        return Passage(keyframes, "", stored["picture"], int(stored["first_landmark"]))
