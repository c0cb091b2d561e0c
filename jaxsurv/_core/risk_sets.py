"""Sums over the rows at risk at a time, and over the times at which a row is at risk."""

from typing import NamedTuple

import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import constant, positions, xp
from jaxsurv._engine.ratios import corrected
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import permuted, place, take


class RiskSets(NamedTuple):
    """A timeline that knows where each row joins it. Arrays are in the timeline's order.

    Attributes:
        exits: With delayed entry, each row's place among all the exits and entries.
        joined: With delayed entry, the first row that leaves after each row has entered.
    """

    timeline: Timeline
    exits: Array | None
    joined: Array | None

    @classmethod
    def of(cls, cohort: Cohort) -> "RiskSets":
        timeline = Timeline.of(cohort)
        if (merged := timeline.merged) is None:
            return cls(timeline, None, None)
        n, places = len(timeline.rank), place(positions(merged), merged)
        left = sum_before((merged < n).astype(np.int32))
        return cls(timeline, places[:n], permuted(left, places[n:]))

    def remaining(self, weights: Array) -> Array:
        """The weight at risk once each row has left.

        With delayed entry it is a running sum of entries less exits, in which rounding would swamp
        a small risk set. So weights are split into whole quanta, which add up exactly, and a rest.
        """
        if self.exits is None or self.timeline.merged is None:
            return self.timeline.remaining(weights)
        exits = self.exits

        def running(x: Array) -> Array:
            return permuted(sum_before(x, inclusive=True), exits)

        signed = permuted(xp.concatenate([-weights, weights]), self.timeline.merged)
        quantum = xp.ldexp(np.ones((), weights.dtype), xp.frexp(constant(weights).sum())[1] - 29)
        whole = xp.round(constant(signed) / quantum)
        total = running(whole.astype(np.int32)) * quantum + running(signed - whole * quantum)
        some = running(xp.sign(constant(signed)).astype(np.int32)) > 0
        least = xp.where(weights > 0, constant(weights), np.inf).min()
        return xp.where(some, corrected(total, xp.maximum(total, least)), 0)

    def since_entry(self, steps: Array, until: Array | None = None) -> Array:
        """For each row, the sum of the steps from its entry up to its own, or to row `until`."""

        def between(steps: Array) -> Array:
            before = self.timeline.before(steps)
            total = before + steps if until is None else take(before + steps, until)
            return total if self.joined is None else total - take(before, self.joined)

        if self.joined is None:
            return between(steps)
        # Rounding must not leave something of a sum of nothing.
        return xp.where(between((steps != 0).astype(np.int32)) > 0, between(steps), 0)
