"""Signs that advice cannot be trusted: the estimator's watch on its own results."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from platevision.core.pieces import Piece
from platevision.core.profiles import ProfiledPass, is_followed
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.evidence import ShapeEvidence
from platevision.models.plan_view.estimator.posterior import Posterior, designs, profile_modes
from platevision.models.plan_view.estimator.prior import ECHO, FINISHING, GAINS
from platevision.models.plan_view.estimator.responses import Gain, profile_responses
from platevision.models.plan_view.shapes import MODES, lanes_less_mean_mm, mean_loss_mm

LEAST_GAIN = 0.25  # of what constant volume expects
SURE_SIGMAS = 2.5
MOST_UNEXPLAINED = 0.5  # three wild pieces in a row pass this
WATCHED_PIECES = 20
JUDGED_PIECES, HARMED_PIECES, HARM = 10, 7, 0.1  # so many of the latest advised ones lost so much more

# By pass, what a problem calls the pieces' shapes, the settings and their harm.
_WORDS = {
    "sizing": ("pieces' widths", "sizing settings", "lost more at the sides"),
    "broadsiding": ("pieces", "settings", "cropped more"),
}


class Fault(NamedTuple):
    """While one stands, its pass keeps the mill's own settings, but for small trials that can show it to be over."""

    name: Literal["settings_reversed", "settings_ineffective", "applied_echoed", "advice_harms", "pieces_unexplained"]
    problem: str


def find_fault(posterior: Posterior, latest: Sequence[ShapeEvidence]) -> Fault | None:
    """The gravest fault, by the posterior and the latest pieces, oldest first."""
    profiled_pass = posterior.profiled_pass
    shapes, settings, harm = _WORDS[profiled_pass]
    if posterior.unexplained > MOST_UNEXPLAINED:
        return Fault(
            "pieces_unexplained", f"the latest {shapes} do not fit the model: check the cameras and the tracking"
        )
    if not latest:
        return None
    # The gains of the average slab among the latest are known better than any one's, and do not jump with each batch.
    design = posterior.prior.feeds[[GAINS[0, Gain.MAIN], ECHO]] * np.mean([each.factors for each in latest], axis=0)
    gain, echo = design @ posterior.mean
    gain_std, echo_std = np.sqrt(np.diag(design @ posterior.covariance @ design.T))
    effect = f"they do {gain:z.0%} +/- {SURE_SIGMAS * gain_std:.0%} of what constant volume expects"
    if gain + SURE_SIGMAS * gain_std < 0:
        return Fault("settings_reversed", f"the {settings} seem to have the wrong sign: {effect}")
    if gain + SURE_SIGMAS * gain_std < LEAST_GAIN:
        return Fault("settings_ineffective", f"the {settings} seem to have no effect: {effect}")
    advised = [each for each in latest if profiled_pass in each.piece.sent]
    if advised and not _was_followed(advised[-1].piece, profiled_pass) and echo - SURE_SIGMAS * echo_std > LEAST_GAIN:
        return Fault("applied_echoed", f"Level 2 reports other {settings} as applied, but the plates show our advice")
    followed = [each for each in advised if _was_followed(each.piece, profiled_pass)][-JUDGED_PIECES:]
    if (harmed := _count_harmed(followed, posterior)) >= HARMED_PIECES:
        problem = f"{harmed} of the last {len(followed)} advised pieces {harm} than they would have on the table"
        return Fault("advice_harms", problem)
    return None


def _was_followed(piece: Piece, profiled_pass: ProfiledPass) -> bool:
    return is_followed(piece.sent[profiled_pass], piece.profiles[profiled_pass])


def _count_harmed(followed: Sequence[ShapeEvidence], posterior: Posterior) -> int:
    """Compare each piece as measured with the same piece, less what the advice is believed to have changed."""
    if len(followed) < HARMED_PIECES:
        return 0
    pieces, profiled_pass = [each.piece for each in followed], posterior.profiled_pass
    batch = Batch.of(pieces, profiled_pass)
    own = [{**piece.profiles, **piece.own}[profiled_pass].as_array() for piece in pieces]
    coefficients = designs(posterior, pieces, np.array([each.factors for each in followed]))[0] @ posterior.mean
    responses = profile_responses(batch, np.stack([batch.settings, own], axis=1), posterior.conventions.addition)
    effects = profile_modes(coefficients[:, None], responses)
    finished = [
        each.modes - each.linear[:, FINISHING] @ posterior.mean[posterior.prior.finishing_weights] for each in followed
    ]
    measured = np.reshape(finished, (-1, 2, MODES))
    advised_mm, own_mm = (
        mean_loss_mm(lanes_less_mean_mm(modes, profiled_pass), profiled_pass)
        for modes in (measured, measured - effects[:, 0] + effects[:, 1])
    )
    return int(np.sum(advised_mm > (1 + HARM) * own_mm))
