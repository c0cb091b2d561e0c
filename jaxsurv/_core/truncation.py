"""Weights under delayed entry, which come from the risk sets and fit no censoring curve.

So they are the same however a subject's follow-up is cut into start-stop rows.
"""

from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import prepared
from jaxsurv._core.risk_sets import RiskSets
from jaxsurv._core.timeline import Timeline
from jaxsurv._core.weighting import Ipcw, Weighting
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scans import running_max, segment_sums, shift


def _largest_risk_set(timeline: Timeline, at_risk: Array) -> Array:
    """Of each row's stratum. Without delayed entry that would be its whole weight."""
    ahead, behind = (running_max(at_risk, timeline.stratum, reverse=x) for x in (True, False))
    top = (at_risk >= jnp.maximum(ahead, behind)).astype(at_risk.dtype)
    return divide(*(segment_sums(x, timeline.stratum) for x in (top * at_risk, top)))


def _first_break(timeline: Timeline, open_entry: Array, live: Array, emptied: Array) -> Array:
    """The lowest rank after which nobody is at risk, though more rows are to come; else n."""
    n, segment = len(live), timeline.stratum
    ahead = -running_max(-jnp.where(live, open_entry, n), segment, reverse=True)
    next_entry = shift(ahead, reverse=True, fill=n)
    more = next_entry < n
    if segment is not None:
        more &= shift(segment, reverse=True) == segment
    breaks = live & more & (emptied | (next_entry > timeline.rank))
    return jnp.where(breaks, timeline.rank, n).min()


class Truncated(Weighting):
    """A row at risk at t stands for S(t) / (the weight at risk) of its stratum's population."""

    sets: RiskSets = prepared()

    def runs_in_numpy(self) -> bool:
        return False

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(sets=RiskSets.of(cohort))

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        assert cohort.open_entry is not None
        timeline, own = self.sets.timeline, self.sets.timeline.sort(weights)
        remaining = self.sets.remaining(own)
        steps, emptied = timeline.log_steps(own, timeline.event, remaining)
        size = own.sum()
        if timeline.stratum is not None:
            size = _largest_risk_set(timeline, jnp.where(own > 0, remaining + own, 0))
        events = size * divide(jnp.exp(timeline.before(steps)), remaining + own)
        found = Ipcw(timeline.unsort(jnp.where(timeline.event, events, 0)), None)
        limit = _first_break(timeline, timeline.sort(cohort.open_entry), own > 0, emptied)
        if cohort.cuts is None or cohort.entered is None:
            return found.up_to(limit, cohort, weights)

        within = timeline.rank[:, None] < cohort.cuts.reshape(1, -1)
        entered = timeline.sort(cohort.entered) & (own > 0)[:, None]
        log_curve, at_risk = (
            segment_sums(jnp.where(among, x[:, None], 0), timeline.stratum)
            for among, x in ((within, steps), (entered & ~within, own))
        )
        controls = size.reshape(-1, 1) * divide(jnp.exp(log_curve), at_risk)
        controls = controls[0] if timeline.stratum is None else timeline.unsort(controls).T
        found = found._replace(horizon=controls).up_to(limit, cohort, weights)
        assert found.known is not None
        return found._replace(known=found.known & entered.any(0))
