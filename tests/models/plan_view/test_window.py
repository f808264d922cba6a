"""The posterior depends on what is known of the latest pieces, and not on how that came to be known."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest

from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.evidence import evidence_of
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.storage import packed, posterior_arrays
from platevision.models.plan_view.estimator.update import update
from platevision.models.plan_view.estimator.window import KEPT_PIECES, Sighted, Window


def stored(posterior):
    return packed(posterior_arrays(posterior))


def filtered_in_order(known):
    views = []
    for key, each in sorted(known.items()):
        (evidence,) = evidence_of([each.piece], Leftover(), Conventions())
        views += [(place, key, view) for place, view in zip(each[1:], evidence, strict=False)]
    posterior = Posterior()
    for *_, view in sorted(views, key=lambda view: view[:2]):
        posterior = update(posterior, view)
    return posterior


@pytest.mark.parametrize(("seed", "count"), [(0, 8), (1, 8), (2, 14), (3, 14), (4, 60)])
def test_order_of_arrival_repeats_and_take_backs_change_no_bit(history, seed, count):
    rng, known, arrivals = np.random.default_rng(seed), {}, []
    for number, piece in enumerate(history[100 * seed :][:count]):
        key, first = piece.piece_id, float(number - (rng.random() < 0.2))  # some places are shared
        whole = Sighted(piece, first, first + rng.integers(1, 5) + 0.5)
        roughed = Sighted(replace(piece, finished=None), first)
        others = [
            Sighted(replace(piece, intermediate=None), first),
            whole._replace(piece=replace(piece, intermediate=history[-1].intermediate)),
            whole._replace(piece=replace(piece, grade="mistyped")),
            whole._replace(first=first + 1.25, second=whole.second + 2),
        ]
        states = [[whole, whole, roughed, None, *others][each] for each in rng.integers(8, size=rng.integers(1, 4))]
        arrivals += zip(np.sort(number + rng.uniform(0, 6, len(states))), [key] * len(states), states, strict=True)
        known |= {key: states[-1]} if states[-1] else {}
    window = Window(Posterior(), -inf, Leftover(), {})
    for _, key, sighted in sorted(arrivals, key=lambda arrival: arrival[0]):
        window.put(key, sighted)
    reopened = Window(window.settled, window.settled_until, Leftover(), dict(reversed(window.pieces.items())))
    assert stored(window.posterior) == stored(reopened.posterior) == stored(filtered_in_order(known))


def test_old_pieces_are_settled_for_good_and_then_forgotten(history):
    known = {p.piece_id: Sighted(replace(p, finished=None), place) for place, p in enumerate(history[:130])}
    window = Window(Posterior(), -inf, Leftover(), {})
    for key, sighted in known.items():
        window.put(key, sighted)
    assert len(window.pieces) == KEPT_PIECES and window.settled.pieces > 30
    for key in list(known)[0:31:30]:
        window.put(key, None)
        window.put(key, known[key])
    assert stored(window.posterior) == stored(filtered_in_order(known))
