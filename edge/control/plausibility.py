"""Finds what cannot be true in a message from Level 2, such as a length in cm or a bite before its own slab.

Each check gives the cause in words, or an empty text.
"""

from collections.abc import Iterator
from dataclasses import asdict
from math import inf, isclose

from platevision.core.contours import LEAST_LENGTH_MM
from platevision.core.cuts import MOST_ORDERS_A_PLATE
from platevision.core.messages import Applied, Pass, PieceMessage, SlabOrder, SlabRequest
from platevision.core.pieces import POSSIBLE_SLABS, POSSIBLE_THICKNESS_SHARES, VOLUME_RATIO, Slab, likely_route
from platevision.core.profiles import ProfiledPass, ThicknessProfile
from platevision.core.records.ends import PassEvent
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import ProfileRecord
from platevision.edge.gauge.gauge import THICKEST_MM
from platevision.tables.pieces import FURNACE_C, MAX_TRIM_MM

PASS_WIDTHS_MM = (400.0, 6000.0)  # the widest mills roll 5,500
MOST_PROFILE_SHARE = 1 / 8  # of the slab's thickness
SLACK = 1.5  # far more than any mill misses its aim by, and far less than a slipped decimal point
MOST_OVER_TARGET = 5.0  # a plate may be finished thicker than it was ordered
SLIPS = (0.001, 0.1, 10.0, 1000.0)
SAME_SETTING = 0.02  # relative
NEAR_SETTING = 0.5  # a mill rounds what it is given, and an operator may change it


def scale_fault(record: PieceRecord, message: PieceMessage) -> str:
    """The first value in the message that is impossible for this piece or for any plate mill."""
    match message:
        case SlabOrder() if message.temperature_c and not FURNACE_C[0] <= message.temperature_c <= FURNACE_C[1]:
            return f"temperature_c is {message.temperature_c:g}, but a furnace gives {FURNACE_C[0]} to {FURNACE_C[1]} C"
        case SlabOrder() if message.mill_edge and message.trim_mm:
            return f"trim_mm is {message.trim_mm:g}, but mill_edge says that its sides are not trimmed"
        case SlabRequest():
            faults = list(_slab_faults(message.slab))
            for name, own in message.own.items():
                prefix = "" if name == message.profiled_pass else f"{name}_"  # as the message names that pass's fields
                faults += (prefix + fault for fault in _profile_faults(own, name, message.slab))
            faults += _order_faults(message) if isinstance(message, SlabOrder) else ()
        case Applied():
            faults = list(_profile_faults(message.settings, message.profiled_pass, record.slab))
            faults += _slips(message.settings, record.profile(message.profiled_pass))
        case Pass():
            faults = list(_pass_faults(message, record))
        case _:
            faults = []
    return f"{faults[0]}; give lengths in mm" if faults else ""


def earliest_bite(record: PieceRecord, report: Pass) -> tuple[float, str]:
    """The latest time on the steady clock that this pass must follow, and what happened then."""
    events = [(event.bite_s, f"its {event.stand} pass {event.number}") for event in _passes_before(record, report)]
    # Sizing passes may come before the slab message.
    if record.setups and (report.last or report.stand == "finishing"):
        events.append((record.created_s, "it was first announced"))
    return max(events, default=(-inf, ""))


def _slab_faults(slab: Slab) -> Iterator[str]:
    for name, (low, high) in POSSIBLE_SLABS.items():
        label = VOLUME_RATIO if name == "volume_ratio" else name
        yield from _outside(label, getattr(slab, name), low, high, "in a plate mill")


def _order_faults(message: SlabOrder) -> Iterator[str]:
    slab = message.slab
    ranges_mm = {
        "ordered_width_mm": (slab.plate_width_mm / 2, SLACK * slab.plate_width_mm),
        "ordered_length_mm": (slab.plate_length_mm / MOST_ORDERS_A_PLATE, SLACK * slab.plate_length_mm),
        "trim_mm": (LEAST_LENGTH_MM, MAX_TRIM_MM),
    }
    if (message.order.route or likely_route(slab, message.own["broadsiding"])) == "broadsided":
        unsized_mm = slab.thickness_mm / slab.width_ratio  # with no sizing passes
        least, most = POSSIBLE_THICKNESS_SHARES
        ranges_mm["broadsiding_thickness_mm"] = least * unsized_mm, most * unsized_mm
    for name, (low_mm, high_mm) in ranges_mm.items():
        if value_mm := getattr(message, name):
            yield from _outside(name, value_mm, low_mm, high_mm, "for this slab")
    for length_mm in message.order.further_lengths_mm:
        yield from _outside("further_lengths_mm", length_mm, *ranges_mm["ordered_length_mm"], "for this slab")
    if message.order.further_lengths_mm and not message.ordered_length_mm:
        yield "further_lengths_mm is given without ordered_length_mm"


def _profile_faults(settings: ThicknessProfile, profiled_pass: ProfiledPass, slab: Slab | None) -> Iterator[str]:
    for name, length_mm in (("plateau_mm", settings.plateau_mm), ("ramp_mm", settings.ramp_mm)):
        if length_mm and length_mm < LEAST_LENGTH_MM:
            yield f"{name} is {length_mm:g}, but must be 0, or {LEAST_LENGTH_MM:g} or more"
    if slab:
        reach_mm, most_mm = settings.plateau_mm + settings.ramp_mm, MOST_PROFILE_SHARE * slab.thickness_mm
        longest_mm = SLACK * slab.span_mm(profiled_pass) / 2
        yield from _outside("plateau_mm + ramp_mm", reach_mm, 0, longest_mm, "on this plate")
        yield from _outside("height_mm", settings.height_mm, -most_mm, most_mm, "on this slab")
        yield from _outside("addition_mm", settings.addition_mm, -most_mm, most_mm, "on this slab")


def _slips(applied: ThicknessProfile, profile: ProfileRecord) -> Iterator[str]:
    """Applied settings that are the mill's own, or the advice, with the decimal point moved."""
    known = [asdict(settings) for settings in (profile.own, profile.proposed) if settings]
    for name, value_mm in asdict(applied).items():
        expected_mm = [settings[name] for settings in known]
        if not any(isclose(value_mm, each_mm, rel_tol=NEAR_SETTING) for each_mm in expected_mm):
            for each_mm in expected_mm:
                if any(isclose(value_mm, slip * each_mm, rel_tol=SAME_SETTING) for slip in SLIPS):
                    yield f"{name} is {value_mm:g}, where {each_mm:g} was set up"


def _pass_faults(report: Pass, record: PieceRecord) -> Iterator[str]:
    yield from _outside("width_mm", report.width_mm, *PASS_WIDTHS_MM, "in a plate mill")
    # Only a last pass must suit the gauge.
    thickest_mm = THICKEST_MM if report.last else POSSIBLE_SLABS["thickness_mm"][1]
    yield from _outside("thickness_mm", report.thickness_mm, LEAST_LENGTH_MM, thickest_mm, "in a plate mill")
    if slab := record.slab:
        before_mm = [slab.thickness_mm, *(event.thickness_mm for event in _passes_before(record, report))]
        low_mm, high_mm = slab.target_thickness_mm / SLACK, min(before_mm) * SLACK
        if report.last and report.stand == "finishing":
            high_mm = min(high_mm, MOST_OVER_TARGET * slab.target_thickness_mm)
        yield from _outside("thickness_mm", report.thickness_mm, low_mm, high_mm, "at this pass of this slab")


def _passes_before(record: PieceRecord, report: Pass) -> list[PassEvent]:
    place = (report.stand == "finishing", report.number)
    return [event for event in record.passes if (event.stand == "finishing", event.number) < place]


def _outside(name: str, value: float, low: float, high: float, where: str) -> Iterator[str]:
    if not low <= value <= high:
        yield f"{name} is {value:.6g}, but {where} it lies between {low:.5g} and {high:.5g}"
