"""Division that keeps values and derivatives clean."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.arrays import Column, is_float, on_host, xp

T = TypeVar("T")


def divide(numerator: Array, denominator: Array) -> Array:
    """The ratio, for a numerator that is zero wherever the denominator is; zero there."""
    return numerator / xp.where(denominator > 0, denominator, 1)


def power_of(gap: Column, exponent: Column) -> Column:
    """`gap ** exponent`, with a slope of 0 at a gap of 0, where it may be infinite."""
    if on_host(gap, exponent):  # NumPy has quick ways for a Python 1 or 2.
        return gap ** float(exponent)
    return jnp.where(gap > 0, jnp.where(gap > 0, gap, 1) ** exponent, 0)


def defined(value: Array, where: Array) -> Array:
    return xp.where(where, value, jnp.nan)


def poisoned(result: T, valid: Array | None) -> T:
    """NaN unless `valid`. It multiplies, as a selection would leave a plausible zero gradient."""
    if valid is None:
        return result

    def scaled(x: Array) -> Array:
        return x * xp.where(valid, 1, jnp.nan) if is_float(x) else x

    return jax.tree.map(scaled, result)


def corrected(value: Column, tidy: Column | float) -> Array:
    """`tidy`, which differs from `value` only by rounding, with the derivatives of `value`."""
    if on_host(value):
        return xp.asarray(tidy)
    return jnp.add(lax.stop_gradient(tidy), value - lax.stop_gradient(value))


def difference(value: Array, base: Array, scale: Array | float = 0) -> Array:
    """`value - base`, or exactly zero if rounding alone could have set them that far apart.

    The same terms added in another order differ in their last digits, with no spread to match. A
    test would take that for a certain difference.
    """
    gap = value - base
    size = xp.maximum(xp.maximum(abs(value), abs(base)), scale)
    return xp.where(abs(gap) < 8 * jnp.finfo(gap.dtype).eps * size, corrected(gap, 0.0), gap)


def from_0_to_1(value: Array) -> Array:
    """Takes back any rounding past either end."""
    return corrected(value, value.clip(0, 1))


def share(part: Array, whole: Array) -> Array:
    """A ratio in [0, 1] however the two sums were rounded; NaN if `whole` is zero."""
    return defined(from_0_to_1(divide(part, whole)), whole > 0)


def bounded(score: Array, *, summed: bool) -> Array:
    """Infinite scores made finite, so that their differences are; if `summed`, sums of them too."""
    most = float(jnp.finfo(score.dtype).max)
    most = most**0.5 if summed else most / 4
    return jnp.clip(score, -most, most)
