"""Fitting a Cox model with a few covariates, inside a compiled program."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.likelihood import efron_terms, without_gone
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scaled import Scaled

_MOST_STEPS = 60
product = functools.partial(jnp.matmul, precision="highest")


def uncorrelated(covariates: Array, weights: Array) -> Array:
    """(p, n) covariates with the same span, and variances of 1. Redundant ones become zero."""
    share = lax.stop_gradient(divide(weights, weights.sum()))[None]
    x = covariates.T - lax.stop_gradient(covariates[share.argmax()])[:, None]
    x = jnp.where(share > 0, x - lax.stop_gradient((share * x).sum(1, keepdims=True)), 0)
    x = divide(x, lax.stop_gradient(abs(x).max(1, keepdims=True)))
    x = divide(x, lax.stop_gradient((share * x**2).sum(1, keepdims=True) ** 0.5))
    triangle = jnp.linalg.qr(lax.stop_gradient(x * share**0.5).T, mode="r")
    _, spread, axes = jnp.linalg.svd(triangle, full_matrices=False)
    kept = spread > jnp.finfo(x.dtype).eps ** 0.65
    return product(axes * divide(kept * 1.0, spread)[:, None], x)


class _Search(NamedTuple):
    """Newton's method so far. A step that lowers the likelihood is halved.

    Attributes:
        inverse: The inverse of the information at `beta`, leaving out its flat directions.
        rank: How many directions are not flat.
        first_rank: How many were clearly not, at the start.
    """

    steps: Array
    beta: Array
    step: Array
    likelihood: Array
    inverse: Array
    rank: Array
    first_rank: Array


class CoxFit(NamedTuple):
    """A fitted Cox model.

    Attributes:
        linear: Each row's linear predictor.
        settled: Whether the likelihood has stopped rising.
        finite: Whether it has a maximum. If not, `linear` is far along the way to its limit.
    """

    linear: Array
    settled: Array
    finite: Array


def fit_cox(timeline: Timeline, covariates: Array, weights: Array, leaving: Array) -> CoxFit:
    """The model for the hazard of `leaving`.

    Rows are in the timeline's order, and `covariates` are (n, p). Ties are Efron's, and tied rows
    must all be `leaving` or all not. The predictor has a mean of zero, and a first derivative in
    the other arrays.
    """
    timeline, counted = timeline.with_ties(), leaving & (weights > 0)
    x, events = uncorrelated(covariates, weights), jnp.where(counted, weights, 0)
    events = divide(events, events.sum())
    shares, gone, tied = efron_terms(timeline, events, counted)
    # Information per event, on covariates of variance 1, that says nothing of a slope.
    flat = jnp.finfo(x.dtype).eps ** 0.6

    def over_risk_sets(values: Array) -> Array:
        if timeline.merged is None:
            after = timeline.remaining(values)
        else:  # Under delayed entry, `remaining` is only for weights, and these may be negative.
            after = timeline.remaining_scaled(Scaled(jnp.zeros_like(values), values)).factor
        sums = timeline.ties.first(after + values)
        return without_gone(sums, timeline.ties.last(after), gone, tied)

    def moments(beta: Array) -> tuple[Array, Array, Array, Array]:
        """The linear predictor; each row's hazard; and its risk set's total and mean covariates."""
        linear = product(beta, x)
        linear -= lax.stop_gradient(linear.max())
        hazard = (weights * jnp.exp(linear))[None]
        sums = jax.vmap(over_risk_sets)(jnp.concatenate([hazard, hazard * x]))
        total = jnp.where(counted, sums[0], 1)
        return linear, hazard[0], total, sums[1:] / total[None]

    def slope(mean: Array) -> Array:
        return (events[None] * x - shares[None] * mean).sum(1)

    def advance(last: _Search) -> _Search:
        beta = last.beta + last.step
        linear, hazard, total, mean = moments(beta)
        expected = hazard * jax.vjp(over_risk_sets, hazard)[1](shares / total)[0]
        information = product(x * expected[None], x.T) - product(mean * shares[None], mean.T)
        size, axes = jnp.linalg.eigh(information)
        inverse = product(axes * divide((size > flat) * 1.0, size)[None], axes.T)
        likelihood = (events * linear - shares * jnp.log(total)).sum()
        found = _Search(
            last.steps,
            beta,
            product(inverse, slope(mean)),
            likelihood,
            inverse,
            (size > flat).sum(dtype=jnp.int32),
            jnp.where(last.steps > 0, last.first_rank, (size > 10 * flat).sum(dtype=jnp.int32)),
        )
        better = jnp.isfinite(likelihood + size.sum()) & (likelihood > last.likelihood - 1e-4)
        halved = last._replace(step=last.step / 2)
        kept = jax.tree.map(functools.partial(jnp.where, better), found, halved)
        return lax.stop_gradient(kept._replace(steps=last.steps + 1))

    def unfinished(search: _Search) -> Array:
        moving = abs(search.step).max() > jnp.finfo(x.dtype).eps ** 0.5
        return (search.steps == 0) | (moving & (search.steps < _MOST_STEPS))

    zero = jnp.zeros_like(x[:, 0] * events[0])
    none = zero[0].astype(jnp.int32)
    start = _Search(none, zero, zero, zero[0] - jnp.inf, jnp.diag(zero), none, none)
    body, constants = jax.closure_convert(advance, start)
    found = lax.while_loop(unfinished, lambda s: body(s, *lax.stop_gradient(constants)), start)
    # One more step, taken outside the loop, has the derivative of the maximum itself.
    last_step = product(found.inverse, slope(moments(found.beta)[3]))
    # Where the likelihood rises without end, the information in that direction fades.
    settled, finite = abs(last_step).max() < 0.01, found.rank >= found.first_rank
    return CoxFit(product(found.beta + last_step, x), settled, finite)
