"""From a history of pieces to a model bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from platevision.core.contours import DEFAULT_TRIM_MM
from platevision.core.pieces import Piece
from platevision.core.profiles import Limits
from platevision.files.limits import LimitsFile
from platevision.models.bundles import Manifest, check_replaceable, write_bundle
from platevision.models.plan_view.details import KIND, Details, Method
from platevision.models.plan_view.training.baselines import compare
from platevision.models.plan_view.training.hidden_layers import Effort
from platevision.models.plan_view.training.history import learnable, split_by_time
from platevision.models.plan_view.training.methods import Progress, fit_default, fit_paper
from platevision.models.plan_view.training.report import report_html
from platevision.models.plan_view.training.scores import accuracy, calibrate, coverage

QUICK_SHARE_OF_STEPS = 0.25


@dataclass(frozen=True)
class Summary:
    bundle_id: str
    pieces: int
    scores: dict[str, float]
    notes: list[str]


def train(
    pieces: Sequence[Piece],
    limits: Limits,
    folder: Path,
    *,
    source: str = "the history",
    method: Method = "default",
    seed: int = 0,
    trim_mm: float = DEFAULT_TRIM_MM,
    report: bool = True,
    slow_baselines: bool = False,
    quick: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """Learn from `pieces`, oldest first, and write the bundle. Errors call the pieces `source`.

    `quick` gives the hidden layers a quarter of their usual steps.
    """
    check_replaceable(folder)
    progress = progress or (lambda step, share: None)
    history, left_out = learnable(pieces, limits, source)
    split, effort = split_by_time(history), Effort(seed, QUICK_SHARE_OF_STEPS if quick else 1.0)
    # Matrices this small gain nothing from threads, and sums then come out the same on any number of cores.
    with threadpool_limits(1):
        if method == "paper":
            fitted = fit_paper(history, trim_mm, effort, progress)
        else:
            fitted = fit_default(history, limits, effort, progress)
        intervals = calibrate(fitted.predictor, split.training, split.validation)
        scores = accuracy(fitted.predictor, split.test) | coverage(fitted.predictor, intervals, split.test, trim_mm)
        details = Details(
            method=method,
            seed=seed,
            pieces=len(history),
            limits=LimitsFile.of(limits),
            trim_mm=trim_mm,
            intervals=intervals,
            control=fitted.control,
            least_settings_mm=fitted.believed.least_settings_mm(),
            history_until_s=pieces[-1].time_s,
        )
        manifest = Manifest[Details](
            kind=KIND,
            simulated=any(piece.simulated for piece in pieces),
            training_range=fitted.believed.ranges(),
            scores=dict(scores),
            details=details,
        )
        notes = [f"{count:,} left out: {reason}." for reason, count in left_out.items()] + fitted.notes
        html = None
        if report:
            progress("Comparing with simpler models", 2 / 3)
            baselines = compare(fitted, split, method, effort, slow_baselines)
            progress("Writing the report", 0.95)
            html = report_html(manifest, fitted, split, baselines, notes)
    return Summary(write_bundle(folder, manifest, fitted.networks, html), len(history), scores, notes)
