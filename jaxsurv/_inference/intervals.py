"""From a value and its standard error to an interval and a test, in NumPy or in JAX."""

import math
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxsurv._core.results import Bounds, ranged, within
from jaxsurv._core.statistic import UNBOUNDED, Range
from jaxsurv._engine import student
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._study.units import FEW, Spread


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


@ranged()
class Estimate(NamedTuple):
    """A metric with its standard error and interval, each in the metric's shape.

    Like every result with an interval, it also has a `value_range`, which `pool` reads. That is
    kept through `jit`, `vmap` and pickling, and is not one of the tuple's fields.
    """

    value: Array
    se: Array
    low: Array
    high: Array


@ranged()
class Comparison(NamedTuple):
    """A paired difference with its standard error, interval and two-sided p-value."""

    value: Array
    se: Array
    low: Array
    high: Array
    p_value: Array


def t_reference(events: Array) -> tuple[Array, Array]:
    """Degrees of freedom, and by how much a standard error from that few events falls short.

    The second is NaN if there are under two, whose spread cannot be seen.
    """
    df = xp.maximum(xp.round(events) - 1, 1)
    return df, xp.where(events >= 1.5, xp.sqrt(1 + 1 / df), np.nan)


def t_limits(value: Array, se: Array, units: Array, bounds: Bounds, alpha: Array) -> list[Array]:
    """The ends of a t interval on the scale that suits the range; NaN for under two units."""
    df, inflation = t_reference(units)
    margin, (least, most) = student.quantile(alpha, df) * inflation * se, bounds.value_range
    limits = UNBOUNDED if bounds.of_difference else (least, most)
    return [moved(value, x, limits).clip(least, most) for x in (-margin, margin)]


def _score_quantile(found: Spread, level: Array) -> Array:
    """Wilson's critical value is the normal one, less the degrees of freedom that clusters cost."""
    if found.clusters is None:
        return student.normal_quantile(1 - level)
    lost = 1 / xp.maximum(found.clusters, 1) - 1 / xp.maximum(found.events, 1)
    df, inflation = t_reference(1 / xp.clip(lost, 1e-9, 0.5))
    return student.quantile(1 - level, df) * inflation


def _score_interval(found: Spread, limits: Range, z: Array) -> tuple[Array, Array]:
    """Wilson's interval with a continuity correction, for a count of steps above the lower limit.

    It takes the largest variance that a value in the range can have, so it needs no sample spread.
    """
    low, high = limits
    x, curve = found.value - low, 1 / (high - low)
    room = x * (1 - curve * x)
    step = xp.maximum(found.step, xp.where(room > 0, found.se**2 / xp.where(room > 0, room, 1), 0))
    k = z * z * step

    def root(x: Array, sign: int) -> Array:
        x = xp.clip(x, 0, high - low)
        reach = xp.sqrt(k * k + 4 * k * x * xp.maximum(1 - curve * x, 0))
        return low + (2 * x + k + sign * reach) / (2 + 2 * k * curve)

    return root(x - step / 2, -1), root(x + step / 2, 1)


def _with_unseen(found: Spread, limits: Range, level: Array) -> Array:
    """The standard error, allowing for a few rows of a kind that the sample happens to lack.

    This is for a range with no lower limit, which has no score interval. With no spread at all, it
    reaches as many steps as Wilson's interval does for a count of zero.
    """
    if limits[0] > -math.inf:
        return found.se
    unseen = student.normal_quantile(1 - level) * found.step
    return xp.where(xp.isfinite(unseen), xp.hypot(found.se, unseen), found.se)


def interval(found: Spread, limits: Range, level: Array) -> Estimate:
    """A t interval on the scale that suits the range, or the score interval where it is tighter.

    The score interval alone remains if the sample shows no spread or has under two events.
    """
    value, se, events, *_ = found
    df, inflation = t_reference(found.units)
    critical = student.quantile(1 - level, df)
    inside = (limits[0] < value) & (value < limits[1])

    def end(sign: int, step: Array) -> Array:
        scale = inflation * _with_unseen(found._replace(step=step), limits, level)
        margin = xp.where(inside & (scale > 0), critical * scale, np.nan)
        return moved(value, sign * margin, limits)

    with np.errstate(all="ignore"):
        # One row can lower net benefit by the threshold's odds, but raise it only by one event.
        low, high = end(-1, found.step), end(1, xp.minimum(found.step, 1 / events))
        if limits[0] > -math.inf:
            outer = _score_interval(found, limits, _score_quantile(found, level))
            low, high = xp.fmax(low, outer[0]), xp.fmin(high, outer[1])
    low, high = (
        xp.minimum(xp.maximum(low, limits[0]), value),
        xp.maximum(xp.minimum(high, limits[1]), value),
    )
    ends = (xp.where(xp.isnan(se), np.nan, x) for x in (low, high))
    return within(Estimate(value, se, *ends), Bounds(*limits))


def is_lucky(se_a: Array, se_b: Array) -> Array:
    """Whether neither of two values shows any spread, as when both models are perfect."""
    return (se_a == 0) & (se_b == 0)


def t_test(gap: Spread, lucky: Array, limits: Range, level: Array) -> Comparison:
    """The t test of a difference between two values within `limits`.

    Args:
        lucky: From `is_lucky`. The difference is then taken to be uncertain by one step.
    """
    value, se, _, step, _ = gap
    df, inflation = t_reference(gap.units)
    widest = limits[1] - limits[0]
    with np.errstate(all="ignore"):
        scale = inflation * xp.maximum(xp.where(lucky, step, 0), _with_unseen(gap, limits, level))
        margin = student.quantile(1 - level, df) * scale
        p_value = student.tails(abs(value) / xp.where((value == 0) & (scale == 0), 1, scale), df)
        low, high = (xp.clip(value + x, -widest, widest) for x in (-margin, margin))
    return within(Comparison(value, se, low, high, p_value), Bounds(*limits, of_difference=True))


def mean_of_finite(values: Array, lost: int = 0) -> Array:
    """Along the first axis, over a count that has `lost` some degrees of freedom."""
    finite = xp.isfinite(values)
    count = finite.sum(0, dtype=values.dtype) - lost
    return defined(divide(xp.where(finite, values, 0).sum(0), count), count > 0)


def _percentiles(replicates: Array, shares: Array) -> Array:
    """Of the finite replicates, at shares that may differ between the values."""
    finite = xp.isfinite(replicates)
    ascending, last = xp.sort(defined(replicates, finite), axis=0), (finite.sum(0) - 1).clip(0)
    place = shares * last[None]
    rows = (x.astype(np.int32) for x in (xp.floor(place), xp.ceil(place)))
    below, above = (xp.take_along_axis(ascending, x, 0) for x in rows)
    return below + (above - below) * (place - xp.floor(place))


def resampled_interval(
    replicates: Array, found: Spread, limits: Range, level: Array, lucky: Array | None
) -> tuple[Array, Array]:
    """Percentiles as far out as the t reference asks, widened to hold the interval from `se`.

    With no known range and ten or more events the percentiles stand alone, as they cannot leave it.
    `lucky` is that of `t_test` for a difference, and otherwise None.
    """
    df, inflation = t_reference(found.units)
    tail = student.normal_tails(student.quantile(1 - level, df) * inflation) / 2
    low, high = _percentiles(replicates, xp.nan_to_num(xp.stack([tail, 1 - tail]), nan=0.5))
    outer = interval(found, limits, level) if lucky is None else t_test(found, lucky, limits, level)
    alone = (limits == UNBOUNDED) & (found.units >= FEW) & (low < high)
    wider = xp.minimum(low, outer.low), xp.maximum(high, outer.high)
    return xp.where(alone, low, wider[0]), xp.where(alone, high, wider[1])


def lowest_distance(replicates: Array, found: Spread, level: Array) -> Array:
    """A lower limit for a `Distance`, which reaches 0 if noise alone could have made the value.

    Noise adds about as much to the value's square as resampling does. That excess, over the
    value, is taken off the usual limit. It vanishes as the value leaves the noise behind.
    """
    df, inflation = t_reference(found.units)
    excess = xp.maximum(mean_of_finite(replicates**2) - found.value**2, 0)
    margin = student.quantile(1 - level, df) * inflation * found.se
    return xp.fmax(found.value - margin - excess / found.value, 0)
