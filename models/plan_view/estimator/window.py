"""The posterior as a function of the latest pieces, so that one of them can still be corrected or taken back.

Each camera's view of a piece has its place in one order. Whatever the order in which they arrive, and however often,
the posterior is that of filtering them in that order. So a restart and a replay come to the same one.
"""

from math import inf, nextafter
from typing import NamedTuple

from platevision.core.pieces import Piece
from platevision.models.plan_view.estimator.evidence import Evidence, evidence_of
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.update import update

OPEN_VIEWS = 80  # at least this many of the latest can still change; older ones are settled for good
KEPT_PIECES = 100  # more than the open views can be of
# A posterior takes 0.4 MB. One is kept after every so many views and after each of the last few, to start again from.
VIEWS_A_CHECKPOINT, LATEST_CHECKPOINTS = 16, 4


class Sighted(NamedTuple):
    """A piece, and where its first and its second view stand in the order of all views."""

    piece: Piece
    first: float
    second: float = inf  # if both cameras saw it

    def places(self) -> tuple[float, float]:
        """Those of both views. One that has no place of its own follows the first at once."""
        return self.first, self.second if self.second < inf else nextafter(self.first, inf)


class Window:
    """`settled` is the posterior after all views up to the place `settled_until`. Those are never looked at again.

    It keeps only the pieces that show what its own pass did.
    """

    def __init__(
        self, settled: Posterior, settled_until: float, leftover: Leftover, pieces: dict[str, Sighted]
    ) -> None:
        self.settled, self.settled_until, self.leftover = settled, settled_until, leftover
        self.pieces = {key: each for key, each in pieces.items() if each.piece.shows(settled.profiled_pass)}
        self.evidence = {
            key: evidence_of([each.piece], leftover, settled.conventions)[0] for key, each in self.pieces.items()
        }
        self.revision = 0  # rises with each change
        self._filtered: list[tuple[float, Evidence]] = []
        self._checkpoints = {0: settled}  # by how many of the filtered views each has taken in
        self._filter()

    @property
    def posterior(self) -> Posterior:
        """After all views."""
        return self._checkpoints[len(self._filtered)]

    def put(self, key: str, sighted: Sighted | None) -> None:
        """Add a piece, replace what was known of it, or with None take it back."""
        if sighted and not sighted.piece.shows(self.settled.profiled_pass):
            sighted = None
        if self.pieces.pop(key, None) is None and sighted is None:
            return
        known, self.revision = self.evidence.pop(key, []), self.revision + 1
        if sighted:
            views = evidence_of([sighted.piece], self.leftover, self.settled.conventions)[0]
            # An unchanged view stays the same object, so that it is not filtered again.
            self.evidence[key] = [next((old for old in known if old.is_same(new)), new) for new in views]
            self.pieces[key] = sighted
        self._filter()

    def latest(self, count: int) -> list[str]:
        """The keys of the latest pieces, in rolling order."""
        return sorted(self.pieces, key=lambda key: (self.pieces[key].first, key))[-count:]

    def _filter(self) -> None:
        by_key = sorted(self.pieces.items())  # so that not even a tie is settled by the order of arrival
        # A piece that was set up under another meaning of the addition was rolled with another curve.
        by_key = [item for item in by_key if item[1].piece.addition in (None, self.settled.conventions.addition)]
        views = [view for key, each in by_key for view in zip(each.places(), self.evidence[key], strict=False)]
        views = sorted((view for view in views if view[0] > self.settled_until), key=lambda view: view[0])
        pairs = zip(views, self._filtered, strict=False)
        same = next((count for count, (new, old) in enumerate(pairs) if new[1] is not old[1]), len(views))
        checkpoints = {count: each for count, each in self._checkpoints.items() if count <= same}
        for count in range(max(checkpoints) + 1, len(views) + 1):
            checkpoints[count] = update(checkpoints[count - 1], views[count - 1][1])
            if (spent := count - LATEST_CHECKPOINTS) % VIEWS_A_CHECKPOINT:
                checkpoints.pop(spent, None)
        if (settling := (len(views) - OPEN_VIEWS) // VIEWS_A_CHECKPOINT * VIEWS_A_CHECKPOINT) > 0:
            self.settled, self.settled_until, views = checkpoints[settling], views[settling - 1][0], views[settling:]
            checkpoints = {count - settling: each for count, each in checkpoints.items() if count >= settling}
        self._filtered, self._checkpoints = views, checkpoints
        for key in self.pieces.keys() - set(self.latest(KEPT_PIECES)):
            del self.pieces[key], self.evidence[key]
