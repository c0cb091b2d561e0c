"""Mistakes that valid-looking data give away.

Each is a guess. So it needs overwhelming evidence, says how to go on if the input was meant, and
looks only at concrete values: it never makes a traced result NaN.
"""

import math
from typing import Any

import numpy as np

from jaxsurv._core.cohort import Cohort
from jaxsurv._engine.arrays import Column, on_host, widened
from jaxsurv._engine.sort import grouped, take
from jaxsurv._inputs.checks import SWAPPED
from jaxsurv._inputs.containers import at_hand, coordinate, dimensions, read
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.times import as_numbers, show

_SAMPLE = 1000
_UNITS = 1, 7, 12, 24, 30.44, 52.18, 365.25  # From hours or days to weeks, months and years.
_TIME_NAMES = "time", "times", "horizon", "horizons", "grid"


def swapped_causes(time: Column, codes: Column) -> None:
    """Whole times pass for cause codes, but no study has this many causes and so few times."""
    if not on_host(time, codes) or time.dtype.kind in "mM" or not time.size:
        return
    like_codes = time.min() == 0 and time.max() < 6 and not (time % 1).any()
    if like_codes and len(np.unique(codes[codes > 5])) > 5:
        raise ValueError(f"`event` looks like times, and `time` like cause codes. {SWAPPED}")


def signed_times(gate: Gate, time: Column, event: Column) -> None:
    """Some libraries mark a censored time by negating it."""
    if time.dtype.kind not in "ifm" or not gate.n or not at_hand(time, event, gate.active):
        return
    zero = np.zeros((), time.dtype)
    if time.min() >= zero or gate.among_active(((time < zero) == event) & (time != zero)).any():
        return
    censored, events = (int(gate.among_active(x & (time != zero)).sum()) for x in (~event, event))
    if math.comb(min(censored, 20) + min(events, 20), min(events, 20)) >= 20:  # The odds of chance.
        raise ValueError(
            "`time` is negative exactly where a row is censored. If the sign codes censoring, pass "
            "`abs(time)`. If the times are meant, add a constant that makes them all positive."
        )


def falls(gate: Gate, values: Column, points: Column) -> bool:
    """Whether (n, H) values fall with time, as the probability of an event cannot by much."""
    if values.shape[1:] in ((), (1,)) or not at_hand(values, points, gate.active):
        return False
    rows = np.arange(0, gate.n, gate.n // _SAMPLE + 1)
    if gate.active is not None:
        rows = np.flatnonzero(gate.active)
        rows = rows[:: len(rows) // _SAMPLE + 1]
    points = np.ravel(points)
    first, last = (np.asarray(values[rows, k], float) for k in (points.argmin(), points.argmax()))
    if np.count_nonzero(last > first) * 9 >= np.count_nonzero(last < first):
        return False
    curves = np.asarray(values[rows], float)[:, points.argsort()]
    steps = np.diff(curves, axis=1)
    if curves.min() < -0.05 or curves.max() > 1.05 or np.count_nonzero(steps < -1e-5) < 4:
        return False
    always = len(points) > 2 and not (steps > 1e-5).any()
    far = np.nanmean(first) > 0.5 or np.nanmean(last) < 0.95 * np.nanmean(first)
    return bool(always or (far and np.count_nonzero(last < first - 1e-5) >= max(4, len(first) / 2)))


def survival_curves(gate: Gate, name: str, values: Column, points: Column, advice: str) -> None:
    if falls(gate, values, points):
        raise ValueError(
            f"`{name}` falls as the horizon grows, as survival does. A higher value must mean an "
            f"earlier event, so pass `1 - survival`. {advice}"
        )


def _label_times(given: Any, axis: int = 1) -> np.ndarray | None:
    """The labels of a table's columns or a DataArray's axis, if they are times or numbers."""
    if axes := dimensions(given):
        along = axes[axis : axis + 1]
        names = [x for x in (*along, *_TIME_NAMES) if x in given.coords and given[x].dims == along]
        found = coordinate(given, names[0]) if along and names else None
    else:
        found = getattr(given, "column_names", getattr(given, "columns", None))
    if found is None:
        return None
    try:
        labels = np.asarray(read("columns", list(found))[0])
        return labels if labels.dtype.kind in "mM" else labels.astype(float)
    except (TypeError, ValueError):
        return None


def _numbered(labels: np.ndarray) -> bool:
    return as_numbers(labels, float).tolist() in ([1], list(range(len(labels))))


def _same_times(labels: np.ndarray | None, points: Column) -> bool:
    """Whether the labels are these times, in any usual unit."""
    if labels is None or labels.shape != (points.size,):
        return False
    ours, theirs = (as_numbers(x, float) for x in (np.ravel(widened(points)), labels))
    factors = [x**sign for x in _UNITS for sign in (1, -1)]
    return any(np.allclose(theirs * x, ours, rtol=0.015, atol=0) for x in factors)


def _times_first(given: Any, points: Column) -> bool:
    """Whether a square DataArray has its times along the first axis, by its name or its labels."""
    axes = [str(x).lower() for x in dimensions(given)]
    if len(axes) < 2 or not given.shape[0] == given.shape[1] > 1 or axes[1] in _TIME_NAMES:
        return False
    rows = _label_times(given, 0)
    labelled = rows is not None and not _numbered(rows) and _same_times(rows, points)
    return (labelled or axes[0] in _TIME_NAMES) and not _same_times(_label_times(given), points)


def other_times(name: str, given: Any, points: Column, points_name: str) -> None:
    """A table whose columns are labelled with other times than those that they are scored at."""
    if type(given) is np.ndarray or not at_hand(points):
        return
    if _times_first(given, points):
        raise ValueError(
            f"`{name}` looks transposed: rows go first, but its first dimension "
            f"{given.dims[0]!r} holds times. If it does not, pass `.to_numpy()`."
        )
    labels = _label_times(given)
    if labels is None or labels.shape != (points.size,):
        return
    if not _numbered(labels) and not _same_times(labels, points):
        curves = "To read curves at other times, pass `PredictedCurves`. " * (points_name != "grid")
        raise ValueError(
            f"The columns of `{name}` are labelled {', '.join(map(show, labels[:5]))}, but "
            f"would be scored at `{points_name}` {', '.join(map(show, np.ravel(points)[:5]))}. "
            f"{curves}If the labels are not times, pass `.to_numpy()`."
        )


def uneven_ipcw(cohort: Cohort, ipcw: Column) -> None:
    """A pair's weight is its leader's squared, which holds only if the two share their curve."""
    if not at_hand(ipcw, cohort.by_time.order, cohort.event, cohort.stratum, cohort.weights):
        return
    order = grouped(cohort.by_time.order, cohort.stratum)
    used = np.asarray(take(cohort.event & (cohort.weights > 0) & (ipcw > 0), order))

    def of_events(column: Column) -> np.ndarray:
        return np.asarray(take(column, order))[used]

    weights = of_events(ipcw)
    start = np.asarray(cohort.by_time.start)
    rank = start[used] if cohort.stratum is None else of_events(cohort.rank)
    uneven = weights[1:] < 0.98 * weights[:-1]
    uneven |= (rank[1:] == rank[:-1]) & (0.98 * weights[1:] > weights[:-1])
    if cohort.stratum is not None:
        uneven &= np.diff(of_events(cohort.stratum)) == 0
    if uneven.any() or (weights.size and weights.max() <= 1 and weights.min() < 0.9):
        raise ValueError(
            "`ipcw` is not 1 / G for one censoring curve G: it must be at least 1, rise with time "
            "and be equal at equal times (within each stratum, where pairs are stratified). "
            "Weights from covariates or from several groups' curves cannot weigh a pair. Use "
            "`ipcw(time, event)`, and give any other weights as `weights`."
        )


def look_start_stop(cohort: Cohort, open_entry: Column) -> bool:
    """Whether each late entry has a row of its own that ends just then without an event.

    With whole times, real censoring leaves some such rows to spare. If it leaves many, the entries
    may have found theirs by chance.
    """
    columns = open_entry, cohort.entry, cohort.by_time.order, cohort.event, cohort.weights
    if not at_hand(*columns):
        return False
    open_entry, entry, order, event, weights = map(np.asarray, columns)
    ended = np.pad(((weights > 0) & ~event)[order].cumsum(), (1, 0))
    exits = np.pad((weights > 0)[order].cumsum(), (1, 0))
    late = (weights > 0) & (exits[entry] > 0)
    after, row, count = np.unique(entry[late], return_index=True, return_counts=True)
    spare = ended[after] - ended[open_entry[late][row]] - count
    return bool(late.sum() >= 10 and spare.min() >= 0 and 4 * spare.sum() <= late.sum() - 10)
