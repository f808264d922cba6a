"""Frames from images, folders of images and videos, in order. One bad file does not stop the rest."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.core.images import IMAGE_SUFFIXES, MAX_PIXELS, images_in, read_image

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"})
READ_AHEAD = 2  # files: decoding one takes far longer than measuring it


@dataclass(frozen=True, eq=False)
class Shot:
    path: Path
    number: int | None  # within a video, from 0
    frame: Array

    @property
    def name(self) -> str:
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


def shots_from(files: Iterable[Path]) -> Iterator[Shot | InputError]:
    with ThreadPoolExecutor(READ_AHEAD) as pool:
        pending: deque[Future[Shot | InputError]] = deque()
        for file in files:
            is_video = file.suffix.lower() in VIDEO_SUFFIXES
            if not is_video:
                pending.append(pool.submit(_still, file))
            while len(pending) > (0 if is_video else READ_AHEAD):
                yield pending.popleft().result()
            if is_video:
                yield from _video(file)
        yield from (future.result() for future in pending)


def _still(path: Path) -> Shot | InputError:
    try:
        return Shot(path, None, read_image(path))
    except InputError as error:
        return error


def _video(path: Path) -> Iterator[Shot | InputError]:
    if not path.is_file():
        yield InputError(f"{path}: No such file or directory")
        return
    video, count = cv2.VideoCapture(str(path.resolve())), 0
    if video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
        yield InputError(f"{path}: has more than the limit of {MAX_PIXELS // 10**6} megapixels")
        return
    while (result := video.read())[0]:
        yield Shot(path, count, result[1])
        count += 1
    # Containers only estimate their length, so a few frames short is no sign of damage.
    if not count:
        yield InputError(f"{path}: is damaged, cut short or not a video")
    elif count < 0.9 * video.get(cv2.CAP_PROP_FRAME_COUNT) - 2:
        yield InputError(f"{path}: is cut short after frame {count - 1}")
