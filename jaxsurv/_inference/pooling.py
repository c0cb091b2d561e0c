"""Combining estimates over imputations, or over centres."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.statistic import SHARE, Range, Statistic
from jaxsurv._engine.arrays import namespace, on_host, rounded
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inference import scales, student
from jaxsurv._inference.any_metric import read_range
from jaxsurv._inference.bootstrap import Bootstrap
from jaxsurv._inference.intervals import Comparison, Estimate
from jaxsurv._inputs.checks import Checks, one_of
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.placement import entry_point

_MANY = 1e6  # Degrees of freedom at which t is normal.
_BOUNDED = SHARE, (0, math.inf), (-math.inf, 1), (0.5, 1)  # The ranges of the library's metrics.


class Pooled(NamedTuple):
    """A combined estimate. Each array has the metric's shape.

    Attributes:
        df: The degrees of freedom of its t reference.
        between_sd: The estimates' standard deviation over imputations; or that of the centres'
            true values, in the metric's units near `value`.
        between_share: The share of the variance that is due to it. For centres this is I squared.
        prediction_low: Where a new centre's true value may lie. It is NaN for two centres, and
            None for imputations.
        prediction_high: The upper end of that.
        p_value: For estimates from `compare`, that of no difference. Otherwise None.
    """

    value: Array
    se: Array
    low: Array
    high: Array
    df: Array
    between_sd: Array
    between_share: Array
    prediction_low: Array | None = None
    prediction_high: Array | None = None
    p_value: Array | None = None


def _rubin(parts: Estimate, limits: Range, level: Array, complete_df: Array | None) -> Pooled:
    xp, count = namespace(*parts, level, complete_df), len(parts.value)
    value, between = parts.value.mean(0), parts.value.var(0, ddof=1)
    added = (1 + 1 / count) * between
    total = (parts.se**2).mean(0) + added
    share = divide(added, total)
    inverse_df = share**2 / (count - 1)
    if complete_df is not None:  # Barnard and Rubin (1999).
        inverse_df = inverse_df + (1 + 2 / (complete_df + 1)) / (complete_df * (1 - share))
    df, se = xp.clip(1 / inverse_df, 1, _MANY), xp.sqrt(total)
    margin = student.quantile(1 - level, df) * se
    # If no imputation shows any spread, their own intervals are all that is known.
    low, high = (
        xp.where(se == 0, own, scales.moved(value, x, limits))
        for own, x in ((parts.low.min(0), -margin), (parts.high.max(0), margin))
    )
    return Pooled(value, se, low, high, df, xp.sqrt(between), share)


def _random_effects(parts: Estimate, limits: Range, level: Array) -> Pooled:
    xp, count = namespace(*parts, level), len(parts.value)
    # A lucky centre, with no spread, is read from its interval so that it cannot take all weight.
    lucky, z = parts.se == 0, student.normal_quantile(1 - level)
    value = xp.where(lucky, (parts.low + parts.high) / 2, parts.value)
    se = xp.where(lucky, (parts.high - parts.low) / (2 * z), parts.se)
    y, variance = scales.stretched(value, limits), (se * scales.stretch(value, limits)) ** 2

    def weighted(weights: Array) -> tuple[Array, Array]:
        """The mean, and Cochran's Q about it."""
        mean = (weights * y).sum(0) / weights.sum(0)
        return mean, (weights * (y - mean[None]) ** 2).sum(0)

    # DerSimonian and Laird's variance between centres.
    weights = 1 / variance
    q, total = weighted(weights)[1], weights.sum(0)
    excess = xp.maximum(q - (count - 1), 0)
    between = excess / (weights * (1 - weights / total[None])).sum(0)
    weights = 1 / (variance + between[None])
    mean, scatter = weighted(weights)
    # Hartung and Knapp's standard error, but never below the usual one.
    error = xp.sqrt(xp.maximum(scatter / (count - 1), 1) / weights.sum(0))

    def around(spread: Array, df: int) -> list[Array]:
        margin = student.quantile(1 - level, xp.asarray(max(df, 1.0), mean.dtype)) * spread
        return [defined(scales.restored(mean + x, limits), df > 0) for x in (-margin, margin)]  # type: ignore[arg-type]

    value = scales.restored(mean, limits)
    se, between_sd = (x / scales.stretch(value, limits) for x in (error, xp.sqrt(between)))
    ends, predicted = around(error, count - 1), around(xp.sqrt(between + error**2), count - 2)
    df = xp.full_like(value, count - 1)
    return Pooled._make([value, se, *ends, df, between_sd, divide(excess, q), *predicted, None])


def _lopsidedness(parts: Estimate, limits: Range) -> Array:
    """How far the values are from the middle of their intervals, on a range's scale.

    It is a geometric mean, so that a few intervals of another kind do not hide the rest.
    """
    low, value, high = (scales.stretched(x, limits) for x in (parts.low, parts.value, parts.high))
    uneven = abs(low + high - 2 * value) / (high - low) + 1e-7
    xp, inside = namespace(uneven), (limits[0] <= parts.low) & (parts.high <= limits[1])
    usable = xp.isfinite(uneven) & (parts.se > 0)
    typical = xp.exp(divide(xp.log(xp.where(usable, uneven, 1)).sum(), usable.sum()))
    return xp.where((inside | xp.isnan(parts.low)).all(), typical, np.inf)


def _stacked(checks: Checks, estimates: Sequence[Any]) -> Estimate:
    if hasattr(estimates, "_fields") or len(estimates := list(estimates)) < 2:
        raise ValueError("`estimates` must be a list of two or more results of `estimate`.")
    if not all(hasattr(x, name) for x in estimates for name in Estimate._fields):
        raise ValueError(
            "Each of `estimates` needs a `value`, `se`, `low` and `high`. Of a metric with named "
            "fields, pool one at a time, such as `[x.slope for x in found]`."
        )
    columns = [[getattr(x, name) for x in estimates] for name in Estimate._fields]
    if len(shapes := {np.shape(x) for column in columns for x in column}) > 1:
        raise ValueError(f"`estimates` must all have one shape, but have {sorted(shapes)}.")
    traced = any(isinstance(x, jax.core.Tracer) for column in columns for x in column)
    parts = Estimate._make((jnp if traced else np).asarray(x, float) for x in columns)
    checks.forbid(parts.se < 0, "The `se` of `estimates` must not be negative.")
    return parts


@entry_point
def pool(
    estimates: Sequence[Estimate | Comparison | Bootstrap],
    *,
    method: Literal["rubin", "random_effects"],
    level: ArrayLike = 0.95,
    value_range: tuple[float, float] | None = None,
    df: ArrayLike | None = None,
) -> Pooled:
    """Combines one metric's estimates from several imputed data sets, or from several centres.

    Args:
        estimates: Two or more results of `estimate`, `compare` or `bootstrap`, or rows of a report.
            If a value or a standard error is NaN, so is what rests on it.
        method: "rubin" for imputations. "random_effects" for independent centres, by DerSimonian
            and Laird's method with Hartung and Knapp's interval.
        level: The intervals' coverage.
        value_range: The metric's limits, which set the scale, as in `estimate`. By default it is
            the scale that `estimate` made the intervals on, or else the plain one.
        df: For "rubin" in a small sample, its number of events or of clusters, less one.

    Examples:
        >>> from jaxsurv import Estimate
        >>> parts = [Estimate(x, 0.02, x - 0.04, x + 0.04) for x in (0.70, 0.72, 0.74)]
        >>> found = pool(parts, method="rubin")
        >>> print(f"{found.value:.3f} {found.se:.3f} {found.df:.1f}")
        0.720 0.031 6.1
    """
    one_of("method", method, "rubin", "random_effects")
    checks = Checks()
    estimates = estimates if isinstance(estimates, Sequence) else list(estimates)
    parts, level = _stacked(checks, estimates), checks.level(level)
    complete_df: Any = None
    if df is not None:
        if method != "rubin":
            raise ValueError('`df` goes with "rubin" only. Centres give their own.')
        complete_df = checks.option("df", df) * 1.0
        checks.forbid(complete_df <= 0, "`df` must be positive.")

    def within(limits: Range) -> Pooled:
        if method == "rubin":
            return _rubin(parts, limits, level, complete_df)
        return _random_effects(parts, limits, level)

    limits, xp = read_range(value_range), namespace(*parts, level, complete_df)
    outside = (parts.value < limits[0]) | (parts.value > limits[1])
    checks.forbid(outside, "The values of `estimates` must be within `value_range`.")
    differences = all(getattr(x, "p_value", None) is not None for x in estimates)
    with np.errstate(all="ignore"):
        found = within(limits)
        if value_range is None and not differences:
            # `estimate` puts a value in the middle of its interval, on the scale of its range.
            least = xp.minimum(_lopsidedness(parts, Statistic.limits) / 2, 1e-3)
            for bounded in _BOUNDED:
                uneven = _lopsidedness(parts, bounded)
                choose = functools.partial(xp.where, uneven < least)
                found, least = jax.tree.map(choose, (within(bounded), uneven), (found, least))
        if differences:
            t = xp.where(found.value == 0, 0, abs(found.value) / found.se)
            found = found._replace(p_value=student.tails(t, found.df))
    return checks.finish(rounded(found) if on_host(*found) else found)
