"""The service's decisions on a real database, with a clock that the test turns by hand."""

from dataclasses import replace
from pathlib import Path

from platevision.core.contours import END_NAMES, irregular_area_mm2
from platevision.core.records.ends import Attribution, EndRecord, EndShape
from platevision.core.records.setups import Moment
from platevision.edge.advice.model_adviser import NO_BUNDLE, ModelAdviser
from platevision.edge.control.setups import Conditions
from platevision.edge.history.store import History
from platevision.edge.service.line import Line
from platevision.edge.service.recovery import open_controller
from platevision.models.bundles import load_bundle
from platevision.models.plan_view.details import KIND, Details
from platevision.models.plan_view.model import PlanViewModel
from platevision.simulator.level2 import sizing_order, slab_request
from platevision.simulator.rolling import ENDS_ONLY_LIMITS
from tests.service import plant


class Desk:
    """With a bundle or a loaded model, learning is off unless it is asked for. With None, it is the first day."""

    def __init__(self, folder, bundle, **conditions):
        self.folder, self.bundle, self.published, self.tracked = folder, bundle, [], []
        self.now = Moment(1000.0, 1.8e9)
        self.conditions = replace(Conditions("closed_loop", ENDS_ONLY_LIMITS, 300, learning=not bundle), **conditions)
        if isinstance(bundle, Path):
            bundle = PlanViewModel(replace(load_bundle(bundle, KIND, Details), trained_at_s=self.now.wall_s))
        self.use(bundle)
        self._open()

    def use(self, model):
        self.model = model
        self.change(model=model.bundle_id if model else NO_BUNDLE)

    def _open(self):
        self.history = History(self.folder)
        self.history.connection.execute("PRAGMA synchronous = OFF")  # no test here cuts the power
        controller = open_controller(self.history, self.folder, self.conditions.limits, self.model, lambda: None)
        self.adviser = ModelAdviser(controller, lambda: self.model)
        callbacks = (self._conditions_now, self.adviser, self.published.append, self.tracked.append)
        self.line = Line(self.history, *callbacks)
        self.line.restore()

    def _conditions_now(self):
        return replace(self.conditions, trusted_from_s=self.adviser.trusted_from_s)

    def restart(self, saving=True):
        if saving:
            self.adviser.controller.save()
        self.history.close()
        self._open()

    def step_clock(self, seconds):
        self.now = self.now._replace(wall_s=self.now.wall_s + seconds)

    def wait(self, seconds):
        self.now = Moment(self.now.steady_s + seconds, self.now.wall_s + seconds)

    def change(self, **conditions):
        self.conditions = replace(self.conditions, **conditions)

    def send(self, message):
        self.wait(0.01)
        return self.line.handle(message, self.now)

    def request(self, piece):
        return self.send(slab_request(piece.piece_id, piece.slab, piece.broadsiding))

    def size(self, order):
        """Go through the sizing pass as a mill in closed loop would. Returns its set, and the order as it is sized."""
        setup = self.send(sizing_order(order))
        if setup.apply:
            self.send(plant.acknowledgement(setup))
        self.send(plant.applied(order := order.with_profile("sizing", setup.settings), "sizing"))
        return setup, order

    def record(self, piece):
        return self.history.latest_named(piece.piece_id)

    def see(self, piece, stand, ends=END_NAMES, **pass_fields):
        """Report the last pass, and store the piece's ends as attributed. The tail brings its widths, if it has any."""
        event = plant.last_pass(piece, stand, **pass_fields)
        self.send(event)
        self.wait(5)
        records = []
        for end in ends:
            contour_mm = getattr(plant.ends_at(piece, stand), f"{end}_mm").round(2)
            area_mm2 = float(irregular_area_mm2(contour_mm, event.width_mm))
            shape = EndShape(event.thickness_mm, event.width_mm, contour_mm.tolist(), area_mm2, 1, 0.2, 0, (0, 0), ())
            verdict = Attribution("attributed", "", self.record(piece).id, stand, event.number, shape)
            seen = (*self.now, 2000, 9, self.conditions.calibrations.get(stand, ""), None)
            plate = plant.whole_plate(piece, stand) if end == "tail" else None
            records.append(EndRecord(next(self.history.end_ids), stand, end, *seen, verdict, plate=plate))
        assert self.line.take_ends(records, self.now)
        return records

    def roll(self, piece):
        self.request(piece)
        self.send(plant.applied(piece))
        self.see(piece, "roughing")
        self.see(piece, "finishing")

    def follow(self, order, rng, mill=plant.MILL):
        """Roll an order as a mill in closed loop would, up to the roughing camera. Returns its set and the piece."""
        setup = self.request(order)
        piece = mill.roll(order.with_profile("broadsiding", setup.settings), rng, camera_noise_mm=0.3)
        self.send(plant.applied(piece))
        self.see(piece, "roughing")
        return setup, piece
