"""Student's t distribution in closed form, so that it needs no loop under `jit` and no SciPy.

One and two degrees of freedom are exact. More go through Hill's (1970) transformation to a normal
deviate, whose tail areas down to 0.001 are within 0.6% at three degrees and 0.01% from six.
"""

import math
import statistics

import numpy as np
from jax import Array
from jax.scipy import special

from jaxsurv._engine.arrays import namespace, on_host


def normal_quantile(alpha: Array) -> Array:
    """The two-sided critical value."""
    if on_host(alpha):
        return namespace(alpha).asarray(-statistics.NormalDist().inv_cdf(float(alpha) / 2))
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
    """The two-sided p-value, for `df` of 1 or more. Under 3, it is rounded down."""
    xp = namespace(t, df)
    t = xp.minimum(t, 1e15)
    w = xp.minimum(xp.sqrt((df - 0.5) * xp.log1p(t * t / df)), 40)
    root = xp.sqrt(2 + t * t)
    few = xp.where(df < 2, xp.arctan2(1, t) * (2 / math.pi), 2 / (root * (root + t)))
    return xp.where(df < 3, few, normal_tails(w + _correction(w, df)))


def quantile(alpha: Array, df: Array) -> Array:
    """The two-sided critical value, for the same `df`."""
    xp, z = namespace(alpha, df), normal_quantile(alpha)
    w = z - _correction(z, df)
    for _ in range(3):
        w = z - _correction(w, df)
    few = xp.where(
        df < 2, 1 / xp.tan(alpha * (math.pi / 2)), (1 - alpha) * xp.sqrt(2 / (alpha * (2 - alpha)))
    )
    return xp.where(df < 3, few, xp.sqrt(df * xp.expm1(w * w / (df - 0.5))))
