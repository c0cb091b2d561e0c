"""The chi-squared distribution in closed form, so that it needs no loop and no SciPy."""

import math

import numpy as np
from jax import Array
from jax.scipy import special

from jaxsurv._engine.arrays import on_host, xp


def upper_tail(statistic: Array, df: Array | int, most: int) -> Array:
    """The p-value of a scalar statistic, for a whole `df` from 1 to `most`."""
    half = xp.maximum(statistic / 2, 1e-30)
    # Each two degrees of freedom add one term of Poisson's form, at a whole or a half count.
    doubled = np.arange(most)
    log_factorial = np.array([math.lgamma(k / 2 + 1) for k in doubled])
    terms = xp.exp(doubled / 2 * xp.log(half) - half - log_factorial)
    total = xp.where((doubled < df) & (doubled % 2 == df % 2), terms, 0).sum()
    erfc = math.erfc if on_host(half) else special.erfc
    return xp.minimum(total + xp.where(df % 2 == 1, erfc(xp.sqrt(half)), 0), 1)
