"""Censoring that differs between groups of rows, or with their covariates."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.likelihood import fit_cox, hazard_of, hazard_steps
from jaxsurv._core.node import per_row
from jaxsurv._core.statistic import FIT
from jaxsurv._core.timeline import Timeline
from jaxsurv._core.weighting import UNCENSORED, ByGroup, Fitted, Ipcw
from jaxsurv._engine.scaled import running_sum

_NEGLIGIBLE = 0.01  # If the others hold less of a risk set's hazard, a censoring was certain.


def cox_weights(
    timeline: Timeline, cohort: Cohort, weights: Array, log_hazard: Array, wanted: Array
) -> Ipcw:
    """The `wanted` rows' weights, from Breslow's baseline. Columns are in the timeline's order."""
    steps = hazard_steps(timeline, log_hazard, weights, ~timeline.event)
    baseline = running_sum(steps, timeline.stratum)

    def inverse(hazard: Array, among: Array) -> Array:
        return timeline.unsort(jnp.where(among, jnp.exp(jnp.where(among, hazard, 0)), 0))

    events = inverse(hazard_of(baseline, log_hazard), wanted & timeline.event)
    if cohort.cuts is None:
        return Ipcw(events, None)
    cuts = cohort.cuts.reshape(-1)
    baseline = jax.tree.map(lambda x: timeline.at_cuts(x, cuts), baseline)
    beyond = wanted[:, None] & (timeline.rank[:, None] >= cuts[None])
    return Ipcw(events, inverse(hazard_of(baseline, log_hazard[:, None]), beyond).T)


class Modelled(ByGroup):
    """A Kaplan-Meier curve for each group; or with `covariates`, a Cox model stratified by them."""

    covariates: Array | None = per_row()

    @property
    def effort(self) -> int:
        return 1 if self.covariates is None else FIT + 2 * self.covariates.shape[1]

    @property
    def compiled(self) -> bool:
        return self.covariates is not None

    @property
    def method(self) -> str:
        if self.covariates is None:
            return UNCENSORED + "a Kaplan-Meier curve of censoring in each group"
        return f"{UNCENSORED}a {'stratified ' * (self.group is not None)}Cox model for censoring"

    def log_hazard(self, weights: Array) -> tuple[Array, Array]:
        """The Cox model's linear predictor in the timeline's order, and the last rank it serves.

        An infinite coefficient may be harmless: a group that is never censored just has weights
        of 1. But a row that the model says was certain to be censored has G = 0, so no other row
        can stand for it, and the weights are unknown from then on.
        """
        assert self.covariates is not None
        timeline, weights = self.timeline.with_ties(), self.timeline.sort(weights)
        # Where a study ends, all who are left are censored, whatever their covariates. That says
        # nothing of the coefficients, but Efron's method would pull them towards zero.
        others_stay = timeline.ties.last(timeline.remaining(lax.stop_gradient(weights))) > 0
        leaving = ~timeline.event & others_stay
        fit = fit_cox(timeline, timeline.sort(self.covariates), weights, leaving)
        fixed = lax.stop_gradient((fit.linear, weights))
        _, at_risk, others = timeline.hazard_sums(*fixed)
        certain = ~fit.finite & (others < _NEGLIGIBLE * at_risk)
        censored = ~timeline.event & (weights > 0)
        return fit.linear, timeline.first(censored & (certain | ~fit.settled))

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        timeline = self.timeline
        if self.covariates is None:
            found = Fitted(timeline=timeline).weigh(cohort, weights)._replace(group=self.group)
            return self.limited(found, cohort, weights)
        (score, last), in_order = self.log_hazard(weights), timeline.sort(weights)
        found = cox_weights(timeline, cohort, in_order, score, in_order > 0)
        return self.limited(found, cohort, weights, last)
