"""Users' names and times as text, for figures and tables alike."""

import textwrap
from collections.abc import Iterable

import numpy as np

from jaxsurv._inputs.times import as_numbers, show

_DAYS = {
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1,
    "week": 7,
    "month": 365.25 / 12,
    "year": 365.25,
}


def printable(text: str) -> str:
    """With line breaks and other control characters spelled out."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)


def shortened(label: object, width: int, lines: int) -> str:
    """A label on a few short lines. A longer one loses its middle, as ends differ most."""
    text = printable(show(label))
    if len(text) <= width:
        return text
    kept = width * lines // 2
    while len(wrapped := textwrap.wrap(text, width)) > lines:
        text, kept = f"{text[:kept]}…{text[-kept:]}", kept - 1
    return "\n".join(wrapped)


def days_in(unit: str | None) -> float | None:
    """The length of a unit of time, if it is a known one."""
    return None if unit is None else _DAYS.get(unit.lower().removesuffix("s"))


def show_time(time: object, unit: str | None) -> str:
    """A number followed by the user's unit. A duration is converted to it, if it is a known one."""
    days = days_in(unit)
    if isinstance(time, np.timedelta64) and days:
        time = round(float(as_numbers(np.asarray(time), float)) / days, 6)
    if unit is None or isinstance(time, np.timedelta64 | np.datetime64):
        return show(time)
    return f"{show(time)} {unit.removesuffix('s') if days and time == 1 else unit}"


def show_level(level: float, among: Iterable[float] = ()) -> str:
    """A percentage, with the digits that tell it from 100% and from those it is `among`."""
    others = {1, *among} - {level}
    for digits in range(4, 18):
        text = f"{100 * level:.{digits}g}"
        if all(f"{100 * x:.{digits}g}" != text for x in others):
            break
    return f"{text}%"
