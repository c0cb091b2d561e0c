"""Times against limits on time, compared in the input's own precision."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, is_float, namespace, on_host, to_float, widened
from jaxsurv._engine.sort import take
from jaxsurv._engine.tuning import Platform, by_platform, either, serial
from jaxsurv._inputs.containers import fetch

_DAYS = {"Y": 365.2425, "M": 365.2425 / 12}


def as_numbers(time: Column) -> Column:
    """Floats to do arithmetic with. Durations are in days, and dates in days since 1970."""
    if time.dtype.kind not in "mM":
        return to_float(time)
    ticks, (unit, step) = time.astype(np.int64), np.datetime_data(time.dtype)
    days = _DAYS.get(unit) or float(np.ones((), f"m8[{unit}]") / np.timedelta64(1, "D"))
    return to_float(ticks * (step * days))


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


def _comparable(name: str, time: Column, limit: Column, inclusive: bool) -> tuple[Column, Column]:
    """Both in one dtype, with `time <= limit` (or `<`) unchanged as far as both can tell."""
    kinds = time.dtype.kind, limit.dtype.kind
    if kinds[0] in "mM" or kinds[1] in "mM":
        if kinds[0] != kinds[1]:
            raise ValueError(
                f"`{name}` is {limit.dtype} but the times are {time.dtype}: give both as numbers "
                "in one unit, or both as durations."
            )
        common = np.result_type(time, limit)
        return time.astype(common), limit.astype(common)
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
    name: str, time: Column, limit: Column, *, inclusive: bool, order: Column | None = None
) -> Column:
    """How many times are below each limit, or with `inclusive` at most it.

    The times are sorted, or else `order` sorts them.
    """
    time, limit = _comparable(name, time, limit, inclusive)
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
    name: str, time: Column, order: Column, limit: Column, inclusive: bool
) -> Column:
    """`count_up_to` for times that `order` sorts. A few limits do not need it to be computed."""
    if limit.size > 1 and on_host(time, order, limit):
        return count_up_to(name, time, limit, inclusive=inclusive, order=order)
    if limit.size > 1 and on_host(time, limit):
        return count_up_to(name, in_order(time, order), limit, inclusive=inclusive)
    time, limit = _comparable(name, time, limit, inclusive)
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
