"""The child process of `call_driver`: it lists a driver's cameras, tries to open one, or takes a snapshot."""

from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING

from platevision.core.errors import InputError
from platevision.edge.capture import pipes
from platevision.edge.capture.driver_calls import Connection
from platevision.edge.capture.sources.drivers import find_cameras, open_camera

if TYPE_CHECKING:
    from platevision.calibration.readout import Readout
    from platevision.edge.capture.config import CameraSettings
    from platevision.edge.capture.sources.deliveries import Frame

SNAPSHOT_TIMEOUT_S = 10.0


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Answer one request, with its result or its InputError. process.py calls this."""
    request = pipes.read(requests)
    with ExitStack() as exits:
        try:
            answer = _answer(request, exits)
        except InputError as error:
            answer = error
        pipes.write(replies, answer)


def _answer(request: "Path | Connection | CameraSettings", exits: ExitStack) -> object:
    if isinstance(request, Path):
        return find_cameras(request, exits)[0]
    if isinstance(request, Connection):
        return open_camera(request, exits).serial
    return _snapshot(request, exits)


def _snapshot(settings: "CameraSettings", exits: ExitStack) -> "tuple[Frame, Readout]":
    # A search is much quicker without OpenCV.
    from platevision.edge.capture.sources.deliveries import Frame
    from platevision.edge.capture.sources.source import open_genicam

    source = open_genicam(settings, None, SNAPSHOT_TIMEOUT_S, exits)
    return next(each for each in source.deliveries if isinstance(each, Frame)), source.readout
