"""Two things move an edge that is otherwise clean: a wall of another brightness behind it, and overexposure."""

from functools import cache

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.peaks import SAMPLES, Peaks, read_peaks
from platevision.edge.gauge.small_arrays import blurred_step, indices, median

WALL_BRIGHTNESS = np.exp(np.linspace(np.log(1 / 5), np.log(5), 65)[:45])[:, None]  # over the top's; 1 is among them
WALL_STEP = 0.25  # samples
OVEREXPOSURES = np.geomspace(1, 16, 33)
LENS_BLUR_PX = 0.85  # a focused lens and the pixel's own width
_NEARBY_WIDTHS = np.ones((1, 5), np.uint8)
_UNLIKELINESS = 5 * np.log(WALL_BRIGHTNESS[:, 0]) ** 2
_WALL_WIDTHS = np.arange(0, SAMPLES + 2, WALL_STEP)


def without_wall(peaks: Peaks, wall_samples: Array, blur: float, is_smeared: bool) -> Peaks:
    """Take out the pull of a wall that is `wall_samples` wide behind each edge, and too thin to show by itself.

    The calibration gives the wall's width. Its brightness is the one that best explains how lopsided the edges are.
    """
    columns = np.minimum(np.maximum(wall_samples / WALL_STEP + 0.5, 0), len(_WALL_WIDTHS) - 1).astype(int)
    telling = indices((columns > 0) & (columns < len(_WALL_WIDTHS) - 1) & (peaks.noisiness < np.inf))
    if len(telling) < 6:
        return peaks
    telling = telling[:: 1 + len(telling) // 40]
    offsets, lopsidedness, shoulders = _wall_effects(blur)
    tolerance = peaks.noisiness[telling] + 0.02
    misses = ((lopsidedness[:, columns[telling]] - peaks.lopsidedness[telling]) / tolerance) ** 2
    # A dark wall and a bright one can be equally lopsided, but only the dark one broadens the edge. So does motion.
    if not is_smeared and np.count_nonzero(bare := (columns == 0) & (peaks.noisiness < np.inf)) >= 5:
        broadening = peaks.shoulder[telling] - median(peaks.shoulder[bare])
        misses += ((shoulders[:, columns[telling]] - shoulders[:, :1] - broadening) / tolerance) ** 2
    best = (4 * np.log1p(misses / 4).sum(axis=1) + _UNLIKELINESS).argmin()
    # Where a large pull changes fast with the wall's width, the peak may have gone to the top or to the foot.
    nearby = cv2.dilate(np.abs(offsets[best])[None], _NEARBY_WIDTHS)[0]
    return peaks._replace(
        unsure_by=0.5 * np.maximum(nearby[columns] - 0.25, 0),
        offset=peaks.offset - offsets[best][columns],
        lopsidedness=peaks.lopsidedness - lopsidedness[best][columns],
        shoulder=peaks.shoulder - shoulders[best][columns] + shoulders[best, 0],
    )


def overexposure(levels: Array, lopsidedness: float, spacing_px: float) -> tuple[float, float]:
    """How many times too bright the saturated edges in `levels` are, and how far that has moved them out, in px.

    Clipping cuts the top off a blurred step, so what is left is wider than the steel and sharper than the lens
    allows. The sharpness tells by how much. For edges that are clipped and yet soft, the answer is infinity.
    """
    near, far = levels[:, SAMPLES + 3 : SAMPLES + 6].mean(axis=1), levels[:, SAMPLES + 8 : SAMPLES + 11].mean(axis=1)
    if np.ptp(levels[:, SAMPLES + 5 :]) == 0:
        return 1.0, 0.0  # no noise at all: a drawing, which had no lens
    table = near[:, None] + (far - near)[:, None] / 5 * np.arange(-10, 0)  # its glow rises towards the steel
    across = levels[:, SAMPLES - 6 : SAMPLES + 4]
    shares = (across - table) / np.maximum(across[:, :1] - table, 1)
    softness_px = float(np.median((shares * (1 - shares)).sum(axis=1))) * spacing_px
    softnesses_px, shifts_px = _clipping_effects()
    times, shift_px = (float(np.interp(-softness_px, -softnesses_px, each)) for each in (OVEREXPOSURES, shifts_px))
    return np.inf if times < 1.1 and lopsidedness < -0.06 else times, shift_px


@cache
def _clipping_effects() -> tuple[Array, Array]:
    """The softness and the shift of an edge at each overexposure."""
    step_px = 0.05
    places_px = np.arange(-8, 8 + step_px / 2, step_px)
    interpolation = np.clip(1 - np.abs(places_px), 0, 1) * step_px
    edges = np.minimum(OVEREXPOSURES[:, None] * blurred_step(-places_px / LENS_BLUR_PX), 1)
    shares = np.array([np.convolve(edge, interpolation, "same")[40:-40] for edge in edges])
    return (shares * (1 - shares)).sum(axis=1) * step_px, (shares.sum(axis=1) - shares.shape[1] / 2) * step_px


@cache
def _wall_effects(blur: float) -> Array:
    """The offset, lopsidedness and shoulder that `read_peaks` gives an edge at 0, for each kind of wall."""
    samples, brightness = np.arange(-SAMPLES, SAMPLES + 1), WALL_BRIGHTNESS[..., None]
    true_blur = 0.82 * blur  # it is measured between whole samples, which overstates it
    foot, top = blurred_step(-samples / true_blur), blurred_step(-(samples + _WALL_WIDTHS[:, None]) / true_blur)
    levels = brightness * foot + (1 - brightness) * top
    peaks = read_peaks(levels.reshape(-1, len(samples)).astype(np.float32), blur, noise=0.0, least_steel=0.0)
    offsets = np.where(peaks.noisiness < np.inf, peaks.offset, 0)
    return np.reshape([offsets, peaks.lopsidedness, peaks.shoulder], (3, *levels.shape[:2]))
