import numpy as np
import pytest

from platevision import Gauge
from platevision.simulator.frames import Renderer, mill_camera


@pytest.fixture(scope="session")
def renderer():
    return Renderer(mill_camera())


@pytest.fixture(scope="session")
def fine_renderer():
    return Renderer(mill_camera((2448, 2048)))


@pytest.fixture(scope="session")
def gauge(renderer):
    return Gauge(renderer.calibration)


@pytest.fixture
def rng():
    return np.random.default_rng(7)
