"""The state in which a camera measures true: running freely, with grey levels in proportion to the light.

A camera remembers what a viewer program or a user set left it doing, and some leave the factory with gamma on. That
reads 1 to 2 mm wide. The names are the standard's and those of Basler, Allied Vision and FLIR.
"""

from collections.abc import Collection
from contextlib import suppress

from genicam import genapi

from platevision.core.errors import InputError
from platevision.edge.capture.config import FeatureValue
from platevision.edge.capture.sources import features
from platevision.edge.capture.sources.driver_errors import DRIVER_ERRORS

# In this order, since a switch that is off often locks the features behind it.
KNOWN_STATE: dict[str, FeatureValue] = {
    # Free running
    "SequencerMode": False,
    "SequenceEnable": False,
    "pgrHDRModeEnabled": False,
    "AcquisitionMode": "Continuous",
    "TriggerMode": False,
    "ExposureMode": "Timed",
    "ExposureTimeMode": "Standard",
    "BslExposureTimeMode": "Standard",
    # Automatics
    "pgrExposureCompensationAuto": False,
    "ExposureAuto": False,
    "GainAuto": False,
    "AcquisitionFrameRateAuto": False,
    "BlackLevelAuto": False,
    "BalanceWhiteAuto": False,
    "ContrastAuto": False,
    "HueAuto": False,
    "SaturationAuto": False,
    "SharpnessAuto": False,
    "SharpeningAuto": False,
    # Tone curves
    "Gamma": 1.0,
    "GammaEnable": False,
    "BslColorSpace": False,
    "LUTEnable": False,
    "ContrastEnable": False,
    "BslContrast": 0,
    "BslBrightness": 0,
    "DigitalShift": 0,
    # Sharpening
    "Sharpness": 0,
    "SharpeningEnable": False,
    "ConvolutionMode": False,
    "PgiMode": False,
    "DemosaicingMode": "Simple",
    "BslSharpnessEnhancement": 1,
    "BslNoiseReduction": 0,
    # The sensor's picture, and nothing else
    "TestPattern": False,
    "TestImageSelector": False,
    "ChunkModeActive": False,
    "ImageCompressionMode": False,
    "pgrPixelBigEndian": False,
}
# These exist once for each choice of their selector.
SELECTORS = {
    "TriggerMode": "TriggerSelector",
    "GainAuto": "GainSelector",
    "LUTEnable": "LUTSelector",
    "TestPattern": "TestPatternGeneratorSelector",
}
# A camera is refused if it keeps one of these on. Of each group, the first that it has decides.
ESSENTIAL = (
    ("GammaEnable", "Gamma"),
    ("LUTEnable",),
    ("SharpeningEnable", "ConvolutionMode", "PgiMode"),
    ("ExposureAuto",),
    ("GainAuto",),
)


def enter_known_state(nodes: genapi.NodeMap, stated: Collection[str] = ()) -> None:
    """Set all that the camera offers, but for the features whose value the user has `stated`."""
    for name, value in KNOWN_STATE.items():
        if _is_among(name, stated):
            continue
        if name not in SELECTORS or not features.is_writable(nodes, SELECTORS[name]):
            features.set_where_offered(nodes, {name: value})
            continue
        selector = nodes.get_node(SELECTORS[name])
        for choice in (*selector.symbolics, selector.value):  # ending where it stood
            with suppress(*DRIVER_ERRORS):  # a description may list a choice that this model rejects
                selector.value = choice
            features.set_where_offered(nodes, {name: value})


def require_known_state(nodes: genapi.NodeMap, stated: Collection[str]) -> None:
    """Refuse a camera that could not be put right, unless the user has `stated` that feature's value."""
    for group in ESSENTIAL:
        name = next((name for name in group if features.is_readable(nodes, name)), None)
        node = features.find(nodes, name) if name and not any(_is_among(each, stated) for each in group) else None
        if name and node is not None and not features.holds(node, KNOWN_STATE[name]):
            raise InputError(
                f"the camera keeps {node.node.name} at {node.to_string()}, which may falsify its measurements; switch "
                "it off with the vendor's viewer or, if that value means off, state it under features"
            )


def _is_among(name: str, names: Collection[str]) -> bool:
    return any(each in names for each in (name, *features.OLDER_NAMES.get(name, ())))
