"""Scores and probabilities."""

from typing import Any, cast

import numpy as np
from jax import Array

from jaxsurv._engine.arrays import (
    Column,
    float_type,
    is_float,
    namespace,
    on_host,
    to_float,
    widened,
)
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import CohortGate

_SATURATED = 50  # sigmoid(50) is 1 to within float64's rounding.
_ROUNDING = 1e-5  # What float32 sums of probabilities may be out by.


def per_horizon(name: str, values: Column, count: int, *, shared: bool) -> Column:
    """Checks for `count` columns. If `shared`, one column for all will do, and comes back (n,)."""
    columns = 1 if values.ndim == 1 else values.shape[1]
    if shared and columns == 1:
        return values.reshape(-1)
    if columns != count:
        raise ValueError(
            f"`{name}` needs one column per time point, shape {(len(values), count)}, "
            f"but has shape {values.shape}."
        )
    return values.reshape(len(values), count)


def origin(values: Column) -> Column:
    """The point of the values' range nearest zero. Subtracting it can only gain precision."""
    xp = namespace(values)
    zero = values.dtype.type(0)
    if values.size == 0 or (is_float(values) and not on_host(values)):
        return zero
    nearest = xp.clip(zero, values.min(), values.max())
    return xp.where(xp.isfinite(nearest), nearest, zero)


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
        gaps = np.minimum(
            (gaps if is_float(gaps) else gaps.view(np.uint64)) / temperature, _SATURATED
        )
    scaled = np.append(0, gaps.cumsum())[row]
    return scaled - np.median(scaled)


def scores(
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
    ranked = ranking(values, start=start)
    if temperature is None:
        return Scores(ranked), None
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
        scale = to_float(namespace(heat).asarray(1 / heat))
    gate.forbid(scale == np.inf, f"`temperature` is too small for {float_type()}.")
    return Scores(ranked, centred(gate, "risk", values)), Kernel(scale, logistic)


def risk_scores(
    gate: CohortGate,
    given: ArrayLike,
    temperature: ArrayLike | None = None,
    *,
    logistic: bool = False,
) -> tuple[Scores, Kernel | None]:
    """One score per row, with equal scores in the order of their times, as a concordance needs."""
    values = gate.column("risk", given, least=True)
    return scores(gate, values, temperature, logistic=logistic, start=gate.cohort.by_time.order)


def horizon_scores(
    gate: CohortGate, given: ArrayLike, temperature: ArrayLike | None, *, logistic: bool = False
) -> tuple[Scores, Kernel | None]:
    """One score per row, or one per row and horizon."""
    values = gate.column("risk", given, wide=True, least=True)
    values = per_horizon("risk", values, gate.horizons.size, shared=True)
    return scores(gate, values, temperature, logistic=logistic)


def _rise_from_0_to_1(values: Column) -> bool:
    """Along every row, with no NaN. One long comparison is much faster than one per row."""
    width, step = values.shape[1], max(1, (1 << 16) // values.shape[1])
    for first in range(0, len(values), step):  # In pieces that stay in the cache.
        flat = values[first : first + step].reshape(-1)
        rises = flat[1:] >= flat[:-1]
        rises[width - 1 :: width] = True
        if not (rises.all() and flat[::width].min() >= 0 and flat[width - 1 :: width].max() <= 1):
            return False
    return True


def probabilities(gate: CohortGate, given: ArrayLike, name: str = "probability") -> Column:
    """(n, H) probabilities of the event by each horizon."""
    points = gate.horizons.reshape(-1)
    in_order = on_host(points) and (points[1:] > points[:-1]).all()
    if type(given) is np.ndarray and given.dtype in (np.float64, float_type()):
        complete = given.shape == (gate.n, len(points))
        if complete and in_order and _rise_from_0_to_1(given):
            return given  # One pass has checked it all, and the pass that pads it will narrow it.
    values = gate.column(name, given, wide=True)
    values = to_float(per_horizon(name, values, len(points), shared=False))
    order: Any = slice(None) if in_order else ranking(points).order
    if on_host(values, order) and _rise_from_0_to_1(values[:, order]):
        return values
    gate.forbid_rows(
        (values < -_ROUNDING) | (values > 1 + _ROUNDING),
        f"`{name}` must be between 0 and 1.",
        "For scores, see `breslow`.",
    )
    if on_host(values):  # Rows under a traced `where` are still there.
        values = np.clip(values, 0, 1)
    if len(points) > 1:
        rising = values if in_order else namespace(values, order).take(values, order, axis=1)
        gate.forbid_rows(
            rising[:, 1:] + _ROUNDING < rising[:, :-1],
            f"`{name}` falls as the horizon grows.",
            "It is the probability of the event: for survival, pass `1 - survival`.",
        )
    return values
