"""Rows in the order in which they leave, and sums over those still at risk."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.runs import Runs
from jaxsurv._engine.scaled import Scaled, covering_sum, sum_after
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import grouped, indices, lookup, permuted, place, take


def with_entries(cohort: Cohort) -> Array:
    """Keys that order the n exits and then the n entries in time, an exit before a tied entry."""
    assert cohort.entry is not None
    return xp.concatenate([2 * cohort.rank + 1, 2 * cohort.entry])


class Timeline(NamedTuple):
    """A cohort sorted by stratum and time. Methods take and return arrays in that order.

    Attributes:
        order: None if the rows are in it already.
        merged: With delayed entry, the order of all exits and entries.
    """

    order: Array | None
    rank: Array
    event: Array
    stratum: Array | None
    merged: Array | None

    @classmethod
    def of(cls, cohort: Cohort) -> "Timeline":
        order = grouped(cohort.by_time.order, cohort.stratum)
        stratum = None if cohort.stratum is None else take(cohort.stratum, order)
        merged = None
        if cohort.entry is not None:
            keys = take(with_entries(cohort), xp.concatenate([order, order + len(order)]))
            merged = grouped(grouped(None, keys), None if stratum is None else xp.tile(stratum, 2))
        rank = cohort.by_time.start if stratum is None else take(cohort.rank, order)
        event = take(cohort.event, order)
        return cls(
            None if cohort.is_sorted and stratum is None else order, rank, event, stratum, merged
        )

    def sort(self, values: Array) -> Array:
        return values if self.order is None else permuted(values, self.order)

    def unsort(self, values: Array) -> Array:
        return values if self.order is None else place(values, self.order)

    def ties(self) -> Runs:
        """Runs of events at one time, and of censorings at one time."""
        return Runs.of(self.stratum, self.rank)

    def before(self, values: Array) -> Array:
        """Sums over the stratum's rows that left earlier."""
        return sum_before(values, self.stratum)

    def at_cuts(self, values: Array, cuts: Array) -> Array:
        """(n, H) each row's own value, or past a cut that of its stratum's last row before it."""
        within = self.rank[:, None] < cuts[None]
        if self.stratum is None:
            return xp.where(within, values[:, None], lookup(xp.pad(values, (1, 0)), cuts)[None])
        ends = xp.append(self.stratum[1:] != self.stratum[:-1], True)[:, None]
        last = within & (ends | ~xp.roll(within, -1, 0))
        return xp.where(within, values[:, None], self.before(xp.where(last, values[:, None], 0)))

    def remaining_scaled(self, terms: Scaled) -> Scaled:
        """Sums over the rows at risk once each row has left."""
        if self.merged is None:
            return sum_after(terms, self.stratum)
        n = len(self.rank)
        position = place(indices(2 * n), self.merged)
        partner = take(jnp.roll(position, n), self.merged)
        ends = Scaled(*(permuted(jnp.tile(x, 2), self.merged) for x in terms))
        return Scaled(*(permuted(x, position[:n]) for x in covering_sum(ends, partner)))

    def remaining(self, weights: Array) -> Array:
        """The weight at risk once each row has left."""
        if self.merged is None:
            return sum_before(weights, self.stratum, reverse=True)
        return self.remaining_scaled(Scaled(jnp.zeros_like(weights), weights)).factor

    def log_steps(
        self, weights: Array, leaving: Array, remaining: Array | None = None
    ) -> tuple[Array, Array]:
        """The factors of a Kaplan-Meier curve of `leaving`, one row at a time.

        The factors of tied rows telescope, so ties need no treatment. Give `remaining` if it is
        at hand.

        Returns:
            The factors' logarithms, and the rows that take the curve to zero. Those get a
            logarithm of 0, which keeps what follows them finite.
        """
        remaining = self.remaining(weights) if remaining is None else remaining
        some = remaining > 0
        steps = -xp.log1p(xp.where(leaving & some, weights, 0) / xp.where(some, remaining, 1))
        return steps, leaving & ~some & (weights > 0)

    def cut_short(self, weights: Array) -> Array:
        """The rows that end their stratum's follow-up by being censored."""
        live = weights > 0
        later = sum_before(live.astype(np.int32), self.stratum, reverse=True)
        return live & ~self.event & (later == 0)

    def first(self, rows: Array) -> Array:
        """The lowest rank among some rows; n if there are none."""
        return xp.where(rows, self.rank, len(rows)).min()

    def log_censoring(self, weights: Array) -> Array:
        """The steps of log G."""
        return self.log_steps(weights, ~self.event)[0]

    def inverse_censoring(self, weights: Array) -> Array:
        """1 / G as each row leaves, from the Kaplan-Meier curve of the rows that have weight."""
        return xp.exp(-self.before(self.log_censoring(weights)))

    def hazard_sums(
        self, log_hazard: Array, weights: Array, ties: Runs
    ) -> tuple[Array, Array, Array]:
        """Sums of weight * exp(log_hazard) over the risk set at each row's time.

        Returns:
            The risk set's highest log-hazard, and relative to that the sums with and without the
            rows tied with this one.
        """
        own = Scaled.of(log_hazard, weights).only(weights > 0)
        after = self.remaining_scaled(own)
        ahead = after.plus(own)
        top = ties.first(ahead.top)
        return top, ties.first(ahead.factor), ties.last(after.relative_to(top))
