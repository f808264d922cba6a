"""The messages and fields that none of the latest pieces shows."""

from collections.abc import Sequence

from platevision.core.messages import STANDS
from platevision.core.pieces import Order
from platevision.core.records.pieces import PieceRecord
from platevision.edge.service.config import ServiceConfig

APPLIED = "applied"


def unheard_messages(pieces: Sequence[PieceRecord], config: ServiceConfig) -> list[str]:
    """Those that are needed in every mode. A stand whose pieces need not pass a camera needs no passes."""
    passes = {(event.stand, event.last) for record in pieces for event in record.passes}
    heard = {
        "slab or slab_order": any(record.slab for record in pieces),
        APPLIED: any(record.broadsiding.applied for record in pieces if record.route == "broadsided"),
    }
    for stand in STANDS:
        if any(stand == camera.main_stand for camera in config.cameras.values()):
            heard[f"pass ({stand}, before the last)"] = (stand, False) in passes
            heard[f"pass ({stand}, last)"] = (stand, True) in passes
    heard["left"] = any(record.left_s is not None for record in pieces)
    return [name for name, was_heard in heard.items() if not was_heard]


def has_acknowledged(pieces: Sequence[PieceRecord]) -> bool:
    """Whether Level 2 has taken a set, which it need not do in shadow mode."""
    return any(record.broadsiding.setup and record.broadsiding.setup.acknowledged for record in pieces)


def unheard_fields(pieces: Sequence[PieceRecord]) -> list[str]:
    """The optional ones, by their names in `slab_order` and `pass`."""
    unknown = vars(Order()).items()
    fields = [name for name, default in unknown if all(getattr(each.order, name) == default for each in pieces)]
    return fields if any(event.turned_deg for each in pieces for event in each.passes) else [*fields, "turned_deg"]
