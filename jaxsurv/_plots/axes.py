"""What the plots share: figures, legends and the axis of time."""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsurv._inputs.containers import ArrayLike, read
from jaxsurv._inputs.times import as_numbers
from jaxsurv._plots.labels import days_in, printable, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "linestyle": "--", "zorder": 0}
BAND: dict[str, Any] = {"alpha": 0.15, "linewidth": 0}
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_POINTS = 600  # In one line. More would not show, but would slow a figure and swell its file.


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
