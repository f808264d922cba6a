"""Training the flatness model, from a table to a bundle and its report."""

from pathlib import Path

import numpy as np

from platevision.core.arrays import Array
from platevision.models.flatness.channels import numbered_families
from platevision.models.flatness.training.search import ComponentRule, FlatnessSearch, explained_shares
from platevision.models.tabular.categories import InputLayout
from platevision.models.tabular.columns import read_numbers, required_numbers
from platevision.models.tabular.legendre import DESCRIPTORS, FlatnessGauge
from platevision.models.tabular.training import dataset, model_selection, report
from platevision.models.tabular.training.averaging import Ensemble
from platevision.models.tabular.training.dataset import Dataset, TrainingOptions
from platevision.models.tabular.training.input_choice import is_copy
from platevision.models.tabular.training.kernels import sample_rows
from platevision.models.tabular.training.model_selection import ModelSelection, ProgressCallback
from platevision.models.tabular.training.report import SelectionSummary, TextTable, format_number
from platevision.models.tabular.training.saving import save_model
from platevision.reports.page import BLUE, GREY, ORANGE, Page
from platevision.tables.reading import Table

CHANNEL, DESCRIPTOR = "a gauge channel", "describes the flatness"
SOURCE_CORRELATION = 0.99  # leaves room for rounding, and for another way of fitting the modes

PROFILE_PERCENTILES = (10, 30, 50, 70, 90, 99)
INPUTS_DRAWN = 7
SENSITIVITY_ROWS = 100
INPUTS_PER_BLOCK = 50
STEP_SIGMAS = 0.3  # wide enough to cross the steps of a tree model
MAX_NAME_LENGTH = 26


def train_flatness(
    table: Table,
    columns: list[str],
    gauge: FlatnessGauge | None,
    folder: Path,
    rule: ComponentRule,
    options: TrainingOptions,
    progress: ProgressCallback,
) -> tuple[SelectionSummary, TextTable]:
    """Train the flatness candidates, and write the chosen one's bundle to `folder`.

    `columns` are the channels of `gauge`, or without a gauge the targets themselves. Returns the summary and the scores
    for each target.
    """
    data = flatness_dataset(table, columns, gauge, options)
    search = FlatnessSearch(rule, options.seed)
    selection = model_selection.select_model(data, search.tuners(), options, progress)
    progress("Writing the model and its report", 0.85)
    summary = report.summarise(selection, report.METRICS)
    save_model(selection, summary, "flatness", folder, _report(selection, summary, search, gauge), gauge)
    return summary, report.by_target(selection)


def flatness_dataset(
    table: Table, columns: list[str], gauge: FlatnessGauge | None, options: TrainingOptions
) -> Dataset:
    """Build the dataset, keeping columns that measure the flatness out of the inputs. See `train_flatness`."""
    table = dataset.settle_decimal_mark(table, columns, options)
    described = [table.columns[index] for name in (*DESCRIPTORS, "defect") for index in table.indices(name)]
    if gauge:
        targets = dict(zip(gauge.descriptors, gauge.describe(required_numbers(table, columns)).T, strict=True))
        reserved = dict.fromkeys(described, DESCRIPTOR) | dict.fromkeys(columns, CHANNEL)
    else:
        targets = dataset.read_targets(table, columns)
        reserved = _leaking_columns(table, targets, described) | dict.fromkeys(columns, "a target")
    return dataset.build_dataset(table, targets, reserved, options)


def _leaking_columns(table: Table, targets: dict[str, Array], described: list[str]) -> dict[str, str]:
    """Find columns that would leak targets among c1..c4 and PLA: the rest of these, and their channels."""
    flatness = [values for name, values in targets.items() if name in described]
    if not flatness:
        return {}
    leaking = dict.fromkeys(described, DESCRIPTOR)
    others = [name for name in table.columns if name not in described and len(table.indices(name)) == 1]
    for family in numbered_families(others):
        if len(family) >= len(DESCRIPTORS):
            gauge = FlatnessGauge(positions=np.linspace(-1, 1, len(family)).tolist())
            candidates = gauge.describe(read_numbers(table, list(family))).T
            if any(is_copy(each, target, SOURCE_CORRELATION) for each in candidates for target in flatness):
                leaking |= dict.fromkeys(family, CHANNEL)
    return leaking


def _report(
    selection: ModelSelection, summary: SelectionSummary, search: FlatnessSearch, gauge: FlatnessGauge | None
) -> str:
    """Build the report, with parity plots, profiles, sensitivities and the searches, and return its HTML."""
    page = report.begin_report("Strip flatness model", selection, summary)
    page.paragraph(
        "MSVR is multi-output support vector regression with default settings, and PSO tunes them by particle swarm. "
        "PLS first reduces the inputs to a few components; Slope stretches them in the directions that matter."
    )
    page.heading("Each target")
    page.table(*report.by_target(selection))
    caption = "Held-out rows. A perfect model lies on the solid line, and the dotted ones bound the interval."
    with report.target_charts(page, selection, caption, height_in=2.9) as charts:
        for target, plot in enumerate(charts):
            report.draw_parity(plot, selection, target)
    if gauge:
        _draw_profiles(page, selection, gauge)
    x, y = selection.preprocessing.standardise(selection.kept_x, selection.data.y[selection.kept])
    _draw_sensitivities(page, selection, x[sample_rows(len(x), SENSITIVITY_ROWS)])
    _draw_search(page, selection, search, explained_shares(x, y))
    return report.end_report(page, selection, summary)


def _draw_profiles(page: Page, selection: ModelSelection, gauge: FlatnessGauge) -> None:
    coefficients = selection.truth[:, :-1], selection.chosen.predicted[:, :-1]
    measured, predicted = map(gauge.profiles, coefficients)
    true_defects, predicted_defects = map(gauge.defects, coefficients)
    page.heading("Profiles")
    page.paragraph(
        f"The predicted defect is the measured one in {np.mean(np.equal(true_defects, predicted_defects)):.0%} of the "
        f"held-out rows. A positive value is a {gauge.positive} fibre; flat means within {gauge.flat_below:g} from "
        "peak to valley."
    )
    by_error = np.argsort(np.abs(predicted - measured).mean(axis=1))
    caption = "Held-out rows from the well predicted to the badly predicted, as the sum of their Legendre modes."
    with page.chart(caption, columns=3, rows=2, height_in=5.2) as axes:
        for plot, percentile in zip(axes, PROFILE_PERCENTILES, strict=True):
            row = by_error[len(by_error) * percentile // 100]
            plot.plot(gauge.positions, measured[row], "o-", color=GREY, markersize=3, label="measured")
            plot.plot(gauge.positions, predicted[row], color=BLUE, label="predicted")
            line = selection.data.lines[selection.data.held_out][row]
            plot.set_title(f"Line {line}, error percentile {percentile}\n{true_defects[row]}")
            plot.set_xlabel("across the strip")
        axes[0].legend()


def _draw_sensitivities(page: Page, selection: ModelSelection, x: Array) -> None:
    """Chart each target's sensitivity to each input, at the standardised rows `x`."""
    slopes = _slopes(selection.chosen.model, selection.data.layout, x) * selection.preprocessing.targets.scale
    sizes, colours = np.sqrt((slopes**2).mean(axis=1)), np.where(slopes.mean(axis=1) > 0, BLUE, ORANGE)
    colours[len(selection.data.layout.numbers) :] = GREY
    page.heading("What drives each target")
    caption = (
        "The typical change of the target for one standard deviation of an input. Blue inputs mostly raise it, and "
        "orange ones lower it; grey ones are categories. Inputs that move together share the credit, so this shows "
        "association, not cause."
    )
    with report.target_charts(page, selection, caption, height_in=2.2) as charts:
        for index, plot in enumerate(charts):
            strongest = np.argsort(sizes[:, index])[-INPUTS_DRAWN:]
            names = [selection.data.inputs[column][:MAX_NAME_LENGTH] for column in strongest]
            plot.barh(range(len(names)), sizes[strongest, index], color=colours[strongest, index], tick_label=names)
            plot.grid(axis="y", visible=False)


def _slopes(model: Ensemble, layout: InputLayout, x: Array) -> Array:
    """Finite differences, (inputs, rows, targets), per standard deviation. A category is swapped for another row's."""
    others = np.random.default_rng(0).permutation(x)

    def changed(index: int) -> Array:
        span, rows = layout.spans[index], x.copy()
        rows[:, span] = x[:, span] + STEP_SIGMAS if index < len(layout.numbers) else others[:, span]
        return rows

    inputs = np.arange(len(layout.inputs))
    blocks = np.split(inputs, inputs[INPUTS_PER_BLOCK::INPUTS_PER_BLOCK])  # a forest is slow to start
    predicted = np.concatenate([model.predict(np.vstack([*map(changed, block)])) for block in blocks])
    steps = np.where(inputs < len(layout.numbers), STEP_SIGMAS, np.sqrt(2))  # two rows differ by √2 deviations
    return np.asarray((predicted.reshape(len(inputs), len(x), -1) - model.predict(x)) / steps[:, None, None])


def _draw_search(page: Page, selection: ModelSelection, search: FlatnessSearch, shares: Array) -> None:
    page.heading("The search")
    rows = []
    for name in ["MSVR", *search.fitness_curves]:
        projection, svr = selection.candidate(name).estimator
        rows.append([name, projection.matrix_.shape[1], *map(format_number, (svr.penalty, svr.width, svr.epsilon))])
    page.table(["Model", "Dimensions", "C", "Kernel width δ", "Tube radius ε"], rows)
    chosen = selection.candidate("PLS-PSO-MSVR").estimator[0].n_components
    with page.chart(f"The swarms' progress, and the PLS components (chosen by {search.rule}).", 2) as (swarm, pls):
        for name, costs in search.fitness_curves.items():
            swarm.plot(costs, "o-", markersize=3, label=name)
        swarm.set(xlabel="iteration", ylabel="validation MSE, standardised")
        swarm.legend()
        pls.plot(np.arange(1, len(shares) + 1), 100 * shares, "o-", markersize=3)
        pls.axvline(chosen, color=ORANGE, label=f"chosen: {chosen}")
        pls.set(xlabel="components", ylabel="variance of the inputs explained (%)")
        pls.legend()
