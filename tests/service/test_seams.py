"""What the service's parts allow, beyond what the configuration and the mill's messages ask of them."""

from dataclasses import replace

import pytest

from platevision.core.records.setups import Advice


class FixedAdviser:
    def __init__(self, height_mm):
        self.height_mm, self.observed = height_mm, []

    def observe(self, record):
        self.observed.append(record)

    def advise(self, slab, profiled_pass, limits, steady_s, context):
        return Advice(replace(slab.broadsiding, height_mm=self.height_mm), "fixed")

    def forecast(self, piece):
        return None


@pytest.mark.parametrize(("height_mm", "code"), [(4.5, "recommended"), (45.0, "out_of_limits")])
def test_any_adviser_can_advise_and_none_gets_past_the_limits(desk, piece, height_mm, code):
    desk.line.adviser = adviser = FixedAdviser(height_mm)
    setup = desk.request(piece)
    assert (setup.code, setup.height_mm == height_mm) == (code, code == "recommended")
    assert adviser.observed == [desk.record(piece)]
