"""The training report."""

import numpy as np

from platevision.core.contours import END_NAMES, LANE_POSITIONS, irregular_area_mm2, symmetric, usable_width_mm
from platevision.core.profiles import SETTING_COLUMNS
from platevision.models.bundles import Bundle, Manifest, Network
from platevision.models.plan_view.answers import COVERAGE
from platevision.models.plan_view.details import Control, Details
from platevision.models.plan_view.model import PlanViewModel, predicted_ends
from platevision.models.plan_view.training.baselines import LINEAR_ALONE, THIS_MODEL, WITHOUT_BWO
from platevision.models.plan_view.training.hidden_layers import Learning
from platevision.models.plan_view.training.history import Split, TrainingPieces
from platevision.models.plan_view.training.methods import Fitted
from platevision.reports.page import BLUE, GREY, ORANGE, KeyFigure, Page

SHOWN_PIECES = 300

Baselines = dict[str, dict[str, float]]


def report_html(
    manifest: Manifest[Details], fitted: Fitted, split: Split, baselines: Baselines, notes: list[str]
) -> str:
    details, scores = manifest.details, manifest.scores
    training, validation, test = map(len, split)
    page = Page(
        "Plan-view model",
        f"Method: {details.method}. Seed {details.seed}. Of {details.pieces:,} pieces, the first {training:,} fitted "
        f"the prediction, the next {validation:,} sized its intervals, and the latest {test:,} scored it.",
    )
    if manifest.simulated:
        page.warning("This model learned from simulated pieces. Its figures say nothing about a real mill.")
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
    if isinstance(details.control, Control):
        _control(page, manifest, details.control, fitted, split.test[-SHOWN_PIECES:])
    _learning_curves(page, fitted.learning)
    page.heading("What the model has seen")
    page.paragraph("A piece well outside these ranges is flagged, and keeps the mill's own settings.")
    ranges = manifest.training_range.items()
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
    order = errors_mm.argsort(axis=None)
    shown = {"Best": order[0], "Median": order[len(order) // 2], "Worst": order[-1]}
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
    truth_mm2 = irregular_area_mm2(truth_mm, test.batch.plate_width_mm[:, None], details.trim_mm)
    with page.chart("The test ends' irregular areas, and how their errors spread.", columns=2) as (left, right):
        left.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        left.plot(truth_mm2.ravel() / 1e6, areas_mm2.ravel() / 1e6, ".", alpha=0.5)
        left.set(xlabel="measured area, m²", ylabel="predicted area, m²")
        right.hist(errors_mm.ravel(), bins=30)
        right.set(xlabel="mean error of an end, mm", ylabel="ends")


def _control(page: Page, manifest: Manifest[Details], control: Control, fitted: Fitted, test: TrainingPieces) -> None:
    page.heading("Choosing the settings")
    networks = {name: Network(onnx) for name, onnx in fitted.networks.items()}
    advice = PlanViewModel(Bundle("", manifest, networks, None)).recommend(test.batch.as_slabs(), history_age_s=0)
    changed = [each.expected_saving_share for each in advice if not each.declined]
    outcome = f", and expects the median one of them to crop {np.median(changed):.0%} less" if changed else ""
    page.paragraph(
        f"Of the latest {len(advice):,} slabs, the model would have set {len(changed):,} otherwise than they were "
        f"rolled{outcome}. That is its own estimate: only rolling, with some slabs held on the mill's table, proves it."
    )
    support = zip(
        SETTING_COLUMNS, control.support.varied, control.support.below_mm, control.support.above_mm, strict=True
    )
    page.table(
        ["Setting", "Varied in history", "May go below the mill's own by, mm", "Above by, mm"],
        ([name, "yes" if varied else "no", f"{below:.3g}", f"{above:.3g}"] for name, varied, below, above in support),
    )


def _learning_curves(page: Page, learning: list[Learning]) -> None:
    page.heading("Learning curves")
    page.bullets(
        f"{each.name}: the hidden layers change the linear path's validation error by {-each.gain:+.1%}, "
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
