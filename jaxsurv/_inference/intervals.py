"""From a value and its standard error to an interval and a test, in NumPy or in JAX."""

import math
import statistics
from typing import NamedTuple

import numpy as np
from jax import Array
from jax.scipy import special

from jaxsurv._engine.arrays import Column, namespace, on_host


class Estimate(NamedTuple):
    """A metric with its standard error and Wald interval, each in the metric's shape."""

    value: Array
    se: Array
    low: Array
    high: Array


class Comparison(NamedTuple):
    """A paired difference with its standard error, Wald interval and two-sided p-value."""

    value: Array
    se: Array
    low: Array
    high: Array
    p_value: Array


def _normal_quantile(p: Column) -> Column:
    return (
        np.asarray(statistics.NormalDist().inv_cdf(float(p)), p.dtype)
        if on_host(p)
        else special.ndtri(p)
    )


def _erfc(x: Column) -> Column:
    return np.vectorize(math.erfc, [x.dtype])(x) if on_host(x) else special.erfc(x)


def wald(value: Column, se: Column, level: Column) -> Comparison:
    xp = namespace(value, se)
    margin = -_normal_quantile((1 - level) / 2) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        z = abs(value) / xp.where((value == 0) & (se == 0), 1, se)
        return Comparison._make([value, se, value - margin, value + margin, _erfc(z * 0.5**0.5)])
