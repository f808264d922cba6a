"""`platevision cameras`: what GenICam cameras there are, and a picture from one."""

from pathlib import Path
from typing import Annotated

import typer

from platevision.cli.terminal import CHECK_FAILED, print_table, say
from platevision.core.errors import InputError

COLUMNS = {"serial": "serial_number", "vendor": "vendor", "model": "model", "link": "tl_type", "id": "id_"}
DARK_LEVEL = 0.1  # as a share of white


def cameras(
    producer: Annotated[
        Path | None, typer.Option(help="The vendor's .cti driver. By default, those on GENICAM_GENTL64_PATH.")
    ] = None,
    snapshot: Annotated[Path | None, typer.Option(help="Save one frame to this .png or .tif file.")] = None,
    serial: Annotated[str | None, typer.Option(help="The camera for the snapshot, if there are several.")] = None,
    features: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set a GenICam feature before the snapshot.")
    ] = None,
) -> None:
    """List the GenICam cameras that are found, or save a snapshot from one.

    Example: platevision cameras --serial 40123456 --set ExposureTime=20000 --snapshot table.png
    """
    from platevision.edge.capture.sources.devices import find_devices

    if not snapshot and (serial or features):
        raise InputError("--serial and --set apply to a snapshot; add --snapshot FILE")
    with find_devices(producer) as harvester:
        devices = [device.property_dict for device in harvester.device_info_list]
    if not devices:
        say("No camera was found. Check its power and cable, and that its address is on this computer's network.")
        raise typer.Exit(CHECK_FAILED)
    serials = [device["serial_number"] for device in devices]
    if not snapshot:
        print_table(list(COLUMNS), [[device[key] or "" for key in COLUMNS.values()] for device in devices])
    elif serial or len(devices) == 1:
        _save_snapshot(snapshot, serial or serials[0], producer, features or [])
    else:
        raise InputError(f"there are {len(devices)} cameras; choose one with --serial: {', '.join(map(str, serials))}")


def _save_snapshot(path: Path, serial: str, producer: Path | None, features: list[str]) -> None:
    import numpy as np

    from platevision.core.images import write_image
    from platevision.edge.capture.exposure import CLIPPED_LEVEL
    from platevision.edge.capture.sources.genicam_camera import GenICamCamera

    if path.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise InputError(f"{path}: name a .png or .tif file, which keeps every bit of the frame")
    if malformed := [feature for feature in features if "=" not in feature]:
        raise InputError(f"--set {malformed[0]}: write it as NAME=VALUE")
    frame = GenICamCamera(serial, producer, dict(feature.split("=", 1) for feature in features)).snapshot()
    write_image(path, frame)
    typer.echo(f"{path}: {frame.shape[1]}x{frame.shape[0]}, {8 * frame.itemsize} bits, from camera {serial}")
    brightest = np.percentile(frame, 99) / np.iinfo(frame.dtype).max
    if not DARK_LEVEL < brightest < CLIPPED_LEVEL:
        fault = "dark" if brightest <= DARK_LEVEL else "partly clipped"
        say(f"The picture is {fault}. Try another exposure with --set ExposureTime=MICROSECONDS.")
