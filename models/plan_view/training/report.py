"""The training report."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, LANE_POSITIONS, symmetric, usable_width_mm
from platevision.core.pieces import Piece
from platevision.core.profiles import HEIGHT
from platevision.models.bundles import Manifest
from platevision.models.plan_view.answers import COVERAGE
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.details import SIZING_SCORES, Details
from platevision.models.plan_view.familiarity import Familiarity, ranges_of
from platevision.models.plan_view.predictions import predicted_ends
from platevision.models.plan_view.recommending import Policy
from platevision.models.plan_view.training.baselines import LINEAR_ALONE, THIS_MODEL, WITHOUT_BWO
from platevision.models.plan_view.training.estimating import Estimated
from platevision.models.plan_view.training.hidden_layers import Learning
from platevision.models.plan_view.training.history import Split, TrainingPieces
from platevision.models.plan_view.training.methods import Fitted
from platevision.models.plan_view.training.sides import FittedSides
from platevision.models.plan_view.verdict import judge, judge_sizing
from platevision.reports.page import BLUE, GREY, ORANGE, KeyFigure, Page

SHOWN_PIECES = 300

Baselines = dict[str, dict[str, float]]


def report_html(
    manifest: Manifest[Details],
    fitted: Fitted,
    sides: FittedSides | None,
    split: Split,
    baselines: Baselines,
    notes: list[str],
    bundle_id: str,
    source: str,
) -> str:
    """The report: first the verdict, and then the scores behind it. `source` names the history."""
    details, scores = manifest.details, manifest.scores
    readiness, fitted_count = judge(details, scores), len(split.training) + len(split.validation)
    page = Page(
        f"Plan-view model {bundle_id}", f"Trained on {datetime.now().astimezone():%Y-%m-%d at %H:%M %Z} from {source}."
    )
    page.heading("Verdict")
    (page.paragraph if readiness.ready else page.warning)(readiness.headline)
    page.paragraph(f"Next step: {readiness.next_step}")
    sizing = judge_sizing(details, scores)
    if "sizing" in details.limits.by_pass():
        (page.paragraph if sizing.ready else page.warning)(sizing.for_sizing)
    if manifest.simulated:
        page.warning("This model learned from simulated pieces. Its figures say nothing about a real mill.")
    page.paragraph(
        f"Method: {details.method}. Seed {details.seed}. Of {details.pieces:,} pieces, the first {fitted_count:,} "
        f"fitted the prediction, the next {len(split.calibration):,} sized its intervals, and the latest "
        f"{len(split.test):,} scored it."
    )
    aim = f"meant to be {COVERAGE:.0%}"
    page.key_figures(
        KeyFigure("Mean error", f"{scores['mae_mm']:.2f} mm", "of the finished contour"),
        KeyFigure("R²", f"{scores['r_squared']:.4f}", "averaged over the lanes"),
        KeyFigure("Points within interval", f"{scores['contour_coverage']:.0%}", aim),
        KeyFigure("Areas within interval", f"{scores['area_coverage']:.0%}", aim),
    )
    for note in notes:
        page.warning(note)
    _comparison(page, baselines)
    _contours(page, fitted, split.test[-SHOWN_PIECES:], details)
    if fitted.estimated:
        page.heading("Choosing the settings")
        _control(page, details, fitted.estimated, list(split.test.pieces[-SHOWN_PIECES:]), readiness.ready)
    if sides:
        _widths(page, sides)
        page.heading("Choosing the sizing settings")
        _control(page, details, sides.estimated, sides.test, sizing.ready)
    _learning_curves(page, fitted.learning)
    page.heading("What the model has seen")
    page.paragraph("A piece well outside these ranges is flagged, and a fixed model leaves it on the mill's table.")
    ranges = ((sides.details.ranges if sides else {}) | manifest.training_range).items()
    page.table(["Quantity", "Least", "Most"], ([name, f"{low:.5g}", f"{high:.5g}"] for name, (low, high) in ranges))
    return page.html()


def _comparison(page: Page, baselines: Baselines) -> None:
    page.heading("Predicting the finished ends")
    rows = [
        [name, f"{scores['mae_mm']:.2f}", f"{scores['median_mae_mm']:.2f}", f"{scores['r_squared']:.4f}"]
        for name, scores in baselines.items()
    ]
    page.table(["Model", "Mean error, mm", "Error of the median end, mm", "R²"], rows, highlight=0)
    gains = [
        f"{part} changed the mean error by {baselines[THIS_MODEL]['mae_mm'] - baselines[baseline]['mae_mm']:+z.2f} mm."
        for part, baseline in (("The hidden layers", LINEAR_ALONE), ("Starting them with BWO", WITHOUT_BWO))
        if baseline in baselines
    ]
    page.paragraph(" ".join([*gains, "Another seed alone can move a figure by a few hundredths of a mm."]))


def _contours(page: Page, fitted: Fitted, test: TrainingPieces, details: Details) -> None:
    truth_mm, predicted_mm = symmetric(test.finished_mm), fitted.predictor(test.batch, test.intermediate_mm)
    _, low_mm, high_mm, areas_mm2, *_ = predicted_ends(test.batch, predicted_mm, details.intervals, details.trim_mm)
    errors_mm = np.abs(predicted_mm - truth_mm).mean(axis=-1)
    shown = _best_to_worst(errors_mm)
    with page.chart("Three test ends. Below each: measured less predicted, and the interval.", 3, 2, 4.6) as axes:
        for (title, index), above, below in zip(shown.items(), axes[:3], axes[3:], strict=True):
            piece, end = at = divmod(index, 2)
            across_mm = LANE_POSITIONS * usable_width_mm(test.batch.plate_width_mm[piece], details.trim_mm) / 2
            above.plot(across_mm, symmetric(test.intermediate_mm[at]), color=GREY, label="intermediate")
            above.plot(across_mm, truth_mm[at], color=ORANGE, linewidth=3, label="measured")
            above.plot(across_mm, predicted_mm[at], color=BLUE, linewidth=1.2, label="predicted")
            above.set_title(f"{title}: a {END_NAMES[end]}, {errors_mm[at]:.1f} mm off")
            band_mm = low_mm[at] - predicted_mm[at], high_mm[at] - predicted_mm[at]
            below.fill_between(across_mm, *band_mm, color=BLUE, alpha=0.15, linewidth=0)
            below.plot(across_mm, truth_mm[at] - predicted_mm[at], color=ORANGE)
            below.set_xlabel("across the plate, mm")
            below.sharex(above)
            below.locator_params(axis="x", nbins=4)
        axes[0].set_ylabel("past the shear line, mm")
        axes[3].set_ylabel("error, mm")
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    truth_mm2 = test.areas_mm2(truth_mm)
    with page.chart("The test ends' irregular areas, and how their errors spread.", columns=2) as (left, right):
        left.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        left.plot(truth_mm2.ravel() / 1e6, areas_mm2.ravel() / 1e6, ".", alpha=0.5)
        left.set(xlabel="measured area, m²", ylabel="predicted area, m²")
        right.hist(errors_mm.ravel(), bins=30)
        right.set(xlabel="mean error of an end, mm", ylabel="ends")


def _widths(page: Page, sides: FittedSides) -> None:
    page.heading("Predicting the finished widths")
    if not sides.predicted:
        page.paragraph("Too few pieces have widths from both cameras to score this.")
        return
    error_mm, covered = (sides.scores[SIZING_SCORES + name] for name in ("mae_mm", "coverage"))
    page.key_figures(
        KeyFigure("Mean error", f"{error_mm:.2f} mm", f"on the latest {len(sides.predicted):,} plates"),
        KeyFigure("Widths within interval", f"{covered:.0%}", f"meant to be {COVERAGE:.0%}"),
    )
    errors_mm = np.array(
        [np.abs(each.widths_mm - np.asarray(piece.widths_mm)).mean() for piece, each in sides.predicted]
    )
    with page.chart("Three test plates, with the prediction's interval.", columns=3) as axes:
        for (title, row), plot in zip(_best_to_worst(errors_mm).items(), axes, strict=True):
            piece, predicted = sides.predicted[row]
            along_m = np.linspace(0, piece.slab.plate_length_mm / 1000, len(predicted.widths_mm))
            plot.plot(along_m, np.asarray(piece.mid_widths_mm), color=GREY, label="intermediate")
            plot.plot(along_m, np.asarray(piece.widths_mm), color=ORANGE, linewidth=2, label="measured")
            plot.plot(along_m, predicted.widths_mm, color=BLUE, linewidth=1.2, label="predicted")
            plot.fill_between(along_m, predicted.low_mm, predicted.high_mm, color=BLUE, alpha=0.15, linewidth=0)
            plot.set(title=f"{title}: {errors_mm[row]:.1f} mm off", xlabel="from the tail, m")
        axes[0].set_ylabel("width, mm")
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)


def _best_to_worst(errors_mm: Array) -> dict[str, int]:
    """The flat places of the least, the median and the greatest error."""
    order = errors_mm.argsort(axis=None)
    return {"Best": order[0], "Median": order[len(order) // 2], "Worst": order[-1]}


def _control(page: Page, details: Details, estimated: Estimated, test: Sequence[Piece], is_ready: bool) -> None:
    scores, conventions = estimated.scores, estimated.posterior.conventions
    limits = details.limits.by_pass()[conventions.profiled_pass]
    half, halves, digits = ("half plate", "Half plates", 1) if limits.profiled_pass == "sizing" else ("end", "Ends", 0)
    page.paragraph("Each of the latest pieces was predicted from its slab and settings before the estimator saw it.")
    page.key_figures(
        KeyFigure(
            f"Error of the median {half}",
            f"{scores['forward_error_mm']:.{digits}f} mm",
            f"the recent mean: {scores['forward_baseline_mm']:.{digits}f} mm",
        ),
        KeyFigure(f"{halves} within interval", f"{scores['forward_coverage']:.0%}", f"meant to be {COVERAGE:.0%}"),
        KeyFigure(
            f"Effect of {limits.columns[HEIGHT]}",
            f"{scores['gain']:z.0%} ± {2 * scores['gain_std']:.0%}",
            "of what constant volume expects",
        ),
        KeyFigure("Scatter of like slabs", f"{scores['scatter']:.0%}", "no setting can remove it"),
    )
    if not is_ready:
        page.paragraph("A model that is not ready promises no saving.")
        return
    batch = Batch.of(test, limits.profiled_pass)
    familiarity = Familiarity(ranges_of(batch.slab_and_setting_columns()), np.zeros(4))
    policy = Policy([limits], conventions, familiarity=familiarity)
    advice = policy.recommend([replace(slab, time_s=None) for slab in test], estimated.posterior, "")
    changed = [each.expected_saving_share for each in advice if not each.declined]
    lose = "lose {:.0%} less at its sides" if limits.profiled_pass == "sizing" else "crop {:.0%} less"
    outcome = f", and expects the median one of them to {lose.format(np.median(changed))}" if changed else ""
    page.paragraph(
        f"Of the latest {len(advice):,} slabs, the model would have set {len(changed):,} otherwise than they were "
        f"rolled{outcome}. That is its own estimate: only rolling, with some slabs held on the mill's table, proves it."
    )


def _learning_curves(page: Page, learning: list[Learning]) -> None:
    page.heading("Learning curves")
    page.bullets(
        f"{each.name}: the hidden layers change the validation error by {-each.gain:+.1%}, "
        + ("so they are kept." if each.used else "so they are left out.")
        for each in learning
        if each.gain is not None
    )
    with page.chart("The scaled, squared error as training went on.", columns=len(learning)) as axes:
        for each, plot in zip(learning, axes, strict=True):
            plot.plot(np.arange(len(each.curve)) + 1, each.curve, label=["training", "validation"])
            plot.set(title=each.name, xlabel="checkpoint")
            plot.locator_params(axis="x", integer=True)
        axes[0].legend()
