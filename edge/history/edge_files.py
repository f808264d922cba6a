"""An end's edges in pixels, from all its frames, kept beside its key frame so that any calibration can measure it."""

import io
import zipfile
from pathlib import Path

import numpy as np

from platevision.core.errors import InputError, newer_format
from platevision.edge.gauge.fusion import Sighting
from platevision.edge.gauge.traces import Trace

SUFFIX = ".npz"
FORMAT_VERSION = 2
# The schema. Beside `format_version` and `image_size`, each key holds one field of Trace, with a row for each frame.
FIELD_OF_KEY = {
    "end": "end",
    "points_px": "points_px",
    "errors_px": "errors_px",
    "shared_error_px": "shared_error_px",
    "edge_quality": "doubt",
    "is_cut_off": "is_cut_off",
}


def pack_edges(sighting: Sighting, image_size: tuple[int, int]) -> bytes:
    """The content of a sighting's file."""
    content = io.BytesIO()
    columns = {key: np.array([getattr(each, name) for each in sighting.traces]) for key, name in FIELD_OF_KEY.items()}
    np.savez(content, allow_pickle=False, format_version=FORMAT_VERSION, image_size=image_size, **columns)
    return content.getvalue()


def read_edges(path: Path, image_size: tuple[int, int]) -> Sighting:
    """A sighting that can be measured, from a file of any format version. It has no times and no key frame."""
    try:
        with np.load(path) as file:
            stored = dict(file)
        if (version := stored.get("format_version", 1)) == 1:
            stored["edge_quality"] = stored.pop("doubt")
        if version <= FORMAT_VERSION:
            width, height = stored["image_size"]
            rows = zip(*(stored[key] for key in FIELD_OF_KEY), strict=True)
            values = ([value if value.ndim else value.item() for value in row] for row in rows)
            traces = tuple(Trace(**dict(zip(FIELD_OF_KEY.values(), row, strict=True))) for row in values)
    except FileNotFoundError:
        raise InputError("its edges are no longer kept") from None
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise InputError(f"{path}: is damaged") from error
    if version > FORMAT_VERSION:
        raise newer_format(path, version, FORMAT_VERSION)
    if (width, height) != image_size:
        raise InputError(f"it was seen at {width}x{height}, but the calibration is for {image_size[0]}x{image_size[1]}")
    return Sighting(traces[0].end, 0.0, 0.0, len(traces), 0.0, np.empty((0, 0)), traces)
