"""Times of any kind as numbers and as text, and those that differ only by rounding as one."""

from typing import cast

import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, constant, on_host, xp
from jaxsurv._engine.scans import changes, run_start
from jaxsurv._engine.sort import Ranking, place, ranking, take

_SECONDS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_DAYS = {"generic": 1, "Y": 365.2425, "M": 365.2425 / 12}
_SHARE = 2e-11  # Of the times' spread.
_MOST = 1e-4  # So that times in seconds keep their milliseconds, however long their span.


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
    if isinstance(point, np.timedelta64) and np.datetime_data(point.dtype)[0] not in _DAYS:
        seconds = float(as_numbers(np.asarray(point), float)) * _SECONDS["day"]
        fitting = (x for x, size in _SECONDS.items() if abs(seconds) >= size * 0.999999)
        unit = next(fitting, "second")
        number = show(seconds / _SECONDS[unit])
        return f"{number} {unit}{'s' * (number != '1')}"
    return f"{point:.12g}" if isinstance(point, float) else str(point)


def slack_of(ascending: Column) -> Column | float:
    """By how much two of these times, or one and a limit, may differ."""
    n, host = len(ascending), on_host(ascending)
    if not n or ascending.dtype.kind not in "iuf" or not (host or ascending.dtype == float):
        return 0.0
    three = ascending[0], ascending[3 * n // 4], ascending[-1]
    low, typical, high = map(float, three) if host else map(constant, three)
    # One far time must not merge the rest, so the spread is capped, unless the typical time is 0.
    at_most = 1000 * abs(typical) + 1e300 * (typical == 0)
    spread = xp.fmin(high - low, at_most)
    return xp.fmin(_SHARE * spread, _MOST) * (spread < np.inf)


def snapped(ascending: Column, slack: Column | float) -> Column | None:
    """Each time replaced by the first of its run of close ones; None if surely none moves."""
    if ascending.dtype != float or len(ascending) < 2:
        return None
    ascending = constant(ascending)
    close = ascending[1:] <= ascending[:-1] + slack
    if on_host(close) and not np.count_nonzero(close & (ascending[1:] != ascending[:-1])):
        return None
    return take(ascending, run_start(xp.append(True, ~close)))


def resorted(by_time: Ranking, before: Column, after: Column, event: Column) -> Ranking:
    """The ranking once the sorted times `before` have been snapped to `after`."""
    head = run_start(changes(cast(Array, after)))
    if not on_host(after, by_time.order):
        return ranking(place(head, by_time.order), last=~event)
    # Only the runs in which a time has moved are sorted again.
    places = np.flatnonzero(np.isin(head, head[after != before], kind="table"))
    order, start = np.array(by_time.order), np.array(by_time.start)
    rows = order[places]
    within = ranking(after[places], last=~event[rows])
    order[places], start[places] = rows[within.order], places[within.start]
    return Ranking._make([order, start, None])
