"""The plan-view commands: train, predict, recommend and trials."""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from platevision.cli.options import Encoding, OutputTable, Seed, Sheet, protect_inputs
from platevision.cli.terminal import CHECK_FAILED, print_table, progress, say
from platevision.core.errors import InputError

if TYPE_CHECKING:
    from platevision.core.pieces import Piece
    from platevision.models.plan_view.model import PlanViewModel
    from platevision.tables.pieces import Stage

BundleFolder = Annotated[Path, typer.Argument(help="The folder that `platevision train` wrote.")]
Slabs = Annotated[Path, typer.Argument(help="A table of slabs yet to be rolled, with the mill's own settings.")]
LimitsPath = Annotated[Path, typer.Option(help="YAML: the range of each setting, and the steepest slope.")]


def train(
    history: Annotated[Path, typer.Argument(help="A table of pieces, or the service's database.")],
    limits: LimitsPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the model bundle.")],
    method: Annotated[
        Literal["default", "paper"], typer.Option(help="`paper` is our reconstruction of the published system.")
    ] = "default",
    trim: Annotated[
        float, typer.Option(min=0, max=500, help="The side trim in mm, where the history does not say.")
    ] = 25.0,
    old_calibrations: Annotated[
        bool, typer.Option("--old-calibrations", help="Also learn from pieces whose calibration was later replaced.")
    ] = False,
    slow_baselines: Annotated[
        bool, typer.Option("--slow-baselines", help="Also train a plain DNN, and ours without BWO.")
    ] = False,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Learn to predict finished ends and to choose settings, and write a model bundle with its report.

    Example: platevision train history.csv --limits limits.yaml -o model
    """
    from platevision.edge.history.reading import FINISHED, is_history, learnable_pieces
    from platevision.files.limits import read_limits
    from platevision.models.bundles import REPORT_FILE, check_replaceable
    from platevision.models.plan_view.training import train as training
    from platevision.tables.pieces import read_pieces

    mill_limits = read_limits(limits)
    check_replaceable(output)
    with progress() as step:
        step("Reading the history", 0)
        if is_history(history):
            pieces = learnable_pieces(history, FINISHED)
        else:
            pieces = read_pieces(history, "finished", encoding, sheet=sheet, with_sides="sizing" in mill_limits)
            pieces = _in_rolling_order(pieces, history)
        if old_calibrations:
            pieces = [replace(piece, calibration_replaced=False) for piece in pieces]
        summary = training.train(
            pieces,
            mill_limits,
            output,
            source=str(history),
            method=method,
            seed=seed,
            trim_mm=trim,
            slow_baselines=slow_baselines,
            progress=step,
        )
    typer.echo(f"{summary.readiness.headline}\nNext step: {summary.readiness.next_step}")
    if summary.sizing_readiness:
        typer.echo(summary.sizing_readiness.for_sizing)
    typer.echo(
        f"Model {summary.bundle_id} learned from {summary.pieces:,} pieces of {history} on {time.strftime('%Y-%m-%d')}."
    )
    typer.echo(f"Report: {output / REPORT_FILE}")
    for note in summary.notes:
        say(f"note: {note}")


def predict(
    bundle: BundleFolder,
    pieces: Annotated[Path, typer.Argument(help="A table of pieces with Mid_thk and intermediate contours.")],
    output: OutputTable,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Predict the finished ends and widths, with intervals, of pieces that have left the roughing mill.

    Example: platevision predict model slabs.csv -o predicted.csv
    """
    from platevision.models.plan_view.predictions import is_predictable
    from platevision.models.plan_view.slips import OUT_OF_SCALE
    from platevision.models.plan_view.tables import NOT_PREDICTED, write_predictions

    protect_inputs(output, bundle, pieces)
    model = _load(bundle)
    with progress() as step:
        step("Predicting", 0)
        has_sides = model.details.sizing is not None
        rows = _read(pieces, "roughed", encoding, sheet=sheet, timed=False, with_sides=has_sides)
        complete = [piece for piece in rows if is_predictable(piece)]
        step("Predicting", 0.5)
        predictions = dict(zip(complete, model.predict(complete), strict=True))
        slipped = [each.unfamiliar for each in predictions.values() if each.unfamiliar.startswith(OUT_OF_SCALE)]
        if len(slipped) > (judged := sum(piece.route == "broadsided" for piece in complete)) / 2:
            raise InputError(f"{pieces}: in {len(slipped):,} of {judged:,} rows, {slipped[0]}")
        widths = model.predict_widths(rows) if has_sides else None
        write_predictions(output, rows, map(predictions.get, rows), widths)
    unfamiliar = sum(bool(each.unfamiliar) for each in predictions.values())
    typer.echo(f"{output}: {len(complete):,} predicted, {unfamiliar:,} of them unfamiliar")
    if widths is not None and (missing := widths.count(None)):
        say(f"note: {pieces}: no widths for {missing:,}: each needs to be broadsided, with Mid_thk and mid_width_*")
    if len(complete) < len(rows):
        say(f"{pieces}: {len(rows) - len(complete):,} {NOT_PREDICTED}")
        raise typer.Exit(CHECK_FAILED)


def recommend(
    bundle: BundleFolder,
    slabs: Slabs,
    output: OutputTable,
    recent: Annotated[Path | None, typer.Option(help="The latest pieces, to follow drift by.")] = None,
    limits: Annotated[Path | None, typer.Option(help="Further limits, to hold as well as the bundle's.")] = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    recent_sheet: Annotated[str | None, typer.Option(help="The sheet to read, if --recent is a workbook.")] = None,
) -> None:
    """Choose settings for each slab, or keep the mill's own and say why.

    Example: platevision recommend model slabs.csv -o settings.csv --recent recent.csv
    """
    from platevision.files.limits import read_limits
    from platevision.models.plan_view.control import LOSS_NAMES
    from platevision.models.plan_view.recommending import NO_OWN_SIZING
    from platevision.models.plan_view.tables import in_columns, write_recommendations

    protect_inputs(output, bundle, slabs, recent, limits)
    model = _load(bundle)
    mill_limits = read_limits(limits) if limits else model.limits
    has_sizing = "sizing" in mill_limits
    latest = []
    if recent:
        rows = _read(
            recent, "roughed", encoding, sheet=recent_sheet, sheet_option="--recent-sheet", with_sides=has_sizing
        )
        latest = _in_rolling_order(rows, recent)
        broadsided = [piece for piece in latest if piece.route == "broadsided"]
        if latest and not broadsided:
            say(f"note: {recent}: no piece is broadsided, so the advice rests on the history alone")
        elif not any((each.intermediate or each.finished) and not each.calibration_replaced for each in broadsided):
            raise InputError(
                f"{recent}: no piece has whole contours of both ends under the present calibration, "
                "so drift cannot be judged"
            )
        elif has_sizing and not any(piece.shows("sizing") for piece in broadsided):
            say(f"note: {recent}: no piece has widths and sizing settings, so those rest on the history alone")
    pieces, advice = _read(slabs, "slab", encoding, sheet=sheet, with_sides=has_sizing), []
    # A slab with no time is rolled after all those that have one, and not before now.
    times_s = [piece.time_s for piece in pieces if piece.time_s is not None]
    history_age_s = None if times_s else model.history_age_s()
    last_s = max(times_s or [time.time(), *(piece.time_s or 0 for piece in latest)])
    pieces = [replace(piece, time_s=last_s) if piece.time_s is None else piece for piece in pieces]
    with progress() as step:
        for start in range(0, len(pieces), 4096):
            step("Choosing settings", start / len(pieces))
            advice += model.recommend_passes(pieces[start : start + 4096], latest, mill_limits, history_age_s)
    write_recommendations(output, advice, mill_limits)
    for name in in_columns(mill_limits):
        answers = [each[name] for each in advice if name in each]
        kept = [each.reason.split(":")[0] for each in answers if each.declined]
        outcomes = Counter(f"the mill's own: {reason}" for reason in kept)
        outcomes.update({"new": len(answers) - len(kept), f"none: {NO_OWN_SIZING}": len(advice) - len(answers)})
        heading = "Sizing settings" if name == "sizing" else "Settings"
        print_table(["Slabs", heading], ([f"{count:,}", outcome] for outcome, count in (+outcomes).most_common()))
    saving_m2 = sum(each.expected_saving_mm2 for answers in advice for each in answers.values()) / 1e6
    losses = " and ".join(LOSS_NAMES[name] for name in in_columns(mill_limits))  # each set's saving counts both
    typer.echo(f"{output}: expected saving {saving_m2:,.1f} m2 of {losses}")


def trials(
    slabs: Slabs,
    limits: LimitsPath,
    output: OutputTable,
    size: Annotated[float, typer.Option(min=0.05, max=0.5, help="Each change, as a share of its range.")] = 0.1,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Plan small trials around the mill's own settings, so that `train` can learn what the settings do.

    Example: platevision trials slabs.csv --limits limits.yaml -o trials.csv
    """
    import numpy as np

    from platevision.files.limits import read_limits
    from platevision.models.plan_view import plausibility, tables
    from platevision.models.plan_view.conventions import Conventions
    from platevision.models.plan_view.trials import plan_trials

    protect_inputs(output, slabs, limits)
    mill_limits, rng = read_limits(limits), np.random.default_rng(seed)
    pieces = _read(slabs, "slab", encoding, sheet=sheet, timed=False, with_sides="sizing" in mill_limits)
    planned, broadsided = list(pieces), [row for row, piece in enumerate(pieces) if piece.route == "broadsided"]
    for name in tables.in_columns(mill_limits):
        pass_limits, rows = mill_limits[name], [row for row in broadsided if name in pieces[row].profiles]
        judged = [Conventions(addition=pass_limits.addition).adopted(pieces[row]) for row in rows]
        plausibility.require_near_limits(judged, pass_limits, str(slabs))
        wanted = plan_trials([pieces[row] for row in rows], pass_limits, size, rng)
        for row, trial, is_slipped in zip(rows, wanted, plausibility.slipped_rows(judged, name), strict=True):
            if is_slipped:
                which = f"{'sizing ' * (name == 'sizing')}trial for {pieces[row].piece_id}"
                say(f"note: {slabs}: no {which}: a size or setting is out of scale; is it in mm?")
            else:
                planned[row] = planned[row].with_profile(name, trial)
    tables.write_trials(output, pieces, planned)
    if unprofiled := len(pieces) - len(broadsided):
        say(f"note: {slabs}: {unprofiled:,} slabs are not broadsided, and keep the mill's own settings")
    changed = sum(trial.profiles != piece.profiles for trial, piece in zip(planned, pieces, strict=True))
    typer.echo(f"{output}: trials for {changed:,} of {len(pieces):,} slabs. Roll about 150, then train again.")


def _read(path: Path, stage: "Stage", encoding: str, **options: Any) -> list["Piece"]:
    from platevision.models.plan_view.plausibility import require_plausible
    from platevision.tables.pieces import read_pieces

    pieces = read_pieces(path, stage, encoding, **options)
    require_plausible(pieces, str(path))
    return pieces


def _in_rolling_order(pieces: list["Piece"], path: Path) -> list["Piece"]:
    from platevision.tables.pieces import in_rolling_order

    if (ordered := in_rolling_order(pieces)) != pieces:
        say(f"note: {path}: the rows were put in time order")
    return ordered


def _load(bundle: Path) -> "PlanViewModel":
    from platevision.models.plan_view.model import PlanViewModel

    model = PlanViewModel.load(bundle)
    if model.simulated:
        say(f"note: {bundle} learned from simulated pieces; do not roll by it")
    if not model.readiness.ready:
        say(f"note: {bundle}: {model.readiness.headline} Do not roll by it.")
    return model
