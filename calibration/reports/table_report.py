"""The report of a table calibration."""

from typing import Any

import cv2
import numpy as np

from platevision.calibration.reports.drawing import MAX_LABELS, frame_axes, plot_residuals
from platevision.calibration.table import uncertainty
from platevision.calibration.table.grid import grid_lines
from platevision.calibration.table.result import GOOD_ERROR_MM, TableFit
from platevision.calibration.table.uncertainty import expected_error_mm, points_seen, rms, simulated_error_mm
from platevision.core.arrays import Array
from platevision.files.images import viewable
from platevision.reports.page import BLUE, GREY, ORANGE, KeyFigure, Page

PICTURE_PX = 1300
GRID_ON_PICTURE, ARROW = "#6fd0ff", "#ffe14d"
LABEL_BOX = {"facecolor": "#22282d", "alpha": 0.75, "linewidth": 0, "pad": 1.5}
BLUNDER_BOX = {**LABEL_BOX, "facecolor": ORANGE, "alpha": 1}


def table_figures(fit: TableFit) -> list[KeyFigure]:
    """The headline figures of a table calibration, for the report, the picker and the terminal."""
    aim = f"aim for under {GOOD_ERROR_MM:g} mm"
    return [
        KeyFigure("Points used", f"{fit.used.sum()} of {len(fit.used)}", f"spanning {fit.coverage:.0%} of the frame"),
        KeyFigure("Residual", f"{fit.rms_px:.2f} px", "RMS over those points"),
        *(
            KeyFigure(f"Error at z = {z:g}", f"{fit.view_error_mm(z):.2f} mm", f"expected RMS in the view; {aim}")
            for z in fit.levels_mm
        ),
    ]


def table_report(fit: TableFit, name: str, frame: Array | None, rng: np.random.Generator) -> str:
    """The HTML report of the calibration called `name`. `rng` drives its Monte Carlo check."""
    calibration, (width, height) = fit.calibration, fit.image_size
    made = f"{calibration.metadata['created']} · {width}x{height} px · from {fit.survey.source}"
    page = Page(f"Camera calibration: {name}", f"{made} · fingerprint {calibration.fingerprint}")
    page.key_figures(*table_figures(fit))
    for note in fit.blunders + fit.notes:
        page.warning(note)
    page.paragraph(f"{fit.pose_summary} Check that this is true of the mill: no fit can.")
    picture = None if frame is None else _small_picture(frame)
    _grid_over_frame(page, fit, picture)
    _top_view(page, fit, picture)
    _expected_error(page, fit, rng)
    _residuals(page, fit)
    return page.html()


def _small_picture(frame: Array) -> Array:
    scale = min(1.0, PICTURE_PX / max(frame.shape[:2]))
    return viewable(cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))[..., ::-1]


def _grid_over_frame(page: Page, fit: TableFit, picture: Array | None) -> None:
    page.heading("The grid over the frame")
    lines, step_mm = grid_lines(fit)
    caption = (
        f"A {step_mm:g} mm grid. Lines of constant x should run along the rollers, and of constant y along the guides. "
        "The arrow must point downstream, from the stand's entry side to its exit side, or head and tail are swapped."
    )
    colour = GREY if picture is None else GRID_ON_PICTURE
    with page.chart(caption, height_in=6.8) as (axes,):
        if picture is not None:
            axes.imshow(picture, extent=(-0.5, fit.image_size[0] - 0.5, fit.image_size[1] - 0.5, -0.5))
        for line in lines:
            axes.plot(*line.pixels.T, color=colour, linewidth=1.4 if line.label.endswith(" 0") else 0.6)
            axes.text(*line.label_px, line.label, size=7, color="white", ha="center", va="center", bbox=LABEL_BOX)
        _mark_points(axes, fit, fit.survey.pixels)
        foot, tip = fit.downstream_arrow_px
        axes.annotate("", tip, foot, arrowprops={"facecolor": ARROW, "edgecolor": LABEL_BOX["facecolor"]})
        axes.text(*(foot + tip) / 2, "downstream", color=ARROW, ha="center", va="center", bbox=LABEL_BOX, zorder=5)
        frame_axes(axes, fit.image_size)


def _top_view(page: Page, fit: TableFit, picture: Array | None) -> None:
    page.heading("Top view")
    z_mm = fit.levels_mm[0]
    view_mm = points_seen(fit.camera, fit.view_px, z_mm)
    (left, bottom, _), (right, top, _) = view_mm.min(axis=0), view_mm.max(axis=0)
    outline = cv2.convexHull((view_mm - view_mm[0])[:, :2].astype(np.float32)).reshape(-1, 2) + view_mm[0, :2]
    caption = "The table from above, downstream to the right. Rollers should be straight and parallel."
    with page.chart(caption, height_in=5.6) as (axes,):
        (border,) = axes.fill(*outline.T, facecolor="#f4f6f8", edgecolor=GREY, zorder=0)
        if picture is not None:
            x, y = np.meshgrid(np.linspace(left, right, 81), np.linspace(top, bottom, 81))
            pixels = fit.camera.pixels_from_table(np.c_[x.ravel(), y.ravel(), np.full(x.size, z_mm)])
            coarse = (pixels * picture.shape[1] / fit.image_size[0]).reshape(81, 81, 2).astype(np.float32)
            steps = np.linspace(0, 80, PICTURE_PX, dtype=np.float32)
            fine = cv2.remap(coarse, *np.meshgrid(steps, steps), cv2.INTER_LINEAR)
            above = cv2.remap(picture, fine[..., 0], fine[..., 1], cv2.INTER_LINEAR)
            axes.imshow(above, extent=(left, right, bottom, top)).set_clip_path(border)
        _mark_points(axes, fit, fit.survey.points_mm[:, :2] + fit.errors_mm * ~fit.used[:, None])
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xlabel="x (mm)", ylabel="y (mm)")
        axes.grid(picture is None)


def _mark_points(axes: Any, fit: TableFit, places: Array) -> None:
    style = {"markeredgecolor": "white", "zorder": 4}  # over the grid's labels, which would hide points
    axes.plot(*places[fit.used].T, "o", color=BLUE, markersize=6 if len(places) < MAX_LABELS else 3, **style)
    axes.plot(*places[~fit.used].T, "X", color=ORANGE, markersize=10, **style)
    for name, place in list(zip(fit.survey.names[~fit.used], places[~fit.used], strict=True))[:MAX_LABELS]:
        axes.annotate(name[:40], place, xytext=(8, 8), textcoords="offset points", color="white", bbox=BLUNDER_BOX)


def _expected_error(page: Page, fit: TableFit, rng: np.random.Generator) -> None:
    page.heading("Expected error")
    pixels, levels_mm = fit.view_px, fit.levels_mm
    points_mm = np.vstack([points_seen(fit.camera, pixels, z_mm) for z_mm in levels_mm])
    expected = expected_error_mm(fit.adjustment, points_mm).reshape(len(levels_mm), -1)
    simulated = simulated_error_mm(fit.adjustment, fit.image_size, points_mm, rng).reshape(len(levels_mm), -1)
    caption = "How far off a measured position is expected to be (RMS), across the frame. Dots are the surveyed points."
    with page.chart(caption, columns=len(levels_mm), height_in=3.7) as panels:
        for axes, z_mm, errors_mm in zip(panels, levels_mm, expected, strict=True):
            bands = axes.tricontourf(*pixels.T, errors_mm, levels=np.linspace(0, expected.max(), 11), cmap="YlOrBr")
            axes.plot(*fit.survey.pixels[fit.used].T, ".", color=BLUE, markersize=4)
            frame_axes(axes, fit.image_size, f"{z_mm:g} mm above the rollers")
        axes.figure.colorbar(bands, ax=panels, label="mm", format="%.2f", pad=0.02)
        axes.figure.set_layout_engine("compressed")
    page.table(
        ("Height (mm)", "Expected RMS (mm)", "Monte Carlo RMS (mm)", "Expected worst (mm)", "Monte Carlo worst (mm)"),
        [
            [f"{z_mm:g}", *(f"{mm:.2f}" for mm in (rms(linear), rms(trials), linear.max(), trials.max()))]
            for z_mm, linear, trials in zip(levels_mm, expected, simulated, strict=True)
        ],
    )
    if abs(np.log(rms(simulated) / rms(expected))) > np.log(1.3):
        page.warning("The Monte Carlo check disagrees with the map: go by the larger figure, and survey more points.")
    lens_uncertainty = "what is unknown of the lens"
    if fit.lens and fit.lens.covariance is None:
        lens_uncertainty = "a lens taken as exact, as its file states no uncertainty"
    page.paragraph(
        f"The map follows from {fit.adjustment.noise_px:.2f} px of noise on each point and from {lens_uncertainty}. "
        f"The Monte Carlo check simulates the survey {uncertainty.MONTE_CARLO_RUNS} times and fits each afresh. "
        "Neither can see a fault that all points share, such as a stretched tape: run platevision calibrate check."
    )


def _residuals(page: Page, fit: TableFit) -> None:
    page.heading("Residuals")
    errors_mm = fit.errors_mm[fit.used]
    caption = "The points that were used. Arrows that swirl or line up point to a fault of the lens or the survey."
    with page.chart(caption, columns=2, height_in=3.8) as (arrows, cloud):
        arrows.quiver(*fit.survey.points_mm[fit.used, :2].T, *errors_mm.T, color=BLUE, angles="xy", width=0.005)
        arrows.set(aspect="equal", title="Over the table, much enlarged", xlabel="x (mm)", ylabel="y (mm)")
        arrows.margins(0.12)
        plot_residuals(cloud, errors_mm, "mm", ("x", "y"))
    figures = np.c_[fit.survey.pixels, fit.survey.points_mm, fit.errors_px, np.hypot(*fit.errors_mm.T)]
    page.table(
        ("Point", "u", "v", "x (mm)", "y (mm)", "z (mm)", "Off (px)", "Off (mm)", "Used"),
        [
            [name, *(f"{value:.1f}" for value in row[:5]), f"{row[5]:.2f}", f"{row[6]:.2f}", "yes" if used else "no"]
            for name, row, used in zip(fit.survey.names, figures, fit.used, strict=True)
        ],
    )
