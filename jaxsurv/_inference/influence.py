"""Standard errors as derivatives in the case weights: the infinitesimal jackknife."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.statistic import Task
from jaxsurv._engine.arrays import namespace
from jaxsurv._engine.batches import map_items
from jaxsurv._engine.meshes import varying_alike
from jaxsurv._engine.ratios import defined, difference, divide
from jaxsurv._engine.scans import changes, sum_before, widen
from jaxsurv._engine.sort import Ranking, permuted
from jaxsurv._inference.any_metric import Estimand, Metric
from jaxsurv._inference.intervals import Comparison, Estimate, wald
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.placement import entry_point


class Linear(NamedTuple):
    """A metric to first order in the case weights.

    Attributes:
        terms: The centred influence of each unit (a row or a cluster), along the last axis.
        counted: Which places along that axis hold a unit.
    """

    value: Array
    terms: Array
    counted: Array


def _by_cluster(values: Array, cluster: Ranking) -> Array:
    """Each cluster's sum in one row, and zeros in the others."""
    sums = sum_before(permuted(values, cluster.order), cluster.start, reverse=True, inclusive=True)
    return jnp.where(widen(changes(cluster.start), sums), sums, 0)


def linear(value: Array, gradient: Array, weights: Array, cluster: Ranking | None) -> Linear:
    """From a value and its `gradient` in the weights, which has the rows along its last axis."""
    counted = weights > 0
    terms = jnp.where(counted[None], weights[None] * gradient.reshape(-1, len(weights)), 0)
    if cluster is not None:
        terms = _by_cluster(terms.T, cluster).T
        counted = _by_cluster(counted.astype(jnp.int32), cluster) > 0
    units = counted.sum(dtype=weights.dtype)
    terms = jnp.where(counted[None], terms - divide(terms.sum(1, keepdims=True), units), 0)
    terms = defined(terms.reshape(*value.shape, -1), jnp.isfinite(value)[..., None])
    return Linear(value, terms, counted)


def standard_error(part: Linear, base: Linear | None = None) -> tuple[Array, Array]:
    """A metric, or its difference from `base`, and the standard error of that."""
    value, terms, counted = part
    if base is not None:
        # A metric near zero may itself be a difference. Its terms then tell the size of its parts.
        value = difference(value, base.value, jnp.abs(terms).sum(-1))
        terms -= base.terms
    return value, defined(jnp.sqrt((terms**2).sum(-1)), counted.sum() > 1)


def _linearised(task: Task[Array], cluster: Ranking | None) -> Linear:
    function, weights = task.as_function()
    if jax.sharding.get_abstract_mesh().manual_axes:  # A user's metric keeps its data to itself.
        weights = varying_alike((weights, function(weights)))[0]
    value, pull = jax.vjp(function, weights)

    def of_entry(basis: Array) -> Array:
        return pull(varying_alike((basis.reshape(value.shape), value))[0])[0]

    gradient = map_items(of_entry, jnp.eye(value.size, dtype=value.dtype), len(weights))
    return linear(value, gradient, weights, cluster)


_compiled = jax.jit(_linearised)


def _linearise(estimand: Estimand, cluster: ArrayLike | None) -> list[Linear]:
    """The metric of each model."""
    clusters = estimand.gate.grouping("cluster", cluster)
    clusters = clusters and padding.ranked_last(clusters, estimand.size)
    function = _compiled if estimand.is_ours else _linearised
    return [function(plan.padded(estimand.size), clusters) for plan in estimand.plans]


@jax.jit
def _wald(parts: list[Linear], level: Array) -> Comparison:
    return wald(*standard_error(*parts[::-1]), level)


def _test(estimand: Estimand, level: ArrayLike, cluster: ArrayLike | None) -> Comparison:
    level = estimand.gate.level(level)
    return estimand.finish(_wald(_linearise(estimand, cluster), level))


@entry_point
def influence(
    metric: Metric, risk: ArrayLike, time: ArrayLike, event: ArrayLike, *args: Any, **options: Any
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
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    **options: Any,
) -> Estimate:
    """A metric with its standard error and interval, for a model that was fitted elsewhere.

    A censoring curve that the metric fits is accounted for; fixed `ipcw` is treated as known.
    `weights` are read as sampling weights, so scaling them all changes nothing.

    Args:
        metric: Any array-valued function of `(risk, time, event, ...)` that is differentiable in
            its `weights` keyword, your own included.
        risk: The metric's first argument.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen.
        *args: The metric's further arguments, such as horizons.
        level: The interval's coverage.
        cluster: (n,) labels for rows that are not independent, such as one patient's.
        **options: The metric's keywords, `weights` and `where` included.

    Examples:
        >>> from jaxsurv import harrell_c
        >>> found = estimate(harrell_c, [4, 2, 3, 1], time=[1, 2, 3, 4], event=[1, 1, 1, 0])
        >>> print(f"{found.value:.3f} {found.se:.3f}")
        0.833 0.167
    """
    return Estimate(
        *_test(Estimand(metric, [risk], (time, event, *args), options), level, cluster)[:4]
    )


@entry_point
def compare(
    metric: Metric,
    risk_a: ArrayLike,
    risk_b: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    **options: Any,
) -> Comparison:
    """The paired test of two models on the same rows: the metric of b minus that of a.

    The arguments are those of `estimate`. The test does not hold for nested models on the rows
    that they were fitted to.

    Examples:
        >>> from jaxsurv import harrell_c
        >>> found = compare(harrell_c, [4, 2, 3, 1], [4, 3, 2, 1], [1, 2, 3, 4], [1, 1, 1, 0])
        >>> print(f"{found.value:.3f} {found.p_value:.2f}")
        0.167 0.32
    """
    return _test(Estimand(metric, [risk_a, risk_b], (time, event, *args), options), level, cluster)
