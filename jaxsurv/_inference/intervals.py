"""From a value and its standard error to an interval and a test, in NumPy or in JAX."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.statistic import Range, Statistic
from jaxsurv._engine.arrays import namespace
from jaxsurv._inference import student


class Estimate(NamedTuple):
    """A metric with its standard error and interval, each in the metric's shape."""

    value: Array
    se: Array
    low: Array
    high: Array


class Comparison(NamedTuple):
    """A paired difference with its standard error, interval and two-sided p-value."""

    value: Array
    se: Array
    low: Array
    high: Array
    p_value: Array


class Spread(NamedTuple):
    """A value, and what its uncertainty rests on.

    Attributes:
        events: The effective number of events, or of clusters with events.
        step: How far the outcome of one row, or one cluster, can move the value.
    """

    value: Array
    se: Array
    events: Array
    step: Array


def t_reference(events: Array) -> tuple[Array, Array]:
    """Degrees of freedom, and by how much a standard error from that few events falls short.

    The second is NaN if there are under two, whose spread cannot be seen.
    """
    xp = namespace(events)
    df = xp.maximum(xp.round(events) - 1, 1)
    return df, xp.where(events >= 1.5, xp.sqrt(1 + 1 / df), np.nan)


def _transformed(value: Array, margin: Array, limits: Range) -> Array:
    """The value moved by `margin`, on a scale that puts each finite limit infinitely far away.

    That is the logit between two limits, and the logarithm beyond one.
    """
    xp, (low, high) = namespace(value, margin), limits
    if high == math.inf:
        return (
            value + margin
            if low == -math.inf
            else low + (value - low) * xp.exp(margin / (value - low))
        )
    if low == -math.inf:
        return -_transformed(-value, -margin, (-high, math.inf))
    below, above = value - low, high - value
    odds = above / below * xp.exp(-margin * (high - low) / (below * above))
    return low + (high - low) / (1 + odds)


def _score_interval(found: Spread, limits: Range, z: Array) -> tuple[Array, Array]:
    """Wilson's interval with a continuity correction, for a count of steps above the lower limit.

    It takes the largest variance that a value in the range can have, so it needs no sample spread.
    """
    xp, (low, high) = namespace(*found), limits
    x, curve = found.value - low, 1 / (high - low)
    room = x * (1 - curve * x)
    step = xp.maximum(found.step, xp.where(room > 0, found.se**2 / xp.where(room > 0, room, 1), 0))
    k = z * z * step

    def root(x: Array, sign: int) -> Array:
        x = xp.clip(x, 0, high - low)
        reach = xp.sqrt(k * k + 4 * k * x * xp.maximum(1 - curve * x, 0))
        return low + (2 * x + k + sign * reach) / (2 + 2 * k * curve)

    return root(x - step / 2, -1), root(x + step / 2, 1)


def interval(found: Spread, limits: Range, level: Array) -> Estimate:
    """A t interval on the scale that suits the range, or the score interval where it is tighter.

    The score interval alone remains if the sample shows no spread or has under two events.
    """
    xp, (value, se, events, _) = namespace(*found), found
    df, inflation = t_reference(events)
    inside = (limits[0] < value) & (value < limits[1])
    margin = xp.where(inside & (se > 0), student.quantile(1 - level, df) * inflation * se, np.nan)
    with np.errstate(all="ignore"):
        low, high = (_transformed(value, x, limits) for x in (-margin, margin))
        if limits[0] > -math.inf:
            outer = _score_interval(found, limits, student.normal_quantile(1 - level))
            low, high = xp.fmax(low, outer[0]), xp.fmin(high, outer[1])
    low, high = (
        xp.minimum(xp.maximum(low, limits[0]), value),
        xp.maximum(xp.minimum(high, limits[1]), value),
    )
    return Estimate(value, se, *(xp.where(xp.isnan(se), np.nan, x) for x in (low, high)))


def test(gap: Spread, lucky: Array, limits: Range, level: Array) -> Comparison:
    """The t test of a difference between two values within `limits`.

    Args:
        lucky: Whether neither value shows any spread, as when both models are perfect. The
            difference is then taken to be uncertain by one step.
    """
    xp, (value, se, events, step) = namespace(*gap), gap
    df, inflation = t_reference(events)
    widest = limits[1] - limits[0]
    with np.errstate(all="ignore"):
        scale = inflation * xp.where(lucky, step, se)
        margin = student.quantile(1 - level, df) * scale
        p_value = student.tails(abs(value) / xp.where((value == 0) & (scale == 0), 1, scale), df)
        low, high = (xp.clip(value + x, -widest, widest) for x in (-margin, margin))
    return Comparison(value, se, low, high, p_value)


def resampled_interval(
    replicates: Array, found: Spread, limits: Range, level: Array, lucky: Array | None
) -> tuple[Array, Array]:
    """Percentiles as far out as the t reference asks, widened to hold the interval from `se`.

    With no known range and ten or more events the percentiles stand alone, as they cannot leave it.
    `lucky` is that of `test` for a difference, and otherwise None.
    """
    df, inflation = t_reference(found.events)
    tail = student.normal_tails(student.quantile(1 - level, df) * inflation).reshape(-1) / 2
    tails = jnp.nan_to_num(jnp.stack([tail, 1 - tail]), nan=0.5)
    ends = jax.vmap(jnp.nanquantile, 1, 1)(replicates.reshape(len(replicates), -1), tails)
    low, high = ends.reshape(2, *found.value.shape)
    outer = interval(found, limits, level) if lucky is None else test(found, lucky, limits, level)
    alone = (limits == Statistic.limits) & (found.events >= 10) & (low < high)
    return jnp.where(alone, low, jnp.minimum(low, outer.low)), jnp.where(
        alone, high, jnp.maximum(high, outer.high)
    )
