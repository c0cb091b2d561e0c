"""Standard errors, intervals and paired tests, from a metric's derivative in its weights."""

from typing import Any, overload

import jax
from jax import Array

from jaxsurv._curves.predicted import Predictions
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.memory import remembering
from jaxsurv._inference.estimand import Estimand, Metric, MetricWithFields, two_models
from jaxsurv._inference.intervals import Comparison, Estimate
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.placement import entry_point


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
    estimand = Estimand(metric, {"risk": risk}, (time, event, *args), options)

    def rows_first(padded: Array) -> Array:
        return jax.device_put(xp.moveaxis(fetch(padded)[..., : estimand.gate.n], -1, 0))

    return estimand.finish(jax.tree.map(rows_first, estimand.influence("risk")))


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
    estimand = Estimand(metric, {"risk": risk}, (time, event, *args), options, cluster, value_range)
    return estimand.finish(estimand.estimate("risk", estimand.gate.level(level)))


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
    with remembering():
        models = two_models(risk_a, risk_b, time)
        estimand = Estimand(metric, models, (time, event, *args), options, cluster, value_range)
        return estimand.finish(estimand.compare("risk_b", "risk_a", estimand.gate.level(level)))
