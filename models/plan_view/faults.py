"""Signs that advice cannot be trusted: the estimator's watch on its own results."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from platevision.core.pieces import Piece
from platevision.core.profiles import is_followed
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.evidence import EndsEvidence
from platevision.models.plan_view.estimator.posterior import Posterior, designs, profile_modes
from platevision.models.plan_view.estimator.prior import ECHO, FEEDS, FINISHING, FINISHING_WEIGHTS, GAINS
from platevision.models.plan_view.estimator.responses import Gain, profile_responses
from platevision.models.plan_view.shapes import MODES, mean_crop_mm

LEAST_GAIN = 0.25  # of what constant volume expects
SURE_SIGMAS = 2.5
MOST_UNEXPLAINED = 0.5  # three wild pieces in a row pass this
WATCHED_PIECES = 20
JUDGED_PIECES, HARMED_PIECES, HARM = 10, 7, 0.1  # so many of the latest advised ones cropped so much more


class Fault(NamedTuple):
    """While one stands, slabs keep the mill's own settings, but for a few small trials that can show it to be over."""

    name: Literal["settings_reversed", "settings_ineffective", "applied_echoed", "advice_harms", "pieces_unexplained"]
    problem: str


def find_fault(posterior: Posterior, latest: Sequence[EndsEvidence]) -> Fault | None:
    """The gravest fault, by the posterior and the latest pieces, oldest first."""
    if posterior.unexplained > MOST_UNEXPLAINED:
        return Fault("pieces_unexplained", "the latest pieces do not fit the model: check the cameras and the tracking")
    if not latest:
        return None
    # The gains of the average slab among the latest are known better than any one's, and do not jump with each batch.
    design = FEEDS[[GAINS[0, Gain.MAIN], ECHO]] * np.mean([each.factors for each in latest], axis=0)
    gain, echo = design @ posterior.mean
    gain_std, echo_std = np.sqrt(np.diag(design @ posterior.covariance @ design.T))
    effect = f"they do {gain:z.0%} +/- {SURE_SIGMAS * gain_std:.0%} of what constant volume expects"
    if gain + SURE_SIGMAS * gain_std < 0:
        return Fault("settings_reversed", f"the settings seem to have the wrong sign: {effect}")
    if gain + SURE_SIGMAS * gain_std < LEAST_GAIN:
        return Fault("settings_ineffective", f"the settings seem to have no effect: {effect}")
    advised = [each for each in latest if "broadsiding" in each.piece.sent]
    if advised and not _was_followed(advised[-1].piece) and echo - SURE_SIGMAS * echo_std > LEAST_GAIN:
        return Fault("applied_echoed", "Level 2 reports other settings as applied, but the plates show our advice")
    followed = [each for each in advised if _was_followed(each.piece)][-JUDGED_PIECES:]
    if (harmed := _count_harmed(followed, posterior)) >= HARMED_PIECES:
        problem = f"{harmed} of the last {len(followed)} advised pieces cropped more than they would have on the table"
        return Fault("advice_harms", problem)
    return None


def _was_followed(piece: Piece) -> bool:
    return is_followed(piece.sent["broadsiding"], piece.broadsiding)


def _count_harmed(followed: Sequence[EndsEvidence], posterior: Posterior) -> int:
    """Compare each piece as measured with the same piece, less what the advice is believed to have changed."""
    if len(followed) < HARMED_PIECES:
        return 0
    pieces = [each.piece for each in followed]
    batch = Batch.of(pieces)
    own = [each.piece.own.get("broadsiding", each.piece.broadsiding).as_array() for each in followed]
    coefficients = designs(posterior, pieces, np.array([each.factors for each in followed]))[0] @ posterior.mean
    responses = profile_responses(batch, np.stack([batch.settings, own], axis=1), posterior.conventions.addition)
    effects = profile_modes(coefficients[:, None], responses)
    finished = [each.modes - each.linear[:, FINISHING] @ posterior.mean[FINISHING_WEIGHTS] for each in followed]
    measured = np.reshape(finished, (-1, 2, MODES))
    return int(np.sum(mean_crop_mm(measured) > (1 + HARM) * mean_crop_mm(measured - effects[:, 0] + effects[:, 1])))
