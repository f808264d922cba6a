"""Image files, read as the camera wrote them and refused by name when damaged."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from platevision.core.arrays import Array
from platevision.core.errors import InputError, refused_as
from platevision.files.atomic import write_file
from platevision.files.text import natural_sort_key

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp"})
MAX_PIXELS = 80_000_000
PNG_END = b"IEND\xaeB`\x82"  # the last chunk, with the one checksum that Pillow does not read

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # we name each damaged file ourselves


def read_image(path: Path) -> Array:
    """Read an image as grey (height, width) or BGR (height, width, 3), in 8 or 16 bits, with no EXIF rotation."""
    try:
        # Pillow reads the size from the header alone, before anything large is decoded.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as header:
            if header.width * header.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            is_png = header.format == "PNG"
            is_stack = header.format == "TIFF" and getattr(header, "is_animated", False)
            if header.format == "JPEG":
                header.load()  # OpenCV would fill in a cut-off JPEG with grey
            else:
                header.verify()  # a PNG's checksums: libpng would print its own complaint
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: has more than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "is damaged, cut short or not an image"
        raise InputError(f"{path}: {cause}") from error
    if is_stack:
        raise InputError(f"{path}: holds several pictures; save each in a file of its own")
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    content = path.read_bytes()
    is_whole = not is_png or content.rfind(PNG_END) > 0
    damaged = f"{path}: is damaged or cut short"
    with refused_as(damaged, cv2.error):  # OpenCV returns None for most damage, but raises for an impossible size
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if is_whole else None
    if image is None:
        raise InputError(damaged)
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{path}: holds {image.dtype} pixels; save it with 8 or 16 bits")
    return image


def write_image(path: Path, image: Array) -> None:
    """Write a grey or BGR image atomically, in the format that the suffix names."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"{path}: give the picture a name that ends in .png, .jpg or .tif")
    write_file(path, cv2.imencode(path.suffix, image)[1].tobytes())


def images_in(folder: Path) -> list[Path]:
    """A folder's images in the order that a person would put them: frame2 before frame10."""
    found = (path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    visible = (path for path in found if not path.name.startswith("."))
    return sorted(visible, key=lambda path: natural_sort_key(path.name.lower()))


def viewable(frame: Array, headroom: float = 1.0) -> Array:
    """Convert any frame to 8-bit BGR, stretched so that a dark table and a bright plate both show.

    White is `headroom` times the frame's 99.9th percentile, or times 32 if that is more.
    """
    top = headroom * max(float(np.percentile(frame[::8, ::8], 99.9)), 32.0)
    curve = (255 * np.linspace(0, 1, 256) ** 0.7).astype(np.uint8)
    picture = cv2.LUT(cv2.convertScaleAbs(frame, alpha=255 / top), curve)
    return picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
