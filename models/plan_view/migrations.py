"""Brings a plan-view bundle of an earlier format version up to the present one, in memory.

Version 1 had a forward network in place of a posterior. The estimator learns what that network knew, from slabs that
are drawn within the bundle's training range and "rolled" by the network. Its finishing network is used as it is.
"""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Ends
from platevision.core.profiles import HEIGHT, SETTING_COLUMNS
from platevision.models.bundles import Migrations, Network
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.details import POSTERIOR_FILE
from platevision.models.plan_view.estimator import prior
from platevision.models.plan_view.estimator.evidence import evidence_of
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.storage import packed, posterior_arrays
from platevision.models.plan_view.estimator.update import update
from platevision.models.plan_view.finishing import Finishing
from platevision.models.plan_view.shapes import HALF_FROM_MODES, MODES, MODES_FROM_HALF, POSITIONS, to_contour

MOST_DRAWN_SLABS = 200
TRIES_A_SLAB = 50
RIPPLES_ONCE_LEARNED = 0.25  # of the first day's cautious guess, as the estimator finds on the simulated mill


def _from_version1(manifest: dict[str, Any], networks: dict[str, Network], files: dict[str, bytes]) -> None:
    details, ranges = manifest["details"], manifest["training_range"]
    # It kept neither its history's date nor its least settings. A fifteenth of the greatest stands in for those.
    least_mm = [max(map(abs, ranges[name])) / 15 for name in SETTING_COLUMNS["broadsiding"]]
    added = {"least_settings_mm": least_mm, "history_until_s": None, "fault": "", "by_service": False}
    control = details.pop("control")
    manifest["details"] = {**added, **details, "asked_areas_mm2": control.get("asked_areas_mm2")}
    if "forward" in networks:
        batch = _drawn_slabs(ranges, min(details["pieces"], MOST_DRAWN_SLABS))
        modes = networks["forward"](*_forward_inputs(batch, control["typical_slab"])).reshape(-1, 2, MODES)
        posterior = _learned_from(batch, modes, Finishing(networks["finishing"]))
        if not control["support"]["varied"][HEIGHT]:  # then the network only guessed at what settings do
            is_gain = posterior.prior.feeds[prior.GAINS.ravel()].any(axis=0)
            posterior = replace(
                posterior, covariance=posterior.covariance + np.diag(posterior.prior.variances * is_gain)
            )
        conventions = Conventions(details["trim_mm"])
        posterior = replace(
            posterior, pieces=details["pieces"], simulated=manifest["simulated"], conventions=conventions
        )
        files[POSTERIOR_FILE] = packed(posterior_arrays(posterior))


def _drawn_slabs(ranges: dict[str, list[float]], count: int) -> Batch:
    rng = np.random.default_rng(0)
    names = [
        "Plt_thk",
        "Plt_wid",
        "Plt_len",
        "Tar_thk",
        "Ratio_width",
        "Mid_thk over Tar_thk",
        *SETTING_COLUMNS["broadsiding"],
    ]
    low, high = np.array([ranges[name] for name in names]).T
    drawn = rng.uniform(low, high, (TRIES_A_SLAB * count, len(names)))
    slabs = np.column_stack([drawn[:, :5], drawn[:, 0] / drawn[:, 3] / drawn[:, 4]])
    batch = Batch(slabs, drawn[:, 6:], drawn[:, 3] * drawn[:, 5], np.full(len(drawn), np.nan))
    columns = batch.slab_columns() | {"Mid_thk": batch.mid_thickness_mm}
    outside = sum((values < ranges[name][0]) | (values > ranges[name][1]) for name, values in columns.items())
    return batch[np.argsort(outside, kind="stable")[:count]]


def _forward_inputs(batch: Batch, typical_slab: list[float]) -> list[Array]:
    """The four inputs of version 1's forward network, exactly as that version worked them out."""
    thickness_mm, _, length_mm, _, width_ratio, length_ratio = batch.slabs.T
    sizes = [batch.plate_width_mm, thickness_mm, length_ratio, width_ratio, length_mm]
    logs = (np.log(sizes).T - typical_slab) * [3, 3, 1, 3, 3]
    size, one, half_width_mm = length_ratio[:, None] / 10, np.ones((len(batch), 1)), batch.plate_width_mm[:, None] / 2
    factors = np.hstack([one, logs])
    natural = np.hstack([size * factors[:, list(combinations_with_replacement(range(6), 3))].prod(axis=-1), factors])
    plateau, ramp, height, addition = batch.settings.T[..., None]
    past_foot_mm = (1 - POSITIONS) * half_width_mm - plateau - ramp
    up_ramp = (past_foot_mm / -np.maximum(ramp, 1)).clip(0, 1)
    to_centre = np.maximum(past_foot_mm, 0) / -np.maximum(half_width_mm - plateau - ramp, 1)
    lift_mm, dip_mm = batch.leverage[:, None] * height, batch.leverage[:, None] * addition
    hidden = np.hstack([logs, (batch.settings - [100, 500, 4, 0.5]) / [200, 500, 8, 2]])
    factors, ramp_level, ramp_modes = (
        np.hstack([one, logs[:, :3], hidden[:, 7:8]]),
        hidden[:, 6:7],
        up_ramp @ MODES_FROM_HALF,
    )
    linear = [
        ((lift_mm * factors)[..., None] * ramp_modes[:, None]).reshape(len(batch), -1),
        lift_mm * ((up_ramp * (1 - up_ramp)) @ MODES_FROM_HALF),
        dip_mm * ramp_modes,
        dip_mm * (to_centre @ MODES_FROM_HALF),
        lift_mm * np.hstack([one, hidden, ramp_level**2, ramp_level * logs[:, :1]]),
        dip_mm * np.hstack([factors, ramp_level]),
    ]
    return [each[:, None] for each in (natural, size, np.hstack(linear), hidden)]


def _learned_from(batch: Batch, modes: Array, finishing: Finishing) -> Posterior:
    """Each slab's finished ends teach the shapes. Those ends, shrunk and finished again, teach what finishing adds."""
    finished_mm = to_contour(modes @ HALF_FROM_MODES)
    shrunk_mm, posterior, first_day = finished_mm / batch.stretch[:, None, None], Posterior(), Posterior()
    rolled = zip(
        batch.as_slabs(), batch.mid_thickness_mm, finished_mm, shrunk_mm, finishing(batch, shrunk_mm), strict=True
    )
    for slab, mid_thickness_mm, finished, shrunk, finished_again in rolled:
        both = replace(
            slab, mid_thickness_mm=mid_thickness_mm, intermediate=Ends(*shrunk), finished=Ends(*finished_again)
        )
        (of_ends,), (_, of_finishing) = evidence_of(
            [replace(slab, finished=Ends(*finished)), both], Leftover(), Conventions()
        )
        posterior = update(update(posterior, of_ends), of_finishing)
        # A network has no scatter, but the mill that it learned from had.
        scatter, ripples = first_day.scatter_variance, first_day.ripple_variances
        posterior = replace(posterior, unexplained=0.0, scatter_variance=scatter, ripple_variances=ripples)
    return replace(posterior, ripple_variances=posterior.ripple_variances * RIPPLES_ONCE_LEARNED**2)


MIGRATIONS: Migrations = {1: _from_version1}
