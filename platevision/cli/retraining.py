"""The process in which the service retrains its networks. It stands here because `edge` may import no training code.

It only reads the history and writes a candidate bundle. At its priority it could hold a lock for ever, and it may be
killed at any moment; so the promotion itself is left to the service.
"""

import os
import time
from typing import IO

from platevision.core.errors import InputError
from platevision.edge.advice.promotion import CANDIDATE_FOLDER, RetrainingJob, RetrainingResult
from platevision.edge.capture import pipes

ABANDONED_AFTER_S = 3600.0  # a younger hidden folder may be a bundle that someone is activating
MOST_PIECES = 3000  # the latest; more gain little, and take memory that the cameras need


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Do the one job that the service sends."""
    give_way()
    try:
        result = retrain(pipes.read(requests))
    except InputError as error:
        result = RetrainingResult(None, str(error), has_failed=True)
    pipes.write(replies, result)


def give_way() -> None:
    """Have this process run only while nothing else wants the processor."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # it leaves the others idle, for the service to wake on


def retrain(job: RetrainingJob) -> RetrainingResult:
    """Train a candidate on the latest pieces, and judge it against the active model."""
    import shutil

    from platevision.edge.history import database, reading
    from platevision.models.plan_view.model import PlanViewModel
    from platevision.models.plan_view.training.challenge import challenge
    from platevision.models.plan_view.training.history import LEAST_PIECES
    from platevision.models.plan_view.training.train import train

    with database.opened(job.data_folder) as connection:
        listed = reading.list_learnable(connection, reading.latest_learnable_period(connection, MOST_PIECES))
        # Under another meaning of the addition, the stand may have rolled another curve.
        pieces = [
            each
            for each in reading.each_listed(connection, listed)
            if each.addition in (None, job.limits["broadsiding"].addition)
        ]
    if sum(not piece.calibration_replaced for piece in pieces) < LEAST_PIECES:
        return RetrainingResult(
            None, "too few pieces have been measured with the present calibrations and meaning of G_b"
        )
    shelf = job.data_folder / database.BUNDLES_FOLDER
    for hidden in shelf.glob(".*"):  # the last candidate, and whatever a kill has left half written
        if CANDIDATE_FOLDER in hidden.name or time.time() - hidden.stat().st_mtime > ABANDONED_AFTER_S:
            shutil.rmtree(hidden, ignore_errors=True)
    source, folder = "the service's history", shelf / CANDIDATE_FOLDER
    summary = train(pieces, job.limits, folder, source=source, by_service=True)
    wins, reason = challenge(
        PlanViewModel.load(folder), PlanViewModel.load(job.active) if job.active else None, summary
    )
    return RetrainingResult(folder if wins else None, reason)
