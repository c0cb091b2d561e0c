"""Regression of the risk by a horizon, with a complementary log-log link."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core.newton import inverted, minimise, product, uncorrelated, with_derivative
from jaxsurv._engine.arrays import Column, xp
from jaxsurv._engine.ratios import divide

_FLAT = 1e-5  # With less curvature than this, the data do not determine a coefficient.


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


def fit_risk(
    covariates: Array, start: Array, cases: Array, seen: Array, weights: Array
) -> tuple[Array, Array]:
    """The least-squares fit of `risk_of(start + a constant + covariates @ beta)` to the outcomes.

    Args:
        covariates: (n, p). They may be collinear.
        cases: (n,) each row's weight as a case; and `seen`, as a case or a control.
        weights: (n,) case weights. A row with 0 gets no meaningful fit.

    Returns:
        Each row's fit on the scale of `log_log`, with a first derivative in the arguments; and
        whether the coefficients are finite. If not, the fitted risks are near their limit.
    """
    x = jnp.concatenate([jnp.ones_like(weights)[None], uncorrelated(covariates, weights)])
    hazard = _hazard(start)
    # In this unit the curvature is about 1 at the start, so `_FLAT` suits any risks and weights.
    unit = lax.stop_gradient((seen * (hazard * jnp.exp(-hazard)) ** 2).sum())
    cases, seen = divide(cases, unit), divide(seen, unit)

    def expansion(beta: Array) -> tuple[Array, Array, Array]:
        """Half the squared error, less a constant, and its first two derivatives."""
        linear = start + (beta[:, None] * x).sum(0)
        hazard, risk = _hazard(linear), risk_of(linear)
        rate, excess = hazard * jnp.exp(-hazard), seen * risk - cases
        bend = seen * rate**2 + excess * rate * (1 - hazard)
        error = ((excess - cases) * risk).sum() / 2
        return error, product(x, excess * rate), product(x * bend[None], x.T)

    # A long step could land where every risk is 0 or 1, and the error is flat.
    zero = jnp.zeros_like(x[:, 0] * start[0] * cases[0])
    found, _ = minimise(expansion, zero, turns=100, flat=_FLAT, longest=2, convex=False)
    beta, settled = found.beta + found.step, abs(found.step).max() < 0.01
    _, gradient, curvature = expansion(beta)
    step = -product(inverted(lax.stop_gradient(curvature), _FLAT, convex=False)[0], gradient)
    beta = with_derivative(beta, jnp.where(settled, step, 0))
    determined = (found.sizes > _FLAT).sum() == (x != 0).any(1).sum()
    return start + (beta[:, None] * x).sum(0), settled & determined
