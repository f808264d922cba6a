"""How much time the model is told has passed. Neither clock is sure, so the one that says longer is believed.

The steady clock stands still while a virtual machine is paused, and only guesses how long a reboot took. The time of
day can be wrong, and can be stepped either way.
"""

from platevision.core.records.setups import AdviceContext, IssuedSetup, Moment
from platevision.edge.control.setups import Conditions

LEAST_STEP_S = 60.0  # a smaller difference between the clocks is their drift


def next_context(previous: IssuedSetup | None, conditions: Conditions, now: Moment) -> AdviceContext:
    """The context of a slab that is announced now. `previous` is the set that was issued last, for any piece."""
    if previous is None:
        return AdviceContext(now.wall_s, calibrations=conditions.calibrations)
    before = previous.context
    step_s = (now.wall_s - before.issued_at) - (now.steady_s - previous.issued_s)
    step_s = step_s if abs(step_s) > LEAST_STEP_S else 0.0
    lag_s = max(before.lag_s - step_s, 0.0) if previous.model == conditions.model else 0.0
    return AdviceContext(now.wall_s, before.skipped_s + max(step_s, 0.0), lag_s, conditions.calibrations)
