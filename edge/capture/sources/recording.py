"""Recorded frames, played at a camera's pace. A slow machine plays them late, and skips none."""

import time
from collections.abc import Iterator
from pathlib import Path

import cv2

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.core.images import images_in, read_image
from platevision.edge.capture.sources.deliveries import LONGEST_WAIT_S, Damaged, Deliveries, Frame


def recorded_frames(path: Path, frames_per_s: float, repeat: bool) -> Deliveries:
    due_s = time.monotonic()
    while True:
        for picture in _pictures(path):
            while (wait_s := due_s - time.monotonic()) > 0:
                time.sleep(min(wait_s, LONGEST_WAIT_S))
                yield None
            yield picture if isinstance(picture, Damaged) else Frame(picture, due_s)
            due_s += 1 / frames_per_s
        if not repeat:
            return


def _pictures(path: Path) -> Iterator[Array | Damaged]:
    if not path.is_dir():
        yield from _video_frames(path)
        return
    if not (files := images_in(path)):
        raise InputError(f"{path}: holds no images")
    for file in files:
        try:
            yield read_image(file)
        except InputError as error:
            yield Damaged(str(error))


def _video_frames(path: Path) -> Iterator[Array]:
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    video = cv2.VideoCapture(str(path))
    found, picture = video.read()
    if not found:
        raise InputError(f"{path}: is not a video that can be read")
    while found:
        yield picture
        found, picture = video.read()
