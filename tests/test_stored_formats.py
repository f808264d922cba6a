"""Files written in each format version still open. They are simulated, and are never written again: add a folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from platevision import Calibration, Gauge
from platevision.core.contours import symmetric
from platevision.edge.history.reading import learnable_pieces
from platevision.edge.history.sightings import read_edges
from platevision.models.plan_view.model import PlanViewModel


@pytest.fixture
def version1(tmp_path):
    return shutil.copytree(Path(__file__).with_name("stored") / "version1", tmp_path / "version1")


def test_the_history_and_the_bundle_that_predicted_it(version1):
    pieces = learnable_pieces(version1 / "history.sqlite")
    assert [piece.finished.head_mm.max() for piece in pieces] == [109.38, 67.78, 208.97, 66.22]
    for piece, prediction in zip(pieces, PlanViewModel.load(version1 / "bundle").predict(pieces), strict=True):
        assert np.abs(prediction.head.contour_mm - symmetric(piece.finished.head_mm)).mean() < 1.5


def test_the_calibration_and_an_ends_edges(version1):
    calibration = Calibration.load(version1 / "camera.yaml")
    assert calibration.position_mm == pytest.approx([2201.76, -302.28, 8999.32], abs=0.01)
    piece = learnable_pieces(version1 / "history.sqlite")[0]
    end = read_edges(version1 / "edges.npz", calibration.image_size).measure(Gauge(calibration), piece.mid_thickness_mm)
    assert np.abs(end.contour_mm - piece.intermediate.head_mm).mean() < 0.5
