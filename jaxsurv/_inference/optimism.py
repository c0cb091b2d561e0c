"""Harrell's correction for optimism."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxsurv._core.results import exported
from jaxsurv._core.statistic import FIT, UNBOUNDED
from jaxsurv._engine.arrays import float_type, to_float
from jaxsurv._inference.estimand import Metric, MetricWithFields
from jaxsurv._inference.intervals import mean_of_finite
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.placement import entry_point
from jaxsurv._study.called import Called, as_result, check_uses_weights, read_rows
from jaxsurv._study.metric import about
from jaxsurv._study.resampling import checked_count, checked_key, counts_of, design
from jaxsurv._study.rounds import Schedule, resample
from jaxsurv._study.study import Study

Fit = Callable[[Any], Any]
Score = Callable[[Any, Any], Any]  # From predictions and case weights to the metric.


@exported
class Optimism(NamedTuple):
    """Performance on the training rows, before and after correcting for having fitted to them.

    Attributes:
        apparent: The metric of the model fitted to all rows, on those rows.
        optimism: The mean by which a model fitted to a resample does better on it than on all rows.
        corrected: `apparent - optimism`.
        n_valid: How many resamples gave a finite difference and were used.
    """

    apparent: Array
    optimism: Array
    corrected: Array
    n_valid: Array


class _Refitted(Called):
    effort = 256 * FIT  # A guess, on the high side: a fit may take thousands of steps.


def _is_traceable(fit: Fit, n: int) -> bool:
    """Whether JAX can run the fit. One that never reads its weights always can, and is refused."""

    def arrays(weights: Array) -> list[Array]:
        return [x for x in jax.tree.leaves(fit(weights)) if isinstance(x, jax.Array)]

    try:
        jax.eval_shape(arrays, jax.ShapeDtypeStruct((n,), float_type()))
    except Exception:  # Libraries refuse a tracer in many ways. A real fault recurs on real input.
        return False
    check_uses_weights(arrays, n, "`fit`")
    return True


def _in_jax(fit: Fit, score: Score, own: Array, weights: Array) -> Any:
    """The metric of the model fitted to a resample: on that resample, and on all rows."""
    return jax.vmap(functools.partial(score, fit(weights)))(jnp.stack([weights, own]))


def _in_turn(fit: Fit, score: Score, own: np.ndarray, counts: Callable[[Any], Array]) -> Any:
    """The same for each numbered resample, one after another."""
    apparent = jax.device_get(score(fit(own.copy()), own))
    undefined = jax.tree.map(lambda x: x * np.nan, apparent)

    def on_both(number: np.ndarray) -> list[Any]:
        if number < 0:
            return [apparent, apparent]
        weights = own * np.asarray(counts(number[None]))[0]
        risk = fit(weights.copy())
        try:
            return jax.device_get([score(risk, weights), score(risk, own)])
        except ValueError:  # The data as given passed. Under a trace, this would be NaN too.
            return [undefined, undefined]

    def stacked(results: list[Any]) -> Any:
        return jax.tree.map(lambda *x: np.stack(x), *results)

    return lambda numbers: stacked([stacked(on_both(number)) for number in numbers])


@functools.partial(jax.jit, static_argnums=0)
def _corrected(count: int, results: Array) -> Optimism:
    values = results[: count + 1]
    apparent, gaps = values[0, 0], values[1:, 0] - values[1:, 1]
    mean = mean_of_finite(gaps)
    return Optimism(apparent, mean, apparent - mean, jnp.isfinite(gaps).sum(0))


@overload
def optimism(fit: Fit, metric: Metric, *args: Any, **options: Any) -> Optimism: ...
@overload
def optimism(fit: Fit, metric: MetricWithFields, *args: Any, **options: Any) -> Any: ...
@entry_point
def optimism(
    fit: Fit,
    metric: Metric | MetricWithFields,
    time: ArrayLike,
    event: ArrayLike,
    *args: Any,
    key: Array,
    replicates: int = 200,
    cluster: ArrayLike | None = None,
    resample_within: ArrayLike | None = None,
    batch_size: int | None = None,
    progress: bool = False,
    mesh: Mesh | None = None,
    **options: Any,
) -> Optimism | Any:
    """Harrell's bootstrap correction of a metric measured on the rows that a model was fitted to.

    Arguments not listed here are those of `bootstrap`.

    Args:
        fit: A function from (n,) case weights to the fitted model's predictions for every row. It
            must repeat every choice made from the data. If JAX can trace it, it is vmapped over
            the resamples. Otherwise it is called on each in turn with NumPy weights, of which
            about a third are 0; `batch_size` and `mesh` then play no part.

    Returns:
        An `Optimism`; or for a metric with named fields, one in each field.

    Examples:
        >>> import jax, numpy as np
        >>> from jaxsurv import harrell_c
        >>> rng = np.random.default_rng(0)
        >>> noise, time = rng.normal(size=(30, 8)), rng.exponential(size=30)
        >>> def fit(weights):
        ...     root = np.sqrt(weights)
        ...     return noise @ np.linalg.lstsq(root[:, None] * noise, -root * np.log(time))[0]
        >>> found = optimism(fit, harrell_c, time, np.ones(30), key=jax.random.key(0))
        >>> bool(found.corrected < found.apparent - 0.05)
        True
    """
    gate, keywords = read_rows(metric, time, options)
    count, planner = checked_count(replicates, gate.n), about(metric).study
    draws = design(gate, cluster, resample_within, gate.n)

    def score(risk: Any, weights: Array) -> Any:
        rows = risk, time, event, *args
        if planner is None:
            return as_result(metric(*rows, weights=weights, **keywords))
        # The base class gives no field that has one entry per row.
        return Study.result(planner(*rows, weights=weights, **keywords))

    own = to_float(gate.cohort.weights)
    if _is_traceable(fit, gate.n):
        check_uses_weights(lambda weights: score(fit(own), weights), gate.n)
        on_both = functools.partial(_in_jax, fit, score, own)
        study = Study(gate, _Refitted(on_both, gate.live, UNBOUNDED))
        (results,) = resample([study], draws, key, count, batch_size, progress, mesh)
    else:
        counts = functools.partial(counts_of, draws, checked_key(key), n=gate.n)
        one_round = _in_turn(fit, score, np.asarray(own, float), counts)
        results = Schedule(1, 1, None).run(one_round, count, progress)
    return gate.finish(jax.tree.map(functools.partial(_corrected, count), results))
