"""A camera's readout: the mirroring, binning and region that decide which point of the table a pixel sees.

A snapshot carries it in its EXIF description, and hands it on to the lens file and the calibration.
"""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image
from pydantic import TypeAdapter, ValidationError

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.files.atomic import write_file

Readout = dict[str, bool | int | str]  # by GenICam feature name; empty where it is not known

SNAPSHOT_FORMATS = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF"}
_LABEL = "platevision readout: "


def differences(then: Readout, now: Readout) -> str:
    """Such as "ReverseX is True but was False"; empty if `now` holds all that `then` does."""
    changed = (name for name, value in then.items() if now.get(name) != value)
    return ", ".join(f"{name} is {now.get(name, 'missing')} but was {then[name]}" for name in changed)


def shared_readout(readouts: Mapping[str, Readout]) -> Readout:
    """The readout of all those named files that record one. They must agree."""
    (first, shared), *others = [(name, readout) for name, readout in readouts.items() if readout] or [("", {})]
    for name, readout in others:
        if changes := differences(shared, readout):
            raise InputError(f"{name}: {changes} for {first}; keep one camera setting throughout")
    return shared


def with_readout(record: dict[str, Any], readout: Readout) -> dict[str, Any]:
    """The record of how a lens file or a calibration was made, led by the readout if that is known."""
    return {"readout": readout, **record} if readout else record


def write_snapshot(path: Path, frame: Array, readout: Readout) -> None:
    """`frame` is grey, in 8 or 16 bits."""
    exif, content = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.ImageDescription] = _LABEL + json.dumps(readout)
    Image.fromarray(frame).save(content, SNAPSHOT_FORMATS[path.suffix.lower()], exif=exif, compress_level=1)
    write_file(path, content.getvalue())


def readout_of_picture(path: Path) -> Readout:
    """Empty for a picture that is not one of our snapshots."""
    with Image.open(path) as picture:
        if picture.format == "PNG" and "exif" not in picture.info:
            return {}  # Pillow would decode the whole picture to look further
        description = str(picture.getexif().get(ExifTags.Base.ImageDescription, ""))
    if not description.startswith(_LABEL):
        return {}
    try:
        return TypeAdapter(Readout).validate_json(description.removeprefix(_LABEL))
    except ValidationError as error:
        raise InputError(f"{path}: its record of the camera's settings is damaged; take it again") from error
