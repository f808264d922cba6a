"""Finds and opens GenICam cameras through their vendors' drivers, which the standard calls GenTL producers.

harvesters reads the camera's description. Its Harvester class is not used: that hides a driver's errors, and fails
on descriptions and events of the driver's own modules, which no picture needs.
"""

import ctypes
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from genicam import genapi, gentl
from harvesters.core import RemoteDevice

from platevision.core.errors import InputError, errors_at
from platevision.edge.capture.driver_calls import Connection, Discovery, FoundCamera, not_found
from platevision.edge.capture.sources.driver_errors import DRIVER_ERRORS, error_text, info_of, printable, reraised_as

DISCOVERY_MS = 1000


@dataclass(frozen=True)
class Device:
    """An open camera."""

    serial: str
    module: gentl.Device
    nodes: genapi.NodeMap  # its features


def open_camera(connection: Connection, exits: ExitStack) -> Device:
    """Open a camera for exclusive access, and load its feature description. `exits` closes it."""
    serial, producer = connection
    discovery, entries = find_cameras(producer, exits)
    if serial not in entries:
        raise not_found(serial, [discovery])
    with reraised_as(f"{producer.name} cannot open camera {serial}"):
        module = opened(entries[serial].create_device(), exits, gentl.DEVICE_ACCESS_FLAGS_LIST.DEVICE_ACCESS_EXCLUSIVE)
        places = ", ".join(printable(each.url) for each in module.remote_port.url_info_list) or "no place given"
    unreadable = f"the description of camera {serial} cannot be read ({places})"
    try:
        with reraised_as(unreadable):
            nodes = RemoteDevice(module=module).node_map
            on_exit(exits, nodes.disconnect)
            nodes.get_node("AcquisitionStart")  # harvesters passes over a damaged description without a word
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"{unreadable}: {printable(str(error))}") from error
    return Device(serial, module, nodes)


def find_cameras(producer: Path, exits: ExitStack) -> tuple[Discovery, dict[str, gentl.DeviceInfo]]:
    """List a driver's cameras. Also returns its GenTL entry for each, by serial number. `exits` closes the driver."""
    cameras, entries, problems = {}, {}, []
    try:
        interfaces = _interfaces(producer, exits)
    except InputError as error:
        return Discovery(producer, problems=(str(error),)), {}
    for interface_info in interfaces:
        try:  # one dead network card or frame grabber must not hide the cameras on another
            interface = opened(interface_info.create_interface(), exits)
            interface.update_device_info_list(DISCOVERY_MS)
            for entry in interface.device_info_list:
                camera = _camera_info(entry)
                if camera.serial not in cameras:
                    cameras[camera.serial], entries[camera.serial] = camera, entry
        except DRIVER_ERRORS as error:
            problems.append(f"{producer}: {printable(info_of(interface_info, 'id_', ''))}: {error_text(error)}")
    return Discovery(producer, tuple(cameras.values()), tuple(problems)), entries


def opened(module: Any, exits: ExitStack, *arguments: object) -> Any:
    """Open one of a driver's modules until `exits` closes."""
    module.open(*arguments)
    on_exit(exits, module.close)
    return module


def on_exit(exits: ExitStack, step: Any, *arguments: object) -> None:
    """Add a step of closing down. It may fail, as it does once a camera is unplugged: the others still follow."""

    def attempt() -> None:
        with suppress(*DRIVER_ERRORS):
            step(*arguments)

    exits.callback(attempt)


def _interfaces(producer: Path, exits: ExitStack) -> list[gentl.InterfaceInfo]:
    if not producer.is_file():
        raise InputError(f"{producer}: no such file")
    with errors_at(f"{producer}: cannot be loaded as a GenTL producer", OSError, AttributeError):
        _ = ctypes.CDLL(str(producer.resolve())).GCInitLib  # the binding would crash on a library without it
    with reraised_as(f"{producer}: cannot search for cameras"):
        library = opened(gentl.GenTLProducer.create_producer(), exits, str(producer.resolve()))
        system = opened(library.create_system(), exits)
        system.update_interface_info_list(DISCOVERY_MS)
        return list(system.interface_info_list)


def _camera_info(entry: gentl.DeviceInfo) -> FoundCamera:
    names = ("serial_number", "vendor", "model", "tl_type", "id_")
    camera = FoundCamera(*(printable(info_of(entry, name, "")) for name in names))
    return camera._replace(serial=camera.serial or camera.id)  # drivers before GenTL 1.4 give no serial number
