"""Shadow advice as it stands now. The service reviews only sets that it has sent, but people can copy any."""

from dataclasses import replace

from platevision.core.records.pieces import PieceRecord
from platevision.edge.control.setups import ended, violations
from platevision.edge.status.snapshot import Snapshot


def as_shown(record: PieceRecord, snapshot: Snapshot) -> PieceRecord:
    """The record for a page: shadow advice for a slab that is yet to be rolled is marked if it no longer holds."""
    profile, setup, limits = record.broadsiding, record.broadsiding.setup, snapshot.limits
    if not (setup and profile.outcome == "shadow" and profile.proposed) or record.is_past_setup:
        return record
    if problems := "; ".join(violations(record, profile.advice, limits)):
        return record.with_profile("broadsiding", setup=replace(setup, code="out_of_limits", reason=problems))
    if snapshot.taken.steady_s >= setup.expires_s:
        return ended(record, "expired")
    return record if (setup.model, setup.addition) == (snapshot.model, limits.addition) else ended(record, "withdrawn")
