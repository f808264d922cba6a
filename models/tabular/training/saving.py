"""Saving the chosen model as a bundle."""

from pathlib import Path

import numpy as np

from platevision.models.bundles import Manifest, write_bundle
from platevision.models.tabular.details import BUNDLE_KIND, NETWORK, ModelKind, TableDetails
from platevision.models.tabular.legendre import FlatnessGauge
from platevision.models.tabular.training.cleaning import pauta_distances, value_range
from platevision.models.tabular.training.export import export_mean
from platevision.models.tabular.training.model_selection import ModelSelection, fit_clone
from platevision.models.tabular.training.report import SelectionSummary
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
    kept = (pauta_distances(data.x, data.y) <= selection.sigmas) & ~inputs.mostly_unusable(data.x)
    kept[selection.kept] = True
    usable_x = np.where(inputs.unusable(data.x), np.nan, data.x)[kept]
    low, high = value_range(usable_x)
    x, y = selection.preprocessing.standardise(data.x[kept], data.y[kept])
    estimators = [fit_clone(estimator, x, y) for estimator in selection.chosen.estimators]
    lower_bounds = np.array([0.0 if gauge and name == "PLA" else -np.inf for name in data.targets])

    details = TableDetails(
        kind=kind,
        method=summary.method,
        inputs=data.inputs,
        targets=data.targets,
        units=data.units,
        labels=data.labels,
        unskilled_targets=selection.unskilled_targets(),
        gauge=_stored_gauge(gauge) if gauge else None,
        mean=inputs.scaling.mean.tolist(),
        scale=inputs.scaling.scale.tolist(),
        precision=inputs.precision.tolist(),
        sizes=fit_sizes(usable_x, data.x, inputs),
    )
    manifest = Manifest(
        kind=BUNDLE_KIND,
        simulated=data.simulated,
        training_range={name: (low[index], high[index]) for index, name in enumerate(data.inputs)},
        scores={**summary.scores},
        details=details,
    )
    network = export_mean(estimators, selection.preprocessing, lower_bounds)
    write_bundle(folder, manifest, {NETWORK: network}, report_html)


def _stored_gauge(gauge: FlatnessGauge) -> TableDetails.Gauge:
    return TableDetails.Gauge(positions=gauge.positions, positive=gauge.positive, flat_below=gauge.flat_below)
