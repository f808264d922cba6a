"""A data folder as a service leaves it that has learned from nothing, and has not yet retrained its networks."""

import itertools
import time
from dataclasses import replace

import numpy as np

from platevision.core.messages import PieceLeft
from tests.service import plant
from tests.service.desk import Desk

PIECE_EVERY_S = 120


def roll_past(data_folder, count, calibration, as_rolled=lambda piece: piece):
    """Roll `count` slabs in closed loop through the real decisions, ending just now. Returns the true pieces.

    `as_rolled` may change each piece before the cameras see it.
    """
    calibrations = dict.fromkeys(("roughing", "finishing"), calibration.fingerprint)
    desk, rng, pieces = Desk(data_folder, None, calibrations=calibrations), np.random.default_rng(3), []
    desk.step_clock(time.time() - count * PIECE_EVERY_S - desk.now.wall_s)
    for order in itertools.islice(plant.MILL.schedule(rng, "H"), count):
        next_s = desk.now.steady_s + PIECE_EVERY_S
        order = replace(order, grade="", temperature_c=None)  # as the mill's messages carry neither
        piece = as_rolled(plant.MILL.roll(order.with_profile("broadsiding", desk.request(order).settings), rng))
        desk.send(plant.applied(piece))
        desk.see(piece, "roughing")
        desk.see(piece, "finishing")
        desk.send(PieceLeft(piece_id=piece.piece_id))
        desk.wait(next_s - desk.now.steady_s)
        pieces.append(piece)
    desk.adviser.controller.save()
    desk.history.close()
    return pieces
