"""What the plots share: figures, legends, the axis of time, and users' names as text."""

import importlib
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsurv._inputs.containers import ArrayLike, read
from jaxsurv._inputs.times import as_numbers, show

_DAYS = {
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1,
    "week": 7,
    "month": 365.25 / 12,
    "year": 365.25,
}
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "linestyle": "--", "zorder": 0}
BAND: dict[str, Any] = {"alpha": 0.15, "linewidth": 0}
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_POINTS = 600  # In one line. More would not show, but would slow a figure and swell its file.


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


def from_matplotlib(module: str) -> Any:
    try:
        return importlib.import_module(f"matplotlib{module}")
    except ImportError as error:
        advice = 'In a clone of jaxsurv, run: pip install ".[plot]"'
        raise ImportError(f"Plots need matplotlib. {advice}") from error


def new_figure(**options: Any) -> "Figure":
    return from_matplotlib(".pyplot").figure(layout="constrained", **options)


def labelled_axes(
    ax: "Axes | None", xlabel: str, ylabel: str, size: tuple[float, float] = (5, 4)
) -> "Axes":
    ax = new_figure(figsize=size).add_subplot() if ax is None else ax
    ax.set_xlabel(printable(xlabel), **AS_TYPED)
    ax.set_ylabel(ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def by_label(results: Any, kind: Any, source: str) -> Iterator[tuple[Any, Any]]:
    for label, result in results.items() if isinstance(results, Mapping) else [(None, results)]:
        if not isinstance(result, kind):
            raise ValueError(f"Expected a result of {source}, not a {type(result).__name__}.")
        yield label, result


def add_legend(owner: Any, handles: Mapping[Any, Any], loc: Any = "best", **options: Any) -> None:
    """On axes or a figure. A result with no label is left out."""
    named = {label: handle for label, handle in handles.items() if label is not None}
    if named:
        # Set afterwards, as matplotlib would drop a label that starts with an underscore.
        blank = [" "] * len(named)
        legend = owner.legend(list(named.values()), blank, frameon=False, loc=loc, **options)
        for text, label in zip(legend.get_texts(), named, strict=True):
            text.set(text=shortened(label, 32, 2), **AS_TYPED)


def axis_times(given: ArrayLike, unit: str | None = None) -> tuple[np.ndarray, str]:
    """Times that an axis can take, and its label. Durations are in days, or in a known `unit`."""
    times = np.ravel(read("horizons", np.array(given) if type(given) is list else given)[0])
    if times.dtype.kind == "M":
        return times, "Time"
    numbers = np.asarray(as_numbers(times, float))
    if times.dtype.kind == "m":
        numbers, unit = numbers / (days_in(unit) or 1), unit if days_in(unit) else "days"
    return numbers, "Time" if unit is None else f"Time ({unit})"


def thinned(ascending: np.ndarray) -> np.ndarray:
    """The places of at most `MOST_POINTS` values: half evenly spaced by rank, and half by value."""
    if len(ascending) <= MOST_POINTS:
        return np.arange(len(ascending))
    shares, numbers = np.linspace(0, 1, MOST_POINTS // 2), as_numbers(ascending, float)
    by_value = np.searchsorted(numbers[:-1], numbers[0] + shares * (numbers[-1] - numbers[0]))
    return np.sort(np.append(by_value, np.rint(shares * (len(ascending) - 1)).astype(int)))


def bands_over_time(
    ax: "Axes | None",
    ylabel: str,
    horizons: ArrayLike,
    results: dict[Any, Any],
    time_unit: str | None = None,
) -> "Axes":
    times, xlabel = axis_times(horizons, time_unit)
    ax, order, lines = labelled_axes(ax, xlabel, ylabel), np.argsort(times), {}
    band: dict[str, Any] = BAND | {"alpha": min(BAND["alpha"], 0.35 / max(len(results), 1))}
    for label, parts in results.items():
        if np.size(parts[0]) != len(times):
            raise ValueError(f"There are {len(times)} `horizons` but {np.size(parts[0])} values.")
        value, low, high = (np.ravel(x)[order] for x in parts)
        (line,) = ax.plot(times[order], value, marker="o", markersize=4 * (len(times) <= 25))
        if len(times) == 1:
            ax.vlines(times, low, high, color=line.get_color())
        ax.fill_between(times[order], low, high, color=line.get_color(), **band)
        lines[label] = line
    add_legend(ax, lines)
    return ax
