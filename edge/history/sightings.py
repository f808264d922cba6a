"""An end's edges in pixels, from all its frames, kept beside its key frame so that any calibration can measure it."""

import io
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np

from platevision.core.errors import InputError
from platevision.edge.gauge.fusion import Sighting
from platevision.edge.gauge.traces import Trace

SUFFIX = ".npz"
_TRACE_FIELDS = [field.name for field in fields(Trace)]


def pack_edges(sighting: Sighting, image_size: tuple[int, int]) -> bytes:
    content = io.BytesIO()
    columns = {name: np.array([getattr(trace, name) for trace in sighting.traces]) for name in _TRACE_FIELDS}
    np.savez(content, allow_pickle=False, image_size=image_size, **columns)
    return content.getvalue()


def read_edges(path: Path, image_size: tuple[int, int]) -> Sighting:
    """A sighting that can be measured. It has no times and no key frame."""
    try:
        with np.load(path) as stored:
            width, height = stored["image_size"]
            rows = zip(*(stored[name] for name in _TRACE_FIELDS), strict=True)
            traces = tuple(Trace(*(value if value.ndim else value.item() for value in row)) for row in rows)
    except FileNotFoundError:
        raise InputError("its edges are no longer kept") from None
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise InputError(f"{path}: is damaged") from error
    if (width, height) != image_size:
        raise InputError(f"it was seen at {width}x{height}, but the calibration is for {image_size[0]}x{image_size[1]}")
    return Sighting(traces[0].end, 0.0, 0.0, len(traces), 0.0, np.empty((0, 0)), traces)
