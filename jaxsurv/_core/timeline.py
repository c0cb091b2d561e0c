"""Rows in the order in which they leave, and sums over those still at risk."""

from typing import NamedTuple

import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._engine.arrays import constant, positions, xp
from jaxsurv._engine.ratios import corrected
from jaxsurv._engine.runs import Runs
from jaxsurv._engine.scaled import Scaled, covering_sum, sum_after
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import grouped, lookup, permuted, place, take


def with_entries(cohort: Cohort) -> Array:
    """Keys that order the n exits and then the n entries in time, an exit before a tied entry."""
    assert cohort.entry is not None
    return xp.concatenate([2 * cohort.rank + 1, 2 * cohort.entry])


class Timeline(NamedTuple):
    """A cohort sorted by stratum and time. Methods take and return arrays in that order.

    A row's *risk set* is the rows of its stratum that have entered and not left by its time.

    Attributes:
        merged: With delayed entry, the order of the n exits and the n entries together.
        exits: With delayed entry, the place of each row's exit in `merged`.
        joined: With delayed entry, the first row that leaves after each row has entered.
        known_ties: `ties`, if `with_ties` has found them already.
    """

    order: Array
    rank: Array
    event: Array
    stratum: Array | None
    merged: Array | None = None
    exits: Array | None = None
    joined: Array | None = None
    known_ties: Runs | None = None

    @classmethod
    def of(cls, cohort: Cohort) -> "Timeline":
        order = grouped(cohort.by_time.order, cohort.stratum)
        n, stratum = len(order), None if cohort.stratum is None else take(cohort.stratum, order)
        rank = cohort.by_time.start if stratum is None else take(cohort.rank, order)
        columns = order, rank, take(cohort.event, order), stratum
        if cohort.entry is None:
            return cls(*columns)
        keys = take(with_entries(cohort), xp.concatenate([order, order + n]))
        merged = grouped(grouped(None, keys), None if stratum is None else xp.tile(stratum, 2))
        places, left = place(positions(merged), merged), sum_before((merged < n).astype(np.int32))
        return cls(*columns, merged, places[:n], permuted(left, places[n:]))

    @property
    def ties(self) -> Runs:
        """Runs of events at one time, and of censorings at one time."""
        return self.known_ties or Runs.of(self.stratum, self.rank)

    def with_ties(self) -> "Timeline":
        """For code that reads `ties` often. Finding them takes a scan, which most uses skip."""
        return self._replace(known_ties=self.ties)

    def sort(self, values: Array) -> Array:
        return permuted(values, self.order)

    def unsort(self, values: Array) -> Array:
        return place(values, self.order)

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

    def since_entry(self, steps: Array, until: Array | None = None) -> Array:
        """For each row, the sum of the steps from its entry up to its own, or to row `until`."""

        def between(steps: Array) -> Array:
            before = self.before(steps)
            total = before + steps if until is None else take(before + steps, until)
            return total if self.joined is None else total - take(before, self.joined)

        if self.joined is None:
            return between(steps)
        # A difference of rounded sums may miss zero, so a count tells where there is no step.
        return xp.where(between((steps != 0).astype(np.int32)) > 0, between(steps), 0)

    def remaining(self, weights: Array) -> Array:
        """The weight at risk once each row has left.

        With delayed entry it is a running sum of entries less exits, in which rounding would swamp
        a small risk set. So weights are split into whole quanta, which add up exactly, and a rest.
        """
        if self.merged is None or (exits := self.exits) is None:
            return sum_before(weights, self.stratum, reverse=True)

        def running(x: Array) -> Array:
            return permuted(sum_before(x, inclusive=True), exits)

        signed = permuted(xp.concatenate([-weights, weights]), self.merged)
        # All the weight is under 2 ** 29 quanta, so int32 holds any sum of them.
        quantum = xp.ldexp(np.ones((), weights.dtype), xp.frexp(constant(weights).sum())[1] - 29)
        whole = xp.round(constant(signed) / quantum)
        total = running(whole.astype(np.int32)) * quantum + running(signed - whole * quantum)
        some = running(xp.sign(constant(signed)).astype(np.int32)) > 0
        least = xp.where(weights > 0, constant(weights), np.inf).min()
        return xp.where(some, corrected(total, xp.maximum(total, least)), 0)

    def remaining_scaled(self, terms: Scaled) -> Scaled:
        """`remaining` for terms of any size or sign, as hazards are. It subtracts nothing."""
        if self.merged is None or (exits := self.exits) is None:
            return sum_after(terms, self.stratum)
        partner = take(xp.roll(place(positions(self.merged), self.merged), len(exits)), self.merged)
        ends = Scaled(*(permuted(xp.tile(x, 2), self.merged) for x in terms))
        return Scaled(*(permuted(x, exits) for x in covering_sum(ends, partner)))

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

    def inverse_censoring(self, weights: Array) -> tuple[Array, Array]:
        """1 / G as each row leaves, by Kaplan-Meier's method; and the rows that take G to zero."""
        steps, ends = self.log_steps(weights, ~self.event)
        return xp.exp(-self.before(steps)), ends

    def tied_sums(self, values: Array) -> tuple[Array, Array]:
        """Sums over the earlier rows that are tied with each row, and over all that are."""
        ties = self.ties
        if values.dtype.kind == "i":  # Counts can be subtracted exactly, which is quicker.
            passed = sum_before(values)
            first = ties.first(passed)
            return passed - first, ties.last(passed + values) - first
        earlier = sum_before(values, ties.start)
        return earlier, ties.last(earlier + values)

    def hazard_sums(self, log_hazard: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Sums of weight * exp(log_hazard) over the risk set at each row's time.

        Returns:
            The risk set's highest log-hazard, and relative to that the sums with and without the
            rows tied with this one.
        """
        own, ties = Scaled.of(log_hazard, weights).only(weights > 0), self.ties
        after = self.remaining_scaled(own)
        ahead = after.plus(own)
        top = ties.first(ahead.top)
        return top, ties.first(ahead.factor), ties.last(after.relative_to(top))
