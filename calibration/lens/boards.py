"""Calibration boards, and finding their corners in a photo."""

import re
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError

SIDE_RANGE = (3, 30)
SQUARE_RANGE_MM = (2.0, 2000.0)
MARKER_SHARE = 0.7  # of a square, unless stated
MIN_CORNERS = 8
SEARCH_SIDE_PX = 1300  # a chessboard is first looked for at this size, for speed
DICTIONARY_FAMILIES = ("DICT_4X4_1000", "DICT_5X5_1000", "DICT_6X6_1000", "DICT_7X7_1000", "DICT_ARUCO_ORIGINAL")
_REFINE_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3)


@dataclass(frozen=True, eq=False)
class Corners:
    """The corners of a calibration board that were found in one photo."""

    pixels: Array  # (n, 2)
    board_mm: Array  # (n, 3): where each lies on the board, with z = 0

    def __len__(self) -> int:
        return len(self.pixels)

    def subset(self, chosen: Array) -> Self:
        """The corners that the mask (n,) selects."""
        return replace(self, pixels=self.pixels[chosen], board_mm=self.board_mm[chosen])


NO_CORNERS = Corners(np.empty((0, 2)), np.empty((0, 3)))


@dataclass(frozen=True)
class Board:
    """A chessboard or a ChArUco board. As in OpenCV, the first is counted in inner corners, the second in squares."""

    kind: str
    columns: int
    rows: int
    square_mm: float
    marker_mm: float
    dictionary: str

    @classmethod
    def parse(cls, text: str, square_mm: float, marker_mm: float | None = None, dictionary: str = "6X6_250") -> Self:
        """Build a board from command-line options, such as "charuco:11x8". Raises InputError if they are impossible."""
        match = re.fullmatch(r"(chessboard|charuco):(\d{1,4})x(\d{1,4})", text.strip().lower())
        if not match:
            raise InputError(f"--board {text}: expected chessboard:9x6 (inner corners) or charuco:11x8 (squares)")
        marker_mm = round(MARKER_SHARE * square_mm, 3) if marker_mm is None else marker_mm
        dictionary = "DICT_" + dictionary.upper().removeprefix("DICT_")
        board = cls(match[1], int(match[2]), int(match[3]), square_mm, marker_mm, dictionary)
        board._validate()
        return board

    def _validate(self) -> None:
        if not all(SIDE_RANGE[0] <= side <= SIDE_RANGE[1] for side in (self.columns, self.rows)):
            raise InputError(f"--board {self}: each side must be from {SIDE_RANGE[0]} to {SIDE_RANGE[1]}")
        if not SQUARE_RANGE_MM[0] <= self.square_mm <= SQUARE_RANGE_MM[1]:
            raise InputError(f"--square {self.square_mm:g}: give a square's side in millimetres, not metres")
        if not 0.3 <= self.marker_mm / self.square_mm <= 0.9:
            raise InputError(f"--marker {self.marker_mm:g}: a marker's side, in mm, is 30% to 90% of a square's")
        if not hasattr(cv2.aruco, self.dictionary):
            raise InputError(f"--dictionary {self.dictionary}: OpenCV has none of that name; try DICT_6X6_250")
        if self.kind == "charuco" and len(self.markers().bytesList) < self.columns * self.rows // 2:
            raise InputError(f"--dictionary {self.dictionary}: has too few markers for {self}")

    def __str__(self) -> str:
        return f"{self.kind}:{self.columns}x{self.rows}"

    @property
    def options(self) -> str:
        """The command-line options that describe this board."""
        markers = f" --marker {self.marker_mm:g} --dictionary {self.dictionary}" if self.kind == "charuco" else ""
        return f"--board {self} --square {self.square_mm:g}{markers}"

    @property
    def squares(self) -> tuple[int, int]:
        """The number of squares across and down, for either kind of board."""
        return (self.columns, self.rows) if self.kind == "charuco" else (self.columns + 1, self.rows + 1)

    def markers(self) -> cv2.aruco.Dictionary:
        """OpenCV's dictionary of this board's ArUco markers."""
        return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, self.dictionary))

    def charuco(self) -> cv2.aruco.CharucoBoard:
        """This board as OpenCV's CharucoBoard, in mm."""
        return cv2.aruco.CharucoBoard(self.squares, self.square_mm, self.marker_mm, self.markers())

    def find(self, photo: Array) -> Corners:
        """Find the board's corners in a grey or BGR photo, to a fraction of a pixel. Part of the board may be hidden.

        Raises InputError if it is not found; the message says why, without naming the photo.
        """
        grey = photo if photo.ndim == 2 else cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)
        white = max(float(np.percentile(grey[::4, ::4], 99.9)), 1.0)
        stretched = cv2.convertScaleAbs(grey, alpha=255 / white)
        corners = self._charuco_corners(stretched) if self.kind == "charuco" else self._chessboard_corners(stretched)
        if len(corners) < MIN_CORNERS:
            raise InputError(self._why_not_found(stretched))
        if np.linalg.matrix_rank(corners.board_mm - corners.board_mm[0]) < 2:
            raise InputError("only one row of corners is in sight")
        return self._refined(corners, grey)

    def _charuco_corners(self, grey: Array) -> Corners:
        # Before OpenCV 4.6, boards with an even number of rows began with a white square. Many are still sold.
        for legacy in (False, True) if self.rows % 2 == 0 else (False,):
            board = self.charuco()
            board.setLegacyPattern(legacy)
            pixels, ids, _, _ = cv2.aruco.CharucoDetector(board).detectBoard(grey)
            if ids is not None and len(ids) >= MIN_CORNERS:
                return Corners(pixels.reshape(-1, 2), np.asarray(board.getChessboardCorners())[ids.ravel().astype(int)])
        return NO_CORNERS

    def _chessboard_corners(self, grey: Array) -> Corners:
        """The whole board, or else the largest whole block of squares: for a lens, any block serves."""
        for scale in sorted({min(1.0, side / max(grey.shape)) for side in (SEARCH_SIDE_PX, 2 * SEARCH_SIDE_PX)}):
            small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for least in ((self.columns, self.rows), (4, 3)):
                found, pixels, layout = cv2.findChessboardCornersSBWithMeta(small, least, cv2.CALIB_CB_LARGER)
                if found:
                    rows, columns = np.indices(layout.shape).reshape(2, -1) * self.square_mm
                    return Corners((pixels.reshape(-1, 2) + 0.5) / scale - 0.5, np.c_[columns, rows, 0 * rows])
        return NO_CORNERS

    def _refined(self, corners: Corners, grey: Array) -> Corners:
        gaps_px = np.linalg.norm(corners.pixels[:, None] - corners.pixels, axis=2)
        square_px = np.median(np.sort(gaps_px, axis=1)[:, 1])
        # The window must keep clear of the markers, and of the next corner.
        clear = (1 - self.marker_mm / self.square_mm) / 2 if self.kind == "charuco" else 0.3
        half = int(np.clip(0.8 * clear * square_px, 2, 15))
        start = corners.pixels.astype(np.float32)
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8)
        pixels = cv2.cornerSubPix(smooth, start, (half, half), (-1, -1), _REFINE_CRITERIA)
        return Corners(pixels.reshape(-1, 2).astype(float), corners.board_mm.astype(float))

    def _why_not_found(self, grey: Array) -> str:
        if self.kind == "chessboard":
            return "no chessboard found; it must be sharp, evenly lit, and show at least 5 x 4 squares"
        if len(self._charuco_corners(cv2.flip(grey, 1))):
            return "the photo is mirrored; turn off the camera's ReverseX or ReverseY"
        if len(replace(self, columns=self.rows, rows=self.columns)._charuco_corners(grey)):
            return f"the board is charuco:{self.rows}x{self.columns}, not {self}"
        for family in DICTIONARY_FAMILIES:
            if len(replace(self, dictionary=family)._charuco_corners(grey)):
                return f"the markers are of another dictionary; give --dictionary {family}"
        markers = len(cv2.aruco.ArucoDetector(self.markers()).detectMarkers(grey)[0])
        if markers:
            return f"{markers} markers but under {MIN_CORNERS} corners found; is it {self}, counted in squares?"
        return "no ChArUco board found; it must be sharp, with squares at least 30 px wide"
