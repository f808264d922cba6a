"""An end's silhouettes in pixels, kept beside its key frame so that any calibration can measure it."""

import io
import zipfile
from pathlib import Path

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError, newer_format
from platevision.edge.gauge.fusion import Sighting
from platevision.edge.gauge.scores import DARK, DOUBTFUL, SURE
from platevision.edge.gauge.silhouette import Silhouette

SUFFIX = ".npz"
FORMAT_VERSION = 2
# The schema, beside `format_version`, `image_size` and `end`. All frames' points are joined, and `counts` parts them.
POINT_KEYS = ("points_px", "errors_px", "edge_quality", "shared_errors_px")
FRAME_KEYS = ("face_edge",)
VERSION1_SIDE_POINTS = 28


def pack_edges(sighting: Sighting, image_size: tuple[int, int]) -> bytes:
    """The content of a sighting's file."""
    frames, content = [vars(each) for each in sighting.silhouettes], io.BytesIO()
    columns = {key: np.concatenate([frame[key] for frame in frames] or [[]]) for key in POINT_KEYS}
    columns |= {key: np.array([frame[key] for frame in frames]) for key in FRAME_KEYS}
    columns |= {"counts": np.array([len(frame["errors_px"]) for frame in frames]), "end": np.array(sighting.end)}
    np.savez(content, allow_pickle=False, format_version=FORMAT_VERSION, image_size=image_size, **columns)
    return content.getvalue()


def read_edges(path: Path, image_size: tuple[int, int]) -> Sighting:
    """A sighting that can be measured, from a file of any format version. It has no times and no key frame."""
    try:
        with np.load(path) as file:
            stored = dict(file)
        if (version := stored.get("format_version", 1)) == 1:
            stored = _from_version1(stored)
        if version <= FORMAT_VERSION:
            (width, height), end = stored["image_size"], stored["end"].item()
            points = (np.split(stored[key], np.cumsum(stored["counts"], dtype=int))[:-1] for key in POINT_KEYS)
            rows = zip(*points, *(stored[key].tolist() for key in FRAME_KEYS), strict=True)
            silhouettes = tuple(Silhouette(**dict(zip(POINT_KEYS + FRAME_KEYS, row, strict=True))) for row in rows)
    except FileNotFoundError:
        raise InputError("its edges are no longer kept") from None
    except (zipfile.BadZipFile, KeyError, ValueError, IndexError, EOFError) as error:
        raise InputError(f"{path}: is damaged") from error
    if version > FORMAT_VERSION:
        raise newer_format(path, version, FORMAT_VERSION)
    if (width, height) != image_size:
        raise InputError(f"it was seen at {width}x{height}, but the calibration is for {image_size[0]}x{image_size[1]}")
    return Sighting(end, 0.0, 0.0, len(silhouettes), 0.0, np.empty((0, 0)), silhouettes)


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
