"""Bootstrap intervals."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self, overload

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.kinds import Distance
from jaxsurv._core.results import Bounds, bounds_of, ranged, within
from jaxsurv._core.statistic import Range, Statistic, Task, Weighted
from jaxsurv._curves.predicted import Predictions
from jaxsurv._engine import student
from jaxsurv._engine.arrays import to_float
from jaxsurv._engine.batches import map_items, within_memory
from jaxsurv._engine.ratios import defined, difference, divide, poisoned
from jaxsurv._engine.sort import Ranking, indices
from jaxsurv._engine.tuning import tuning
from jaxsurv._inference.any_metric import Estimand, Metric, MetricWithFields, by_field, map_fields
from jaxsurv._inference.intervals import (
    FEW,
    Spread,
    is_lucky,
    lowest_distance,
    resampled_interval,
    t_limits,
)
from jaxsurv._inputs.checks import Checks, positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.placement import entry_point
from jaxsurv._study.resampling import Design, checked_count, checked_key, design
from jaxsurv._study.rounds import Schedule, batch_limit
from jaxsurv._study.units import Evidence, at_most, evidence, read_clusters, without_rounding


@ranged("_few_units")
class Bootstrap(NamedTuple):
    """A metric and its bootstrap distribution. Replicates that are not finite are left out.

    Attributes:
        value: The metric on the data as given.
        replicates: Its value in each resample, along the first axis.
        se: Their standard deviation.
        low: The interval's lower end.
        high: Its upper end.
        n_valid: How many replicates were used.
    """

    value: Array
    replicates: Array
    se: Array
    low: Array
    high: Array
    n_valid: Array

    def band(self, level: ArrayLike = 0.95) -> tuple[Array, Array]:
        """Lower and upper limits that hold for all entries at once, such as AUC at all horizons.

        They start from `value` plus and minus a multiple of `se`: the `level` quantile of each
        replicate's largest deviation from `value`, in standard errors. Like the pointwise
        intervals, they keep to the metric's range and widen with clusters or under ten events.
        """
        checks = Checks()
        return checks.finish(_band(self, checks.level(level)))


@jax.jit
def _band(found: Bootstrap, level: Array) -> tuple[Array, Array]:
    deviation = divide(jnp.abs(found.replicates - found.value[None]), found.se[None])
    deviation = deviation.reshape(len(deviation), -1)
    largest = jnp.nanmax(defined(deviation, jnp.isfinite(deviation)), axis=1)
    critical = jnp.nanquantile(largest, level)
    # The replicates and the pointwise interval are known to be within the metric's range.
    least = jnp.fmin(jnp.nanmin(found.replicates, 0), found.low)
    most = jnp.fmax(jnp.nanmax(found.replicates, 0), found.high)
    margin = jnp.where(found.se == 0, jnp.inf, critical * found.se)
    low, high = jnp.maximum(found.value - margin, least), jnp.minimum(found.value + margin, most)
    if (units := getattr(found, "_few_units", None)) is not None:
        alpha = jnp.clip(student.normal_tails(critical), 1e-6, 1 - level)  # Asked of each entry.
        few = t_limits(found.value, found.se, units, bounds_of(found), alpha)
        low, high = jnp.fmin(low, few[0]), jnp.fmax(high, few[1])
    return defined(low, ~jnp.isnan(found.low)), defined(high, ~jnp.isnan(found.high))


class _Both(Statistic[list[Array]]):
    """Two statistics on one cohort, with one censoring curve."""

    first: Statistic[Array]
    second: Statistic[Array]

    @property
    def by_horizon(self) -> bool:
        return self.first.by_horizon

    @property
    def effort(self) -> int:
        return 2 * self.first.effort

    def prepare(self, cohort: Cohort) -> Self:
        return type(self)(self.first.prepare(cohort), self.second.prepare(cohort))

    def compute(self, cohort: Weighted) -> list[Array]:
        return [self.first.compute(cohort), self.second.compute(cohort)]


def _round(task: Task[Array], draws: Design, key: Array, numbers: Array, schedule: Schedule) -> Any:
    """The statistic's result in each numbered resample, along a new first axis."""

    def on_one_device(shared: tuple[Task[Array], Design, Array], numbers: Array) -> Array:
        task, draws, key = shared
        task = task.traced()
        weights, function = task.cohort.weights, jax.jit(task.at)  # Traced once for both platforms.

        def batch(numbers: Array) -> Array:
            return jax.vmap(function)(weights[None] * draws.counts(key, numbers, len(weights)))

        return schedule.over_batches(batch, numbers, len(weights))

    return schedule.over_mesh(on_one_device, (task, draws, key), numbers)


@functools.partial(jax.jit, static_argnames="schedule")
def _compiled_round(
    task: Task[Array], draws: Design, key: Array, numbers: Array, schedule: Schedule
) -> Array:
    n = len(task.cohort.weights)
    held = n * min(len(numbers), batch_limit(tuning().accelerator, n, schedule.batch))
    one_round = within_memory(functools.partial(_round, schedule=schedule), *[held] * 4)
    return one_round(task, draws, key, numbers)


_prepared = jax.jit(Task.traced)


def run_rounds(
    task: Task[Any],
    draws: Design,
    key: Array,
    count: int,
    batch_size: int | None,
    progress: bool,
    mesh: Mesh | None,
    *,
    is_ours: bool,
) -> Any:
    """Results along a new first axis: on the data as given, then on `count` or more resamples.

    The data go through as a replicate, so that they need no compiling of their own.
    """
    batch_size = None if batch_size is None else positive_integer("batch_size", batch_size)
    words, n = checked_key(key), len(task.cohort.weights)
    schedule = Schedule.of(count, n, task.effort, batch_size, mesh, (task, draws, words))
    if is_ours and schedule.batches is not None and mesh is None:
        task = _prepared(task)  # Once, and not in every round.
    function: Callable[..., Any] = _compiled_round if is_ours else _round
    one_round = functools.partial(function, task, draws, words, schedule=schedule)
    # JAX's cache would keep a user's function alive, and with it their data.
    return schedule.run(one_round if is_ours else jax.jit(one_round), count, progress)


@jax.jit
def _evidence(task: Task[Array], cluster: Ranking | None, results: Any) -> Any:
    """The `events`, `step` and `clusters` of each field."""
    task, result = task.prepared(statistic=False), jax.tree.map(lambda x: x[0], results)
    cohort = task.weighted(to_float(task.cohort.weights))

    def of_entry(entry: Array) -> Evidence:
        return evidence(task.statistic.basis(cohort, entry), cluster)

    entries = indices(sum(x.size for x in jax.tree.leaves(result)))
    return by_field(result, map_items(of_entry, entries, len(cohort.weights)))


def _deviation(values: Array) -> Array:
    """The standard deviation of the finite replicates, which follow the value itself."""
    finite = defined(values[1:], jnp.isfinite(values[1:]))
    return without_rounding(jnp.nanstd(finite, axis=0, ddof=1), values[0], 1)


@functools.partial(jax.jit, static_argnames=["count", "limits", "is_distance", "is_ours"])
def _summarise(
    models: tuple[Array, ...],
    support: Evidence,
    units: Array,
    level: Array,
    valid: Array | None,
    *,
    count: int,
    limits: Range,
    is_distance: bool,
    is_ours: bool,
) -> Bootstrap:
    """One field, from its replicates under one model or two."""
    values, *other = (poisoned(x[: count + 1] * 1.0, valid) for x in models)
    lucky = None
    if other:
        lucky = is_lucky(_deviation(values), _deviation(other[0]))
        values = difference(other[0], values)
    value, replicates = values[0], values[1:]
    finite = defined(replicates, jnp.isfinite(replicates))
    if not is_ours:  # A resample lacks all of k rows once in exp(k) times, and so has no value.
        support = at_most(support, -jnp.log(jnp.isnan(replicates).mean(0, dtype=value.dtype)))
    found = Spread(value, defined(_deviation(values), units > 1), *support)
    low, high = resampled_interval(finite, found, limits, level, lucky)
    if is_distance and not other:
        low = jnp.minimum(low, lowest_distance(finite, found, level))
    result = Bootstrap(value, replicates, found.se, low, high, jnp.isfinite(replicates).sum(0))
    few = found.clusters if found.clusters is not None else found.events * (found.events < FEW)
    return within(result, Bounds(*limits, of_difference=bool(other)), _few_units=few)


def _bootstrap(
    estimand: Estimand,
    key: Array,
    replicates: int,
    level: ArrayLike,
    cluster: ArrayLike | None,
    resample_within: ArrayLike | None,
    batch_size: int | None,
    progress: bool,
    mesh: Mesh | None,
) -> Any:
    """A `Bootstrap`, or one for each field."""
    gate, size, is_ours = estimand.gate, estimand.size, estimand.is_ours
    first, *second = (plan.padded(size) for plan in estimand.plans)
    task = first.replace(statistic=_Both(first.statistic, second[0].statistic)) if second else first
    count, level = checked_count(replicates, gate.n), gate.level(level)
    draws = design(gate, cluster, resample_within, size)
    results = run_rounds(task, draws, key, count, batch_size, progress, mesh, is_ours=is_ours)
    models = results if second else [results]
    if not is_ours:
        first = first.replace(statistic=first.statistic.replace(of_weights=None))
    support = _evidence(first, read_clusters(gate, cluster, size), models[0])

    def of_field(limits: Range, _: Array, support: Evidence, *models: Array) -> Bootstrap:
        return _summarise(
            models,
            support,
            draws.draws,
            level,
            gate.valid,
            count=count,
            limits=limits,
            is_ours=is_ours,
            is_distance=isinstance(estimand.statistic, Distance),
        )

    found = map_fields(of_field, estimand.limits, models[0], support, *models)
    return estimand.finish(found if second else estimand.in_range(found))


@overload
def bootstrap(metric: Metric, *args: Any, **options: Any) -> Bootstrap: ...
@overload
def bootstrap(metric: MetricWithFields, *args: Any, **options: Any) -> Any: ...
@entry_point
def bootstrap(
    metric: Metric | MetricWithFields,
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    key: Array,
    replicates: int = 1000,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    resample_within: ArrayLike | None = None,
    batch_size: int | None = None,
    progress: bool = False,
    mesh: Mesh | None = None,
    value_range: tuple[float, float] | None = None,
    **options: Any,
) -> Bootstrap | Any:
    """A metric with an interval, from resamples of the rows.

    A replicate is the metric with `weights` multiplied by the resample's counts, which equals the
    metric on the resampled rows with any censoring curve refitted. Arguments not listed here are
    those of `estimate`, except that the metric need not be differentiable.

    Args:
        key: A JAX random key.
        replicates: The number of resamples.
        cluster: (n,) labels. Whole clusters are drawn, not rows.
        resample_within: (n,) labels. Each group keeps its number of rows, or of clusters.
        batch_size: The most replicates that a device holds at once. The default suits the device.
        progress: Whether to show a progress bar on standard error. There is none under `jit`.
        mesh: Devices to spread the replicates over. The resamples stay the same.

    Returns:
        A `Bootstrap`; or for a metric with named fields, one in each field, as in `found.ici.low`.

    Examples:
        >>> import jax
        >>> from jaxsurv import harrell_c
        >>> time, event = [1, 2, 3, 4, 5, 6], [1, 1, 1, 0, 1, 1]
        >>> found = bootstrap(harrell_c, [6, 4, 5, 1, 3, 2], time, event, key=jax.random.key(0))
        >>> found.replicates.shape, bool(found.low <= found.value <= found.high)
        ((1000,), True)
    """
    estimand = Estimand(metric, [risk], (time, event, *args), options, value_range)
    return _bootstrap(
        estimand, key, replicates, level, cluster, resample_within, batch_size, progress, mesh
    )


@overload
def bootstrap_compare(metric: Metric, *args: Any, **options: Any) -> Bootstrap: ...
@overload
def bootstrap_compare(metric: MetricWithFields, *args: Any, **options: Any) -> Any: ...
@entry_point
def bootstrap_compare(
    metric: Metric | MetricWithFields,
    risk_a: Predictions,
    risk_b: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    key: Array,
    replicates: int = 1000,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    resample_within: ArrayLike | None = None,
    batch_size: int | None = None,
    progress: bool = False,
    mesh: Mesh | None = None,
    value_range: tuple[float, float] | None = None,
    **options: Any,
) -> Bootstrap | Any:
    """The paired `bootstrap`: the metric of b minus that of a, both on the same resamples."""
    estimand = Estimand(metric, [risk_a, risk_b], (time, event, *args), options, value_range)
    return _bootstrap(
        estimand, key, replicates, level, cluster, resample_within, batch_size, progress, mesh
    )
