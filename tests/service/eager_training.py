"""The retraining process at an ordinary priority. At its own, other tests could keep it from ever finishing."""

from functools import partial
from unittest.mock import patch

from platevision.cli import retraining
from platevision.models.plan_view.training import train


def shortened():
    """Fewer steps, and no report."""
    return patch.object(train, "train", partial(train.train, quick=True, report=False))


def serve(requests, replies):
    with patch.object(retraining, "give_way"), shortened():
        retraining.serve(requests, replies)
