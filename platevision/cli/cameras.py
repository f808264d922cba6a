"""`platevision cameras`: what GenICam cameras there are, and a picture from one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from platevision.cli.terminal import CHECK_FAILED, print_table, say
from platevision.core.errors import InputError

if TYPE_CHECKING:
    from platevision.edge.capture.config import CameraSettings
    from platevision.edge.capture.driver_calls import FoundCamera

COLUMNS = ("serial", "vendor", "model", "link", "id")  # in the order of FoundCamera's fields
SWITCHES = {"true": True, "on": True, "false": False, "off": False, "0": 0}
DARK_LEVEL = 0.1  # as a share of white


def cameras(
    producer: Annotated[
        Path | None, typer.Option(help="The vendor's .cti driver. By default, those on GENICAM_GENTL64_PATH.")
    ] = None,
    snapshot: Annotated[Path | None, typer.Option(help="Save one frame to this .png or .tif file.")] = None,
    serial: Annotated[str | None, typer.Option(help="The camera for the snapshot, if there are several.")] = None,
    exposure_us: Annotated[
        float | None,
        typer.Option(min=1, help="The snapshot's exposure in microseconds. By default, the camera's last."),
    ] = None,
    features: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set a GenICam feature before the snapshot.")
    ] = None,
) -> None:
    """List the GenICam cameras that are found, or save a snapshot from one.

    Example: platevision cameras --serial 40123456 --exposure-us 20000 --snapshot table.png
    """
    from platevision.calibration.readout import SNAPSHOT_FORMATS
    from platevision.edge.capture.config import CameraSettings, ExposureConfig, FeatureValue

    if not snapshot:
        if serial or features or exposure_us is not None:
            raise InputError("--serial, --exposure-us and --set apply to a snapshot; add --snapshot FILE")
        print_table(COLUMNS, _find(producer))
        return
    if snapshot.suffix.lower() not in SNAPSHOT_FORMATS:
        raise InputError(f"{snapshot}: name a .png or .tif file, which keeps every bit of the frame")
    stated: dict[str, FeatureValue] = {}
    for feature in features or []:
        name, equals, value = feature.partition("=")
        if not equals:
            raise InputError(f"--set {feature}: write it as NAME=VALUE")
        stated[name] = SWITCHES.get(value.lower(), value)
    settings = CameraSettings(
        serial=serial or _only_serial(producer),
        producer=producer,
        frames_per_s=None,
        exposure=ExposureConfig.model_construct(time_us=exposure_us, steer=False),  # the camera checks its range
        features=stated,
    )
    _save_snapshot(snapshot, settings)


def _find(producer: Path | None) -> list["FoundCamera"]:
    from platevision.edge.capture.driver_calls import discover

    discoveries = discover(producer)
    found = [camera for each in discoveries for camera in each.cameras]
    problems = [problem for each in discoveries for problem in each.problems]
    if not found and all(each.problems for each in discoveries):
        raise InputError("; ".join(problems))
    for problem in problems:
        say(problem)
    if not found:
        say("No camera was found.")
        raise typer.Exit(CHECK_FAILED)
    return list(dict.fromkeys(found))


def _only_serial(producer: Path | None) -> str:
    first, *others = serials = list(dict.fromkeys(camera.serial for camera in _find(producer)))
    if others:
        raise InputError(f"there are {len(serials)} cameras; choose one with --serial: {', '.join(serials)}")
    return first


def _save_snapshot(path: Path, settings: "CameraSettings") -> None:
    import asyncio

    import cv2
    import numpy as np

    from platevision.calibration.readout import write_snapshot
    from platevision.edge.capture import driver_calls, exposure
    from platevision.edge.gauge.bayer import grey_from_bayer

    frame, readout = asyncio.run(driver_calls.call_driver(settings))
    grey = frame.pixels if frame.pixels.ndim == 2 else cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2GRAY)
    grey = grey_from_bayer(grey) if frame.is_mosaic else grey
    write_snapshot(path, grey, readout)
    typer.echo(f"{path}: {grey.shape[1]}x{grey.shape[0]}, {8 * grey.itemsize} bits, from camera {settings.serial}")
    level = np.percentile(frame.brightest, 99) / np.iinfo(grey.dtype).max
    if not DARK_LEVEL < level < exposure.CLIPPED_LEVEL:
        fault = "dark" if level <= DARK_LEVEL else "partly clipped"
        say(f"The picture is {fault}. Try another exposure with --exposure-us MICROSECONDS.")
