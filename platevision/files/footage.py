"""Frames from images, folders of images and videos, in order. One bad file does not stop the rest."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.files.images import IMAGE_SUFFIXES, MAX_PIXELS, images_in, read_image

if TYPE_CHECKING:
    from av import VideoFrame

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"})
READ_AHEAD = 2  # files: decoding one takes far longer than measuring it


@dataclass(frozen=True, eq=False)
class FileFrame:
    """One frame, and the image or video file that it came from."""

    path: Path
    number: int | None  # within a video, from 0
    image: Array
    time_s: float | None = None  # within a video, if that says

    @property
    def name(self) -> str:
        """The path, followed for a video by # and the frame's number."""
        return str(self.path) if self.number is None else f"{self.path}#{self.number}"


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The paths, with each folder replaced by its images."""
    files = []
    for path in paths:
        found = images_in(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        files += found
    return files


def read_frames(files: Iterable[Path]) -> Iterator[FileFrame | InputError]:
    """Yield the frames of images and videos in order. A bad file yields its error, and the rest are still read."""
    with ThreadPoolExecutor(READ_AHEAD) as pool:
        pending: deque[Future[FileFrame | InputError]] = deque()
        for file in files:
            is_video = file.suffix.lower() in VIDEO_SUFFIXES
            if not is_video:
                pending.append(pool.submit(_read_still, file))
            while len(pending) > (0 if is_video else READ_AHEAD):
                yield pending.popleft().result()
            if is_video:
                yield from _read_video(file)
        yield from (future.result() for future in pending)


def _read_still(path: Path) -> FileFrame | InputError:
    try:
        return FileFrame(path, None, read_image(path))
    except InputError as error:
        return error


def _read_video(path: Path) -> Iterator[FileFrame | InputError]:
    import av  # large, and only videos need it

    count, expected_count = 0, 0.0
    try:
        # An absolute path, so that FFmpeg takes no part of the name for a protocol.
        with av.open(str(path.resolve()), metadata_errors="replace") as container:
            for stream in container.streams.video[:1]:
                if stream.width * stream.height > MAX_PIXELS:
                    yield InputError(f"{path}: has more than the limit of {MAX_PIXELS // 10**6} megapixels")
                    return
                duration_s = (container.duration or 0) / av.time_base
                expected_count = stream.frames or duration_s * float(stream.average_rate or 0)
                for frame in container.decode(stream):
                    yield FileFrame(path, count, _pixels(frame), frame.time)
                    count += 1
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        yield InputError(f"{path}: {error.strerror}")
        return
    except av.FFmpegError:
        expected_count = math.inf
    # Containers only estimate their length, so a few frames short is no sign of damage.
    if not count:
        yield InputError(f"{path}: is damaged, cut short or not a video")
    elif count < 0.9 * expected_count - 2:
        yield InputError(f"{path}: is cut short after frame {count - 1}")


def _pixels(frame: "VideoFrame") -> Array:
    """Grey, raw Bayer or BGR as stored, with no rotation applied. Over 8 bits, white is scaled up to the top of 16."""
    layout = frame.format
    if layout.is_bayer:
        return frame.to_ndarray()
    is_grey = len(layout.components) < 3 and not layout.has_palette
    if max(component.bits for component in layout.components) <= 8:
        return frame.to_ndarray(format="gray" if is_grey else "bgr24")
    if is_grey:
        return frame.to_ndarray(format="gray16le")
    return np.ascontiguousarray(frame.to_ndarray(format="rgb48le")[..., ::-1])
