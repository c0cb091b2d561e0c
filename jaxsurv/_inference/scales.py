"""The scale that puts each finite limit of a range infinitely far away.

That is the logit between two limits, and the logarithm beyond one.
"""

import math

from jax import Array

from jaxsurv._core.statistic import Range
from jaxsurv._engine.arrays import xp


def stretched(value: Array, limits: Range) -> Array:
    """The value on that scale."""
    low, high = limits
    if high == math.inf:
        return value if low == -math.inf else xp.log(value - low)
    return (0 if low == -math.inf else xp.log(value - low)) - xp.log(high - value)


def stretch(value: Array, limits: Range) -> Array:
    """The derivative of `stretched`."""
    terms = [1 / abs(value - limit) for limit in limits if math.isfinite(limit)]
    return sum(terms[1:], terms[0]) if terms else xp.ones_like(value)


def restored(y: Array, limits: Range) -> Array:
    """Undoes `stretched`."""
    low, high = limits
    if high == math.inf:
        return y if low == -math.inf else low + xp.exp(y)
    return high - xp.exp(-y) if low == -math.inf else low + (high - low) / (1 + xp.exp(-y))


def moved(value: Array, margin: Array, limits: Range) -> Array:
    """The value moved along that scale, by as much as `margin` is to first order."""
    return restored(stretched(value, limits) + margin * stretch(value, limits), limits)
