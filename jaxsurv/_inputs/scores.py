"""Arrays of scores and of probabilities."""

from typing import Any, cast

import jax
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import (
    Column,
    float_type,
    is_float,
    on_host,
    to_float,
    widened,
    xp,
)
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.memory import remembered
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.shortcuts import owned
from jaxsurv._engine.sort import Ranking, in_order, ranking
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.checks import check_kind, past_0_or_1
from jaxsurv._inputs.containers import ArrayLike, read
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.places import read_grid

_SATURATED = 50  # sigmoid(50) is 1 to within float64's rounding.


def per_horizon(name: str, values: Column, count: int, *, shared: bool) -> Column:
    """Checks for `count` columns. If `shared`, one column for all will do, and comes back (n,)."""
    columns = 1 if values.ndim == 1 else values.shape[1]
    if shared and columns == 1:
        return values if values.ndim == 1 else values[:, 0]
    if columns != count:
        raise ValueError(
            f"`{name}` needs one column per time point, shape {(len(values), count)}, "
            f"but has shape {values.shape}."
        )
    return values.reshape(len(values), count)


def origin(values: Column) -> Column:
    """The point of the values' range nearest zero. Subtracting it can only gain precision."""
    zero = values.dtype.type(0)
    if values.size == 0 or (is_float(values) and not on_host(values)):
        return zero
    nearest = xp.clip(zero, values.min(), values.max())
    return xp.where(xp.isfinite(nearest), nearest, zero)


def live_median(gate: Gate, values: Column, order: Column) -> Column | None:
    """A centre that an extreme value cannot move, for floats that have yet to be narrowed."""
    if on_host(values, gate.live) and is_float(values) and len(live := order[gate.live[order]]):
        return widened(values)[live[len(live) // 2]] * 1
    return None


def centred(gate: Gate, name: str, values: Column, centre: Column | None = None) -> Array:
    """Working floats with the values' differences, which are all that matters of a score."""
    values = widened(values) * 1
    values = values - (origin(values) if centre is None else centre)
    floats = to_float(values)
    if on_host(values) and values.dtype.itemsize > floats.dtype.itemsize:
        message = (
            f"`{name}` spans more than float32 can hold. Rescale it, or turn on `jax_enable_x64`."
        )
        gate.forbid_rows(np.isinf(floats) & np.isfinite(values), message)
    return cast(Array, floats)


def _saturate(values: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    """Scores in units of temperature, with every gap that the sigmoid cannot see closed up."""
    if values.ndim == 2:
        return np.stack([_saturate(column, temperature) for column in values.T], 1)
    with np.errstate(over="ignore"):
        scaled = (values - origin(values)) / temperature
        if np.abs(scaled).max(initial=0) < 1e4:
            return scaled
        distinct, row = np.unique(values, return_inverse=True)
        gaps = np.diff(distinct)
        gaps = gaps if is_float(gaps) else gaps.view(np.uint64)
        gaps = np.minimum(gaps / temperature, _SATURATED)
    scaled = np.pad(gaps.cumsum(), (1, 0))[row]
    return scaled - np.median(scaled)


@remembered
def _ranking(values: Column, start: Column | None) -> Ranking:
    return ranking(values, start=start)


def ranked(
    gate: Gate,
    values: Column,
    temperature: ArrayLike | None,
    *,
    logistic: bool = False,
    start: Column | None = None,
) -> tuple[Scores, Kernel | None]:
    """Ranks a checked column, and with a temperature also prepares it for smoothing.

    Equal scores keep the order `start`.
    """
    order = _ranking(values, start)
    if temperature is None:
        return Scores(order), None
    heat: Any = widened(gate.option("temperature", temperature))
    gate.forbid((heat <= 0) | (heat == np.inf), "`temperature` must be finite and positive.")
    if on_host(values, heat) and values.dtype.itemsize == 8:
        with np.errstate(over="ignore"):
            values = (
                (values - origin(values)) / heat
                if logistic
                else _saturate(np.asarray(values), heat)
            )
        heat = np.ones(())
    with np.errstate(over="ignore"):
        scale = to_float(xp.asarray(1 / heat))
    gate.forbid(scale == np.inf, f"`temperature` is too small for {float_type()}.")
    return Scores(order, centred(gate, "risk", values)), Kernel(scale, logistic)


def risk_scores(
    gate: Outcomes,
    given: ArrayLike,
    temperature: ArrayLike | None = None,
    *,
    logistic: bool = False,
) -> tuple[Scores, Kernel | None]:
    """One score per row, with equal scores in the order of their times, as a concordance needs."""
    values = gate.column("risk", given, least=True)
    return ranked(gate, values, temperature, logistic=logistic, start=gate.cohort.by_time.order)


def by_time(
    gate: Gate, given: ArrayLike, points: Column, points_name: str, *, shared: bool
) -> Column:
    """Scores with a column for each point in time. If `shared`, one column for all will do."""
    values = gate.column("risk", given, wide=True, least=True)
    values = per_horizon("risk", values, points.size, shared=shared)
    if values.ndim == 2:
        mistakes.other_times("risk", given, points, points_name)
        advice = "If these are risks, add 2 to them all."
        mistakes.survival_curves(gate, "risk", values, points, advice)
    return values


def _plainly_valid(given: ArrayLike) -> bool:
    """Whether it is a NumPy array of floats from 0 to 1, by one pass over their bits.

    Three passes, for NaN and each end, would make a Brier score 1.2 times as slow.
    """
    if type(given) is not np.ndarray or given.dtype not in (np.float32, np.float64):
        return False
    bits = np.dtype(f"u{given.itemsize}")
    return bool(given.view(bits).max(initial=0) <= np.ones((), given.dtype).view(bits))


def shares(gate: Gate, name: str, given: ArrayLike, count: int) -> Column:
    """(n, count) floats from 0 to 1, but for rounding."""
    if getattr(given, "shape", None) == (gate.n, count) and _plainly_valid(given):
        return np.asarray(given)
    values = widened(gate.column(name, given, wide=True))
    values = values if is_float(values) else to_float(values)
    if not _plainly_valid(values):
        message = f"`{name}` must be between 0 and 1."
        gate.forbid_rows(past_0_or_1(values), message, "For scores, see `breslow`.")
    return per_horizon(name, values, count, shared=False)


def roc_thresholds(gate: Gate, values: Column, score: Ranking) -> Column:
    """The scores from the highest down, after infinity; in float64 if JAX would round them."""
    falling = in_order(values, score.order)[::-1]
    rounded = on_host(falling) and (to_float(falling) != falling).any()
    falling = falling.astype(np.float64) if rounded else to_float(falling)
    threshold = xp.pad(falling, (1, 0), constant_values=np.inf)
    return threshold if rounded and gate.valid is None else gate.finish(jax.device_put(threshold))


def read_matrix(
    gate: Gate, name: str, given: ArrayLike, grid: ArrayLike, axes: int = 2
) -> tuple[Column, Column]:
    """The values as floats, and the grid. A row may hold NaN until a metric needs it."""
    values, missing = read(name, given)
    check_kind(name, values, "number")
    points = owned(read_grid(gate, grid))
    if not points.size or not 2 <= values.ndim <= axes or values.shape[1] != points.size:
        turned = " It looks transposed: rows go first." * (values.shape[0] == points.size)
        raise ValueError(
            f"`{name}` needs one column per time in `grid`, which has {points.size}, but has shape "
            f"{values.shape}.{turned}"
        )
    mistakes.other_times(name, given, points, "grid")
    values = widened(values) if is_float(values) else to_float(values)
    return values if missing is None else np.where(missing, np.nan, values), points


def read_shares(
    gate: Gate, name: str, given: ArrayLike, grid: ArrayLike, axes: int = 2
) -> tuple[Column, Column]:
    """The same for probabilities. Rows that the gate leaves out become NaN."""
    values, points = read_matrix(gate, name, given, grid, axes)
    if gate.active is not None:
        active = gate.active.reshape(gate.n, *[1] * (values.ndim - 1))
        values = xp.where(active, values, np.nan)
    if on_host(values):  # The extremes usually settle it, with no array the size of the values.
        extremes = [x.reduce(values, None, initial=0) for x in (np.fmin, np.fmax)]
        if not past_0_or_1(np.array(extremes)).any():
            return values, points
    gate.forbid_rows(past_0_or_1(values), f"`{name}` must be between 0 and 1.")
    return values, points
