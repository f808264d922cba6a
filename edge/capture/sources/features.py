"""A GenICam camera's settings, which the standard calls features, under whichever names the camera has for them."""

from collections.abc import Mapping
from difflib import get_close_matches

from genicam import genapi

from platevision.core.errors import InputError
from platevision.edge.capture.config import FeatureValue
from platevision.edge.capture.sources.driver_errors import reraised_as

# For each of today's standard names, older ones with the same meaning and unit.
OLDER_NAMES = {
    "ExposureTime": ("ExposureTimeAbs",),
    "AcquisitionFrameRate": ("AcquisitionFrameRateAbs",),
    "AcquisitionFrameRateEnable": ("AcquisitionFrameRateEnabled",),
    "ResultingFrameRate": ("ResultingFrameRateAbs", "AcquisitionResultingFrameRate"),
    "Gain": ("GainAbs",),
    "GammaEnable": ("GammaEnabled",),
    "SharpeningEnable": ("SharpnessEnable", "SharpnessEnabled"),
}


def find(nodes: genapi.NodeMap, name: str) -> genapi.IValue | None:
    """The camera's feature of this name or an older one. One description often serves models that lack some."""
    named = (nodes.get_node(each) for each in (name, *OLDER_NAMES.get(name, ())) if nodes.has_node(each))
    present = [node for node in named if hasattr(node, "from_string") and genapi.is_implemented(node)]
    return max(present, key=lambda node: (genapi.is_writable(node), genapi.is_readable(node)), default=None)


def find_writable(nodes: genapi.NodeMap, name: str) -> genapi.IValue | None:
    """Like `find`, but None also if the feature cannot be set at present."""
    return node if (node := find(nodes, name)) is not None and genapi.is_writable(node) else None


def is_writable(nodes: genapi.NodeMap, name: str) -> bool:
    """Whether the camera has this feature, under this name or an older one, and lets it be set."""
    return find_writable(nodes, name) is not None


def is_readable(nodes: genapi.NodeMap, name: str) -> bool:
    """Whether the camera has this feature, under this name or an older one, and lets it be read."""
    return (node := find(nodes, name)) is not None and bool(genapi.is_readable(node))


def read_number(nodes: genapi.NodeMap, name: str) -> float | None:
    """The value of a numeric feature, or None if the camera lacks it or it cannot be read."""
    return float(node.value) if (node := find(nodes, name)) is not None and genapi.is_readable(node) else None


def holds(node: genapi.IValue, value: FeatureValue) -> bool:
    """Whether the feature can be read and already has this value."""
    return bool(genapi.is_readable(node)) and (
        getattr(node, "value", None) == value or node.to_string() == _as_text(node, value)
    )


def set_feature(nodes: genapi.NodeMap, name: str, value: FeatureValue) -> None:
    """Set a feature, or raise InputError with the reason. A command is run if `value` is true."""
    if (node := find(nodes, name)) is None:
        names = [each.node.name for each in nodes.nodes if each.node.is_feature()]
        alike = [each for each in get_close_matches(name, names, cutoff=0.75) if is_readable(nodes, each)]
        raise InputError(f"the camera has no feature {name}" + (f"; it has {', '.join(alike)}" if alike else ""))
    with reraised_as(f"cannot set {name} to {value}"):
        if isinstance(node, genapi.ICommand):
            if value:
                node.execute()
            return
        text = _as_text(node, value)
        if not genapi.is_writable(node):
            if not holds(node, value):
                raise InputError(f"{name} cannot be set; it is read-only, or needs another feature set before it")
        elif isinstance(node, genapi.IEnumeration) and text not in node.symbolics:
            raise InputError(f"{name} cannot be {text}; the camera offers {', '.join(node.symbolics)}")
        else:
            node.from_string(text)


def set_where_offered(nodes: genapi.NodeMap, features: Mapping[str, FeatureValue]) -> None:
    """Set these features in order, skipping any feature or value that this camera lacks or has locked."""
    for name, value in features.items():
        node = find_writable(nodes, name)
        if node is not None and not holds(node, value) and _offers(node, value):
            set_feature(nodes, name, value)


def set_nearest_below(node: genapi.IFloat | genapi.IInteger, value: float) -> None:
    """Set a numeric feature to `value`, clamped to its range and rounded down to its step."""
    value = min(max(value, node.min), node.max)
    if isinstance(node, genapi.IInteger) or node.has_inc():
        value = node.min + int((value - node.min) / node.inc + 1e-9) * node.inc
    node.value = value


def _offers(node: genapi.IValue, value: FeatureValue) -> bool:
    if isinstance(node, genapi.IEnumeration):
        return _as_text(node, value) in node.symbolics
    if isinstance(node, genapi.IFloat | genapi.IInteger):
        # A whole number may count a gamma in hundredths, so it is given no real value.
        accepted = int if isinstance(node, genapi.IInteger) else int | float
        return isinstance(value, accepted) and node.min <= value <= node.max
    return True


def _as_text(node: genapi.IValue, value: FeatureValue) -> str:
    if not isinstance(value, bool):
        return str(value)
    if isinstance(node, genapi.IEnumeration):  # YAML reads a bare On or Off as true or false
        return "On" if value else "Off"
    return str(int(value))
