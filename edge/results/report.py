"""The shift report: the proof, the allowances and the trends of a period, as one HTML file."""

import sqlite3
from dataclasses import astuple
from datetime import datetime
from math import isfinite
from typing import Any

import numpy as np

from platevision.edge.history.changes import latest_changes
from platevision.edge.history.reading import Period
from platevision.edge.results.allowances import Allowance, Allowances, allowances
from platevision.edge.results.columns import Selection, grade_names, read_columns
from platevision.edge.results.saving import CONFIDENCE, Interval, Proof, notes_on_all, prove_each
from platevision.edge.results.trends import DAY_S, Count, Trends, trends
from platevision.reports.page import BLUE, GREY, KeyFigure, Page

METHOD = (
    "Before the model is asked, each slab is drawn at random either for advice or to stay on the mill's own table, "
    "and it counts as drawn. The held-out plates show what the advised ones would have lost, allowing for slab "
    "thickness, broadening and plate size. Crop is the steel beyond the shear line at both ends, within the side trim. "
    "The interval holds for a period that was chosen before looking at the result."
)
METHOD_FOR_SIDES = (
    "Side loss is the mean width less the least, over the length between the shear lines. One draw covers both "
    "profiles. Ends and sides together count only the plates that have both figures."
)
LOSS_NAMES = {"together": "crop and side loss", "ends": "crop", "sides": "side loss"}
ALLOWANCE_FIGURES = ("given", "needed", "enough", "cut")
LISTED_FAMILIES = 20
ALLOWANCE_DAYS = 90  # a shift is far too short, so the allowances look back at least so far
GROUPS = {"advised": "with the advice", "other": "other settings", "unprofiled": "not broadsided"}


def shift_report(
    connection: sqlite3.Connection, period: Period, hold_out_share: float, allowance_risk: float
) -> tuple[str, dict[str, Proof]]:
    """The report's HTML, and the proofs in it. The share and the risk are the configuration's."""
    longer = min(period[0], period[1] - ALLOWANCE_DAYS * DAY_S), period[1]
    with_earlier = read_columns(connection, longer)
    pieces = Selection(with_earlier, with_earlier["created_at"] >= period[0])
    proofs, trend = prove_each(pieces, hold_out_share > 0), trends(connection, pieces, period)
    advice = allowances(with_earlier, grade_names(connection, with_earlier), allowance_risk, hold_out_share)
    page = Page("Crop report", f"Slabs announced from {_time(period[0])} until {_time(period[1])}")
    if trend.simulated or advice.simulated:
        page.warning("These plates are simulated. The figures say nothing about a real mill.")
    _add_proofs(page, proofs)
    _add_allowances(page, advice, longer)
    _add_trends(page, trend)
    page.heading("Settings and refusals")
    _add_counts(page, ["Answer to the mill", "Slabs"], trend.setups, "No slab was announced.")
    if trend.sizing_setups:
        _add_counts(page, ["Answer for the sizing profile", "Slabs"], trend.sizing_setups, "")
    why_refused = "Why an end was refused, in the hours that the period touches"
    _add_counts(page, [why_refused, "Ends"], trend.refusals, "No end was refused.")
    if changes := latest_changes(connection, period):
        page.heading("Latest changes")
        page.table(["Change", "By", "Time"], [(each.in_words, each.who, _time(each.changed_at)) for each in changes])
    return page.html(), proofs


def _add_counts(page: Page, header: list[str], counts: list[Count], otherwise: str) -> None:
    if counts:
        page.table(header, [(each.label, f"{each.count:,}") for each in counts])
    else:
        page.paragraph(otherwise)


def _add_proofs(page: Page, proofs: dict[str, Proof]) -> None:
    page.heading("The saving")
    ends, has_sides = proofs["ends"], len(proofs) > 1
    for name, loss in LOSS_NAMES.items():
        if name in proofs and (name == "ends" or ends.verdict != "no_trial"):
            _add_proof(page, proofs[name], loss, f"{name.capitalize()}: " * has_sides)
    if ends.verdict != "no_trial":
        rows = [
            [
                f"{name.capitalize()}, {drawn.lower()}" if has_sides else drawn,
                f"{group.drawn:,}",
                f"{group.measured:,}",
                f"{group.followed:,}",
                _figure(group.mean_crop_kg, ".1f"),
            ]
            for name, proof in proofs.items()
            for drawn, group in (("Advised", proof.advised), ("Held out", proof.held_out))
        ]
        mean = "Mean loss, kg" if has_sides else "Mean crop, kg"
        page.table(["Drawn as", "Slabs", "Measured", "Rolled with the advice", mean], rows)
    page.bullets(notes_on_all(proofs))
    page.paragraph(f"{METHOD} {METHOD_FOR_SIDES}" if has_sides else METHOD)


def _add_proof(page: Page, proof: Proof, loss: str, label: str) -> None:
    (page.paragraph if proof.verdict == "saving" else page.warning)(label + proof.statement)
    if proof.percent and proof.tonnes and proof.table_crop_kg:
        page.key_figures(
            _key_figure(f"{loss.capitalize()} saved", proof.percent, ".1f", "%"),
            _key_figure("Steel saved", proof.tonnes, ",.2f", "t"),
            _key_figure(f"An advised plate's {loss} on the table", proof.table_crop_kg, ".1f", "kg"),
        )


def _add_allowances(page: Page, advice: Allowances, period: Period) -> None:
    page.heading("Allowances")
    page.paragraph(f"From the slabs announced from {_time(period[0])} until {_time(period[1])}. {advice.statement}")
    if not (listed := advice.families[:LISTED_FAMILIES]):
        return
    rows = [
        [
            each.name,
            each.statement,
            f"{each.measured:,}",
            f"{each.missed:,}",
            _figure(each.lighter_percent, ".2f"),
            _figure(each.tonnes_a_year, ",.0f"),
        ]
        for each in listed
    ]
    page.table(["Product family", "Verdict", "Measured", "Short", "Slab lighter, %", "Freed, t a year"], rows)
    names = [
        f"{size} {name}, {unit}" for size, unit in (("Length", "%"), ("Width", "mm")) for name in ALLOWANCE_FIGURES
    ]
    rows = [
        [each.name, *_allowance_cells(each.length_percent, ".2f"), *_allowance_cells(each.width_mm, ".0f")]
        for each in listed
        if each.width_mm.enough is not None
    ]
    if rows:
        page.table(["Product family", *names], rows)
        page.paragraph("Needed gives the median plate's need, and then the greatest. Below 0, a cut is an addition.")
    if others := len(advice.families) - len(listed):
        page.paragraph(f"For the {others:,} other families, run: platevision allowances")
    page.bullets(advice.notes)


def _allowance_cells(size: Allowance, form: str) -> list[str]:
    given, median, greatest, enough, cut = (_figure(each, form) for each in astuple(size))
    return [given, f"{median}\xa0/\xa0{greatest}", enough, cut]


def _add_trends(page: Page, trend: Trends) -> None:
    page.heading("Trends")
    crop_kg, error_mm = (_figure(trend.means[name], ".1f") for name in ("crop_kg", "prediction_error_mm"))
    page.key_figures(
        KeyFigure("Pieces", f"{trend.pieces:,}", f"{trend.measured:,} measured at both ends"),
        KeyFigure("Crop", f"{trend.crop_tonnes:,.2f} t", f"{crop_kg} kg a plate"),
        KeyFigure("Prediction error", f"{error_mm} mm", "mean over the lanes"),
    )
    if not trend.measured:
        return
    caption = f"Each point is a mean over {trend.step_s / 60:,g} min. These are not adjusted for product mix."
    with page.chart(caption, columns=2, rows=2, height_in=5.6) as (area, weight, error, symmetry):
        for plot, title, name, scale in ((area, "Crop area, m²", "area_mm2", 1e-6), (weight, "Crop, kg", "crop_kg", 1)):
            _plot(plot, title, trend, {f"{group}_{name}": label for group, label in GROUPS.items()}, scale)
            plot.set_ylim(bottom=0)
        _plot(error, "Prediction error, mm", trend, {"prediction_error_mm": "both ends"})
        error.set_ylim(bottom=0)
        _plot(symmetry, "Symmetry, +y area over -y area", trend, {"head_symmetry": "head", "tail_symmetry": "tail"})
        symmetry.axhline(1, color=GREY, linewidth=0.8)
    if trend.outlined:
        caption = f"From the whole outlines of {trend.outlined:,} finished plates."
        with page.chart(caption, columns=3, rows=1, height_in=2.8) as (whole, width, camber):
            _plot(whole, "Yield, %", trend, {"yield_percent": "less the trim"})
            _plot(width, "Width error, mm", trend, {"width_error_mm": "less Level 2's"})
            _plot(camber, "Camber, mm", trend, {"camber_mm": "to the left", "camber_size_mm": "either way"})
    if trend.outlined and trend.sizing_setups:
        caption = "What uneven width loses, by whether the sizing profile was the advised one."
        with page.chart(caption, columns=2, rows=1, height_in=2.8) as (sides, error):
            _plot(sides, "Side loss, kg", trend, {f"{group}_side_kg": label for group, label in GROUPS.items()})
            _plot(error, "Width prediction error, mm", trend, {"width_prediction_error_mm": "along the plate"})
            for plot in (sides, error):
                plot.set_ylim(bottom=0)


def _plot(plot: Any, title: str, trend: Trends, labels: dict[str, str], scale: float = 1) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    times = [datetime.fromtimestamp(at) for at in trend.times_at]
    for (name, label), colour, style in zip(labels.items(), (BLUE, GREY, GREY), (".-", ".-", "x"), strict=False):
        if np.isfinite(trend.means[name]):
            plot.plot(times, scale * np.array(trend.series[name]), style, color=colour, label=label, linewidth=1)
    plot.set_xlim(
        [datetime.fromtimestamp(at) for at in (trend.times_at[0] - trend.step_s, trend.times_at[-1] + trend.step_s)]
    )
    plot.xaxis.set_major_locator(AutoDateLocator(minticks=2, maxticks=6))  # type: ignore[no-untyped-call]
    short_dates = ConciseDateFormatter(plot.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
    plot.xaxis.set_major_formatter(short_dates)
    plot.set_title(title)
    if plot.get_legend_handles_labels()[0]:
        plot.legend(ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.14), handlelength=1.2, columnspacing=1)


def _key_figure(label: str, interval: Interval, form: str, unit: str) -> KeyFigure:
    span = f"{CONFIDENCE:.0%} interval: {interval.low:{form}} to {interval.high:{form}} {unit}"
    return KeyFigure(label, f"{interval.estimate:{form}} {unit}", span)


def _figure(value: float | None, form: str) -> str:
    return f"{value:{form}}" if value is not None and isfinite(value) else "-"


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M %Z}"
