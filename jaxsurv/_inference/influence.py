"""Standard errors as derivatives in the case weights: the infinitesimal jackknife."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core.statistic import Basis, Range, Task, Weighted
from jaxsurv._engine.arrays import namespace
from jaxsurv._engine.batches import map_items
from jaxsurv._engine.meshes import varying_alike
from jaxsurv._engine.ratios import defined, difference, divide
from jaxsurv._engine.sort import Ranking, indices
from jaxsurv._inference.any_metric import Estimand, Metric, UsersMetric, checking_derivative
from jaxsurv._inference.intervals import Comparison, Estimate, Spread, interval, test
from jaxsurv._inference.units import by_unit, evidence, read_clusters, without_rounding
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.curves import Predictions
from jaxsurv._inputs.placement import entry_point


class Linear(NamedTuple):
    """A metric to first order in the case weights.

    Attributes:
        terms: The centred influence of each unit (a row or a cluster), along the last axis.
        units: How many units count.
        events: As in `Spread`, like `step`.
    """

    value: Array
    terms: Array
    units: Array
    events: Array
    step: Array


def linear(
    value: Array, gradient: Array, basis: Basis, weights: Array, cluster: Ranking | None
) -> Linear:
    """From a scalar and its gradient in the weights."""
    terms = by_unit(jnp.where(weights > 0, weights * gradient, 0), cluster)
    counted = by_unit((weights > 0).astype(jnp.int32), cluster) > 0
    units = counted.sum(dtype=weights.dtype)
    terms = jnp.where(counted, terms - divide(terms.sum(), units), 0)
    return Linear(value, defined(terms, jnp.isfinite(value)), units, *evidence(basis, cluster))


def spread(part: Linear, base: Linear | None = None) -> Spread:
    """Of a metric, or of its difference from `base`."""
    value, terms, units, events, step = part
    if base is not None:
        # A metric near zero may itself be a difference. Its terms then tell the size of its parts.
        value = difference(value, base.value, jnp.abs(terms).sum(-1))
        terms -= base.terms
    se = without_rounding(jnp.sqrt((terms**2).sum(-1)), part.value, units)
    return Spread(value, defined(se, units > 1), events, step)


def _linearised(task: Task[Array], cluster: Ranking | None) -> Linear:
    task = task.traced()
    weights = task.cohort.weights
    if jax.sharding.get_abstract_mesh().manual_axes:  # A user's metric keeps its data to itself.
        weights = varying_alike((weights, task.at(weights)))[0]

    def with_cohort(weights: Array) -> tuple[Array, Weighted]:
        cohort = task.weighted(weights)
        return task.result(cohort), cohort

    function = (
        checking_derivative(with_cohort) if isinstance(task.statistic, UsersMetric) else with_cohort
    )
    value, pull, cohort = jax.vjp(function, weights, has_aux=True)

    def of_entry(entry: Array) -> Linear:
        chosen = (indices(value.size) == entry).astype(value.dtype).reshape(value.shape)
        gradient = pull(varying_alike((chosen, value))[0])[0]
        return linear(
            value.reshape(-1)[entry],
            gradient,
            task.statistic.basis(cohort, entry),
            weights,
            cluster,
        )

    found = map_items(of_entry, indices(value.size), len(weights))
    return jax.tree.map(lambda x: x.reshape(*value.shape, *x.shape[1:]), found)


_compiled = jax.jit(_linearised)


def _linearise(estimand: Estimand, cluster: ArrayLike | None) -> list[Linear]:
    """The metric of each model."""
    clusters = read_clusters(estimand.gate, cluster, estimand.size)
    function = _compiled if estimand.is_ours else _linearised
    return [function(plan.padded(estimand.size), clusters) for plan in estimand.plans]


@functools.partial(jax.jit, static_argnums=1)
def _estimate(part: Linear, limits: Range, level: Array) -> Estimate:
    return interval(spread(part), limits, level)


@functools.partial(jax.jit, static_argnums=2)
def _compare(base: Linear, part: Linear, limits: Range, level: Array) -> Comparison:
    lucky = (spread(base).se == 0) & (spread(part).se == 0)
    return test(spread(part, base), lucky, limits, level)


@entry_point
def influence(
    metric: Metric, risk: Predictions, time: ArrayLike, event: ArrayLike, *args: Any, **options: Any
) -> Array:
    """How much each row moves a metric: U_i = w_i d metric / d w_i, centred over the rows.

    The sum of squares is the variance that `estimate` reports, and it takes the same arguments.

    Returns:
        An array of shape (n, ...), with the metric's own shape after the rows. Rows that play no
        part have 0.

    Examples:
        >>> from jaxsurv import harrell_c
        >>> print(influence(harrell_c, [3, 1, 2], time=[1, 2, 3], event=[1, 1, 0]).round(2))
        [ 0.22 -0.11 -0.11]
    """
    estimand = Estimand(metric, [risk], (time, event, *args), options)
    terms = fetch(_linearise(estimand, None)[0].terms)[..., : estimand.gate.n]
    return estimand.finish(jax.device_put(namespace(terms).moveaxis(terms, -1, 0)))


@entry_point
def estimate(
    metric: Metric,
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    value_range: tuple[float, float] | None = None,
    **options: Any,
) -> Estimate:
    """A metric with its standard error and interval, for a model that was fitted elsewhere.

    A censoring curve that the metric fits is accounted for; fixed `ipcw` is treated as known.
    `weights` are read as sampling weights, so scaling them all changes nothing. The interval stays
    within the metric's range and widens if events or clusters are few. It is NaN if they are too
    few to say anything.

    Args:
        metric: Any array-valued function of `(risk, time, event, ...)` that is differentiable in
            its `weights` keyword, your own included.
        risk: The metric's first argument.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen.
        *args: The metric's further arguments, such as horizons.
        level: The interval's coverage.
        cluster: (n,) labels for rows that are not independent, such as one patient's.
        value_range: For your own metric, the limits of its values, such as `(0, 1)` for a share or
            `(0, inf)` for a ratio. The interval is then on the logit or log scale.
        **options: The metric's keywords, `weights` and `where` included.

    Examples:
        >>> from jaxsurv import harrell_c
        >>> found = estimate(harrell_c, [4, 2, 3, 1], time=[1, 2, 3, 4], event=[1, 1, 1, 0])
        >>> print(f"{found.value:.3f} {found.se:.3f}")
        0.833 0.167
    """
    estimand = Estimand(metric, [risk], (time, event, *args), options, value_range)
    level, (part,) = estimand.gate.level(level), _linearise(estimand, cluster)
    return estimand.finish(_estimate(part, estimand.limits, level))


@entry_point
def compare(
    metric: Metric,
    risk_a: Predictions,
    risk_b: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    value_range: tuple[float, float] | None = None,
    **options: Any,
) -> Comparison:
    """The paired test of two models on the same rows: the metric of b minus that of a.

    The arguments are those of `estimate`. The test does not hold for nested models on the rows
    that they were fitted to.

    Examples:
        >>> from jaxsurv import harrell_c
        >>> found = compare(harrell_c, [4, 2, 3, 1], [4, 3, 2, 1], [1, 2, 3, 4], [1, 1, 1, 0])
        >>> print(f"{found.value:.3f} {found.p_value:.2f}")
        0.167 0.50
    """
    estimand = Estimand(metric, [risk_a, risk_b], (time, event, *args), options, value_range)
    level, (base, part) = estimand.gate.level(level), _linearise(estimand, cluster)
    return estimand.finish(_compare(base, part, estimand.limits, level))
