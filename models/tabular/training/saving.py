"""Saving the chosen model as a bundle."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from platevision.core.arrays import Array
from platevision.models.bundles import Manifest, write_bundle
from platevision.models.tabular.details import BUNDLE_KIND, NETWORK, ModelKind, TableDetails
from platevision.models.tabular.inputs import too_few_usable
from platevision.models.tabular.legendre import FlatnessGauge
from platevision.models.tabular.training.averaging import Ensemble
from platevision.models.tabular.training.cleaning import value_range
from platevision.models.tabular.training.export import export_ensemble
from platevision.models.tabular.training.model_selection import ModelSelection, fit_clone
from platevision.models.tabular.training.report import SelectionSummary
from platevision.models.tabular.training.trees import Forests
from platevision.models.tabular.unit_errors import fit_sizes


def save_model(
    selection: ModelSelection,
    summary: SelectionSummary,
    kind: ModelKind,
    folder: Path,
    report_html: str,
    gauge: FlatnessGauge | None = None,
) -> None:
    """Fit the chosen model again, to the training and held-out rows together, and write its bundle to `folder`.

    The held-out rows are the latest, and so the most like tomorrow's: once scored, they are learnt from too.
    """
    data, inputs = selection.data, selection.preprocessing.inputs
    # Mean and scale stay, since the chosen settings and splits are expressed in them. So a value that is absurd on
    # that scale stays a fault, however many held-out rows have it.
    cleaned, kept = selection.outlier_rule.apply(data.x, data.y)
    unusable = inputs.unusable(cleaned)
    kept &= ~too_few_usable(data.layout.by_input(unusable))
    kept[selection.kept] = True
    usable_x = np.where(unusable, np.nan, cleaned)[kept]
    low, high = value_range(usable_x)
    x, y = selection.preprocessing.standardise(usable_x, data.y[kept])
    scored = selection.chosen.model
    members = map(_without_unused_trees, scored.estimators, scored.weights)
    model = Ensemble([fit_clone(estimator, x, y) for estimator in members], scored.weights)

    details = TableDetails(
        kind=kind,
        method=summary.method,
        inputs=data.inputs,
        categories=dict(data.layout.categories),
        targets=data.targets,
        units=data.units,
        labels=data.labels,
        unskilled_targets=selection.unskilled_targets(),
        gauge=_stored_gauge(gauge) if gauge else None,
        mean=inputs.scaling.mean.tolist(),
        scale=inputs.scaling.scale.tolist(),
        precision=inputs.precision.tolist(),
        sizes=fit_sizes(usable_x, cleaned, inputs),
        half_widths=selection.half_widths.tolist(),
    )
    manifest = Manifest(
        kind=BUNDLE_KIND,
        simulated=data.simulated,
        training_range={name: (low[index], high[index]) for index, name in enumerate(data.layout.numbers)},
        scores={**summary.scores},
        details=details,
    )
    network = export_ensemble(model, selection.preprocessing, gauge.floors if gauge else np.full(y.shape[1], -np.inf))
    write_bundle(folder, manifest, {NETWORK: network}, report_html)


def _without_unused_trees(estimator: Any, weights: Array) -> Any:
    """Forests are most of the saved file, so leave out those whose target gives them no weight in `weights`."""
    unused = tuple(np.flatnonzero(weights == 0).tolist())
    return replace(estimator, skipped=unused) if isinstance(estimator, Forests) else estimator


def _stored_gauge(gauge: FlatnessGauge) -> TableDetails.Gauge:
    return TableDetails.Gauge(positions=gauge.positions, positive=gauge.positive, flat_below=gauge.flat_below)
