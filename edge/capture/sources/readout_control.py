"""Reads a camera's mirroring, binning and region, and puts them back as they were at its calibration."""

from collections.abc import Collection

from genicam import genapi

from platevision.calibration.readout import Readout, differences
from platevision.core.errors import InputError
from platevision.edge.capture.sources.features import is_readable, set_where_offered
from platevision.edge.capture.stored_readout import CalibratedReadout

MIRRORS = ("ReverseX", "ReverseY")
# In the order of setting, since each limits those after it. The largest size also betrays a maker's own scaling.
FEATURES = (
    *("BinningHorizontal", "BinningVertical", "DecimationHorizontal", "DecimationVertical"),
    *MIRRORS,
    *("Width", "Height", "OffsetX", "OffsetY", "WidthMax", "HeightMax"),
)
ZERO_OFFSETS = {"CenterX": False, "CenterY": False, "OffsetX": 0, "OffsetY": 0}


def read_readout(nodes: genapi.NodeMap) -> Readout:
    """Read those of the readout's features that this camera has."""
    return {name: nodes.get_node(name).value for name in FEATURES if is_readable(nodes, name)}


def write_readout(nodes: genapi.NodeMap, wanted: Readout) -> None:
    """Set the readout's features to `wanted`, as far as the camera allows."""
    if differences(wanted, present := read_readout(nodes)):
        set_where_offered(nodes, ZERO_OFFSETS)
        set_where_offered(nodes, {name: value for name, value in (present | wanted).items() if name in FEATURES})


def restore_readout(nodes: genapi.NodeMap, calibrated: CalibratedReadout, stated: Collection[str]) -> Readout:
    """Make the camera's readout the `calibrated` one, as far as that is known, and return it; or else refuse.

    `stated` names the features that the user has set, which are not overruled.
    """
    (wanted, when), present = calibrated, read_readout(nodes)
    for name in MIRRORS:
        if present.get(name, False) not in (False, "Off") and name not in wanted and name not in stated:
            raise InputError(
                f"the camera has {name} on, and the calibration does not say whether it was made so; "
                f"under features, give {name} the value that it had then"
            )
    if conflicts := differences({name: value for name, value in wanted.items() if name in stated}, present):
        raise InputError(f"features: {conflicts} {when}; remove that feature, or calibrate again")
    write_readout(nodes, wanted)
    if remaining := differences(wanted, present := read_readout(nodes)):
        raise InputError(f"{remaining} {when}, and cannot be put back; restore it, or calibrate again")
    return present
