"""The camera without its lens's distortion: quick, and enough for directions, rough places and widths of side faces."""

from functools import lru_cache

import cv2
import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.edge.gauge.picture import as_complex, as_pairs


class Perspective:
    """How a plate of one thickness looks to one camera."""

    def __init__(self, calibration: Calibration, thickness_mm: float) -> None:
        projection = calibration.camera_matrix @ np.c_[calibration.camera_from_table, calibration.tvec_mm]
        x_axis, y_axis, z_axis, origin = projection.T
        self._table_from_top = np.linalg.inv(np.c_[x_axis, y_axis, origin + thickness_mm * z_axis])
        self._foot_from_top = np.c_[x_axis, y_axis, origin] @ self._table_from_top
        towards_x = complex(*(x_axis[:2] - x_axis[2] * calibration.camera_matrix[:2, 2]))
        self.downstream = towards_x / abs(towards_x)  # the table's +x, in the middle of the frame

    def on_table(self, points: Array) -> Array:
        """Where points (n,) on the top face lie in the table frame, as x + iy in mm."""
        return _transformed(points, self._table_from_top)

    def faces_px(self, points: Array, normals: Array) -> Array:
        """How wide the side face looks at each point of a silhouette; 0 where it faces away."""
        return np.asarray(np.maximum(((_transformed(points, self._foot_from_top) - points) * normals.conj()).real, 0))


perspective_of = lru_cache(maxsize=16)(Perspective)


def _transformed(points: Array, homography: Array) -> Array:
    return as_complex(cv2.perspectiveTransform(as_pairs(points)[None], homography))
