"""Finds GenICam cameras through their vendors' drivers, which the standard calls GenTL producers."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from genicam import genapi, gentl
from harvesters.core import Harvester, ImageAcquirer

from platevision.core.errors import InputError

PRODUCER_FOLDERS = "GENICAM_GENTL64_PATH"
DRIVER_ERRORS = (gentl.GenericException, genapi.GenericException)


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn a driver's error into one for users, which says what was being tried."""
    try:
        yield
    except DRIVER_ERRORS as error:
        raise InputError(f"{action}: {str(error).partition(' : ')[0].strip()}") from error


def find_devices(producer: Path | None) -> Harvester:
    """A harvester that has searched with this producer, or with every installed one."""
    harvester = Harvester()
    for path in [producer] if producer else _installed_producers():
        # harvesters itself passes over a missing or unusable file without a word.
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        try:
            _ = ctypes.CDLL(str(path.resolve())).GCInitLib
        except (OSError, AttributeError) as error:
            raise InputError(f"{path}: cannot be loaded as a GenTL producer: {error}") from error
        harvester.add_file(str(path.resolve()))
    harvester.update()
    return harvester


def open_device(harvester: Harvester, serial: str) -> ImageAcquirer:
    serials = [device.property_dict["serial_number"] for device in harvester.device_info_list]
    if serial not in serials:
        found = ", ".join(map(str, serials)) or "none"
        raise InputError(f"no camera has the serial number {serial} (found: {found}); check its cable and power")
    with explained(f"camera {serial} cannot be opened, perhaps because another program is using it"):
        return harvester.create(serials.index(serial))


def _installed_producers() -> list[Path]:
    folders = filter(None, os.environ.get(PRODUCER_FOLDERS, "").split(os.pathsep))
    if not (paths := [path for folder in folders for path in sorted(Path(folder).glob("*.cti"))]):
        raise InputError(f"no camera driver is on {PRODUCER_FOLDERS}; name the vendor's .cti file as the producer")
    return paths
