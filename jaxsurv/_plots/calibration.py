"""Predicted against observed risk."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsurv._inference.intervals import Estimate
from jaxsurv._inputs.containers import ArrayLike, read
from jaxsurv._metrics.calibration import Calibration
from jaxsurv._metrics.smooth_calibration import SmoothCalibration
from jaxsurv._plots.axes import GUIDE, add_legend, by_label, labelled_axes, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRIP = 0.17  # The histogram's height, as a share of the range of risks.


def smooth_points(curve: SmoothCalibration) -> tuple[np.ndarray, np.ndarray]:
    """Enough points to draw the curve, from the lowest prediction up."""
    predicted, observed = np.asarray(curve.predicted), np.asarray(curve.observed)
    known = np.isfinite(predicted) & np.isfinite(observed)
    distinct, rows = np.unique(predicted[known], return_index=True)
    kept = np.unique(thinned(distinct))
    return distinct[kept], observed[known][rows[kept]]


def _histograms(
    ax: "Axes", risks: Mapping[Any, Any], colours: Mapping[Any, Any], top: float
) -> None:
    """In a strip below the axis of observed risk, all on one scale."""
    edges = np.linspace(0, top, 51)
    counts = {label: np.histogram(x.clip(0, 1), 50, (0, top))[0] for label, x in risks.items()}
    floor, most = -_STRIP * top, max(1, *(x.max() for x in counts.values()))
    for label, count in counts.items():
        style = {"baseline": floor, "color": colours.get(label, "0.5")}
        heights = floor * (1 - 0.85 * count / most)
        ax.stairs(heights, edges, fill=True, alpha=0.45 / len(counts), linewidth=0, **style)
        if len(counts) > 1:
            ax.stairs(heights, edges, linewidth=0.7, **style)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set_yticks([x for x in ax.get_yticks() if 0 <= x <= top])
    ax.set_ylim(floor, top)


def calibration(
    curves: Calibration | SmoothCalibration | Mapping[Any, Calibration | SmoothCalibration],
    *,
    intervals: Estimate | Mapping[Any, Estimate] | None = None,
    risks: ArrayLike | Mapping[Any, ArrayLike] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Results of `calibration_curve` or `smooth_calibration`, over a histogram of the risks.

    Args:
        intervals: For the observed risks of bins.
        risks: The predicted probabilities for the histogram. A smooth curve has its own.
    """
    ax, lines = labelled_axes(ax, "Predicted risk", "Observed risk"), {}
    bars = {} if intervals is None else dict(by_label(intervals, Estimate, "`estimate`"))
    given = {} if risks is None else dict(by_label(risks, object, "a model"))
    sources = "`calibration_curve` or `smooth_calibration`"
    for label, curve in by_label(curves, Calibration | SmoothCalibration, sources):
        if isinstance(curve, SmoothCalibration):
            (lines[label],) = ax.plot(*smooth_points(curve))
            given.setdefault(label, curve.predicted)
            continue
        filled = np.asarray(curve.count) > 0
        predicted, observed = (np.asarray(x)[filled] for x in curve[:2])
        (lines[label],) = ax.plot(predicted, observed, marker="o", markersize=4)
        if label in bars:
            low, high = np.clip(np.array([bars[label].low, bars[label].high]), 0, 1)[:, filled]
            ax.vlines(predicted, low, high, color=lines[label].get_color(), alpha=0.4)
    values = {label: np.asarray(read("risks", x)[0], float) for label, x in given.items()}
    values = {label: x[np.isfinite(x)] for label, x in values.items()}
    # A few outlying risks must not squeeze all the others into a corner.
    usual = [1.05 * np.quantile(x, 0.99) for x in values.values() if x.size]
    top = min(1.02, max(ax.get_xlim()[1], ax.get_ylim()[1], *usual))
    ax.plot([0, top], [0, top], **GUIDE)
    ax.set(xlim=(0, top), ylim=(0, top))
    if values:
        _histograms(ax, values, {label: x.get_color() for label, x in lines.items()}, top)
    add_legend(ax, lines, "upper left")
    return ax
