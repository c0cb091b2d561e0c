"""Smooth functions of a score difference, pair by pair and as a sum of separable terms.

On each side of zero, a kernel of d is a constant, a multiple of |d| and a function of
y = exp(-|d|), which a short polynomial in y matches to rounding. When |d| is cut into parts, a
power of y is the product of one factor per part. No factor exceeds 1, so nothing overflows at
any temperature.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import Chebyshev, Polynomial

_POWERS = {4: 9, 8: 21}  # By the float's size in bytes.
FAR = 1e4  # exp(-FAR) is zero in every precision.


class Term(NamedTuple):
    """One separable term of a kernel, or many stacked.

    Attributes:
        negative: Whether it applies where d < 0, and not where d >= 0.
        rate: The power of y.
        linear: Which of three parts of |d| it is proportional to, or -1 for none.
        value: Its coefficient in the kernel.
        slope: Its coefficient in the kernel's derivative.
    """

    negative: Any
    rate: Any
    linear: Any
    value: Any
    slope: Any

    def factor(self, distance: Array, part: int) -> Array:
        """The factor for one part of |d|. A negative distance marks rows that are not paired."""
        decay = jnp.exp(-self.rate * jnp.where(distance < 0, 0, jnp.minimum(distance, FAR)))
        return jnp.where(distance < 0, 0, jnp.where(self.linear == part, distance, decay))


def _fit(function: Callable[[np.ndarray], np.ndarray], powers: int) -> np.ndarray:
    """Coefficients of y, y**2, ... for a function on [0, 1] that vanishes at 0."""
    # At a high temperature every y is near 1, so `line` makes the value and slope exact there.
    y = (1 + np.cos(np.linspace(0, np.pi, 200, endpoint=False))) / 2
    at_one = function(np.array([1 + 1e-30j]))[0]  # A tiny imaginary step gives the derivative.
    value, slope = at_one.real, at_one.imag / 1e-30 - at_one.real
    line = Chebyshev([value - slope / 2, slope / 2], domain=[0, 1])
    bowl = Chebyshev([-0.5, 0.5], domain=[0, 1]) ** 2  # (y - 1)^2, which changes neither.
    basis = np.polynomial.chebyshev.chebvander(2 * y - 1, powers - 3) * bowl(y)[:, None]
    rest = np.linalg.lstsq(basis, function(y) / y - line(y), rcond=None)[0]
    return (line + bowl * Chebyshev(rest, domain=[0, 1])).convert(kind=Polynomial).coef


@functools.cache
def _terms(logistic: bool, dtype: np.dtype) -> Term:
    powers = _POWERS[dtype.itemsize]
    tail = _fit(lambda y: y / (1 + y), powers)
    if logistic:
        curve = _fit(np.log1p, powers)
        sides = [(curve, -tail), (curve, tail)]
        terms = [Term(1, 0, -1, 0, -1), *(Term(1, 0, part, 1, 0) for part in range(3))]
    else:
        bump = _fit(lambda y: y / (1 + y) ** 2, powers)
        sides = [(-tail, bump), (tail, bump)]
        terms = [Term(0, 0, -1, 1, 0)]
    for negative, (values, slopes) in enumerate(sides):
        terms += [Term(negative, k + 1, -1, values[k], slopes[k]) for k in range(powers)]
    stacked = Term(*np.array(terms, dtype).T)
    return stacked._replace(negative=stacked.negative > 0)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Kernel:
    """sigmoid(d), or softplus(-d) if `logistic`, where d is `scale` times a score difference."""

    scale: Array
    logistic: bool = dataclasses.field(default=False, metadata={"static": True})

    def _decay(self, difference: Array) -> tuple[Array, Array]:
        d = difference * self.scale
        return d, jnp.exp(jnp.where(d < 0, d, -d))  # Not abs, whose derivative breaks at a tie.

    def value(self, difference: Array) -> Array:
        d, y = self._decay(difference)
        if self.logistic:
            return jnp.log1p(y) - jnp.where(d < 0, d, 0)
        return jnp.where(d < 0, y, 1) / (1 + y)

    def slope(self, difference: Array) -> Array:
        """The derivative in d."""
        d, y = self._decay(difference)
        return -jnp.where(d < 0, 1, y) / (1 + y) if self.logistic else y / (1 + y) ** 2

    def terms(self) -> Term:
        return _terms(self.logistic, self.scale.dtype)

    def powers(self) -> np.ndarray:
        """The terms without |d| as a table: [d < 0, power of y, value or slope]."""
        terms = self.terms()
        terms = Term(*(x[terms.linear < 0] for x in terms))
        power = terms.rate.astype(int)
        table = np.zeros((2, power.max() + 1, 2), self.scale.dtype)
        table[terms.negative.astype(int), power] = np.stack([terms.value, terms.slope], 1)
        return table
