"""Sums over the rows at risk at a time, and over the times at which a row is at risk."""

from typing import NamedTuple

import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import namespace, on_host
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import place, take


class RiskSets(NamedTuple):
    """A timeline that knows where each row joins it. Arrays are in the timeline's order.

    Attributes:
        joined: With delayed entry, the first row that leaves after each row has entered.
    """

    timeline: Timeline
    joined: Array | None

    @classmethod
    def of(cls, cohort: Cohort) -> "RiskSets":
        timeline = Timeline.of(cohort)
        if timeline.merged is None:
            return cls(timeline, None)
        n = len(timeline.rank)
        exits = sum_before((timeline.merged < n).astype(np.int32))
        return cls(timeline, place(exits, timeline.merged)[n:])

    def remaining(self, weights: Array) -> Array:
        """The weight at risk once each row has left."""
        if self.joined is None or not on_host(weights):
            return self.timeline.remaining(weights)

        def signed(x: Array) -> Array:
            return np.cumsum(np.bincount(self.joined, x, len(x)) - x)  # type: ignore[arg-type,return-value]

        return namespace(weights).where(signed(weights > 0) > 0, signed(weights).clip(0), 0)

    def since_entry(self, steps: Array, until: Array | None = None) -> Array:
        """For each row, the sum of the steps from its entry up to its own, or to row `until`."""

        def between(steps: Array) -> Array:
            before = self.timeline.before(steps)
            total = before + steps if until is None else take(before + steps, until)
            return total if self.joined is None else total - take(before, self.joined)

        if self.joined is None:
            return between(steps)
        # Rounding must not leave something of a sum of nothing.
        xp = namespace(steps)
        return xp.where(between((steps != 0).astype(np.int32)) > 0, between(steps), 0)
