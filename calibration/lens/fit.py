"""Fits a lens to photos of a board, and checks that they determine it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from platevision.calibration.file_format import UNDISTORT_CRITERIA, creation_time, lens_problem
from platevision.calibration.lens.boards import MIN_CORNERS, Board, Corners
from platevision.calibration.lens.distortion import DistortionModel
from platevision.calibration.lens.model import Lens
from platevision.calibration.lens.photos import MIN_PHOTOS, Photo, too_few_views
from platevision.calibration.lens.solution import TOO_SIMILAR, LensSolution, rms_length, solve
from platevision.calibration.readout import shared_readout, with_readout
from platevision.core.arrays import Array
from platevision.core.errors import InputError

FOLDS = 5
MIN_TILT_DEG = 12.0  # of the most tilted board
MIN_TILT_SPREAD_DEG = 4.0
GOOD_FOCAL_STD, MAX_FOCAL_STD = 0.01, 0.07  # standard deviation over focal length
GOOD_RMS_PX, MAX_RMS_PX = 0.3, 1.5
GOOD_COVERAGE = 0.7
COVERAGE_CELLS = 20
OUTLIER_PHOTO = (3.0, 0.4)  # times the median photo's error, and at least this many px
OUTLIER_CORNER = (4.0, 0.5)  # times the median error of its photo's corners, and at least this many px
MIN_GAIN = 0.03  # of the held-out error, for a further model; a needless k3 swings wildly where no board has been
WIDE_VIEW_DEG, MAX_VIEW_DEG = 55.0, 150.0  # across the frame's longer side


@dataclass(frozen=True, eq=False)
class LensFit:
    """A fitted lens, with its photos and its figures of quality."""

    lens: Lens
    photos: list[Photo]
    residuals_px: list[Array]  # (n, 2) for each used photo
    held_out_px: float
    coverage: float  # the share of the frame that some board has covered
    focal_relative_std: float  # standard deviation over focal length

    @property
    def notes(self) -> list[str]:
        """Warnings for the user, each with its remedy."""
        notes = []
        if self.held_out_px > 2 * GOOD_RMS_PX:
            notes.append(
                f"The error is well over the {GOOD_RMS_PX:g} px to aim for. Use a stiffer board, more light and a "
                "shorter exposure, and save the photos as PNG."
            )
        if self.coverage < GOOD_COVERAGE:
            notes.append(
                f"The board covered only {self.coverage:.0%} of the frame; elsewhere the distortion is a guess. "
                "Add photos with the board at the edges and corners."
            )
        if self.focal_relative_std > GOOD_FOCAL_STD:
            notes.append(
                f"The focal length is known only to {self.focal_relative_std:.1%}. "
                "Add photos with the board tilted by 30 to 45 degrees in different directions."
            )
        return notes


def fit_lens(photos: list[Photo], image_size: tuple[int, int], board: Board) -> LensFit:
    """Calibrate a lens by Zhang's method, with outliers dropped and the error cross-validated over photos.

    Raises InputError if the photos are too few or too similar, or if no real lens fits them.
    """
    readout = shared_readout({photo.name: photo.readout for photo in photos if not photo.left_out})
    rough = _rough_solution(_usable_views(photos), image_size)
    photos = _without_outliers(photos, image_size, rough)
    views = _usable_views(photos)
    coverage = _coverage(views, image_size)
    solution = _select_model(views, image_size, coverage, _view_deg(rough, image_size) > WIDE_VIEW_DEG)
    _require_reliable(solution, image_size)
    residuals, held_out = solution.residuals_px, _held_out_residuals(solution, image_size)
    scores = zip(map(rms_length, residuals), map(rms_length, held_out), strict=True)
    photos = [photo if photo.left_out else _scored(photo, *next(scores)) for photo in photos]
    held_out_px = rms_length(np.vstack(held_out))
    metadata = {
        "created": creation_time(),
        "quality": {"held_out_px": round(held_out_px, 4), "coverage": round(coverage, 3)},
        "inputs": {"board": board.options, "photos": [_stored_photo(photo) for photo in photos]},
    }
    optics = image_size, solution.camera_matrix, solution.dist_coeffs
    lens = Lens(*optics, round(solution.rms_px, 4), solution.covariance, with_readout(metadata, readout))
    return LensFit(lens, photos, residuals, held_out_px, coverage, solution.focal_relative_std)


def _rough_solution(views: list[Corners], image_size: tuple[int, int]) -> LensSolution:
    """A first fit, with all distortion terms, to find outliers by. With fewer, corners at the edge would seem off."""
    solutions = (solve(views, image_size, DistortionModel(is_wide, fits_k3=True)) for is_wide in (False, True))
    best = min(solutions, key=lambda solution: solution.high_error_px)
    if _view_deg(best, image_size) > MAX_VIEW_DEG and best.focal_relative_std <= MAX_FOCAL_STD:
        raise InputError(
            f"these photos are from a fisheye lens, which sees more than {MAX_VIEW_DEG:g} degrees across and is too "
            "wide to measure with. Fit a longer lens, or give the camera a smaller region"
        )
    return best


def _view_deg(solution: LensSolution, image_size: tuple[int, int]) -> float:
    """The angle of view across the middle of the frame, along its longer side."""
    edges_px = np.array(image_size) / 2 + np.outer([-0.5, 0.5], np.eye(2)[np.argmax(image_size)] * image_size)
    optics = solution.camera_matrix, solution.dist_coeffs
    slopes = cv2.undistortPoints(edges_px[:, None], *optics, criteria=UNDISTORT_CRITERIA).reshape(2, 2)
    return float(np.degrees(np.arctan(np.hypot(*slopes.T))).sum())


def _select_model(views: list[Corners], image_size: tuple[int, int], coverage: float, is_wide: bool) -> LensSolution:
    """Choose the simplest model that predicts unseen photos about as well as any, among those that do not fold over."""
    models = [DistortionModel(wide, fits_k3=False) for wide in ((False, True) if is_wide else (False,))]
    solutions = [solve(views, image_size, model) for model in models]
    if not any(each.focal_relative_std <= GOOD_FOCAL_STD for each in solutions):
        # Weak views cannot tell fx from fy, but industrial sensors have square pixels.
        solutions = [solve(views, image_size, replace(model, square_pixels=True)) for model in models]
    else:
        supported = (model for model in models if model.is_wide or coverage >= GOOD_COVERAGE)
        solutions += [solve(views, image_size, replace(model, fits_k3=True)) for model in supported]
    usable = [each for each in solutions if not lens_problem(image_size, each.camera_matrix, each.dist_coeffs)]
    errors_px = {each: rms_length(np.vstack(_held_out_residuals(each, image_size))) for each in usable or solutions}
    limit_px = min(errors_px.values()) / (1 - MIN_GAIN)
    return next(each for each, error_px in errors_px.items() if not error_px > limit_px)


def _usable_views(photos: list[Photo]) -> list[Corners]:
    views = [photo.corners for photo in photos if not photo.left_out]
    if len(views) < MIN_PHOTOS:
        raise too_few_views(photos)
    return views


def _without_outliers(photos: list[Photo], image_size: tuple[int, int], solution: LensSolution) -> list[Photo]:
    """Drop stray corners, then bad photos, worst first: either can make good ones look bad."""
    while True:
        residuals = {photo: solution.project(photo.corners)[0] for photo in photos if not photo.left_out}
        changes = {photo: fewer for photo in residuals if (fewer := _drop_outlier_corners(photo, residuals[photo]))}
        errors_px = {photo: rms_length(each) for photo, each in residuals.items()}
        median_px = float(np.median(list(errors_px.values())))
        limit_px = max(OUTLIER_PHOTO[0] * median_px, OUTLIER_PHOTO[1], max(errors_px.values()) / 2)
        for photo, error_px in errors_px.items():
            if error_px > limit_px and photo not in changes:
                why = f"an outlier: {error_px:.2f} px off where {median_px:.2f} is usual; blurred, or the board bent?"
                changes[photo] = replace(photo, left_out=why)
        if not changes:
            return photos
        photos = [changes.get(photo, photo) for photo in photos]
        solution = solve(_usable_views(photos), image_size, solution.model)


def _drop_outlier_corners(photo: Photo, residuals_px: Array) -> Photo | None:
    errors_px = np.hypot(*residuals_px.T)
    fits = errors_px <= max(OUTLIER_CORNER[0] * np.median(errors_px), OUTLIER_CORNER[1], errors_px.max() / 2)
    if fits.all() or fits.sum() < MIN_CORNERS:
        return None
    dropped = photo.dropped_corners + int((~fits).sum())
    return replace(photo, corners=photo.corners.subset(fits), dropped_corners=dropped)


def _held_out_residuals(solution: LensSolution, image_size: tuple[int, int]) -> list[Array]:
    """Cross-validate: each view's residuals, (n, 2), under the same model fitted without that view's fold."""
    views = solution.views
    solutions = [
        solve([view for index, view in enumerate(views) if index % FOLDS != fold], image_size, solution.model)
        for fold in range(min(FOLDS, len(views)))
    ]
    return [solutions[index % FOLDS].project(view)[0] for index, view in enumerate(views)]


def _require_reliable(solution: LensSolution, image_size: tuple[int, int]) -> None:
    if not solution.rms_px <= MAX_RMS_PX:
        raise InputError(
            f"no one lens fits these photos: {solution.rms_px:.1f} px RMS, where under 0.5 is usual; "
            "is the board flat and sharp, and did focus and zoom stay locked?"
        )
    normals = np.array([cv2.Rodrigues(solution.pose(view)[0])[0][:, 2] for view in solution.views])
    least_cosines = [abs(normals @ normals.T).min(), abs(normals[:, 2]).min()]
    spread_deg, tilt_deg = np.degrees(np.arccos(np.clip(least_cosines, 0, 1)))
    if spread_deg < MIN_TILT_SPREAD_DEG or tilt_deg < MIN_TILT_DEG or not solution.focal_relative_std <= MAX_FOCAL_STD:
        raise InputError(TOO_SIMILAR)
    if problem := lens_problem(image_size, solution.camera_matrix, solution.dist_coeffs):
        raise InputError(f"these photos give no usable lens: {problem}")


def _coverage(views: list[Corners], image_size: tuple[int, int]) -> float:
    covered = np.zeros((COVERAGE_CELLS, COVERAGE_CELLS), np.uint8)
    for view in views:
        cells = (view.pixels / image_size * COVERAGE_CELLS).astype(np.int32)
        cv2.fillConvexPoly(covered, cv2.convexHull(cells), 1)
    return float(covered.mean())


def _scored(photo: Photo, rms_px: float, held_out_px: float) -> Photo:
    return replace(photo, rms_px=rms_px, held_out_px=held_out_px)


def _stored_photo(photo: Photo) -> dict[str, str]:
    """A photo's entry under `inputs` in the lens file."""
    if photo.left_out:
        return {"name": photo.name, "left_out": photo.left_out}
    # As one string, which loads many times faster than thousands of YAML numbers.
    corners = np.c_[photo.corners.pixels, photo.corners.board_mm[:, :2]]
    return {"name": photo.name, "u_v_x_y": " ".join(f"{u:.2f},{v:.2f},{x:g},{y:g}" for u, v, x, y in corners)}
