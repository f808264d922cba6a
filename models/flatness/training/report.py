"""The flatness model's HTML report."""

import numpy as np

from platevision.core.arrays import Array
from platevision.models.flatness.training.search import FlatnessSearch, explained_shares
from platevision.models.tabular.legendre import FlatnessGauge
from platevision.models.tabular.training.kernels import sample_rows
from platevision.models.tabular.training.model_selection import ModelSelection, predict_mean
from platevision.models.tabular.training.report import begin_report, draw_parity, end_report, target_charts
from platevision.models.tabular.training.summary import SelectionSummary, by_target, format_number
from platevision.reports.page import BLUE, GREY, ORANGE, Page

PROFILE_PERCENTILES = (10, 30, 50, 70, 90, 99)
INPUTS_DRAWN = 7
SENSITIVITY_ROWS = 100
STEP_SIGMAS = 0.3  # wide enough to cross the steps of a tree model
MAX_NAME_LENGTH = 26


def flatness_report(
    selection: ModelSelection, summary: SelectionSummary, search: FlatnessSearch, gauge: FlatnessGauge | None
) -> str:
    """Build the report, with parity plots, profiles, sensitivities and the searches, and return its HTML."""
    page = begin_report("Strip flatness model", selection, summary)
    page.paragraph(
        "MSVR is multi-output support vector regression with default settings, and PSO tunes them by particle swarm. "
        "PLS first reduces the inputs to a few components; Slope stretches them in the directions that matter."
    )
    page.heading("Each target")
    page.table(*by_target(selection))
    with target_charts(page, selection, "Held-out rows. A perfect model lies on the line.", height_in=2.9) as charts:
        for target, plot in enumerate(charts):
            draw_parity(plot, selection, target)
    if gauge:
        _draw_profiles(page, selection, gauge)
    x, y = selection.preprocessing.standardise(selection.data.x[selection.kept], selection.data.y[selection.kept])
    _draw_sensitivities(page, selection, x[sample_rows(len(x), SENSITIVITY_ROWS)])
    _draw_search(page, selection, search, explained_shares(x, y))
    return end_report(page, selection, summary)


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
            plot.set(
                title=f"Line {line}, error percentile {percentile}\n{true_defects[row]}", xlabel="across the strip"
            )
        axes[0].legend()


def _draw_sensitivities(page: Page, selection: ModelSelection, x: Array) -> None:
    """Chart each target's sensitivity to each input, by finite differences at the standardised rows `x`."""
    estimators = selection.chosen.estimators
    perturbed = np.array([predict_mean(estimators, x + step) for step in STEP_SIGMAS * np.eye(x.shape[1])])
    slopes = (perturbed - predict_mean(estimators, x)) * selection.preprocessing.targets.scale / STEP_SIGMAS
    sizes, raises = np.sqrt((slopes**2).mean(axis=1)), slopes.mean(axis=1) > 0
    page.heading("What drives each target")
    caption = (
        "The typical change of the target for one standard deviation of an input. Blue inputs mostly raise it, and "
        "orange ones lower it. Inputs that move together share the credit, so this shows association, not cause."
    )
    with target_charts(page, selection, caption, height_in=2.2) as charts:
        for index, plot in enumerate(charts):
            strongest = np.argsort(sizes[:, index])[-INPUTS_DRAWN:]
            names = [selection.data.inputs[column][:MAX_NAME_LENGTH] for column in strongest]
            colours = np.where(raises[strongest, index], BLUE, ORANGE)
            plot.barh(range(len(names)), sizes[strongest, index], color=colours, tick_label=names)
            plot.grid(axis="y", visible=False)


def _draw_search(page: Page, selection: ModelSelection, search: FlatnessSearch, shares: Array) -> None:
    page.heading("The search")
    rows = []
    for name in ["MSVR", *search.fitness_curves]:
        projection, svr = selection.candidate(name).estimators[0]
        rows.append([name, projection.matrix_.shape[1], *map(format_number, (svr.penalty, svr.width, svr.epsilon))])
    page.table(["Model", "Dimensions", "C", "Kernel width δ", "Tube radius ε"], rows)
    chosen = selection.candidate("PLS-PSO-MSVR").estimators[0][0].n_components
    with page.chart(f"The swarms' progress, and the PLS components (chosen by {search.rule}).", 2) as (swarm, pls):
        for name, costs in search.fitness_curves.items():
            swarm.plot(costs, "o-", markersize=3, label=name)
        swarm.set(xlabel="iteration", ylabel="validation MSE, standardised")
        swarm.legend()
        pls.plot(np.arange(1, len(shares) + 1), 100 * shares, "o-", markersize=3)
        pls.axvline(chosen, color=ORANGE, label=f"chosen: {chosen}")
        pls.set(xlabel="components", ylabel="variance of the inputs explained (%)")
        pls.legend()
