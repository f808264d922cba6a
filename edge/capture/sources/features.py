"""A GenICam camera's settings, which the standard calls features."""

from collections.abc import Mapping

from genicam import genapi

from platevision.core.errors import InputError
from platevision.edge.capture.config import FeatureValue
from platevision.edge.capture.sources.devices import explained

# A camera remembers what a viewer program left it doing. The configuration is applied after these.
FREE_RUNNING = {"AcquisitionMode": "Continuous", "TriggerMode": "Off"}


def set_features(nodes: genapi.NodeMap, features: Mapping[str, FeatureValue]) -> None:
    for name, value in features.items():
        if not nodes.has_node(name):
            raise InputError(f"features: the camera has no feature {name}")
        with explained(f"features: cannot set {name} to {value}"):
            _set(nodes.get_node(name), name, value)


def set_where_offered(nodes: genapi.NodeMap, features: Mapping[str, FeatureValue]) -> None:
    set_features(nodes, {name: value for name, value in features.items() if is_writable(nodes, name)})


def _set(node: genapi.IValue, name: str, value: FeatureValue) -> None:
    if isinstance(node, genapi.ICommand):
        if value:
            node.execute()
        return
    text = str(int(value)) if isinstance(value, bool) else str(value)
    if isinstance(node, genapi.IEnumeration):
        if isinstance(value, bool):  # YAML reads a bare On or Off as true or false
            text = "On" if value else "Off"
        if text not in node.symbolics:
            raise InputError(f"features: {name} cannot be {text}; the camera offers {', '.join(node.symbolics)}")
    if genapi.is_writable(node):
        node.from_string(text)
    elif not genapi.is_readable(node) or node.to_string() != text:
        raise InputError(f"features: {name} cannot be set; it is read-only, or needs another feature set before it")


def is_writable(nodes: genapi.NodeMap, name: str) -> bool:
    return bool(nodes.has_node(name) and genapi.is_writable(nodes.get_node(name)))
