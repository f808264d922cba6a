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
from platevision.core.errors import InputError, refused_as
from platevision.files.atomic import write_file

Readout = dict[str, bool | int | str]  # by GenICam feature name; empty where it is not known

SNAPSHOT_FORMATS = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF"}
_LABEL = "platevision readout: "


def differences(then: Readout, now: Readout) -> str:
    """Describe the features of `then` that have another value `now`, as in "ReverseX is True but was False".

    Returns an empty string if there are none.
    """
    changed = (name for name, value in then.items() if now.get(name) != value)
    return ", ".join(f"{name} is {now.get(name, 'missing')} but was {then[name]}" for name in changed)


def shared_readout(readouts: Mapping[str, Readout]) -> Readout:
    """The readout common to several files, given by name. Empty ones are ignored; a conflict raises InputError."""
    (first, shared), *others = [(name, readout) for name, readout in readouts.items() if readout] or [("", {})]
    for name, readout in others:
        if changes := differences(shared, readout):
            raise InputError(f"{name}: {changes} for {first}; keep one camera setting throughout")
    return shared


def with_readout(metadata: dict[str, Any], readout: Readout) -> dict[str, Any]:
    """A lens's or a calibration's metadata with the readout as its first key, if the readout is known."""
    return {"readout": readout, **metadata} if readout else metadata


def write_snapshot(path: Path, frame: Array, readout: Readout) -> None:
    """Write a grey frame of 8 or 16 bits as PNG or TIFF, with the readout in its EXIF description."""
    exif = Image.Exif()
    content = io.BytesIO()  # Pillow writes a TIFF file itself without noticing when the disk takes only a part
    exif[ExifTags.Base.ImageDescription] = _LABEL + json.dumps(readout)
    Image.fromarray(frame).save(content, SNAPSHOT_FORMATS[path.suffix.lower()], exif=exif, compress_level=1)
    write_file(path, content.getvalue())


def readout_of_picture(path: Path) -> Readout:
    """Read the readout from a snapshot's EXIF description. It is empty for any other picture."""
    with Image.open(path) as picture:
        if picture.format == "PNG" and "exif" not in picture.info:
            return {}  # Pillow would decode the whole picture to look further
        description = str(picture.getexif().get(ExifTags.Base.ImageDescription, ""))
    if not description.startswith(_LABEL):
        return {}
    with refused_as(f"{path}: its record of the camera's settings is damaged; take it again", ValidationError):
        return TypeAdapter(Readout).validate_json(description.removeprefix(_LABEL))
