"""Standard errors as derivatives in the case weights: the infinitesimal jackknife."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, overload

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core.kinds import Distance, Separable
from jaxsurv._core.statistic import Basis, Range, Task, Weighted
from jaxsurv._curves.predicted import Predictions
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.batches import map_items
from jaxsurv._engine.meshes import varying_alike
from jaxsurv._engine.ratios import defined, difference, divide
from jaxsurv._engine.sort import Ranking, indices
from jaxsurv._inference.any_metric import (
    Estimand,
    Metric,
    MetricWithFields,
    UsersMetric,
    by_field,
    checking_derivative,
    map_fields,
)
from jaxsurv._inference.intervals import Comparison, Estimate, Spread, interval, is_lucky, test
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.placement import entry_point
from jaxsurv._study.units import at_most, by_unit, evidence, read_clusters, without_rounding


class Linear(NamedTuple):
    """A metric to first order in the case weights.

    Attributes:
        terms: The centred influence of each unit (a row or a cluster), along the last axis.
        units: How many units count.
        events: As in `Spread`, like `step` and `clusters`.
    """

    value: Array
    terms: Array
    units: Array
    events: Array
    step: Array
    clusters: Array | None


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
    value, terms, units, events, step, clusters = part
    if base is not None:
        # A metric near zero may itself be a difference. Its terms then tell the size of its parts.
        value = difference(value, base.value, jnp.abs(terms).sum(-1))
        terms -= base.terms
    # A difference may truly have a tiny error. A value's own is never under its last digit.
    se = without_rounding(jnp.sqrt((terms**2).sum(-1)), part.value, 1 if base is None else units)
    return Spread(value, defined(se, units > 1), events, step, clusters)


def _fields(
    task: Task[Any],
    weights: Array,
    cluster: Ranking | None,
    vjp: tuple[Any, Callable[[Any], tuple[Array]], Weighted],
) -> Any:
    """A `Linear` for each field, from the result, its pullback to the weights, and the cohort."""
    result, pull, cohort = vjp
    values = jnp.concatenate([x.reshape(-1) for x in jax.tree.leaves(result)])

    statistic = task.statistic
    needed = statistic.events_needed(cohort) if isinstance(statistic, UsersMetric) else None

    def of_entry(entry: Array) -> Linear:
        chosen = varying_alike(((indices(len(values)) == entry).astype(values.dtype), values))[0]
        (gradient,) = pull(by_field(result, chosen))
        basis = task.statistic.basis(cohort, entry)
        found = linear(values[entry], gradient, basis, weights, cluster)
        if needed is None:
            return found
        events, step, clusters = at_most(found[3:], needed[entry])
        return found._replace(events=events, step=step, clusters=clusters)

    return by_field(result, map_items(of_entry, indices(len(values)), len(weights)))


def _linearised(task: Task[Any], cluster: Ranking | None) -> Any:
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
    return _fields(task, weights, cluster, jax.vjp(function, weights, has_aux=True))


_compiled = jax.jit(_linearised)
# From a metric's `Linear` under each model, its limits and a level, to what a caller wants.
Summary = Callable[[tuple[Linear, ...], Range, Array | None], Any]


def _summaries(summary: Summary, models: list[Any], limits: Range, level: Array | None) -> Any:
    def of_field(limits: Range, *parts: Linear) -> Any:
        return summary(parts, limits, level)

    return map_fields(of_field, limits, *models, kind=Linear)


@functools.partial(jax.jit, static_argnums=0)
def _part_by_part(
    summary: Summary, tasks: list[Task[Any]], cluster: Ranking | None, level: Array | None
) -> Any:
    """The summaries of a `Separable` statistic. Censoring is fitted once for all its values."""
    tasks = [task.traced() for task in tasks]
    first: Any = tasks[0].statistic
    weights = tasks[0].cohort.weights
    cohort, to_weights = jax.vjp(tasks[0].weighted, weights)

    def of_model(task: Any, index: Array) -> Any:
        task = task.replace(statistic=task.statistic.only(index))
        result, to_cohort = jax.vjp(task.result, cohort)
        vjp = result, lambda change: to_weights(*to_cohort(change)), cohort
        return _fields(task, weights, cluster, vjp)

    def of_part(index: Array) -> Any:
        return _summaries(summary, [of_model(task, index) for task in tasks], first.limits, level)

    found = map_items(of_part, indices(math.prod(first.shape)), len(weights))
    return jax.tree.map(lambda x: x.reshape(first.shape + x.shape[1:]), found)


@jax.jit
def spread_of(task: Task[Array], cluster: Ranking | None) -> Spread:
    """What `estimate` makes its interval from, for rows that are checked and padded already."""
    return spread(_linearised(task, cluster))


def _inferred(
    summary: Summary, estimand: Estimand, cluster: ArrayLike | None, level: Array | None
) -> Any:
    """The summary of the metric, or of each of its fields."""
    if isinstance(estimand.statistic, Distance):
        raise ValueError(
            "This metric takes absolute values and quantiles, so its derivative in `weights` does "
            "not give its standard error. Use `bootstrap` or `bootstrap_compare`."
        )
    clusters = read_clusters(estimand.gate, cluster, estimand.size)
    tasks = [plan.padded(estimand.size) for plan in estimand.plans]
    if isinstance(estimand.statistic, Separable):
        return _part_by_part(summary, tasks, clusters, level)
    function = _compiled if estimand.is_ours else _linearised
    return _summaries(summary, [function(task, clusters) for task in tasks], estimand.limits, level)


def linearised(estimand: Estimand, cluster: ArrayLike | None) -> Any:
    """The `Linear` of one model's metric, or of each of its fields."""
    return estimand.finish(_inferred(lambda parts, *_: parts[0], estimand, cluster, None))


def _terms(parts: tuple[Linear, ...], *_: object) -> Array:
    return parts[0].terms


@functools.partial(jax.jit, static_argnums=1)
def _estimate(parts: tuple[Linear], limits: Range, level: Array) -> Estimate:
    return interval(spread(*parts), limits, level)


@functools.partial(jax.jit, static_argnums=1)
def _compare(parts: tuple[Linear, Linear], limits: Range, level: Array) -> Comparison:
    base, part = parts
    return test(spread(part, base), is_lucky(spread(base).se, spread(part).se), limits, level)


@overload
def influence(metric: Metric, *args: Any, **options: Any) -> Array: ...
@overload
def influence(metric: MetricWithFields, *args: Any, **options: Any) -> Any: ...
@entry_point
def influence(
    metric: Metric | MetricWithFields,
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    **options: Any,
) -> Array | Any:
    """How much each row moves a metric: U_i = w_i d metric / d w_i, centred over the rows.

    The sum of squares is the variance that `estimate` reports, and it takes the same arguments.

    Returns:
        An array of shape (n, ...), with the metric's own shape after the rows. Rows that play no
        part have 0. A metric with named fields gives one in each field.

    Examples:
        >>> from jaxsurv import harrell_c
        >>> print(influence(harrell_c, [3, 1, 2], time=[1, 2, 3], event=[1, 1, 0]).round(2))
        [ 0.22 -0.11 -0.11]
    """
    estimand = Estimand(metric, [risk], (time, event, *args), options)

    def rows_first(padded: Array) -> Array:
        terms = fetch(padded)[..., : estimand.gate.n]
        return jax.device_put(xp.moveaxis(terms, -1, 0))

    return estimand.finish(jax.tree.map(rows_first, _inferred(_terms, estimand, None, None)))


@overload
def estimate(metric: Metric, *args: Any, **options: Any) -> Estimate: ...
@overload
def estimate(metric: MetricWithFields, *args: Any, **options: Any) -> Any: ...
@entry_point
def estimate(
    metric: Metric | MetricWithFields,
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    value_range: tuple[float, float] | None = None,
    **options: Any,
) -> Estimate | Any:
    """A metric with its standard error and interval, for a model that was fitted elsewhere.

    A censoring curve that the metric fits is accounted for; fixed `ipcw` is treated as known.
    `weights` are read as sampling weights, so scaling them all changes nothing. The interval stays
    within the metric's range and widens if events or clusters are few. It is NaN if they are too
    few to say anything.

    Args:
        metric: Any function of `(risk, time, event, ...)` that is differentiable in its `weights`
            keyword, your own included. It returns an array, or a named tuple of them.
        risk: The metric's first argument.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen.
        *args: The metric's further arguments, such as horizons.
        level: The interval's coverage.
        cluster: (n,) labels for rows that are not independent, such as one patient's.
        value_range: For your own metric, the limits of its values, such as `(0, 1)` for a share or
            `(0, inf)` for a ratio. The interval is then on the logit or log scale.
        **options: The metric's keywords, `weights` and `where` included.

    Returns:
        An `Estimate`; or for a metric with named fields, one in each field, as in `found.ppv.low`.

    Examples:
        >>> from jaxsurv import harrell_c
        >>> found = estimate(harrell_c, [4, 2, 3, 1], time=[1, 2, 3, 4], event=[1, 1, 1, 0])
        >>> print(f"{found.value:.3f} {found.se:.3f}")
        0.833 0.167
    """
    estimand = Estimand(metric, [risk], (time, event, *args), options, value_range)
    found = _inferred(_estimate, estimand, cluster, estimand.gate.level(level))
    return estimand.finish(estimand.in_range(found))


@overload
def compare(metric: Metric, *args: Any, **options: Any) -> Comparison: ...
@overload
def compare(metric: MetricWithFields, *args: Any, **options: Any) -> Any: ...
@entry_point
def compare(
    metric: Metric | MetricWithFields,
    risk_a: Predictions,
    risk_b: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    value_range: tuple[float, float] | None = None,
    **options: Any,
) -> Comparison | Any:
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
    return estimand.finish(_inferred(_compare, estimand, cluster, estimand.gate.level(level)))
