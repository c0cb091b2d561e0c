"""Times of any kind as numbers, and as text."""

import numpy as np

from jaxsurv._engine.arrays import Column

_SECONDS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_DAYS = {"generic": 1, "Y": 365.2425, "M": 365.2425 / 12}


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
