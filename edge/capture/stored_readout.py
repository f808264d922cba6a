"""Stores a camera's readout when it first measures with a calibration that does not record one."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from platevision.calibration.camera import Calibration
from platevision.calibration.file_format import FORMAT_VERSION, FormatVersion
from platevision.calibration.readout import Readout
from platevision.files.yaml_files import read_yaml, write_yaml


class ReadoutFile(BaseModel):
    """The keys of `<camera>.readout.yaml`. Renaming a field changes the format."""

    format_version: FormatVersion
    calibration: str  # its fingerprint
    readout: Readout


class CalibratedReadout(NamedTuple):
    """The readout for which a calibration holds, and when it was recorded."""

    readout: Readout  # empty if it is not known
    when: str = "at the calibration"  # for messages


def calibrated_readout(calibration: Calibration, path: Path) -> CalibratedReadout:
    """The calibration's own readout, or else the one stored for it at `path`."""
    if not calibration.readout and path.exists():
        file = read_yaml(path, ReadoutFile)
        if file.calibration == calibration.fingerprint:
            return CalibratedReadout(file.readout, f"at its first measurement (if that was wrong, delete {path})")
    return CalibratedReadout(calibration.readout)


def store_readout(readout: Readout, calibration: Calibration, path: Path) -> None:
    """Write a ReadoutFile that ties the readout to this calibration's fingerprint."""
    write_yaml(path, {"format_version": FORMAT_VERSION, "calibration": calibration.fingerprint, "readout": readout})
