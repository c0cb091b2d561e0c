"""Times against limits on time, compared in the input's own precision."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, is_float, namespace, on_host, to_float, widened, xp
from jaxsurv._engine.tuning import Platform, by_platform, either, serial, tuning
from jaxsurv._inputs.containers import fetch, is_zoned
from jaxsurv._inputs.times import as_numbers


def _whole(x: Column, dtype: np.dtype, *, up: bool) -> Column:
    """Numbers rounded to the integer `dtype`, saturating."""
    info = np.iinfo(dtype)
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
    tick, own_tick = (np.ones((), x.dtype.str.replace("M", "m")) for x in (time, limit))
    # A far limit in a coarse unit, such as the year 9999, may not fit in a fine one.
    if as_numbers(own_tick, float) > as_numbers(tick, float):
        low, high = np.array([time.min(), time.max()]).astype(limit.dtype)
        return np.clip(limit, low - own_tick, high + own_tick).astype(time.dtype)
    floor = limit.astype(time.dtype)
    return floor if inclusive else floor + tick * (floor.astype(limit.dtype) < limit)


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


@functools.partial(jax.jit, static_argnums=3)
def _count_on_device(time: Array, ascending: Array, limit: Array, inclusive: bool) -> Array:
    """A few limits are compared with every time, which leaves the times unsorted."""

    def few(platform: Platform) -> bool:
        return limit.size == 1 or limit.size * len(time) <= platform.comparisons

    def compared() -> Array:
        row, column = time.reshape(*(1,) * limit.ndim, -1), limit[..., None]
        return (row <= column if inclusive else row < column).sum(-1, dtype=jnp.int32)

    def search(loops: bool) -> Array:
        side, method = "right" if inclusive else "left", "scan" if loops else "scan_unrolled"
        return jnp.searchsorted(ascending, limit, side, method=method).astype(jnp.int32)

    return either(few, compared, lambda: by_platform(serial, search))


def _count_by_turns(ascending: Column, limit: Column, inclusive: bool) -> Array:
    """A few times, such as a model's grid, are each compared with all the limits."""
    found = namespace(ascending, limit).zeros(limit.shape, np.int8)
    for time in ascending:
        found += time <= limit if inclusive else time < limit
    return found.astype(np.int32)


_compiled_turns = jax.jit(_count_by_turns, static_argnums=2)


class Times(NamedTuple):
    """Times to be set against limits.

    Attributes:
        values: In any order.
        slack: By how much a time may miss a limit and still count as equal to it.
    """

    values: Column
    ascending: Column
    slack: Column | float

    def up_to(self, name: str, limit: Column, *, inclusive: bool) -> Column:
        """How many are below each limit, or with `inclusive` at most it."""
        ascending, bound = _comparable(name, self.ascending, limit, inclusive, self.slack)
        if len(ascending) <= tuning().short_search < bound.size:
            count = _count_by_turns if on_host(ascending, bound) else _compiled_turns
            return fetch(count(ascending, bound, inclusive))
        if on_host(ascending, bound):
            found = np.searchsorted(ascending, bound, "right" if inclusive else "left")
            return np.asarray(found, np.int32)
        values = _comparable(name, self.values, limit, inclusive, self.slack)[0]
        return fetch(_count_on_device(values, ascending, bound, inclusive))
