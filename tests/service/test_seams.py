"""What the service's parts allow, beyond what the configuration and the mill's messages ask of them."""

from dataclasses import replace

import pytest

from platevision.core.profiles import ThicknessProfile
from platevision.core.records.setups import Advice


class FixedAdviser:
    def __init__(self, height_mm):
        self.height_mm, self.observed = height_mm, []

    def observe(self, record):
        self.observed.append(record)

    def advise(self, slab, limits, steady_s, context):
        return Advice(replace(slab.broadsiding, height_mm=self.height_mm), "fixed")

    def forecast(self, piece):
        return None


@pytest.mark.parametrize(("height_mm", "code"), [(4.5, "recommended"), (45.0, "out_of_limits")])
def test_any_adviser_can_advise_and_none_gets_past_the_limits(desk, piece, height_mm, code):
    desk.line.adviser = adviser = FixedAdviser(height_mm)
    setup = desk.request(piece)
    assert (setup.code, setup.height_mm == height_mm) == (code, code == "recommended")
    assert adviser.observed == [desk.record(piece)]


def test_a_piece_keeps_a_profile_for_each_pass(desk, piece):
    desk.roll(piece)
    before, sizing = desk.record(piece), ThicknessProfile(80, 300, -2.5, 0)
    setup = replace(before.broadsiding.setup, sequence=2)
    desk.history.save([before.with_profile("sizing", own=sizing, setup=setup, applied=sizing)])
    desk.restart()
    assert desk.record(piece).broadsiding == before.broadsiding
    assert desk.record(piece).as_piece().profiles == {"broadsiding": piece.broadsiding, "sizing": sizing}
    passes = desk.history.connection.execute("SELECT sequence, profiled_pass FROM setups").fetchall()
    assert passes == [(1, "broadsiding"), (2, "sizing")]
