"""The span of time over which a report scores all the models' curves."""

from typing import Any

import numpy as np
from jax import Array

from jaxsurv._report.findings import plain_time
from jaxsurv._report.request import Request

_POINTS = 21


def censored_from(request: Request, cut: int) -> Request:
    """With the events from a rank in time onwards censored, each at its own time."""
    gate = request.outcomes()
    late = np.asarray(gate.rank >= cut)
    if not (late & np.asarray(gate.cohort.event)).any():  # The same array need not be sorted again.
        return request
    return request._replace(event=np.where(late, 0, request.event))


def end_of_curves(request: Request) -> int:
    """How many rows leave before `tau`, and before the end of every model's curves."""
    gate = request.outcomes(for_pairs=True)
    ends = (x._end() for x in request.models.curves.values())
    cuts = [gate.times.up_to("grid", end, inclusive=True) for end in ends]
    return min(int(x) for x in (*cuts, gate.cohort.tau) if x is not None)


def _even_steps(first: Any, last: Any) -> np.ndarray:
    if not isinstance(first, np.timedelta64):
        return np.linspace(first, last, _POINTS)
    # In a unit fine enough not to round them to whole days, and with no product to overflow.
    unit = np.result_type(first, last, "m8[us]")
    start, end = (x.astype(unit).astype(np.int64) for x in (first, last))
    (whole, rest), step = divmod(end - start, _POINTS - 1), np.arange(_POINTS)
    return (start + whole * step + rest * step // (_POINTS - 1)).astype(unit)


def integration_times(request: Request, limit: Array | None) -> np.ndarray | None:
    """The horizons; or if there are under two, even steps from the first event to the last.

    The last is one that every curve reaches, before the rank `limit` at which the weights end.
    """
    gate, curves = request.outcomes(), request.models.curves
    horizons = None if request.horizons is None else np.asarray(request.horizons)
    if not curves or (horizons is not None and horizons.min() < horizons.max()):
        return horizons if curves else None
    live = np.asarray(gate.live)
    ends = [x._last_known(live) for x in curves.values()]
    cuts = [gate.times.up_to("grid", end, inclusive=True) for end in ends]
    if limit is not None and limit < gate.n:
        cuts.append(gate.times.up_to("time", gate.times.ascending[int(limit)], inclusive=False))
    known = np.asarray(gate.rank) < min(end_of_curves(request), *map(int, cuts))
    times = np.asarray(gate.time)[known & live & np.asarray(gate.cohort.event)]
    if not times.size:
        return None
    # A float32 time that is on a grid's end may be just past it as a float64.
    first, *last = map(plain_time, (times.min(), times.max() if horizons is None else horizons[0]))
    end = min(last + [x if x.dtype.kind == "m" else float(x) for x in ends * (horizons is None)])  # type: ignore[type-var]
    return _even_steps(first, end) if first < end else None  # type: ignore[operator]
