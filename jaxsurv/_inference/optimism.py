"""Harrell's correction for optimism."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jaxsurv._engine.arrays import to_float
from jaxsurv._engine.ratios import defined
from jaxsurv._inference.any_metric import Estimand, Metric, check_uses_weights
from jaxsurv._inference.bootstrap import resampled
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.placement import entry_point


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


@entry_point
def optimism(
    fit: Callable[[Array], Array],
    metric: Metric,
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
) -> Optimism:
    """Harrell's bootstrap correction of a metric measured on the rows that a model was fitted to.

    Arguments not listed here are those of `bootstrap`.

    Args:
        fit: A JAX function from (n,) case weights to the fitted model's predictions for every
            row. It is vmapped over resamples, and must repeat every choice made from the data.
    """

    keywords = {**getattr(metric, "keywords", {}), **options}
    own = to_float(
        Gate("time", time, keywords.pop("weights", None), keywords.get("where")).cohort.weights
    )
    check_uses_weights(fit, len(own), "`fit`")
    check_uses_weights(
        lambda w: metric(fit(own), time, event, *args, weights=w, **keywords), len(own)
    )

    def on_both(_: None, *rest: Any, weights: Array, **keywords: Any) -> Array:
        risk = fit(weights)
        return jax.vmap(lambda w: metric(risk, *rest, weights=w, **keywords))(
            jnp.stack([weights, own])
        )

    estimand = Estimand(on_both, [None], (time, event, *args), options)
    found = resampled(
        estimand, key, replicates, 0.95, cluster, resample_within, batch_size, progress, mesh
    )
    gaps = found.replicates[:, 0] - found.replicates[:, 1]
    finite = jnp.isfinite(gaps)
    mean = jnp.nanmean(defined(gaps, finite), axis=0)
    return Optimism(found.value[0], mean, found.value[0] - mean, finite.sum(0))
