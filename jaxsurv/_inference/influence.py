"""Standard errors as derivatives in the case weights: the infinitesimal jackknife."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri

from jaxsurv._engine.batches import map_items
from jaxsurv._engine.ratios import defined, difference, divide
from jaxsurv._engine.scans import changes, sum_before, widen
from jaxsurv._engine.sort import Ranking, permuted
from jaxsurv._inference.subject import Metric, Subject
from jaxsurv._inputs.arrays import ArrayLike, fetch, namespace, varying_alike
from jaxsurv._inputs.job import Task, padded
from jaxsurv._inputs.placement import entry_point


class Estimate(NamedTuple):
    """A metric with its standard error and Wald interval, each in the metric's shape."""

    value: Array
    se: Array
    low: Array
    high: Array


class Comparison(NamedTuple):
    """A paired difference with its standard error, Wald interval and two-sided p-value."""

    value: Array
    se: Array
    low: Array
    high: Array
    p_value: Array


class Linear(NamedTuple):
    """A metric to first order in the case weights.

    Attributes:
        terms: The centred influence of each unit (a row or a cluster), along the last axis.
        units: The number of units that count.
    """

    value: Array
    terms: Array
    units: Array


def _by_cluster(values: Array, cluster: Ranking) -> Array:
    """Each cluster's sum in one row, and zeros in the others."""
    sums = sum_before(permuted(values, cluster.order), cluster.start, reverse=True, inclusive=True)
    return jnp.where(widen(changes(cluster.start), sums), sums, 0)


def _linear(task: Task[Array], cluster: Ranking | None) -> Linear:
    function, weights = task.staged()
    if jax.sharding.get_abstract_mesh().manual_axes:  # A user's metric keeps its data to itself.
        weights = varying_alike((weights, function(weights)))[0]
    value, pull = jax.vjp(function, weights)
    counted = weights > 0

    def of_entry(basis: Array) -> Array:
        seed = varying_alike((basis.reshape(value.shape), value))[0]
        return jnp.where(counted, weights * pull(seed)[0], 0)

    terms = map_items(of_entry, jnp.eye(value.size, dtype=value.dtype), len(weights))
    if cluster is not None:
        terms = _by_cluster(terms.T, cluster).T
        counted = _by_cluster(counted.astype(jnp.int32), cluster) > 0
    units = counted.sum(dtype=weights.dtype)
    terms = jnp.where(counted[None], terms - divide(terms.sum(1, keepdims=True), units), 0)
    terms = defined(terms.reshape(*value.shape, -1), jnp.isfinite(value)[..., None])
    return Linear(value, terms, units)


_compiled_linear = jax.jit(_linear)


def linearise(subject: Subject, cluster: ArrayLike | None) -> list[Linear]:
    """The subject's metric on each of its scores."""
    tasks = [job.padded() if subject.known else job.unpadded() for job in subject.jobs]
    if len(tasks[0].weights) != len(tasks[-1].weights):
        tasks = [job.unpadded() for job in subject.jobs]
    clusters = padded(subject.gate.grouping("cluster", cluster), len(tasks[0].weights))
    return [(_compiled_linear if subject.known else _linear)(task, clusters) for task in tasks]


@jax.jit
def wald(part: Linear, base: Linear | None, level: Array) -> Comparison:
    """The interval and test for a metric, or for its difference from `base`."""
    value, terms, units = part
    if base is not None:
        # A metric near zero may itself be a difference. Its terms then tell the size of its parts.
        value = difference(value, base.value, jnp.abs(terms).sum(-1))
        terms -= base.terms
    se = defined(jnp.sqrt((terms**2).sum(-1)), units > 1)
    margin = -ndtri((1 - level) / 2) * se
    z = jnp.abs(value) / jnp.where((value == 0) & (se == 0), 1, se)
    return Comparison(value, se, value - margin, value + margin, 2 * ndtr(-z))


def _test(subject: Subject, level: ArrayLike, cluster: ArrayLike | None) -> Comparison:
    level = subject.gate.level(level)
    *base, part = linearise(subject, cluster)
    return subject.finish(wald(part, base[0] if base else None, level))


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
    subject = Subject(metric, [risk], (time, event, *args), options)
    terms = fetch(linearise(subject, None)[0].terms)[..., : subject.gate.n]
    return subject.finish(jax.device_put(namespace(terms).moveaxis(terms, -1, 0)))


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
        *_test(Subject(metric, [risk], (time, event, *args), options), level, cluster)[:4]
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
    return _test(Subject(metric, [risk_a, risk_b], (time, event, *args), options), level, cluster)
