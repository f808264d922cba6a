"""From a history of pieces to a model bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from platevision.core.contours import DEFAULT_TRIM_MM, require_trim_mm
from platevision.core.pieces import Piece
from platevision.core.profiles import PassLimits
from platevision.files.limits import LimitsFile
from platevision.models.bundles import Manifest, bundle_id_of, check_replaceable, write_bundle
from platevision.models.plan_view.details import KIND, POSTERIOR_FILE, SIZING_POSTERIOR_FILE, Details, Method
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.storage import packed, posterior_arrays
from platevision.models.plan_view.familiarity import least_settings_mm
from platevision.models.plan_view.plausibility import with_usable_sides
from platevision.models.plan_view.training.baselines import compare
from platevision.models.plan_view.training.consistency import require_own_widths
from platevision.models.plan_view.training.hidden_layers import Effort
from platevision.models.plan_view.training.history import TrainingPieces, learnable, split_by_time
from platevision.models.plan_view.training.methods import Progress, fit_default, fit_paper
from platevision.models.plan_view.training.report import report_html
from platevision.models.plan_view.training.scores import accuracy, calibrate, coverage
from platevision.models.plan_view.training.sides import fit_sides
from platevision.models.plan_view.verdict import Readiness, judge, judge_sizing

QUICK_SHARE_OF_STEPS = 0.25


@dataclass(frozen=True)
class Summary:
    """What `train` has made."""

    bundle_id: str
    pieces: int
    scores: dict[str, float]
    notes: list[str]
    readiness: Readiness
    test: TrainingPieces  # the latest pieces, which had no part in the finishing network
    before_test: Posterior | None  # the estimator's, without most of those
    sizing_readiness: Readiness | None  # None if the limits have no sizing profile


def train(
    pieces: Sequence[Piece],
    limits: PassLimits,
    folder: Path,
    *,
    source: str = "the history",
    method: Method = "default",
    seed: int = 0,
    trim_mm: float = DEFAULT_TRIM_MM,
    report: bool = True,
    slow_baselines: bool = False,
    quick: bool = False,
    by_service: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """Learn from `pieces`, oldest first, and write the bundle. Errors call the pieces `source`.

    `trim_mm` is the side trim of pieces that state none.
    `quick` gives the hidden layers a quarter of their usual steps.
    """
    check_replaceable(folder)
    progress = progress or (lambda step, share: None)
    history, left_out = learnable(
        [with_usable_sides(each, limits) for each in pieces], limits["broadsiding"], source, require_trim_mm(trim_mm)
    )
    if "sizing" in limits:
        require_own_widths(pieces, source)
    split, effort = split_by_time(history), Effort(seed, QUICK_SHARE_OF_STEPS if quick else 1.0)
    # Matrices this small gain nothing from threads, and sums then come out the same on any number of cores.
    with threadpool_limits(1):
        fitted = (fit_paper if method == "paper" else fit_default)(history, effort, progress)
        intervals = calibrate(fitted.predictor, split.training, split.calibration)
        scores = accuracy(fitted.predictor, split.test) | coverage(fitted.predictor, intervals, split.test)
        estimated = fitted.estimated
        scores |= estimated.scores if estimated else {}
        sides, notes_on_sides = None, list[str]()
        if "sizing" in limits and estimated:
            sides, notes_on_sides = fit_sides(
                pieces, limits, history.conventions, lambda share: progress("Learning the sides", 0.8 + 0.05 * share)
            )
        scores |= sides.scores if sides else {}
        details = Details(
            method=method,
            seed=seed,
            pieces=len(history),
            limits=LimitsFile.of(limits),
            trim_mm=history.conventions.trim_mm,
            intervals=intervals,
            least_settings_mm=least_settings_mm(fitted.believed.batch),
            history_until_s=next(each.time_s for each in reversed(pieces) if each.route == "broadsided"),
            asked_areas_mm2=fitted.asked_areas_mm2,
            fault=estimated.fault if estimated else "",
            by_service=by_service,
            sizing=sides and sides.details,
        )
        manifest = Manifest[Details](
            kind=KIND,
            simulated=any(piece.simulated for piece in pieces),
            training_range=fitted.believed.ranges(),
            scores=dict(scores),
            details=details,
        )
        notes = [f"{count:,} left out: {reason}." for reason, count in left_out.items()] + fitted.notes + notes_on_sides
        files = {POSTERIOR_FILE: packed(posterior_arrays(estimated.posterior))} if estimated else {}
        files |= {SIZING_POSTERIOR_FILE: packed(posterior_arrays(sides.estimated.posterior))} if sides else {}
        html = None
        if report:
            progress("Comparing with simpler models", 0.85)
            baselines = compare(fitted, split, method, effort, slow_baselines)
            progress("Writing the report", 0.95)
            html = report_html(
                manifest, fitted, sides, split, baselines, notes, bundle_id_of(manifest, fitted.networks, files), source
            )
    bundle_id, before_test = (
        write_bundle(folder, manifest, fitted.networks, html, files),
        estimated and estimated.before_test,
    )
    sizing = judge_sizing(details, scores) if "sizing" in limits else None
    return Summary(bundle_id, len(history), scores, notes, judge(details, scores), split.test, before_test, sizing)
