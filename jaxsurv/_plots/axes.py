"""What the plots share: figures, legends and the axis of time."""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsurv._inputs.containers import ArrayLike, read
from jaxsurv._inputs.times import show

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "linestyle": "--", "zorder": 0}


def new_figure(**options: Any) -> "Figure":
    try:
        pyplot = importlib.import_module("matplotlib.pyplot")
    except ImportError as error:
        advice = 'In a clone of jaxsurv, run: pip install ".[plot]"'
        raise ImportError(f"Plots need matplotlib. {advice}") from error
    return pyplot.figure(layout="constrained", **options)


def labelled_axes(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
    ax = new_figure(figsize=(5, 4)).add_subplot() if ax is None else ax
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def by_label(results: Any, kind: Any, source: str) -> Iterator[tuple[Any, Any]]:
    for label, result in results.items() if isinstance(results, Mapping) else [(None, results)]:
        if not isinstance(result, kind):
            raise ValueError(f"Expected a result of {source}, not a {type(result).__name__}.")
        yield label, result


def add_legend(ax: "Axes", handles: Mapping[Any, Any], loc: Any = "best") -> None:
    named = {show(label): handle for label, handle in handles.items() if label is not None}
    if named:
        # Set afterwards, as matplotlib would drop a label that starts with an underscore.
        legend = ax.legend(list(named.values()), [" "] * len(named), frameon=False, loc=loc)
        for text, label in zip(legend.get_texts(), named, strict=True):
            text.set(text=label, parse_math=False, usetex=False)


def axis_times(given: ArrayLike) -> tuple[np.ndarray, str]:
    """Times that an axis can take, and its label."""
    times = np.ravel(read("horizons", np.array(given) if type(given) is list else given)[0])
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "D"), "Time (days)"
    return times if times.dtype.kind == "M" else times.astype(float), "Time"


def bands_over_time(
    ax: "Axes | None", ylabel: str, horizons: ArrayLike, results: dict[Any, Any]
) -> "Axes":
    times, xlabel = axis_times(horizons)
    ax, order, lines = labelled_axes(ax, xlabel, ylabel), np.argsort(times), {}
    for label, parts in results.items():
        if np.size(parts[0]) != len(times):
            raise ValueError(f"There are {len(times)} `horizons` but {np.size(parts[0])} values.")
        value, low, high = (np.ravel(x)[order] for x in parts)
        (line,) = ax.plot(times[order], value, marker="o", markersize=4)
        if len(times) == 1:
            ax.vlines(times, low, high, color=line.get_color())
        ax.fill_between(times[order], low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        lines[label] = line
    add_legend(ax, lines)
    return ax
