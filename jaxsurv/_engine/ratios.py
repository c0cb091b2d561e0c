"""Division that keeps values and derivatives clean."""

import jax.numpy as jnp
from jax import Array, lax


def divide(numerator: Array, denominator: Array) -> Array:
    """The ratio, for a numerator that is zero wherever the denominator is; zero there."""
    return numerator / jnp.where(denominator > 0, denominator, 1)


def defined(value: Array, where: Array) -> Array:
    return jnp.where(where, value, jnp.nan)


def corrected(value: Array, tidy: Array | float) -> Array:
    """`tidy`, which differs from `value` only by rounding, with the derivatives of `value`."""
    return lax.stop_gradient(tidy) + (value - lax.stop_gradient(value))


def difference(value: Array, base: Array, scale: Array | float = 0) -> Array:
    """`value - base`, or exactly zero if rounding alone could have set them that far apart.

    The same terms added in another order differ in their last digits, with no spread to match. A
    test would take that for a certain difference.
    """
    gap = value - base
    if not jnp.issubdtype(gap.dtype, jnp.floating):
        return gap
    size = jnp.maximum(jnp.maximum(jnp.abs(value), jnp.abs(base)), scale)
    return jnp.where(jnp.abs(gap) < 8 * jnp.finfo(gap.dtype).eps * size, corrected(gap, 0.0), gap)


def share(part: Array, whole: Array) -> Array:
    """A ratio in [0, 1] however the two sums were rounded; NaN if `whole` is zero."""
    ratio = divide(part, whole)
    return defined(corrected(ratio, jnp.clip(ratio, 0, 1)), whole > 0)


def rescaled(weights: Array) -> Array:
    """Weights near 1, so that their products stay in range. A power of two rounds nothing."""
    return weights * jnp.ldexp(
        jnp.ones((), weights.dtype), -jnp.frexp(lax.stop_gradient(weights).max())[1]
    )


def bounded(score: Array, *, summed: bool) -> Array:
    """Infinite scores made finite, so that their differences are; if `summed`, sums of them too."""
    most = float(jnp.finfo(score.dtype).max)
    most = most**0.5 if summed else most / 4
    return jnp.clip(score, -most, most)
