"""Inverse probability of censoring weights."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._censoring.baseline import hazard_of
from jaxsurv._censoring.curves import Curve, read_curve
from jaxsurv._core.censoring import Fitted
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import Column, namespace
from jaxsurv._engine.ratios import bounded
from jaxsurv._engine.scaled import running_sum
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import lookup
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.plan import Plan, trimmed
from jaxsurv._inputs.predictions import centred


class EventIpcw(Statistic[Array]):
    def runs_in_numpy(self, cohort: Cohort) -> bool:
        return True

    def compute(self, cohort: Weighted) -> Array:
        return cohort.event_ipcw


class HorizonIpcw(Statistic[Array]):
    """(n, H) weights, from a Kaplan-Meier curve per stratum or a Cox model's `log_hazard`.

    Attributes:
        active: The rows that get a weight, which include those with a case weight of 0.
    """

    active: Array = per_row()
    log_hazard: Array | None = per_row()
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def compute(self, cohort: Weighted) -> Array:
        timeline, cuts = self.timeline, cohort.horizons.stacked.cut
        weights, within = timeline.sort(cohort.weights), timeline.rank[:, None] < cuts[None]

        def at_horizon(values: Array) -> Array:
            """Each row's own value, or past the horizon that of its stratum's last row by then."""
            if timeline.stratum is None:
                return jnp.where(
                    within, values[:, None], lookup(jnp.pad(values, (1, 0)), cuts)[None]
                )
            ends = jnp.append(timeline.stratum[1:] != timeline.stratum[:-1], True)[:, None]
            last = within & (ends | ~jnp.roll(within, -1, 0))
            spread = sum_before(jnp.where(last, values[:, None], 0), timeline.stratum)
            return jnp.where(within, values[:, None], spread)

        if self.log_hazard is None:
            steps = timeline.log_censoring(weights)
            hazard = -at_horizon(timeline.before(steps) + steps)
        else:
            score = timeline.sort(bounded(self.log_hazard, summed=True))
            jumps = timeline.hazard_steps(score, weights, ~timeline.event)
            baseline = jax.tree.map(at_horizon, running_sum(jumps, timeline.stratum))
            hazard = hazard_of(baseline, score[:, None])
        wanted = timeline.sort(self.active)[:, None] & (timeline.event[:, None] | ~within)
        return timeline.unsort(jnp.where(wanted, jnp.exp(jnp.where(wanted, hazard, 0)), 0))


def _inverse(value: Column, wanted: Column) -> Column:
    xp = namespace(value, wanted)
    with np.errstate(divide="ignore"):
        return xp.where(wanted, 1 / xp.where(wanted, value, 1), 0)


@entry_point
def ipcw(
    time: ArrayLike,
    event: ArrayLike,
    *,
    curve: Curve | None = None,
    strata: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """Each row's fixed censoring weight: 1 / G(time-) for an event, and 0 if censored.

    Compute it once on the whole cohort, then batch it like any other column.

    Args:
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen. For competing risks, pass `event > 0`.
        curve: G from `censoring_curve`, such as a training cohort's. By default G is fitted here.
        strata: (n,) labels. Fits G within each stratum, for metrics given the same `strata`.
        weights: (n,) non-negative case weights for the fit. The result does not include them.
        where: (n,) false for rows to ignore, whatever they hold. Their weight is 0.

    Returns:
        (n,) weights. With `curve`, they are infinite where it is zero and NaN past its follow-up;
        a metric objects only if it needs one of those.

    Examples:
        >>> print(ipcw(time=[1, 2, 3, 4], event=[1, 0, 1, 0]))
        [1.  0.  1.5 0. ]
    """
    gate = _gate(time, event, weights, where, strata, curve)
    if curve is None:
        return trimmed(Plan(gate, EventIpcw(), Fitted()).run(), slice(gate.n))
    events = gate.among_active(gate.cohort.event)
    return gate.finish(
        jax.device_put(_inverse(read_curve(curve, "time", gate.time, False), events))
    )


@entry_point
def horizon_ipcw(
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    curve: Curve | None = None,
    strata: ArrayLike | None = None,
    censoring_log_hazard: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """Fixed censoring weights by horizon h: 1 / G(time-) for an event by h, 1 / G(h) beyond h.

    A row censored by h gets 0, unless follow-up ends at h: those censored then get 1 / G(h-).
    Arguments not listed here are those of `ipcw`.

    Args:
        horizons: Scalar or (H,) times.
        censoring_log_hazard: (n,) the linear predictor of a Cox model for censoring. Each row
            then has its own G, from Breslow's baseline (one per stratum, with `strata`).

    Returns:
        (n, H) weights; (n, 1) for a scalar horizon.

    Examples:
        >>> print(horizon_ipcw(time=[1, 2, 3, 4], event=[1, 0, 1, 0], horizons=[1, 3]).T)
        [[1.  1.  1.  1. ]
         [1.  0.  1.5 1.5]]
    """
    gate = _gate(time, event, weights, where, strata, curve, censoring_log_hazard)
    gate.read_horizons(horizons)
    active = gate.among_active(np.ones(gate.n, bool))
    if curve is None:
        name, score = "censoring_log_hazard", censoring_log_hazard
        if score is not None:
            score = centred(gate, name, gate.column(name, score, least=True))
        return trimmed(Plan(gate, HorizonIpcw(active, score)).run(), slice(gate.n))
    cuts, points = gate.closed_cuts(), gate.horizons.reshape(-1)
    within, ends = (
        gate.rank[:, None] < cuts[None],
        cuts != gate.times.up_to("horizons", points, inclusive=True),
    )
    events = _inverse(read_curve(curve, "time", gate.time, False), active & gate.cohort.event)
    before, at = (read_curve(curve, "horizons", points, inclusive) for inclusive in (False, True))
    beyond = _inverse(namespace(ends, at).where(ends, before, at)[None], active[:, None] & ~within)
    result = namespace(within, events, beyond).where(within, events[:, None], beyond)
    return gate.finish(jax.device_put(result))


def _gate(
    time: ArrayLike,
    event: ArrayLike,
    weights: ArrayLike | None,
    where: ArrayLike | None,
    strata: ArrayLike | None,
    curve: Curve | None,
    model: ArrayLike | None = None,
) -> CohortGate:
    if not isinstance(curve, Curve | None):
        raise ValueError(
            f"`curve` must come from `censoring_curve`, but is a {type(curve).__name__}."
        )
    if curve is not None and (strata is not None or model is not None):
        raise ValueError(
            "`curve` is one fitted G: it cannot go with `strata` or `censoring_log_hazard`."
        )
    return CohortGate(time, event, weights, where, strata=strata)
