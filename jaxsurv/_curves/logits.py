"""From a network's logits to the curves that they stand for."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.ratios import bounded
from jaxsurv._engine.tuning import either, serial

Causes = tuple[int, ...]  # Counted from 1.


@jax.custom_jvp
def _without_nan(logits: Array) -> Array:
    """Zero for NaN, so that a row which is left out has a gradient of zero."""
    return jnp.where(jnp.isnan(logits), 0, logits)


_without_nan.defjvps(lambda tangent, *_: tangent)


def _running_sums(values: Array, *, reverse: bool = False) -> Array:
    """Along each row. Unlike a product with a triangle, it gives equal rows equal sums."""

    def in_turn() -> Array:  # Twice as fast as a CPU's `cumsum`.
        start = jnp.zeros_like(values[:, 0])
        return lax.scan(lambda total, x: (total + x,) * 2, start, values.T, reverse=reverse)[1].T

    return either(serial, in_turn, lambda: lax.cumsum(values, 1, reverse=reverse))


def _from_hazards(scores: Array, causes: Causes) -> tuple[list[Array], Array]:
    if scores.shape[2] == 1:
        log_survival = -_running_sums(jax.nn.softplus(scores[:, :, 0]))
        return [-jnp.expm1(log_survival)], jnp.exp(log_survival)
    log_hazards = jax.nn.log_softmax(jnp.pad(scores, [(0, 0), (0, 0), (1, 0)]), 2)
    log_survival = _running_sums(log_hazards[:, :, 0])
    at_start = jnp.pad(log_survival[:, :-1], [(0, 0), (1, 0)])
    incidences = [_running_sums(jnp.exp(at_start + log_hazards[:, :, k])) for k in causes]
    return incidences, jnp.exp(log_survival)


def _from_masses(scores: Array, causes: Causes) -> tuple[list[Array], Array]:
    top = lax.stop_gradient(scores.max((1, 2), initial=0))[:, None]
    mass, past_grid = jnp.exp(scores - top[:, :, None]), jnp.exp(-top)
    total = mass.sum((1, 2))[:, None] + past_grid
    later = _running_sums(jnp.concatenate([mass.sum(2)[:, 1:], past_grid], 1), reverse=True)
    return [_running_sums(mass[:, :, k - 1]) / total for k in causes], later / total


@functools.partial(jax.jit, static_argnums=(1, 2))
def curves_of(logits: Array, kind: str, causes: Causes) -> tuple[Array, Array]:
    """The (n, K * causes) incidences of some causes, and (n, K) survival, from (n, K, C) logits.

    Neither is found as one minus the other, so both are precise near 0. A row with a NaN is NaN.
    """
    unknown = jnp.where(jnp.isnan(logits).any((1, 2)), jnp.nan, 0)[:, None]
    scores = bounded(_without_nan(logits), summed=True)
    incidences, survival = (_from_masses if kind == "pmf" else _from_hazards)(scores, causes)
    incidence = jnp.stack(incidences, 2).reshape(len(scores), scores.shape[1] * len(causes))
    return incidence + unknown, survival + unknown
