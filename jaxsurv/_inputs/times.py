"""Times against limits on time, compared in the input's own precision."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, constant, is_float, namespace, on_host, to_float, widened
from jaxsurv._engine.scans import run_start
from jaxsurv._engine.sort import Ranking, place, ranking, take
from jaxsurv._engine.tuning import Platform, by_platform, either, serial
from jaxsurv._inputs.containers import fetch, is_zoned

_SLACK = 2e-11  # As a share of the times' spread.
_SECONDS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_DAYS = {"Y": 365.2425, "M": 365.2425 / 12}


def as_numbers(time: Column, dtype: np.dtype | type[float]) -> Column:
    """Floats to do arithmetic with. Durations are in days, and dates in days since 1970."""
    if time.dtype.kind in "mM":
        unit, step = np.datetime_data(time.dtype)
        days = _DAYS.get(unit) or float(np.ones((), f"m8[{unit}]") / np.timedelta64(1, "D"))
        time = time.astype(np.int64) * (step * days)
    with np.errstate(over="ignore"):
        return time.astype(dtype, copy=False)


def show(point: object) -> str:
    """A time, in a readable unit. It is short, but never rounded into another."""
    if isinstance(point, np.datetime64):
        return str(np.datetime_as_string(point, "auto"))
    if isinstance(point, np.timedelta64) and np.datetime_data(point.dtype)[0] not in (
        "generic",
        *_DAYS,
    ):
        seconds = float(as_numbers(np.asarray(point), float)) * _SECONDS["day"]
        unit = next(
            (x for x, size in _SECONDS.items() if abs(seconds) >= size * 0.999999), "second"
        )
        number = show(seconds / _SECONDS[unit])
        return f"{number} {unit}{'s' * (number != '1')}"
    return f"{point:.12g}" if isinstance(point, float) else str(point)


def rounding_slack(time: Column, order: Column | None = None) -> Column | float:
    """By how much two float64 times may differ and still be one, as 60.3 - 60.1 and 0.2 are.

    The times are sorted, or else `order` sorts them.
    """
    if not len(time) or time.dtype.kind not in "iuf" or not (on_host(time) or time.dtype == float):
        return 0.0
    places = np.array([0, 3 * len(time) // 4, len(time) - 1])
    if on_host(time) and not on_host(order):
        time, order = np.sort(time), None
    xp = namespace(time)
    low, typical, high = constant(
        take(time, places if order is None else take(order, places))
    ).astype(float)
    with np.errstate(invalid="ignore", over="ignore"):
        # A far time must not merge the others, and milliseconds stay apart in any span of seconds.
        spread = xp.fmin(high - low, xp.where(typical == 0, np.inf, 1000 * abs(typical)))
    return xp.where(spread < np.inf, xp.minimum(_SLACK * spread, 1e-4), 0.0)


def merged(
    time: Column, event: Column, ranked: Ranking, slack: Column | float
) -> tuple[Column, Ranking]:
    """The times and their ranking, once those within `slack` of the one before have become one."""
    if time.dtype != float:
        return time, ranked
    if on_host(time) and not on_host(ranked.order):  # The events are traced.
        unranked = np.zeros(len(time), bool)
        time = merged(time, unranked, ranking(time), slack)[0]
        return time, ranking(time, last=~event)
    xp, ascending = namespace(time), take(constant(time), ranked.order)
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = ascending[1:] - ascending[:-1]
    if on_host(time) and not np.count_nonzero((gaps <= slack) & (gaps > 0)):
        return time, ranked
    head = run_start(xp.append(True, ~(gaps <= slack)))
    snapped = take(ascending, head)
    if not on_host(time):
        time = place(snapped, ranked.order)
        return time, ranking(time, last=~event)
    # Only the runs in which a time has moved are sorted again.
    places = np.flatnonzero(np.isin(head, head[snapped != ascending], kind="table"))
    time, order, start = np.array(time), np.array(ranked.order), np.array(ranked.start)
    rows = order[places]
    time[rows] = snapped[places]
    within = ranking(time[rows], last=~event[rows])
    order[places], start[places] = rows[within.order], places[within.start]
    return time, Ranking._make([order, start, None])


def _whole(x: Column, dtype: np.dtype, *, up: bool) -> Column:
    """Numbers rounded to the integer `dtype`, saturating."""
    xp, info = namespace(x), np.iinfo(dtype)
    if not is_float(x):
        own = np.iinfo(x.dtype)
        return xp.clip(x, max(info.min, own.min), min(info.max, own.max)).astype(dtype)
    x = widened(x)
    x, edge = xp.ceil(x) if up else xp.floor(x), float(info.max + 1)
    inside = xp.where(x >= edge, 0, xp.maximum(x, float(info.min))).astype(dtype)
    return xp.where(x >= edge, dtype.type(info.max), inside)


def _in_unit_of(time: np.ndarray, limit: np.ndarray, inclusive: bool) -> np.ndarray:
    """Dates or durations in the unit of `time`, without overflow or any change of order."""
    if limit.dtype == time.dtype or not time.size:
        return limit.astype(time.dtype)
    tick, own_tick = (
        float(as_numbers(np.ones((), np.int64).view(x.dtype), float)) for x in (time, limit)
    )
    if own_tick > tick:  # A far limit in a coarse unit, such as the year 9999, may not fit.
        ends = np.array([time.min(), time.max()]).astype(limit.dtype)
        return np.clip(limit, ends[0] - 1, ends[1] + 1).astype(time.dtype)
    floor = limit.astype(time.dtype)
    return floor if inclusive else floor + (floor.astype(limit.dtype) < limit).astype(np.int64)


def _comparable(
    name: str, time: Column, limit: Column, inclusive: bool, slack: Column | float
) -> tuple[Column, Column]:
    """Both in one dtype, with `time <= limit` (or `<`) unchanged as far as both can tell."""
    kinds = time.dtype.kind, limit.dtype.kind
    if kinds[0] in "mM" or kinds[1] in "mM":
        if kinds[0] != kinds[1]:
            raise ValueError(
                f"`{name}` is {limit.dtype} but the times are {time.dtype}: give both as numbers "
                "in one unit, both as durations, or both as dates."
            )
        if is_zoned(time.dtype) != is_zoned(limit.dtype):
            zoned, naive = (
                (f"`{name}`", "the times") if is_zoned(limit.dtype) else ("the times", f"`{name}`")
            )
            raise ValueError(
                f"There is a time zone for {zoned} but not for {naive}: give both one, or neither."
            )
        return time, _in_unit_of(np.asarray(time), np.asarray(limit), inclusive)
    if limit.dtype == float and (on_host(limit) or time.dtype == float):
        limit = limit + slack if inclusive else limit - slack
    elif time.dtype == float:
        time = time - slack if inclusive else time + slack
    whole = np.dtype(np.int64) if on_host(time, limit) else jax.dtypes.canonicalize_dtype(int)
    if not is_float(time):
        whole = time.dtype if time.dtype.itemsize == whole.itemsize else whole
        if not on_host(time) or on_host(limit) or (time.astype(whole) == time).all():
            return time.astype(whole, copy=False), _whole(limit, whole, up=not inclusive)
        if is_float(limit):
            return to_float(time), limit
    if time.dtype.itemsize == 8 and not (is_float(limit) or on_host(limit)):
        return _whole(time, whole, up=inclusive), limit.astype(whole)
    # A limit of 0.1 means the time 0.1, so floats meet in the narrower type.
    narrower = is_float(limit) and widened(limit).dtype.itemsize < time.dtype.itemsize
    common = widened(limit).dtype if narrower else time.dtype
    with np.errstate(over="ignore"):
        return widened(time.astype(common, copy=False)), widened(limit.astype(common))


def count_up_to(
    name: str,
    time: Column,
    limit: Column,
    slack: Column | float,
    *,
    inclusive: bool,
    order: Column | None = None,
) -> Column:
    """How many times are below each limit, or with `inclusive` at most it.

    The times are sorted, or else `order` sorts them.
    """
    time, limit = _comparable(name, time, limit, inclusive, slack)
    side: Literal["left", "right"] = "right" if inclusive else "left"
    if on_host(time, limit):
        return np.asarray(np.searchsorted(time, limit, side, sorter=order), np.int32)
    return _search(time if order is None else take(time, order), limit, side)


@functools.partial(jax.jit, static_argnums=2)
def _search(time: Array, limit: Array, side: str) -> Array:
    def search(loops: bool) -> Array:
        return jnp.searchsorted(time, limit, side, method="scan" if loops else "scan_unrolled")

    return by_platform(serial, search).astype(jnp.int32)


def _compared(time: Column, limit: Column, inclusive: bool) -> Array:
    time = time.reshape(*(1,) * limit.ndim, -1)
    below = time <= limit[..., None] if inclusive else time < limit[..., None]
    return namespace(below).asarray(below.sum(-1, dtype=np.int32))


@functools.partial(jax.jit, static_argnums=3)
def _count_on_device(time: Array, order: Array, limit: Array, inclusive: bool) -> Array:
    def few(platform: Platform) -> bool:
        return limit.size == 1 or limit.size * len(time) <= platform.comparisons

    def searched() -> Array:
        return _search(take(time, order), limit, "right" if inclusive else "left")

    return either(few, lambda: _compared(time, limit, inclusive), searched)


def count_unsorted(
    name: str, time: Column, order: Column, limit: Column, slack: Column | float, inclusive: bool
) -> Column:
    """`count_up_to` for times that `order` sorts. A few limits do not need it to be computed."""
    if limit.size > 1 and on_host(time, order, limit):
        return count_up_to(name, time, limit, slack, inclusive=inclusive, order=order)
    if limit.size > 1 and on_host(time, limit):
        return count_up_to(name, in_order(time, order), limit, slack, inclusive=inclusive)
    time, limit = _comparable(name, time, limit, inclusive, slack)
    if on_host(time, limit):
        return _compared(time, limit, inclusive)
    return fetch(_count_on_device(time, order, limit, inclusive))


def in_order(values: Column, order: Column) -> Column:
    """`values[order]` for an order that sorts them; values on the host stay there."""
    if on_host(values):
        return (
            values.take(order) if on_host(order) else np.sort(widened(values)).astype(values.dtype)
        )
    return jnp.take(values, order, mode="clip")
