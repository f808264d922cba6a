"""The next step that `platevision check` names, on histories that the service's own line has written."""

import time
from contextlib import closing
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest

from platevision.core import messages as m
from platevision.core.records.setups import Moment
from platevision.edge.history.store import History
from platevision.edge.service import checks
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.controls import Controls
from platevision.edge.service.readiness.outlook import outlook
from platevision.simulator.level2 import slab_order
from platevision.simulator.rolling import EXAMPLE_LIMITS
from tests.service import plant
from tests.service.desk import Desk

CAMERA = {"calibration": "camera.yaml", "timeout_s": 60}


class Mill(Desk):
    """A first day, with a camera for each of these stands."""

    def __init__(self, folder, stands=m.STANDS, mode="shadow"):
        self.stands, self.rng, self.root = stands, np.random.default_rng(3), folder
        self.configure(mode=mode)
        super().__init__(folder / "data", None, mode=mode, calibrations=dict.fromkeys(stands, plant.CAMERA.fingerprint))
        self.now = Moment(1000.0, time.time() - 86_400)
        self.history.connection.executemany("INSERT INTO cameras VALUES (?, ?)", self.conditions.calibrations.items())

    def configure(self, **keys):
        cameras = {stand: CAMERA | {"feed": stand} for stand in self.stands}
        self.config = ServiceConfig.load(plant.write_config(self.root, cameras=cameras, **keys))

    def roll_many(self, count, mill=plant.MILL, without=(), **order):
        for _ in range(count):
            slab = mill.order(self.rng, f"P{self.history.next_id('pieces')}")
            if "sizing" in slab.profiles and "sizing" not in without:
                _, slab = self.size(slab)
            setup = self.send(slab_order(slab, **order))
            if setup.valid:
                self.send(m.Acknowledge(piece_id=slab.piece_id, sequence=setup.sequence))
            piece = mill.roll(slab.with_profile("broadsiding", setup.settings), self.rng, camera_noise_mm=0.3)
            if "widths" in without:
                piece = replace(piece, mid_widths_mm=None, widths_mm=None)
            if "applied" not in without:
                self.send(plant.applied(piece))
            for stand in self.stands:
                self.send(plant.last_pass(piece, stand, number=1, last=False))
                self.see(piece, stand, ["head"] if stand in without else ["head", "tail"])
            self.send(m.PieceLeft(piece_id=piece.piece_id))
            self.wait(120)
        self.adviser.controller.save()

    def lines(self, has_example_limits=False):
        return list(outlook(self.config, list(checks.check(self.config, files_only=True)), has_example_limits))

    def step(self, **options):
        return self.lines(**options)[-1].removeprefix("Next step: ")


class OneProduct:
    """With no spread of sizes, the fewest plates that the hold-out accepts show the saving clearly."""

    roll = plant.MILL.roll

    def order(self, _, piece_id):
        return plant.MILL.order(np.random.default_rng(1), piece_id)


@pytest.fixture
def open_mill(tmp_path):
    mills = []
    yield lambda **options: mills.append(Mill(tmp_path, **options)) or mills[-1]
    for mill in mills:
        mill.history.close()


def test_from_the_first_message_to_closed_loop(open_mill, piece):
    mill = open_mill()
    assert mill.step().startswith("connect Level 2")
    mill.roll(piece)
    assert mill.lines()[1:3] == [
        "  needed: pass (roughing, before the last), pass (finishing, before the last), left",
        "  needed to take advice: acknowledge",
    ]
    assert mill.step().startswith("have Level 2 report each piece in full")
    mill.roll_many(4, grade="S355", mill_edge=False, ordered_length_mm=6000.0)
    assert mill.step().startswith("roll in shadow mode") and mill.step().endswith("so far 5.")
    optional = mill.lines()[-2]
    assert "ordered_width_mm" in optional and "grade" not in optional and "ordered_length_mm" not in optional
    mill.roll_many(15)
    assert mill.step(has_example_limits=True).startswith("put your mill's own limits")
    assert mill.step().startswith("switch to advisory mode")
    mill.configure(mode="advisory")
    mill.change(mode="advisory")
    assert mill.step().startswith("have the operators take the advice")
    mill.change(hold_out_share=1 / 3)
    mill.line.draw = cycle([0.0, 0.9, 0.9]).__next__
    mill.roll_many(54, OneProduct())
    assert mill.step().startswith("set hold_out_share")
    mill.configure(mode="advisory", hold_out_share=1 / 3)
    assert mill.step().startswith("keep rolling with the advice until the hold-out shows a saving. Too few plates")
    mill.roll_many(6, OneProduct())
    mill.roll_many(6, without=["applied"], route="straight")
    assert mill.step().startswith("ready for closed loop")
    (mill.folder / "learned.npz").unlink()
    assert mill.step().startswith("start the service, so that it learns again")
    mill.roll_many(5, without=["applied"])
    assert mill.step().endswith(
        "5 of the last 5 pieces could not be learned from. Most often, Level 2 sent no applied."
    )
    mill.roll_many(5, without=["finishing"])
    assert mill.step().startswith("find out why the finishing camera missed an end of 5 of the last 5 pieces")
    replace(plant.CAMERA, tvec_mm=plant.CAMERA.tvec_mm * 1.01).save(mill.root / "camera.yaml")
    assert mill.step().startswith("restart the service")
    (mill.root / "camera.yaml").unlink()
    assert mill.step().startswith("calibrate the camera: finishing, roughing")


def test_a_mill_that_rolls_the_wrong_sign_is_told_so(open_mill):
    class Reversed:
        order = plant.MILL.order

        def roll(self, order, rng, **options):
            sent = order.broadsiding
            rolled = replace(sent, height_mm=-sent.height_mm, addition_mm=-sent.addition_mm)
            piece = plant.MILL.roll(order.with_profile("broadsiding", rolled), rng, **options)
            return piece.with_profile("broadsiding", sent)

    mill = open_mill(mode="advisory")
    while not mill.adviser.controller.fault:
        assert mill.history.next_id("pieces") < 30
        mill.roll_many(1, Reversed())
    assert mill.step().startswith(f"mend a fault: {mill.adviser.controller.fault.problem}")


def test_a_finishing_camera_alone_needs_no_roughing_pass_and_straight_pieces_no_applied(open_mill):
    mill = open_mill(stands=["finishing"])
    mill.roll_many(6, without=["applied"], route="straight")
    assert mill.lines()[1] == "  needed: applied"
    assert mill.step() == "roll in shadow mode until 20 broadsided pieces have been learned from; so far 0."
    mill.roll_many(2)
    assert mill.step().endswith("so far 2.")


def test_with_sizing_limits_each_step_is_needed_for_sizing_too(open_mill):
    mill = open_mill()
    mill.configure(mill_limits=EXAMPLE_LIMITS)
    mill.change(limits=EXAMPLE_LIMITS)
    mill.roll_many(1, plant.SIZING_MILL, without=["sizing"])
    assert mill.lines()[1:3] == [
        "  needed: sizing_order, sizing_applied",
        "  needed to take advice: sizing_acknowledge, acknowledge",
    ]
    mill.roll_many(5, plant.SIZING_MILL, without=["widths"])
    assert mill.step().endswith("could not be learned from for sizing. Most often, no camera measured the whole plate.")
    mill.roll_many(14, plant.SIZING_MILL)
    assert mill.step().endswith("20 broadsided pieces have been learned from for sizing; so far 14.")


def test_an_old_history_is_no_evidence(open_mill):
    mill = open_mill()
    mill.step_clock(-31 * 86_400)
    mill.roll_many(1)
    assert mill.step().startswith("connect Level 2")


@pytest.mark.parametrize(("in_file", "chosen"), [("shadow", "advisory"), ("advisory", "shadow")])
def test_the_lack_of_a_model_is_judged_by_the_mode_that_an_operator_chose(tmp_path, in_file, chosen):
    cameras = {"roughing": CAMERA | {"feed": "roughing"}}
    config = ServiceConfig.load(plant.write_config(tmp_path, cameras=cameras, mode=in_file, learning=False))
    with closing(History(config.data_folder)) as history:
        Controls(config, history, simulated_mill=False).set_mode(chosen, "pulpit")
    (model,) = (finding for finding in checks.check(config, files_only=True) if finding.subject == "model")
    assert model.ok == (chosen == "shadow")
