"""An end's silhouettes in pixels, kept beside its key frame so that any calibration can measure it."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError, newer_format
from platevision.edge.gauge.fusion import Sighting
from platevision.edge.gauge.scores import DARK, DOUBTFUL, SURE
from platevision.edge.gauge.silhouette import Silhouette
from platevision.files.archives import ZIP_ERRORS

SUFFIX = ".npz"
FORMAT_VERSION = 2
# The schema, beside `format_version`, `image_size` and `end`. All frames' points are joined, and `counts` parts them.
POINT_KEYS = ("points_px", "errors_px", "edge_quality", "shared_errors_px")
FRAME_KEYS = ("face_edge",)
VERSION1_SIDE_POINTS = 28


def pack_edges(sighting: Sighting, image_size: tuple[int, int]) -> bytes:
    """The content of a sighting's file."""
    return pack_silhouettes(sighting.silhouettes, image_size, {"end": np.array(sighting.end)})


def read_edges(path: Path, image_size: tuple[int, int]) -> Sighting:
    """A sighting that can be measured, from a file of any format version. It has no times and no key frame."""
    with opened_silhouettes(path, image_size) as (silhouettes, stored):
        return Sighting(stored["end"].item(), 0.0, 0.0, len(silhouettes), 0.0, np.empty((0, 0)), silhouettes)


def pack_silhouettes(silhouettes: Sequence[Silhouette], image_size: tuple[int, int], more: dict[str, Array]) -> bytes:
    """The content of a file with these silhouettes, and `more`."""
    frames, content = [vars(each) for each in silhouettes], io.BytesIO()
    columns = {key: np.concatenate([frame[key] for frame in frames] or [[]]) for key in POINT_KEYS}
    columns |= {key: np.array([frame[key] for frame in frames]) for key in FRAME_KEYS}
    columns |= {"counts": np.array([len(frame["errors_px"]) for frame in frames]), **more}
    np.savez(content, allow_pickle=False, format_version=FORMAT_VERSION, image_size=image_size, **columns)
    return content.getvalue()


@contextmanager
def opened_silhouettes(
    path: Path, image_size: tuple[int, int]
) -> Iterator[tuple[tuple[Silhouette, ...], dict[str, Array]]]:
    """A file's silhouettes, and all its arrays. A fault in these, also within the block, is reported by its name."""
    try:
        with np.load(io.BytesIO(path.read_bytes())) as file:
            stored = dict(file)
        if (version := stored.get("format_version", 1)) == 1:
            stored = _from_version1(stored)
        if version > FORMAT_VERSION:
            raise newer_format(path, version, FORMAT_VERSION)
        if (size := tuple(stored["image_size"].tolist())) != image_size:
            sizes = ("x".join(map(str, each)) for each in (size, image_size))
            raise InputError("it was seen at {}, but the calibration is for {}".format(*sizes))
        points = (parted(stored[key], stored["counts"]) for key in POINT_KEYS)
        rows = zip(*points, *(stored[key].tolist() for key in FRAME_KEYS), strict=True)
        yield tuple(Silhouette(**dict(zip(POINT_KEYS + FRAME_KEYS, row, strict=True))) for row in rows), stored
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError("its edges are no longer kept") from None
    except (*ZIP_ERRORS, KeyError, ValueError, IndexError) as error:
        raise InputError(f"{path}: is damaged") from error


def parted(joined: Array, counts: Array) -> list[Array]:
    """Each frame's own rows."""
    return np.split(joined, np.cumsum(counts, dtype=int))[:-1]


def _from_version1(stored: dict[str, Array]) -> dict[str, Array]:
    """Each frame had a row: its -y side and its +y side, both towards the end, and then the end from -y to +y."""
    (frames, count), side, end = stored["errors_px"].shape, VERSION1_SIDE_POINTS, stored["end"][0]
    order = np.r_[:side, 2 * side : count, 2 * side - 1 : side - 1 : -1][:: 1 if end == "head" else -1]
    quality = np.c_[np.full((frames, 2 * side), SURE), np.take([SURE, DOUBTFUL, DARK], stored["doubt"].astype(int))]
    stored = stored | {"shared_errors_px": np.repeat(stored["shared_error_px"][:, None], count, axis=1)}
    points = {
        key: np.concatenate(rows[:, order])
        for key, rows in (stored | {"edge_quality": quality}).items()
        if key in POINT_KEYS
    }
    return stored | points | {"counts": np.full(frames, count), "face_edge": np.full(frames, "foot"), "end": end}
