"""How sure the controller is for each product family that the mill has lately rolled.

The controller itself knows no families: it learns smoothly over sizes. Each family's latest slab stands for it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.core.profiles import ProfiledPass
from platevision.core.records.pieces import PieceRecord
from platevision.edge.advice.model_adviser import Knowledge
from platevision.edge.results.products import Product
from platevision.edge.results.saving import Interval
from platevision.models.plan_view.answers import Recommendation
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.control import MARGIN_SIGMAS
from platevision.models.plan_view.outlook import Outlook
from platevision.models.plan_view.recommending import Grounds, recommend_pass

MOST_FAMILIES = 16

Certainty = Literal["sure", "unsure", "no_advice"]


@dataclass(frozen=True)
class Family:
    """Plates of one grade, thickness and width. Intervals reach as far as the margin in a set's reason does."""

    name: str
    pieces: int  # of those given, the ones that gave feedback
    id: int  # the row of the slab that stands for it
    piece_id: str
    certainty: Certainty  # sure: the advice that such a slab would get now saves steel even at the margin
    saving_percent: Interval | None
    own_crop_mm2: Interval  # of the mean such slab, on the mill's own settings. For sizing, it is the side loss
    reason: str  # the controller's


def family_name(record: PieceRecord) -> str:
    """The name of an announced slab's product family."""
    assert record.slab
    return Product.of(record.order.grade, record.slab.target_thickness_mm, record.slab.plate_width_mm).name


def families(
    records: Sequence[PieceRecord], profiled_pass: ProfiledPass, knowledge: Knowledge, steady_s: float
) -> list[Family]:
    """The families of `records`, which come newest first, in the same order. Each one's slab is advised anew."""
    members: defaultdict[str, list[PieceRecord]] = defaultdict(list)
    for record in records:
        # A slab that was neither advised nor learned from may have impossible sizes.
        profile = record.profile(profiled_pass)
        if record.route == "broadsided" and profile.own and (profile.proposed or record.teaches(profiled_pass)):
            members[family_name(record)].append(record)
    if not (members and knowledge.advises):
        return []
    skipped_s = max((setup.context.skipped_s for each in records for setup in each.setups.values()), default=0.0)
    groups = list(members.values())[:MOST_FAMILIES]
    slabs = [replace(alike[0].as_slab(profiled_pass), time_s=steady_s + skipped_s) for alike in groups]
    answers = recommend_pass(slabs, knowledge.grounds, profiled_pass, explores=False)
    return [_family(*each, knowledge.grounds[profiled_pass]) for each in zip(groups, slabs, answers, strict=True)]


def _family(records: list[PieceRecord], slab: Piece, answer: Recommendation, grounds: Grounds) -> Family:
    profiled_pass = grounds.posterior.profiled_pass
    outlook = Outlook([slab], Batch.of([slab], profiled_pass), grounds.posterior, grounds.policy.leftover)
    settings = np.array([[outlook.batch.settings[0], answer.settings.as_array()]])
    own_mm2, advised_mm2 = outlook.drawn_losses_mm2(settings)[0]
    saving = None if answer.declined else _with_margin(100 * (own_mm2 - advised_mm2) / own_mm2.mean())
    certainty: Certainty = "no_advice" if not saving else "sure" if saving.low > 0 else "unsure"
    latest, taught = records[0], sum(each.teaches(profiled_pass) for each in records)
    beliefs = certainty, saving, _with_margin(own_mm2), answer.reason
    return Family(family_name(latest), taught, latest.id, latest.piece_id, *beliefs)


def _with_margin(draws: Array) -> Interval:
    return Interval(*(float(draws.mean() + side * MARGIN_SIGMAS * draws.std()) for side in (0, -1, 1)))
