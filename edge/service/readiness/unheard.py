"""The messages and fields that none of the latest pieces shows."""

from collections.abc import Sequence

from platevision.core.messages import HANDSHAKES, STANDS
from platevision.core.pieces import Order
from platevision.core.profiles import PassLimits
from platevision.core.records.pieces import PieceRecord
from platevision.edge.service.config import ServiceConfig
from platevision.wire.fields import type_name

APPLIED = [type_name(each.applied) for each in HANDSHAKES.values()]  # only a broadsided piece needs these


def unheard_messages(pieces: Sequence[PieceRecord], config: ServiceConfig, limits: PassLimits) -> list[str]:
    """Those that are needed in every mode. A stand whose pieces need not pass a camera needs no passes."""
    passes = {(event.stand, event.last) for record in pieces for event in record.passes}
    broadsided, heard = [record for record in pieces if record.route == "broadsided"], {}
    for name in limits:
        request = "slab or slab_order" if name == "broadsiding" else type_name(HANDSHAKES[name].order)
        heard[request] = any(name in record.setups for record in pieces)
        heard[type_name(HANDSHAKES[name].applied)] = any(record.profile(name).applied for record in broadsided)
    for stand in STANDS:
        if any(stand == camera.main_stand for camera in config.cameras.values()):
            heard[f"pass ({stand}, before the last)"] = (stand, False) in passes
            heard[f"pass ({stand}, last)"] = (stand, True) in passes
    heard["left"] = any(record.left_s is not None for record in pieces)
    return [name for name, was_heard in heard.items() if not was_heard]


def unheard_acknowledgements(pieces: Sequence[PieceRecord], limits: PassLimits) -> list[str]:
    """Those of the passes for which Level 2 has taken no set, as it need not in shadow mode."""
    taken = {name for record in pieces for name, setup in record.setups.items() if setup.acknowledged}
    return [type_name(HANDSHAKES[name].acknowledge) for name in limits if name not in taken]


def unheard_fields(pieces: Sequence[PieceRecord]) -> list[str]:
    """The optional ones, by their names in `slab_order` and `pass`."""
    unknown = vars(Order()).items()
    fields = [name for name, default in unknown if all(getattr(each.order, name) == default for each in pieces)]
    return fields if any(event.turned_deg for each in pieces for event in each.passes) else [*fields, "turned_deg"]
