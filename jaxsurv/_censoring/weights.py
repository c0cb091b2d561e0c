"""Inverse probability of censoring weights."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._censoring.curves import Curve, hazard_of, read_curve
from jaxsurv._censoring.risk_sets import Timeline
from jaxsurv._engine.ratios import bounded, rescaled
from jaxsurv._engine.scaled import running_sum
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import lookup
from jaxsurv._inputs.arrays import ArrayLike, Column, namespace
from jaxsurv._inputs.job import Job, Weighted, trimmed
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.predictions import centred


def fit_inverse(cohort: Cohort, cuts: Array | None = None) -> Callable[[Array], tuple[Array, Any]]:
    """From case weights to each event's 1 / G(time-) in its stratum, and 1 / G at marginal cuts."""
    timeline = Timeline.of(cohort)

    def fit(weights: Array) -> tuple[Array, Any]:
        steps = timeline.log_censoring(timeline.sort(weights))
        log_curve = timeline.before(steps)
        events = timeline.unsort(jnp.where(timeline.event, jnp.exp(-log_curve), 0))
        if cuts is None:
            return events, None
        return events, jnp.exp(-lookup(jnp.append(log_curve, log_curve[-1] + steps[-1]), cuts))

    return fit


def _ipcw(cohort: Cohort) -> Weighted[Array]:
    fit = fit_inverse(cohort)
    return lambda weights: fit(rescaled(weights))[0]


def _horizon_ipcw(
    cohort: Cohort, active: Array, log_hazard: Any, *, cuts: Array
) -> Weighted[Array]:
    timeline = Timeline.of(cohort)
    within = timeline.rank[:, None] < cuts[None]
    # Each row's curve is read at its own time or at the horizon, whichever comes first.
    wanted = timeline.sort(active)[:, None] & (timeline.event[:, None] | ~within)

    def at_horizon(values: Array) -> Array:
        """Each row's own value, or past the horizon that of its stratum's last row within it."""
        if timeline.stratum is None:
            return jnp.where(within, values[:, None], lookup(jnp.pad(values, (1, 0)), cuts)[None])
        ends = jnp.append(timeline.stratum[1:] != timeline.stratum[:-1], True)[:, None]
        last = within & (ends | ~jnp.roll(within, -1, 0))
        spread = sum_before(jnp.where(last, values[:, None], 0), timeline.stratum)
        return jnp.where(within, values[:, None], spread)

    def fit(weights: Array) -> Array:
        weights = timeline.sort(rescaled(weights))
        if log_hazard is None:
            steps = timeline.log_censoring(weights)
            hazard = -at_horizon(timeline.before(steps) + steps)
        else:
            score = timeline.sort(bounded(log_hazard, summed=True))
            jumps = timeline.hazard_steps(score, weights, ~timeline.event)
            baseline = jax.tree.map(at_horizon, running_sum(jumps, timeline.stratum))
            hazard = hazard_of(baseline, score[:, None])
        return timeline.unsort(jnp.where(wanted, jnp.exp(jnp.where(wanted, hazard, 0)), 0))

    return fit


def _inverse(curve: Curve, name: str, query: Column, inclusive: bool, wanted: Column) -> Column:
    if not isinstance(curve, Curve):
        raise ValueError(
            f"`curve` must come from `censoring_curve`, but is a {type(curve).__name__}."
        )
    value = read_curve(curve, name, query, inclusive)
    xp = namespace(value, wanted)
    value = value.reshape(1, -1) if inclusive else value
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
        return trimmed(Job(gate, _ipcw, gate.cohort).run(), slice(gate.n))
    events = gate.among_active(gate.cohort.event)
    return gate.finish(jax.device_put(_inverse(curve, "time", gate.time, False, events)))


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

    A row censored by h gets 0. Arguments not listed here are those of `ipcw`.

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
    points, cuts = (x.reshape(-1) for x in gate.horizons(horizons))
    active = gate.among_active(np.ones(gate.n, bool))
    if curve is None:
        name, score = "censoring_log_hazard", censoring_log_hazard
        if score is not None:
            score = centred(gate, name, gate.column(name, score, least=True))
        return trimmed(
            Job(gate, _horizon_ipcw, gate.cohort, active, score, cuts=cuts).run(), slice(gate.n)
        )
    within = gate.rank[:, None] < cuts[None]
    events = _inverse(curve, "time", gate.time, False, active & gate.cohort.event)
    beyond = _inverse(curve, "horizons", points, True, active[:, None] & ~within)
    result = namespace(within, events, beyond).where(within, events[:, None], beyond)
    return gate.finish(jax.device_put(result))


def _gate(
    time: Any, event: Any, weights: Any, where: Any, strata: Any, curve: Any, model: Any = None
) -> Outcomes:
    if curve is not None and (strata is not None or model is not None):
        raise ValueError(
            "`curve` is one fitted G: it cannot go with `strata` or `censoring_log_hazard`."
        )
    return Outcomes(time, event, weights, where, strata=strata)
