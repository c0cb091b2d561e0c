"""Regression of the risk by a horizon, with a complementary log-log link."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core.cox import product, uncorrelated
from jaxsurv._core.statistic import Weighted
from jaxsurv._engine.arrays import Column, xp
from jaxsurv._engine.ratios import divide
from jaxsurv._metrics import one_horizon

_FLAT = 1e-5  # A curvature that says nothing of a coefficient. It is 1 at the start of a fit.
_LONGEST_STEP, _MOST_STEPS = 2, 100


def log_log(probability: Column) -> Array:
    """log(-log(1 - p)), the log of the cumulative hazard. It is infinite at 0 and 1."""
    inside = (probability > 0) & (probability < 1)
    finite = xp.log(-xp.log1p(-xp.where(inside, probability, 0.5)))
    return xp.where(inside, finite, xp.where(probability > 0, np.inf, -np.inf))


def risk_of(log_hazard: Array) -> Array:
    """Undoes `log_log`."""
    return -jnp.expm1(-_hazard(log_hazard))


def _hazard(log_hazard: Array) -> Array:
    return jnp.exp(jnp.minimum(log_hazard, 5))  # The risk is 1 by then, in any precision.


def log_log_of_mean(total: Array, weight: Array) -> Array:
    """A finite point to start a fit from."""
    return lax.stop_gradient(log_log(jnp.clip(divide(total, weight), 1e-7, 1 - 1e-7)))


class Responses(NamedTuple):
    """Outcomes of 1 or 0 whose weighted mean, among rows that are alike, is their risk.

    Attributes:
        weights: (n,) what each row weighs as a case or a control.
        cases: (n,) that weight times the row's outcome.
    """

    weights: Array
    cases: Array

    @classmethod
    def of(cls, cohort: Weighted) -> "Responses":
        cases, controls = one_horizon.split(cohort)
        return cls(cases + controls, cases)


class _Point(NamedTuple):
    """The squared error at some coefficients, less a constant, and its first two derivatives."""

    beta: Array
    error: Array
    slope: Array
    curvature: Array


def _evaluate(beta: Array, x: Array, start: Array, responses: Responses) -> _Point:
    weights, cases = responses
    linear = start + (beta[:, None] * x).sum(0)
    hazard, risk = _hazard(linear), risk_of(linear)
    rate, excess = hazard * jnp.exp(-hazard), weights * risk - cases
    bend = weights * rate**2 + excess * rate * (1 - hazard)
    error = ((excess - cases) * risk).sum() / 2
    return _Point(beta, error, product(x, excess * rate), product(x * bend[None], x.T))


def _inverse(curvature: Array) -> tuple[Array, Array]:
    """A matrix that makes Newton's step go downhill, and how many directions clearly curve up."""
    size, axes = jnp.linalg.eigh(curvature)
    scale = divide((abs(size) > _FLAT) * 1.0, abs(size))
    return product(axes * scale[None], axes.T), (size > _FLAT).sum()


def _minimum(x: Array, start: Array, responses: Responses) -> Array:
    """Newton's method. A step that raises the error is halved."""

    def advance(state: tuple[Array, _Point, Array]) -> tuple[Array, _Point, Array]:
        count, last, step = state
        found = _evaluate(last.beta + step, x, start, responses)
        onward = -product(_inverse(found.curvature)[0], found.slope)
        onward /= jnp.maximum(abs(onward).max() / _LONGEST_STEP, 1)
        better = found.error < last.error + 1e-5 * abs(found.error)
        choose = functools.partial(jnp.where, better)
        return count + 1, jax.tree.map(choose, found, last), jnp.where(better, onward, step / 2)

    def unfinished(state: tuple[Array, _Point, Array]) -> Array:
        count, _, step = state
        moving = abs(step).max() > jnp.finfo(x.dtype).eps ** 0.5
        return (count == 0) | (moving & (count < _MOST_STEPS))

    zero = jnp.zeros_like(x[:, 0] * start[0] * responses.cases[0])
    origin = _Point(zero, zero[0] + jnp.inf, zero, jnp.diag(zero))
    _, last, step = lax.while_loop(unfinished, advance, (zero[0].astype(jnp.int32), origin, zero))
    return last.beta + step


def fit_risk(
    covariates: Array, start: Array, responses: Responses, weights: Array
) -> tuple[Array, Array]:
    """The least-squares fit of `risk_of(start + a constant + covariates @ beta)` to the responses.

    Args:
        covariates: (n, p). They may be collinear.
        weights: (n,) case weights. A row with 0 gets no meaningful fit.

    Returns:
        Each row's fit on the scale of `log_log`, with a first derivative in the arguments; and
        whether the coefficients are finite. If not, the fitted risks are near their limit.
    """
    x = jnp.concatenate([jnp.ones_like(weights)[None], uncorrelated(covariates, weights)])
    hazard = _hazard(start)
    unit = lax.stop_gradient((responses.weights * (hazard * jnp.exp(-hazard)) ** 2).sum())
    responses = Responses(*(divide(column, unit) for column in responses))
    # One more step, taken outside the loop, has the derivative of the minimum itself.
    found = _evaluate(_minimum(*lax.stop_gradient((x, start, responses))), x, start, responses)
    inverse, curved = _inverse(lax.stop_gradient(found.curvature))
    step = -product(inverse, found.slope)
    settled = abs(step).max() < 0.01
    beta = found.beta + jnp.where(settled, step, 0)
    return start + (beta[:, None] * x).sum(0), settled & (curved == (x != 0).any(1).sum())
