from dataclasses import replace

import numpy as np
import pytest

from platevision.simulator.frames import Renderer, mill_camera
from platevision.simulator.passages import random_passage

CAMERA = mill_camera((816, 682))
LANES = np.linspace(-1, 1, 101)


def passage_of(kind, seed=0, **plate_changes):
    """Of a plate that is three views long, with a tongue and a fishtail."""
    passage = random_passage(kind, np.random.default_rng(seed))
    ends = {"head_mm": 300 * (1 - LANES**2), "tail_mm": 200 * LANES**2}
    sizes = {"length_mm": 10_000.0, "thickness_mm": 20.0, "width_mm": 2400.0, "camber_mm": 12.0, "neck_mm": 0.0}
    return replace(passage, plate=replace(passage.plate, **ends | sizes | plate_changes), frame_s=0.1)


@pytest.fixture(scope="session")
def renderer():
    return Renderer(CAMERA)


@pytest.fixture
def rng():
    return np.random.default_rng(7)
