"""The Controller's watch on its own results: each fault is raised, protects the mill, and clears when it is mended."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from platevision.core.pieces import Ends
from platevision.models.plan_view.estimator.evidence import evidence_of
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.faults import find_fault
from platevision.simulator.rolling import RollingMill
from tests.models.plan_view.shifts import MILL, Shift

REVERSED, DEAF = RollingMill(response_drift=-1), RollingMill(response_drift=0)


def jagged(piece):
    rng = np.random.default_rng(int(piece.time_s))
    return replace(piece, intermediate=Ends(*rng.uniform(0, 120, (2, 101))))


def roll_until(shift, fault, most, mill=MILL, **how):
    for _ in range(most):
        shift.roll(1, mill, late=None, **how)
        if shift.faults[-1] == fault:
            return
    pytest.fail(f"no {fault} in {most} slabs, but {set(shift.faults[-most:])}")


@pytest.mark.parametrize(
    ("fault", "is_new", "most", "mill", "how"),
    [
        ("settings_reversed", True, 50, REVERSED, {}),
        ("settings_reversed", False, 100, REVERSED, {}),
        ("settings_ineffective", True, 150, DEAF, {}),
        ("applied_echoed", True, 70, MILL, {"echoed": True}),
        ("applied_echoed", False, 10, MILL, {"echoed": True}),
        ("pieces_unexplained", False, 6, MILL, {"spoil": jagged}),
    ],
)
def test_a_fault_is_raised_protects_the_mill_and_clears(first_shift, fault, is_new, most, mill, how):
    shift = Shift() if is_new else copy.deepcopy(first_shift)
    roll_until(shift, fault, most, mill, **how)
    problem, rows = shift.controller.fault.problem, shift.roll(12, mill, late=None, **how)
    assert shift.advice[rows][0]["reason"] == problem or shift.advice[rows][0]["exploring"]
    while_it_stood = [advice for advice, stood in zip(shift.advice[rows], shift.faults[-13:], strict=False) if stood]
    assert all(each["declined"] or each["exploring"] for each in while_it_stood)
    assert len(while_it_stood) > 8 or mill is DEAF  # that one is sure only slowly, and no setting can harm its mill
    assert shift.crop_ratios(rows, mill).mean() < 1.05

    roll_until(shift, None, 60)
    shift.roll(15, late=None)
    assert shift.crop_ratios(shift.roll(10, late=None)).mean() < 0.95 and not shift.faults[-1]


@pytest.mark.parametrize(
    ("is_new", "mill", "how"),
    [
        (True, MILL, {"obeyed": False}),
        (False, MILL, {"obeyed": False}),
        (True, RollingMill(response_drift=0.5), {}),
        (False, RollingMill(tongue_drift=0.75), {}),
    ],
    ids=["ignored from the start", "ignored later", "half the effect", "a roll change"],
)
def test_no_fault_is_raised_where_there_is_none(first_shift, is_new, mill, how):
    shift = Shift() if is_new else copy.deepcopy(first_shift)
    shift.roll(45, mill, late=None, **how)
    assert not any(shift.faults)


def test_advice_that_keeps_cropping_more_than_the_table_is_a_fault_until_it_stops(model, new_pieces):
    rng, slab = np.random.default_rng(0), new_pieces[0]
    good = model.recommend([slab])[0].settings
    bad = replace(slab.broadsiding, height_mm=slab.broadsiding.height_mm - 2.5)

    def fault_after(*sets, was_sent=True):
        pieces = [MILL.roll(slab.with_profile("broadsiding", each), rng, 0.3) for each in sets]
        pieces = [
            replace(p, own=slab.profiles, sent={"broadsiding": p.broadsiding if was_sent else good}) for p in pieces
        ]
        return find_fault(model.posterior, [views[0] for views in evidence_of(pieces, Leftover(), model.conventions)])

    fault = fault_after(*[bad] * 10)
    assert fault.name == "advice_harms" and "of the last 10 advised pieces cropped more" in fault.problem
    assert not fault_after(*[bad] * 10, was_sent=False)  # the operators' own settings
    assert not fault_after(*[good, bad] * 5)
    assert not fault_after(*[bad] * 10, *[good] * 5)
