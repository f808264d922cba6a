"""A posterior as named arrays, for a bundle and for a controller's folder. The keys here are its schema."""

import io
import json
from collections.abc import Mapping

import numpy as np

from platevision.core.arrays import Array
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.prior import PRIORS


def posterior_arrays(posterior: Posterior) -> dict[str, Array]:
    """The arrays that `posterior_from` reads back to the last bit."""
    facts = {
        "scatter_variance": posterior.scatter_variance,
        "unexplained": posterior.unexplained,
        "suspicion": posterior.suspicion,
        "slots": posterior.slots,
        "pieces": posterior.pieces,
        "finished_pieces": posterior.finished_pieces,
        "time_s": posterior.time_s,
        "simulated": posterior.simulated,
        "trim_mm": posterior.conventions.trim_mm,
        "addition": posterior.conventions.addition,
        "pass": posterior.profiled_pass,
        "stated_pieces": posterior.stated_pieces,
        "usual_log_share": posterior.usual_log_share,
        "coupled_pieces": posterior.coupled_pieces,
        "usual_strength": posterior.usual_strength,
    }
    return {
        "mean": posterior.mean,
        "covariance": posterior.covariance,
        "ripple_variances": posterior.ripple_variances,
        "finishing_variances": posterior.finishing_variances,
        "lopsided_mm": posterior.lopsided_mm,
        "width_reach_mm": posterior.width_reach_mm,
        "facts": np.array(json.dumps(facts)),
    }


def posterior_from(arrays: Mapping[str, Array]) -> Posterior:
    """Raises KeyError or ValueError if the arrays are not a posterior's."""
    facts = json.loads(str(arrays["facts"]))
    return Posterior(
        mean=arrays["mean"].reshape(PRIORS[facts["pass"]].means.shape),
        covariance=arrays["covariance"],
        scatter_variance=facts["scatter_variance"],
        ripple_variances=arrays["ripple_variances"],
        finishing_variances=arrays["finishing_variances"],
        lopsided_mm=arrays["lopsided_mm"],
        unexplained=facts["unexplained"],
        suspicion=facts["suspicion"],
        slots=tuple((name, count) for name, count in facts["slots"]),
        pieces=facts["pieces"],
        finished_pieces=facts["finished_pieces"],
        time_s=facts["time_s"],
        simulated=facts["simulated"],
        conventions=Conventions(facts["trim_mm"], facts["addition"], facts["pass"]),
        stated_pieces=facts["stated_pieces"],
        usual_log_share=facts["usual_log_share"],
        coupled_pieces=facts["coupled_pieces"],
        usual_strength=facts["usual_strength"],
        width_reach_mm=arrays["width_reach_mm"],
    )


def packed(arrays: Mapping[str, Array]) -> bytes:
    """The content of an .npz file. The same arrays give the same bytes."""
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()


def unpacked(content: bytes) -> dict[str, Array]:
    """The arrays in the content of an .npz file."""
    with np.load(io.BytesIO(content)) as file:
        return dict(file)
