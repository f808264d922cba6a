"""Choosing settings: the least expected crop that the limits allow, history supports and the model is sure of."""

import math
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import usable_width_mm
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.details import Support
from platevision.models.plan_view.drift import Drift
from platevision.models.plan_view.familiarity import Familiarity
from platevision.models.plan_view.feedback import Feedback
from platevision.models.plan_view.forward import Forward
from platevision.models.plan_view.search import AllowedRegion, SupportedRegion, least_cost
from platevision.models.plan_view.shapes import HALF_FROM_MODES, MODES

LEAST_SAVING = 0.01  # of the crop area, after taking off the margin
MARGIN_SIGMAS = 2.5
COST_OF_MOVING = 0.004  # of the crop area, for a setting's whole range: among equals, stay near the mill's own
PART_STEPS = np.array([0, 0.35, 0.7, 1])[:, None]  # of the way from the mill's own settings to the best
NEVER_VARIED = "history never varied the settings, so their effect is unknown: see platevision trials"
NOTHING_ALLOWED = "no settings that history supports lie within the limits"

# Five equally likely pieces, in standard deviations along the three main directions of scatter.
_SCENARIOS = np.array([[-2, -1, 0, 1, 2], [1, -2, 0, 2, -1], [-1, 1, 0, -2, 2]]).T / np.sqrt(2)
_EVERY_OTHER_LANE = np.ascontiguousarray(HALF_FROM_MODES[:, ::2].T, dtype=np.float32)
_MEAN_OF_MODES = np.trapezoid(HALF_FROM_MODES, axis=1).astype(np.float32) / (HALF_FROM_MODES.shape[1] - 1)


class Proposal(NamedTuple):
    settings: Array | None  # None to keep the mill's own
    reason: str
    saving_mm2: float = 0.0
    saving_share: float = 0.0


class Controller:
    def __init__(
        self, forward: Forward, feedback: Feedback, support: Support, familiarity: Familiarity, trim_mm: float
    ) -> None:
        self._forward, self._feedback, self._support, self._trim_mm = forward, feedback, support, trim_mm
        self._familiarity = familiarity

    def propose(self, batch: Batch, region: AllowedRegion, drift: Drift) -> list[Proposal]:
        if objection := drift.objection if any(self._support.varied) else NEVER_VARIED:
            return [Proposal(None, objection)] * len(batch)
        outlook = _Outlook(self._forward, self._feedback, drift, batch)
        supported = SupportedRegion(region, self._support, self._familiarity)
        span = np.maximum(np.ptp(self._familiarity.settings_seen(), axis=0), 1e-6)

        def cost(settings: Array) -> Array:
            distance = np.abs(settings - region.own) @ (1 / span)
            return np.asarray(outlook.crop_mm(outlook.modes(settings)) * (1 + COST_OF_MOVING * distance))

        steps, inside = supported.nearest(region.own + PART_STEPS * (least_cost(cost, supported) - region.own))
        steps[:, :1], inside[:, 0] = region.own, False
        crop_mm, std_mm = outlook.crop_and_std_mm(steps)
        saving_mm = crop_mm[:, :1] - crop_mm
        sure = saving_mm - MARGIN_SIGMAS * std_mm >= LEAST_SAVING * crop_mm[:, :1]
        chosen = np.lexsort([saving_mm - std_mm, sure, inside])[:, -1]  # the last key counts most
        widths_mm = usable_width_mm(batch.plate_width_mm, self._trim_mm)
        proposals = []
        for slab, step in enumerate(chosen):
            share, std = saving_mm[slab, step] / crop_mm[slab, 0], std_mm[slab, step] / crop_mm[slab, 0]
            area_mm2 = saving_mm[slab, step] * widths_mm[slab]
            verdict = _verdict(steps[slab, step], float(area_mm2), float(share), MARGIN_SIGMAS * float(std), drift)
            proposals.append(verdict if inside[slab, step] else Proposal(None, NOTHING_ALLOWED))
        return proposals


def _verdict(settings: Array, saving_mm2: float, share: float, margin: float, drift: Drift) -> Proposal:
    if share - margin >= LEAST_SAVING:
        return Proposal(
            settings, f"expect {share:.0%} +/- {margin:.0%} less crop, from {_basis(drift)}", saving_mm2, share
        )
    if share >= 2 * LEAST_SAVING:
        return Proposal(None, f"the gain is uncertain: {share:.0%} +/- {margin:.0%}, from {_basis(drift)}")
    return Proposal(None, "the mill's own settings are as good as any that history supports")


def _basis(drift: Drift) -> str:
    pieces = f"{drift.pieces} piece{'s' * (drift.pieces > 1)}"
    if not drift.unobserved_s:
        return f"history and the last {pieces}" if drift.pieces else "history alone"
    age = "of unknown age" if math.isinf(drift.unobserved_s) else f"{drift.unobserved_s / 3600:g} h old"
    return f"history and {pieces}, the newest {age}" if drift.pieces else f"history alone, {age}"


class _Outlook:
    """What a batch of slabs would crop under any settings, on the mill as it is now."""

    def __init__(self, forward: Forward, feedback: Feedback, drift: Drift, batch: Batch) -> None:
        self._forward, self._slabs = forward, forward.inputs(batch)
        baseline = forward.baseline(self._slabs, batch.settings)
        # Independent ways in which the drift may be off by one standard deviation. Each is tried both ways, because
        # settings that go too far cost more than those that fall short.
        errors = np.linalg.cholesky(drift.covariance).T
        gains, offsets = feedback.correction(np.vstack([drift.amounts, errors, -errors]), self._slabs, baseline.natural)
        self._gain, self._offsets = 1 + float(gains[0]), offsets[:, :1].astype(np.float32)
        self._gain_errors, self._offset_errors = gains[1:, None, None], offsets[:, None, 1:]
        scattered = np.einsum("cd,sed,emd->cesm", _SCENARIOS, baseline.scatter[..., :3], forward.axes[..., :3])
        self._scatter_mm = np.einsum("lm,cesm->lces", _EVERY_OTHER_LANE, scattered).astype(np.float32)[..., None]

    def modes(self, settings: Array) -> Array:
        return np.asarray(self._gain * self._forward.modes(self._slabs, settings) + self._offsets)

    def crop_mm(self, modes: Array) -> Array:
        """The expected mean crop length of both ends together, for modes of shape (slabs, candidates, 2, MODES)."""
        # With lanes first, the least over them is a pass along whole rows, which is many times quicker.
        halves = _EVERY_OTHER_LANE @ modes.transpose(3, 2, 0, 1).reshape(MODES, -1)
        shear_lines = (halves.reshape(-1, 1, 2, *modes.shape[:2]) + self._scatter_mm).min(axis=0)
        return np.asarray((modes @ _MEAN_OF_MODES).sum(axis=-1) - shear_lines.sum(axis=(0, 1)) / len(_SCENARIOS))

    def crop_and_std_mm(self, settings: Array) -> tuple[Array, Array]:
        """The crop under each of `settings`, and the standard deviation of its difference from the first one's."""
        modes = self.modes(settings)
        of_model = self._forward.posterior_draws(self._slabs, settings)
        of_drift = self._gain_errors * modes[:, :, None] + self._offset_errors
        others = modes[:, :, None] + np.concatenate([of_model, of_drift], axis=2, dtype=np.float32)
        crops_mm = self.crop_mm(others.reshape(len(modes), -1, 2, MODES)).reshape(others.shape[:3])
        crop_mm = self.crop_mm(modes)
        errors_mm = crops_mm - crop_mm[..., None]
        squares, draws = (errors_mm - errors_mm[:, :1]) ** 2, of_model.shape[2]
        return crop_mm, np.sqrt(squares[..., :draws].mean(axis=-1) + squares[..., draws:].sum(axis=-1) / 2)
