"""The report of a lens calibration."""

import cv2
import numpy as np

from platevision.calibration.lens.fit import GOOD_COVERAGE, GOOD_FOCAL_STD, GOOD_RMS_PX, LensFit
from platevision.calibration.lens.model import Lens
from platevision.calibration.reports.drawing import frame_axes, plot_residuals
from platevision.reports.page import BLUE, KeyFigure, Page

TERMS = ("fx (px)", "fy (px)", "cx (px)", "cy (px)", "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
PHOTO_HEADER = ("Photo", "Used", "RMS (px)", "Held out (px)", "Remark")


def photo_rows(fit: LensFit) -> list[list[str]]:
    """A row of text for each photo, under PHOTO_HEADER."""
    return [
        [photo.name, "no", "", "", photo.remark]
        if photo.left_out
        else [photo.name, "yes", f"{photo.rms_px:.2f}", f"{photo.held_out_px:.2f}", photo.remark]
        for photo in fit.photos
    ]


def lens_figures(fit: LensFit) -> list[KeyFigure]:
    """The headline figures of a lens calibration, for the report and the terminal."""
    used = f"{len(fit.residuals_px)} of {len(fit.photos)} photos used"
    focal_px = fit.lens.camera_matrix[0, 0]
    return [
        KeyFigure("RMS error", f"{fit.lens.rms_px:.3f} px", f"{used}; aim for under {GOOD_RMS_PX:g} px"),
        KeyFigure("Held-out error", f"{fit.held_out_px:.3f} px", "on unseen photos; aim for near the RMS error"),
        KeyFigure("Frame covered", f"{fit.coverage:.0%}", f"by some board; aim for over {GOOD_COVERAGE:.0%}"),
        KeyFigure(
            "Focal length",
            f"{focal_px:.1f} px",
            f"give or take {fit.focal_relative_std:.2%}; aim for under {GOOD_FOCAL_STD:.0%}",
        ),
    ]


def lens_report(fit: LensFit, name: str) -> str:
    """The HTML report of the lens file called `name`."""
    lens, size = fit.lens, fit.lens.image_size
    made = f"{lens.metadata['created']} · {size[0]}x{size[1]} px · {lens.metadata['inputs']['board']}"
    page = Page(f"Lens calibration: {name}", made)
    page.key_figures(*lens_figures(fit))
    for note in fit.notes:
        page.warning(note)
    if left_out := [f"{photo.name}: {photo.left_out}" for photo in fit.photos if photo.left_out]:
        page.heading("Photos that were left out")
        page.bullets(left_out)
    page.heading("Coverage and residuals")
    caption = "Boards should reach every edge and corner. Residuals should form one round cloud."
    with page.chart(caption, columns=2, height_in=3.8) as (covered, cloud):
        frame_axes(covered, size, "Where the boards were")
        for pixels in (photo.corners.pixels for photo in fit.photos if not photo.left_out):
            covered.fill(*cv2.convexHull(pixels.astype(np.float32)).reshape(-1, 2).T, color=BLUE, alpha=0.1)
            covered.plot(*pixels.T, ".", color=BLUE, markersize=2)
        plot_residuals(cloud, np.vstack(fit.residuals_px), "px", ("u", "v"))
    page.heading("The lens")
    _draw_distortion(page, lens)
    if lens.covariance is not None:
        terms = zip(TERMS, lens.intrinsics, np.sqrt(np.diag(lens.covariance)), strict=False)
        rows = [[term, f"{value:.6g}", f"{std:.2g}" if std else ""] for term, value, std in terms]
        page.table(("Term", "Value", "Standard deviation"), rows)
    page.heading("Photos")
    page.table(PHOTO_HEADER, photo_rows(fit))
    return page.html()


def _draw_distortion(page: Page, lens: Lens) -> None:
    u, v = np.meshgrid(*(np.linspace(0, side, 40) for side in lens.image_size))
    rays = np.c_[u.ravel(), v.ravel(), np.ones(u.size)] @ np.linalg.inv(lens.camera_matrix).T
    bent = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), lens.camera_matrix, lens.dist_coeffs)[0]
    moves_px = np.hypot(*(bent.reshape(-1, 2) - np.c_[u.ravel(), v.ravel()]).T).reshape(u.shape)
    with page.chart("How far the lens moves each part of the picture. This is corrected.", height_in=3.6) as (axes,):
        frame_axes(axes, lens.image_size, "Distortion")
        axes.figure.colorbar(axes.contourf(u, v, moves_px, levels=10, cmap="Blues"), label="px", pad=0.02)
        axes.figure.set_layout_engine("compressed")
