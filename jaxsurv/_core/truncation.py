"""Weights under delayed entry, which come from the risk sets and fit no censoring curve.

Without groups, they are the same however a subject's follow-up is cut into start-stop rows.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.timeline import Timeline
from jaxsurv._core.weighting import ByGroup, Ipcw, Weighting
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scans import running_max, segment_sums, shift
from jaxsurv._engine.sort import take


class Survivors(NamedTuple):
    """Each stratum's Kaplan-Meier curve S, and the weight at risk, along a timeline.

    A row at risk at t stands for S(t) / (the weight at risk) of its stratum's population.

    Attributes:
        steps: Of log S, as each row leaves.
        emptied: The events that leave nobody at risk.
    """

    timeline: Timeline
    weights: Array
    remaining: Array
    steps: Array
    emptied: Array

    @classmethod
    def of(cls, timeline: Timeline, weights: Array) -> "Survivors":
        """From weights in the cohort's order."""
        weights = timeline.sort(weights)
        remaining = timeline.remaining(weights)
        steps = timeline.log_steps(weights, timeline.event, remaining)
        return cls(timeline, weights, remaining, *steps)

    def shares(self) -> Array:
        """What a unit of weight at risk stands for, as each row leaves."""
        survival = jnp.exp(self.timeline.before(self.steps))
        return divide(survival, self.remaining + self.weights)

    def subjects(self) -> Array:
        """Each row's weight over S(entry), which adds those who had the event too soon to enter."""
        assert self.timeline.joined is not None
        return self.weights * jnp.exp(-take(self.timeline.before(self.steps), self.timeline.joined))

    def largest_risk_set(self) -> Array:
        """Of each row's stratum. Without delayed entry that would be its whole weight."""
        at_risk = jnp.where(self.weights > 0, self.remaining + self.weights, 0)
        stratum = self.timeline.stratum
        ahead, behind = (running_max(at_risk, stratum, reverse=x) for x in (True, False))
        # Maxima have no derivative, so the result is a mean over the rows that reach the maximum.
        top = (at_risk >= jnp.maximum(ahead, behind)).astype(at_risk.dtype)
        return divide(*(segment_sums(x, stratum) for x in (top * at_risk, top)))

    def breaks(self, open_entry: Array) -> Array:
        """The rows after which nobody in their stratum is at risk, though more are to come."""
        timeline, live = self.timeline, self.weights > 0
        n, segment, entry = len(live), timeline.stratum, timeline.sort(open_entry)
        # For each row, the earliest entry among the rows that leave after it.
        ahead = -running_max(-jnp.where(live, entry, n), segment, reverse=True)
        next_entry = shift(ahead, reverse=True, fill=n)
        more = next_entry < n
        if segment is not None:
            more &= shift(segment, reverse=True) == segment
        return live & more & (self.emptied | (next_entry > timeline.rank))

    def entered(self, cohort: Cohort) -> Array:
        """(n, H) the rows that count and have entered by each horizon."""
        assert cohort.entered is not None
        return self.timeline.sort(cohort.entered) & (self.weights > 0)[:, None]

    def unseen(self, cohort: Cohort) -> Array:
        """(n, H) the rows of each stratum in which nobody has entered by the horizon."""
        some = segment_sums(self.entered(cohort).astype(jnp.int32), self.timeline.stratum)
        return (some == 0) & (self.weights > 0)[:, None]

    def ipcw(self, cohort: Cohort, size: Array) -> Ipcw:
        """The weights, given the size of the population, or of each row's stratum in it."""
        timeline = self.timeline
        events = timeline.unsort(jnp.where(timeline.event, size * self.shares(), 0))
        if cohort.cuts is None:
            return Ipcw(events, None)
        within = timeline.rank[:, None] < cohort.cuts.reshape(1, -1)
        log_curve, at_risk = (
            segment_sums(jnp.where(among, x[:, None], 0), timeline.stratum)
            for among, x in ((within, self.steps), (self.entered(cohort) & ~within, self.weights))
        )
        controls = size.reshape(-1, 1) * divide(jnp.exp(log_curve), at_risk)
        shared = timeline.stratum is None
        return Ipcw(events, controls[0] if shared else timeline.unsort(controls).T)


class Truncated(Weighting):
    """The weights of one population, or of one in each stratum of pairs.

    Attributes:
        open_entry: (n,) the cuts for `time < entry`.
    """

    compiled = may_end = True
    method = "the Kaplan-Meier estimate of survival over the number at risk"
    open_entry: Array = per_row(padding.own_number)
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        timeline, curve = self.timeline, Survivors.of(self.timeline, weights)
        size = weights.sum() if timeline.stratum is None else curve.largest_risk_set()
        found = curve.ipcw(cohort, size).up_to(
            timeline.first(curve.breaks(self.open_entry)), cohort, weights
        )
        if cohort.cuts is None:
            return found
        return found.also_needing(curve.entered(cohort).any(0))


class TruncatedByGroup(ByGroup):
    """Entry and censoring may differ between groups. Each row must be a subject.

    Late entry hides part of each group, so a group's size in the population is estimated too.
    """

    compiled = True
    method = f"{Truncated.method}, within each group and scaled to its estimated size"
    open_entry: Array = per_row(padding.own_number)

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        timeline, curve = self.timeline, Survivors.of(self.timeline, weights)
        subjects = curve.subjects()
        size = segment_sums(subjects, timeline.stratum) * divide(weights.sum(), subjects.sum())
        found = curve.ipcw(cohort, size)._replace(group=self.group)
        found = self.limited(found, cohort, weights, timeline.first(curve.breaks(self.open_entry)))
        if cohort.cuts is None:
            return found
        return found.also_needing(~curve.unseen(cohort).any(0))
