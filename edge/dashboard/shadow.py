"""Shadow advice as it stands now. The service reviews only sets that it has sent, but people can copy any."""

from dataclasses import replace

from platevision.core.profiles import ProfiledPass
from platevision.core.records.pieces import PieceRecord
from platevision.edge.control.handshake import is_for_other_sizes
from platevision.edge.control.setups import ended, violations
from platevision.edge.status.snapshot import Snapshot


def as_shown(record: PieceRecord, snapshot: Snapshot) -> PieceRecord:
    """The record for a page: shadow advice for a slab that is yet to be rolled is marked if it no longer holds."""
    for profiled_pass in record.setups:
        record = _reviewed(record, profiled_pass, snapshot)
    return record


def _reviewed(record: PieceRecord, profiled_pass: ProfiledPass, snapshot: Snapshot) -> PieceRecord:
    profile, setup = record.profile(profiled_pass), record.setups[profiled_pass]
    if not (profile.outcome == "shadow" and profile.proposed) or record.is_past(profiled_pass):
        return record
    if problems := "; ".join(violations(record, profiled_pass, profile.advice, snapshot.limits)):
        return record.with_profile(profiled_pass, setup=replace(setup, code="out_of_limits", reason=problems))
    if snapshot.taken.steady_s >= setup.expires_s:
        return ended(record, profiled_pass, "expired")
    is_current = (setup.model, setup.addition) == (snapshot.model, snapshot.limits[profiled_pass].addition)
    holds = is_current and not is_for_other_sizes(record, profiled_pass)
    return record if holds else ended(record, profiled_pass, "withdrawn")
