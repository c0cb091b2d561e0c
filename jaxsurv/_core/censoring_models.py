"""Censoring that differs between groups of rows, or with their covariates."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.cox import fit_cox
from jaxsurv._core.likelihood import hazard_of, hazard_steps
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.timeline import Timeline
from jaxsurv._core.weighting import Fitted, Ipcw, Weighting
from jaxsurv._engine.arrays import namespace
from jaxsurv._engine.scaled import running_sum


def cox_weights(
    timeline: Timeline, cohort: Cohort, weights: Array, log_hazard: Array, wanted: Array
) -> Ipcw:
    """The `wanted` rows' weights, from Breslow's baseline. Columns are in the timeline's order."""
    baseline = running_sum(
        hazard_steps(timeline, log_hazard, weights, ~timeline.event), timeline.stratum
    )

    def inverse(hazard: Array, among: Array) -> Array:
        return timeline.unsort(jnp.where(among, jnp.exp(jnp.where(among, hazard, 0)), 0))

    events = inverse(hazard_of(baseline, log_hazard), wanted & timeline.event)
    if cohort.cuts is None:
        return Ipcw(events, None)
    cuts = cohort.cuts.reshape(-1)
    baseline = jax.tree.map(lambda x: timeline.at_cuts(x, cuts), baseline)
    beyond = wanted[:, None] & (timeline.rank[:, None] >= cuts[None])
    return Ipcw(events, inverse(hazard_of(baseline, log_hazard[:, None]), beyond).T)


class Modelled(Weighting):
    """A Kaplan-Meier curve for each group; or with `covariates`, a Cox model stratified by group.

    A group whose last row is censored has nobody to stand for its survivors after that, so the
    weights are unknown from then on.
    """

    group: Array | None = per_row()
    covariates: Array | None = per_row()
    timeline: Timeline = prepared()

    def runs_in_numpy(self) -> bool:
        return self.covariates is None

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort.replace(stratum=self.group)))

    def _first_end(self, weights: Array) -> Array:
        """The lowest rank at which a group's follow-up ends in censoring; n if none does."""
        timeline = self.timeline
        ends = timeline.log_steps(timeline.sort(weights), ~timeline.event)[1]
        return namespace(ends).where(ends, timeline.rank, len(ends)).min()

    def closed(self, cohort: Cohort, weights: Array) -> Cohort:
        """It is enough that one group's follow-up ends at the horizon."""
        if cohort.cuts is None or cohort.open_cuts is None:
            return cohort
        end = self._first_end(weights)
        xp = namespace(end, cohort.cuts)
        return cohort.replace(
            cuts=xp.where(end >= cohort.open_cuts, xp.minimum(end, cohort.cuts), cohort.cuts)
        )

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        timeline, limit = self.timeline, self._first_end(weights)
        if self.covariates is None:
            found = Fitted(timeline=timeline).weigh(cohort, weights)._replace(group=self.group)
            return found.up_to(limit, cohort, weights)
        covariates, in_order = timeline.sort(self.covariates), timeline.sort(weights)
        score, converged = fit_cox(timeline, covariates, in_order, ~timeline.event)
        found = cox_weights(timeline, cohort, in_order, score, in_order > 0)
        return found.up_to(jnp.where(converged, limit, -1), cohort, weights)
