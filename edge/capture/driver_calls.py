"""One-off calls to a camera driver, each in a child process of its own. sources/driver_worker.py answers them."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from platevision.core.errors import InputError
from platevision.edge.capture.child import START_TIMEOUT_S, ChildProcess

PRODUCER_FOLDERS = "GENICAM_GENTL64_PATH"
DISCOVERY_TIMEOUT_S = 20.0  # well within a camera's time to start, since that may begin with a search


class FoundCamera(NamedTuple):
    """A camera as its driver lists it. `link` is the transport layer's type, and `id` the driver's own name for it."""

    serial: str
    vendor: str
    model: str
    link: str
    id: str


class Connection(NamedTuple):
    """A camera, and the driver to open it through."""

    serial: str
    producer: Path


@dataclass(frozen=True)
class Discovery:
    """The cameras that one driver, or GenTL producer, has found, and its errors."""

    producer: Path
    cameras: tuple[FoundCamera, ...] = ()
    problems: tuple[str, ...] = ()  # each names the driver, and gives its own words


def discover(producer: Path | None) -> list[Discovery]:
    """List the cameras of this driver, or else of every installed one.

    Each driver runs in its own process, so that a faulty one hides no camera of another.
    """

    async def discover_with(path: Path) -> Discovery:
        try:
            found: Discovery = await call_driver(path, DISCOVERY_TIMEOUT_S)
        except InputError as error:
            return Discovery(path, problems=(f"{path}: {error}",))
        return found

    async def discover_all() -> list[Discovery]:
        return await asyncio.gather(*map(discover_with, _producers(producer)))

    return asyncio.run(discover_all())


def choose_producer(serial: str, named: Path | None) -> Path:
    """Return the named driver, or else the first installed one that can open the camera.

    Finding a camera is not enough, since many drivers see other makers' cameras. A lone driver is not tried first.
    """
    if len(paths := _producers(named)) == 1:
        return paths[0]
    discoveries, refusals = discover(named), []
    for path in (each.producer for each in discoveries if any(camera.serial == serial for camera in each.cameras)):
        try:
            asyncio.run(call_driver(Connection(serial, path), DISCOVERY_TIMEOUT_S))
        except InputError as error:
            refusals.append(f"{path}: {error}")
        else:
            return path
    raise InputError("; ".join(refusals)) if refusals else not_found(serial, discoveries)


def _producers(named: Path | None) -> list[Path]:
    """The named driver, or else every installed one."""
    if named:
        return [named]
    folders = filter(None, os.environ.get(PRODUCER_FOLDERS, "").split(os.pathsep))
    if not (paths := [path.resolve() for folder in folders for path in sorted(Path(folder).glob("*.cti"))]):
        raise InputError(f"no camera driver is on {PRODUCER_FOLDERS}; name the vendor's .cti file as the producer")
    return list(dict.fromkeys(paths))


def not_found(serial: str, discoveries: list[Discovery]) -> InputError:
    """The error for a missing camera, which lists the cameras that were found and the drivers' errors."""
    found = ", ".join(dict.fromkeys(camera.serial for each in discoveries for camera in each.cameras)) or "none"
    problems = [problem for each in discoveries for problem in each.problems]
    return InputError("; ".join([f"no camera has the serial number {serial} (found: {found})", *problems]))


async def call_driver(request: object, timeout_s: float = START_TIMEOUT_S) -> Any:
    """Send one request to a new driver process, and return its answer or raise its InputError.

    A Path is answered with a Discovery, a Connection with the serial number once the camera has opened, and
    CameraSettings with a Frame and its Readout. The child answers before it closes the driver, which may hang.
    """
    child = await ChildProcess.start("driver", "platevision.edge.capture.sources.driver_worker")
    try:
        child.send(request)
        if (answer := await asyncio.wait_for(child.receive(), timeout_s)) is None:
            raise InputError(f"the driver's process {await child.describe_exit()}")
        with suppress(TimeoutError):  # a camera that is closed in order is free at once for the next program
            await child.describe_exit()
    except TimeoutError:
        raise InputError(f"the driver gave no answer for {timeout_s:g} s") from None
    finally:
        await child.kill()
    if isinstance(answer, InputError):
        raise answer
    return answer
