"""What a contest found, in words and tables, for the terminal and the report alike."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.models import metrics
from platevision.models.tabular.columns import listed
from platevision.models.tabular.inputs import OUT_OF_RANGE_SPANS
from platevision.models.tabular.training.cleaning import PAUTA_SIGMAS
from platevision.models.tabular.training.contest import AVERAGE, LINEAR, MEAN, TREES, Contest
from platevision.models.tabular.training.dataset import rows_remark
from platevision.models.tabular.training.kernels import some_rows
from platevision.reports.page import BLUE, GREY, KeyFigure, Page

SUSPICIOUS_R_SQUARED = 0.9999
WILD_TARGET_SIGMAS = 10.0
MAX_TARGETS_DRAWN = 12
MAX_POINTS_DRAWN = 1500

Metric = Callable[[Array, Array], float]
ERRORS: dict[str, Metric] = {"MAE": metrics.mae, "MSE": metrics.mse, "RMSE": metrics.rmse, "R²": metrics.r_squared}


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Summary:
    method: str
    scores: dict[str, float]  # the saved model's
    split: str
    remarks: list[str]  # what was left out, and why
    warnings: list[str]
    comparison: TextTable


def figure(value: float) -> str:
    """Four significant digits, without an exponent at the sizes that a plant has."""
    return "-" if np.isnan(value) else f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")


def summarise(contest: Contest, measures: Mapping[str, Metric]) -> Summary:
    data, winner = contest.data, contest.winner
    scores = {
        entry.name: {name: measure(contest.truth, entry.predicted) for name, measure in measures.items()}
        for entry in contest.entries
    }
    rows = [
        [entry.name, *map(figure, [*scores[entry.name].values(), entry.validation_error]), f"{entry.seconds:.1f}"]
        for entry in contest.entries
    ]
    held_out = np.flatnonzero(data.held_out)
    which = "the last" if held_out[0] + len(held_out) == len(data.y) else "a random"
    split = f"Trained on {len(contest.kept):,} rows of {len(data.inputs)} inputs; scored on {which} {len(held_out):,}."
    return Summary(
        f"{winner.name} of {', '.join(winner.members)}" if winner.members else winner.name,
        scores[winner.name],
        split,
        data.remarks + _outlier_remarks(contest),
        _warnings(contest),
        TextTable(["Model", *measures, "Validation error", "Time (s)"], rows),
    )


def by_target(contest: Contest) -> TextTable:
    """The winner's held-out scores for each target, beside the baselines' RMSE."""
    unskilled, rows = contest.unskilled_targets(), []
    for index, (name, truth) in enumerate(zip(contest.data.targets, contest.truth.T, strict=True)):
        own = [measure(truth, contest.winner.predicted[:, index]) for measure in ERRORS.values()]
        others = [metrics.rmse(truth, contest.entry(baseline).predicted[:, index]) for baseline in (LINEAR, MEAN)]
        rows.append([name, *map(figure, own + others), "no skill" if name in unskilled else "yes"])
    return TextTable(["Target", *ERRORS, "RMSE, linear", "RMSE, mean", "Beats the mean"], rows)


def begin_report(title: str, contest: Contest, summary: Summary) -> Page:
    page = Page(title, f"{contest.data.path.name}. {summary.split}")
    for warning in summary.warnings:
        page.warning(warning)
    baseline = dict(zip(summary.comparison.header, summary.comparison.rows[1], strict=True))
    page.key_figures(
        *(KeyFigure(name, figure(score), f"linear model: {baseline[name]}") for name, score in summary.scores.items())
    )
    page.heading("Models compared")
    page.paragraph(
        f"Saved: {summary.method}, fitted again to the training and held-out rows together. The scores are from before "
        "that, on held-out rows, outliers included. Models are chosen by the validation error alone: the RMSE of "
        "cross-validation within the training rows, in standard deviations of the target. Time is tuning and one fit."
    )
    page.table(*summary.comparison, highlight=contest.entries.index(contest.winner))
    page.paragraph(
        f"{LINEAR} is ridge regression, {TREES} a forest of extremely randomised trees, and {AVERAGE} the mean of "
        f"{', '.join(contest.entry(AVERAGE).members)}."
    )
    return page


@contextmanager
def target_charts(page: Page, contest: Contest, caption: str, height_in: float) -> Iterator[list[Any]]:
    """Yield titled axes for the first targets, three to a row."""
    targets = contest.data.targets[:MAX_TARGETS_DRAWN]
    columns = min(3, len(targets))
    rows = -(-len(targets) // columns)
    with page.chart(caption, columns, rows, height_in * rows) as axes:
        for name, plot in zip(targets, axes, strict=False):
            plot.set_title(name)
        for plot in axes[len(targets) :]:
            plot.remove()
        yield axes[: len(targets)]


def draw_parity(plot: Any, contest: Contest, target: int) -> None:
    shown = some_rows(len(contest.truth), MAX_POINTS_DRAWN)
    truth, predicted = contest.truth[shown, target], contest.winner.predicted[shown, target]
    plot.plot(truth, predicted, ".", color=BLUE, markersize=3, alpha=0.5)
    plot.axline((np.median(truth),) * 2, slope=1, color=GREY, linewidth=1)
    plot.set(xlabel="measured", ylabel="predicted")


def end_report(page: Page, contest: Contest, summary: Summary) -> str:
    page.heading("Data")
    page.bullets(summary.remarks)
    inputs = contest.scaling.inputs
    ranges = zip(contest.data.inputs, inputs.low, inputs.mean, inputs.high, strict=True)
    page.paragraph("The inputs in the training rows. Each must be known at the time of prediction.")
    page.table(["Input", "Least", "Mean", "Greatest"], ([name, *map(figure, values)] for name, *values in ranges))
    return page.html()


def _outlier_remarks(contest: Contest) -> list[str]:
    data, remarks = contest.data, []
    outliers = np.setdiff1d(np.flatnonzero(~data.held_out), contest.kept)
    if len(outliers):
        remarks.append(rows_remark(data.lines[outliers], f"outliers, beyond {contest.sigmas:g} standard deviations"))
    else:
        limit = f"{contest.sigmas:g} standard deviations" if np.isfinite(contest.sigmas) else "none"
        remarks.append(f"No training row was left out as an outlier (limit: {limit}; Pauta's is {PAUTA_SIGMAS:g})")
    if unfamiliar := contest.scaling.inputs.beyond(data.x[data.held_out], OUT_OF_RANGE_SPANS).any(axis=1).sum():
        remarks.append(f"Held-out rows outside the training range, which are scored all the same: {unfamiliar:,}")
    return remarks


def _warnings(contest: Contest) -> list[str]:
    data, scaling, warnings = contest.data, contest.scaling, []
    if data.simulated:
        warnings.append("The data is simulated: these figures say nothing about a real plant.")
    if unskilled := contest.unskilled_targets():
        warnings.append(f"No skill for {listed(unskilled)}: on held-out rows the model does no better than the mean.")
    linear = zip(data.targets, contest.truth.T, contest.entry(LINEAR).predicted.T, strict=True)
    if exact := [name for name, *pair in linear if metrics.r_squared(*pair) > SUSPICIOUS_R_SQUARED]:
        warnings.append(
            f"A linear model gives {listed(exact)} almost exactly. If an input is worked out from the result, "
            "leave it out with --ignore."
        )
    misses = np.abs(contest.truth - contest.winner.predicted) / scaling.target_scale
    wild = (misses > WILD_TARGET_SIGMAS).any(axis=1)
    if 0 < wild.mean() < 0.5:
        rest = metrics.rmse(contest.truth[~wild], contest.winner.predicted[~wild])
        warnings.append(
            f"Held-out targets that look like faults spoil the scores (lines "
            f"{listed(data.lines[data.held_out][wild].tolist())}). Without them the RMSE is {figure(rest)}."
        )
    return warnings
