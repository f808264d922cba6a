"""A data folder as a service leaves it that has learned from nothing, and has not yet retrained its networks."""

import itertools
import time
from dataclasses import replace

import numpy as np

from platevision.core.messages import PieceLeft
from platevision.simulator.rolling import EXAMPLE_LIMITS
from tests.faults.mill import TwoStandMill
from tests.service import plant
from tests.service.desk import Desk

PIECE_EVERY_S = 120


def roll_past(
    data_folder, count, calibration, as_rolled=lambda piece: piece, cameras=TwoStandMill.CAMERAS, mill=plant.MILL
):
    """Roll `count` slabs in closed loop through the real decisions, ending just now. Returns the true pieces.

    `as_rolled` may change each piece before the cameras see it. `cameras` gives each one's stands, by its name.
    """
    calibrations = dict.fromkeys(cameras, calibration.fingerprint)
    desk, rng, pieces = Desk(data_folder, None, calibrations=calibrations), np.random.default_rng(3), []
    if mill.has_sizing:
        desk.change(limits=EXAMPLE_LIMITS)
    _name_cameras(desk, cameras, calibration.fingerprint)
    desk.step_clock(time.time() - count * PIECE_EVERY_S - desk.now.wall_s)
    for order in itertools.islice(mill.schedule(rng, "H"), count):
        next_s = desk.now.steady_s + PIECE_EVERY_S
        order = replace(order, grade="", temperature_c=None)  # as `slab` carries neither
        if mill.has_sizing:
            _, order = desk.size(order)
        piece = as_rolled(mill.roll(order.with_profile("broadsiding", desk.request(order).settings), rng))
        desk.send(plant.applied(piece))
        desk.see(piece, "roughing")
        desk.see(piece, "finishing")
        desk.send(PieceLeft(piece_id=piece.piece_id))
        desk.wait(next_s - desk.now.steady_s)
        pieces.append(piece)
    desk.adviser.controller.save()
    desk.history.close()
    return pieces


def _name_cameras(desk, cameras, fingerprint):
    """A desk names each camera after a stand, and a service learns only from the cameras that it has."""
    take_ends, names = desk.line.take_ends, {stand: name for name, stands in cameras.items() for stand in stands}
    desk.line.take_ends = lambda ends, now: take_ends(
        [replace(end, camera=names[end.attribution.stand], calibration=fingerprint) for end in ends], now
    )
