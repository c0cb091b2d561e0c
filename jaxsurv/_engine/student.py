"""Student's t distribution in closed form, so that it needs no loop under `jit` and no SciPy.

One and two degrees of freedom are exact. More go through Hill's (1970) transformation to a normal
deviate, whose tail areas down to 0.001 are within 0.6% at three degrees and 0.01% from six.
That serves the whole numbers of every interval, in little compiled code. Pooling needs fractions
too, which take a longer series.
"""

import math
import statistics

import numpy as np
from jax import Array
from jax.scipy import special

from jaxsurv._engine.arrays import on_host, xp

_HILL_IS_EXACT = 30  # From so many degrees of freedom, to within 1e-9.
_TERMS = 256


def normal_quantile(alpha: Array) -> Array:
    """The two-sided critical value."""
    if on_host(alpha):
        return xp.asarray(-statistics.NormalDist().inv_cdf(float(alpha) / 2))
    return -special.ndtri(alpha / 2)


def normal_tails(z: Array) -> Array:
    """The two-sided p-value."""
    return (np.vectorize(math.erfc, [float]) if on_host(z) else special.erfc)(z * 0.5**0.5)


def _correction(w: Array, df: Array) -> Array:
    """What Hill adds to the first approximation w of the normal deviate."""
    b, y = 48 * (df - 0.5) ** 2, w * w
    higher = (((4 * y + 33) * y + 240) * y + 855) / (10 * (b + 0.8 * y * y + 100))
    return w * (y + 3 - higher) / b


def tails(t: Array, df: Array) -> Array:
    """The two-sided p-value, for a whole `df`."""
    t = xp.minimum(t, 1e15)
    w = xp.minimum(xp.sqrt((df - 0.5) * xp.log1p(t * t / df)), 40)
    root = xp.sqrt(2 + t * t)
    few = xp.where(df < 2, xp.arctan2(1, t) * (2 / math.pi), 2 / (root * (root + t)))
    return xp.where(df < 3, few, normal_tails(w + _correction(w, df)))


def quantile(alpha: Array, df: Array) -> Array:
    """The two-sided critical value, for the same `df`."""
    z = normal_quantile(alpha)
    w = z - _correction(z, df)
    for _ in range(3):
        w = z - _correction(w, df)
    few = xp.where(
        df < 2, 1 / xp.tan(alpha * (math.pi / 2)), (1 - alpha) * xp.sqrt(2 / (alpha * (2 - alpha)))
    )
    return xp.where(df < 3, few, xp.sqrt(df * xp.expm1(w * w / (df - 0.5))))


def _log_beta(df: Array) -> Array:
    """log B(df / 2, 1 / 2)."""
    gamma = np.vectorize(math.lgamma, [float]) if on_host(df) else special.gammaln
    return gamma(df / 2) + math.lgamma(0.5) - gamma(df / 2 + 0.5)


def _tails_and_slope(log_t: Array, df: Array) -> tuple[Array, Array]:
    """The p-value from the incomplete beta function's series, and its fall per unit of log t."""
    log_odds = 2 * log_t - xp.log(df)
    log_x, log_rest = -xp.logaddexp(0, log_odds), -xp.logaddexp(0, -log_odds)
    density = xp.exp(df / 2 * log_x + log_rest / 2 - _log_beta(df))
    # The series is of the tails where those are small, and otherwise of the middle.
    far = 2 * log_t > xp.log(xp.minimum(df, 4))
    a, x = xp.where(far, df / 2, 0.5), xp.exp(xp.where(far, log_x, log_rest))
    k = np.arange(_TERMS, dtype=x.dtype).reshape(-1, *[1] * x.ndim)
    ratios = x[None] * (df[None] / 2 + 0.5 + k) / (a[None] + 1 + k)
    area = density / a * (1 + ratios.cumprod(0).sum(0))
    return xp.where(far, area, 1 - area), 2 * density


def fractional_tails(t: Array, df: Array) -> Array:
    """`tails`, for any `df` above 0 in the shape of `t`."""
    series = _tails_and_slope(xp.log(xp.clip(t, 1e-30, 1e30)), xp.minimum(df, _HILL_IS_EXACT))[0]
    return xp.where(df < _HILL_IS_EXACT, series, tails(t, xp.maximum(df, 1)))


def fractional_quantile(alpha: Array, df: Array) -> Array:
    """`quantile`, for any `df` above 0: Newton's method on log p against log t."""
    few = xp.minimum(df, _HILL_IS_EXACT)
    log_t = xp.log(quantile(alpha, xp.maximum(xp.round(few), 1)))
    for _ in range(5):
        p_value, slope = _tails_and_slope(log_t, few)
        log_t = log_t + xp.log(p_value / alpha) * p_value / slope
    return xp.where(df < _HILL_IS_EXACT, xp.exp(log_t), quantile(alpha, xp.maximum(df, 3)))
