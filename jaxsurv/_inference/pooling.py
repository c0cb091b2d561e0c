"""Combining estimates over imputations, or over centres."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.results import Bounds, bounds_of, ranged, within
from jaxsurv._core.statistic import SHARE, UNBOUNDED, Range
from jaxsurv._engine import student
from jaxsurv._engine.arrays import rounded, xp
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inference.bootstrap import Bootstrap
from jaxsurv._inference.estimand import read_range
from jaxsurv._inference.intervals import Comparison, Estimate, moved, restored, stretch, stretched
from jaxsurv._inputs.checks import Checks, one_of
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.placement import entry_point

_MANY = 1e6  # Degrees of freedom at which t is normal.
_FEWEST = 0.1  # With fewer, the critical value of t would pass the range of float32.
_ENDS = "low", "high", "prediction_low", "prediction_high"


@ranged()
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
        p_value: For paired differences, that of no difference. Otherwise None.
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

    @property
    def scale(self) -> Literal["plain", "log", "logit"]:
        """The scale of its intervals: logit between two limits, and log beyond one."""
        return bounds_of(self).scale


def _rubin(parts: Estimate, limits: Range, level: Array, complete_df: Array | None) -> Pooled:
    count = len(parts.value)
    value, between = parts.value.mean(0), parts.value.var(0, ddof=1)
    added = (1 + 1 / count) * between
    total = (parts.se**2).mean(0) + added
    share = divide(added, total)
    inverse_df = share**2 / (count - 1)
    if complete_df is not None:  # Barnard and Rubin (1999).
        inverse_df = inverse_df + (1 + 2 / (complete_df + 1)) / (complete_df * (1 - share))
    df, se = xp.clip(1 / inverse_df, _FEWEST, _MANY), xp.sqrt(total)
    margin = student.fractional_quantile(1 - level, df) * se
    # If no imputation shows any spread, their own intervals are all that is known.
    low, high = (
        xp.where(se == 0, own, moved(value, x, limits))
        for own, x in ((parts.low.min(0), -margin), (parts.high.max(0), margin))
    )
    return Pooled(value, se, low, high, df, xp.sqrt(between), share)


def _random_effects(parts: Estimate, limits: Range, level: Array) -> Pooled:
    count = len(parts.value)
    # A centre with no spread would take all the weight, so its interval gives its error instead.
    lucky = (parts.se == 0) | (parts.value <= limits[0]) | (parts.value >= limits[1])
    z = student.normal_quantile(1 - level)
    value = xp.where(lucky, (parts.low + parts.high) / 2, parts.value)
    se = xp.where(lucky, (parts.high - parts.low) / (2 * z), parts.se)
    y, variance = stretched(value, limits), (se * stretch(value, limits)) ** 2
    # One with no width either, as when two models rank its rows alike, counts as the least precise.
    variance = xp.where(variance == 0, xp.maximum(variance.max(0), 1e-30)[None], variance)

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
        margin = student.fractional_quantile(1 - level, xp.asarray(max(df, 1), mean.dtype)) * spread
        return [defined(restored(mean + x, limits), df > 0) for x in (-margin, margin)]  # type: ignore[arg-type]

    value = restored(mean, limits)
    se, between_sd = (x / stretch(value, limits) for x in (error, xp.sqrt(between)))
    ends, predicted = around(error, count - 1), around(xp.sqrt(between + error**2), count - 2)
    df = xp.full_like(value, count - 1)
    return Pooled._make([value, se, *ends, df, between_sd, divide(excess, q), *predicted, None])


def _shared_bounds(estimates: Sequence[Any], shape: tuple[int, ...], *, tested: bool) -> Bounds:
    """The range that the estimates carry. One that was built by hand takes the others'."""
    known = {bounds_of(x) for x in estimates} - {Bounds()}
    if len(known) > 1:
        ranges = " and ".join(sorted(f"{x.value_range}" for x in known))
        raise ValueError(
            f"`estimates` must all be of one metric, or all differences in it, but their ranges "
            f"are {ranges}. If that is meant, give `value_range`."
        )
    bounds = known.pop() if known else Bounds(of_difference=tested)
    if type(bounds.high) is tuple and shape != (len(bounds.high),):  # Some values were picked out.
        return bounds._replace(high=max(bounds.high))
    return bounds


def _on_its_scale(
    combined: Callable[[Estimate, Range], Pooled], parts: Estimate, bounds: Bounds
) -> Pooled:
    """The parts `combined` on the scale that suits their range, with limits inside it."""
    least, most = bounds.value_range

    def changed(found: Pooled, names: Sequence[str], change: Callable[[Array], Array]) -> Pooled:
        given = {name: getattr(found, name) for name in names}
        return found._replace(**{name: change(x) for name, x in given.items() if x is not None})

    if bounds.of_difference:
        found = changed(combined(parts, UNBOUNDED), _ENDS, lambda x: x.clip(least, most))
    elif type(most) is tuple:  # Restricted means, each a share of its own `tau`.
        taus = np.asarray(most)
        shares = combined(Estimate._make(x / taus[None] for x in parts), SHARE)
        found = changed(shares, ("value", "se", "between_sd", *_ENDS), lambda x: x * taus)
    else:
        found = combined(parts, (least, most))
    return within(found, bounds)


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
        value_range: The metric's limits, which set the scale, as in `estimate`. By default they are
            those that the estimates carry. Differences, and estimates built by hand, are pooled on
            the plain scale.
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

    tested = all(getattr(x, "p_value", None) is not None for x in estimates)
    if value_range is None:
        bounds = _shared_bounds(estimates, parts.value.shape[1:], tested=tested)
    else:
        bounds = Bounds(*read_range(value_range))
        outside = (parts.value < bounds.low) | (parts.value > bounds.value_range[1])
        checks.forbid(outside, "The values of `estimates` must be within `value_range`.")

    def combined(parts: Estimate, limits: Range) -> Pooled:
        if method == "rubin":
            return _rubin(parts, limits, level, complete_df)
        return _random_effects(parts, limits, level)

    with np.errstate(all="ignore"):
        found = _on_its_scale(combined, parts, bounds)
        if tested or bounds.of_difference:
            t = xp.where(found.value == 0, 0, abs(found.value) / found.se)
            found = found._replace(p_value=student.fractional_tails(t, found.df))
    return checks.finish(rounded(found))
