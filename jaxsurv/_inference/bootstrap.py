"""Bootstrap intervals."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jaxsurv._core.results import Bounds, bounds_of, ranged, within
from jaxsurv._core.statistic import Distance, Range
from jaxsurv._curves.predicted import Predictions
from jaxsurv._engine import student
from jaxsurv._engine.arrays import rounded, xp
from jaxsurv._engine.memory import remembering
from jaxsurv._engine.ratios import defined, difference, divide
from jaxsurv._inference.estimand import Estimand, Metric, MetricWithFields, each_field, two_models
from jaxsurv._inference.intervals import (
    is_lucky,
    lowest_distance,
    mean_of_finite,
    resampled_interval,
    t_limits,
)
from jaxsurv._inputs import route
from jaxsurv._inputs.checks import Checks
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.placement import entry_point
from jaxsurv._study.resampling import checked_count, design
from jaxsurv._study.rounds import resample
from jaxsurv._study.units import (
    FEW,
    Evidence,
    Spread,
    at_most,
    without_rounding,
)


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


def _deviation(values: Array) -> Array:
    """The standard deviation of the finite replicates, which follow the value itself."""
    spread = mean_of_finite((values[1:] - mean_of_finite(values[1:])[None]) ** 2, lost=1)
    return without_rounding(xp.sqrt(spread), values[0], 1)


@route.light
def _summary(
    shared: tuple[Array, Array],
    values: Array,
    support: Evidence,
    base: Array | None = None,
    *,
    count: int,
    limits: Range,
    is_distance: bool,
    is_called: bool,
) -> Bootstrap:
    """One field, from its replicates and any of a `base` that is to be subtracted."""
    (units, level), values, lucky = shared, values[: count + 1] * 1.0, None
    if base is not None:
        base = base[: count + 1] * 1.0
        lucky, values = is_lucky(_deviation(values), _deviation(base)), difference(values, base)
    value, replicates = values[0], values[1:]
    found = Spread(value, defined(_deviation(values), units > 1), *support)
    # A value that rests on k rows is NaN in the one resample of every exp(k) that lacks them all.
    if is_called:
        found = at_most(found, -xp.log(xp.isnan(replicates).mean(0, dtype=value.dtype)))
    low, high = resampled_interval(replicates, found, limits, level, lucky)
    if is_distance and base is None:
        low = xp.minimum(low, lowest_distance(replicates, found, level))
    result = Bootstrap(value, replicates, found.se, low, high, xp.isfinite(replicates).sum(0))
    few = found.clusters if found.clusters is not None else found.events * (found.events < FEW)
    return within(result, Bounds(*limits, of_difference=base is not None), _few_units=few)


def resampled(
    estimand: Estimand,
    models: Sequence[str],
    key: Array,
    replicates: int,
    level: ArrayLike,
    resample_within: ArrayLike | None = None,
    **schedule: Any,
) -> Any:
    """The `Bootstrap` of one model, or of the second of two less the first; one for each field."""
    gate, studies = estimand.gate, [estimand.studies[x] for x in models]
    count, level, first = checked_count(replicates, gate.n), gate.level(level), studies[0]
    draws = design(gate, estimand.cluster, resample_within, first.size)
    *base, own = gate.finish(resample(studies, draws, key, count, **schedule))
    summary = functools.partial(
        _summary,
        count=count,
        is_distance=isinstance(first.statistic, Distance),
        is_called=not first.shares_code,
    )
    support = first.evidence(estimand.clusters, own)
    found = each_field(summary, (draws.draws, level), estimand.limits, own, support, *base)
    return found if base else estimand.in_range(found)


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
    estimand = Estimand(metric, {"risk": risk}, (time, event, *args), options, cluster, value_range)
    how = {"batch_size": batch_size, "progress": progress, "mesh": mesh}
    found = resampled(estimand, ["risk"], key, replicates, level, resample_within, **how)
    return estimand.finish(rounded(found))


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
    how = {"batch_size": batch_size, "progress": progress, "mesh": mesh}
    with remembering():
        models = two_models(risk_a, risk_b, time)
        estimand = Estimand(metric, models, (time, event, *args), options, cluster, value_range)
        found = resampled(estimand, list(models), key, replicates, level, resample_within, **how)
        return estimand.finish(rounded(found))
