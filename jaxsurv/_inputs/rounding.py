"""Float64 times that differ only by rounding, as 60.3 - 60.1 and 0.2 do, are one time."""

from typing import cast

import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, constant, on_host, xp
from jaxsurv._engine.scans import changes, run_start
from jaxsurv._engine.sort import Ranking, place, ranking, take

_SHARE = 2e-11  # Of the times' spread.
_MOST = 1e-4  # So that times in seconds keep their milliseconds, however long their span.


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
