"""One plot for each kind of result."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsurv._censoring.curves import Curve
from jaxsurv._inference.bootstrap import Bootstrap
from jaxsurv._inference.intervals import Estimate
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._metrics.calibration import Calibration
from jaxsurv._metrics.roc import Roc
from jaxsurv._plots.axes import (
    GUIDE,
    add_legend,
    axis_times,
    bands_over_time,
    by_label,
    labelled_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def roc(curves: Roc | Mapping[Any, Roc], *, ax: "Axes | None" = None) -> "Axes":
    """Results of `roc_curve`, labelled by horizon or by model."""
    ax = labelled_axes(ax, "False positive rate", "True positive rate")
    ax.plot([0, 1], [0, 1], **GUIDE)
    lines = {
        label: ax.plot(curve.fpr, curve.tpr)[0]
        for label, curve in by_label(curves, Roc, "`roc_curve`")
    }
    add_legend(ax, lines, "lower right")
    return ax


def auc_over_time(
    horizons: ArrayLike,
    results: Estimate | Bootstrap | Mapping[Any, Estimate | Bootstrap],
    *,
    simultaneous: float | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The AUC at each horizon, from `estimate` or `bootstrap`, with its intervals as a band.

    Args:
        simultaneous: A level, such as 0.95. Draws a bootstrap's `band`, which holds at all
            horizons at once, in place of the pointwise intervals.
    """
    if simultaneous is None:
        found = by_label(results, Estimate | Bootstrap, "`estimate` or `bootstrap`")
        bands = {label: (x.value, x.low, x.high) for label, x in found}
    else:
        found = by_label(results, Bootstrap, "`bootstrap`")
        bands = {label: (x.value, *x.band(simultaneous)) for label, x in found}
    return bands_over_time(ax, "Cumulative/dynamic AUC", horizons, bands)


def calibration(
    curves: Calibration | Mapping[Any, Calibration],
    *,
    intervals: Estimate | Mapping[Any, Estimate] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Results of `calibration_curve`, with `intervals` for their observed risks if given."""
    ax, lines = labelled_axes(ax, "Predicted risk", "Observed risk"), {}
    bars = {} if intervals is None else dict(by_label(intervals, Estimate, "`estimate`"))
    for label, curve in by_label(curves, Calibration, "`calibration_curve`"):
        filled = np.asarray(curve.count) > 0
        predicted, observed = (np.asarray(x)[filled] for x in curve[:2])
        (line,) = ax.plot(predicted, observed, marker="o", markersize=4)
        if label in bars:
            low, high = np.clip(np.array([bars[label].low, bars[label].high]), 0, 1)[:, filled]
            ax.vlines(predicted, low, high, color=line.get_color(), alpha=0.4)
        lines[label] = line
    top = min(1.02, max(ax.get_xlim()[1], ax.get_ylim()[1]))
    ax.plot([0, top], [0, top], **GUIDE)
    ax.set(xlim=(0, top), ylim=(0, top))
    add_legend(ax, lines, "upper left")
    return ax


def bootstrap(results: Bootstrap | Mapping[Any, Bootstrap], *, ax: "Axes | None" = None) -> "Axes":
    """The replicates of a scalar metric, with a line at its value and dashes at its interval."""
    ax, bars = labelled_axes(ax, "Value", "Replicates"), {}
    for k, (label, result) in enumerate(by_label(results, Bootstrap, "`bootstrap`")):
        if np.size(result.value) != 1:
            raise ValueError("This bootstrap has several values: draw it with `auc_over_time`.")
        values, color = np.ravel(result.replicates), f"C{k}"
        counts, edges = np.histogram(values[np.isfinite(values)].astype(float), 30)
        bars[label] = ax.stairs(counts, edges, fill=True, alpha=0.35, color=color)
        for x, style in (result.value, "-"), (result.low, "--"), (result.high, "--"):
            ax.axvline(np.ravel(x)[0], color=color, linestyle=style, linewidth=1)
    add_legend(ax, bars)
    return ax


def censoring(curve: Curve, *, tau: ArrayLike | None = None, ax: "Axes | None" = None) -> "Axes":
    """One `censoring_curve` G, and on a second axis the weight 1 / G. A line marks `tau`."""
    if not isinstance(curve, Curve):
        raise ValueError(f"Expected a result of `censoring_curve`, not a {type(curve).__name__}.")
    steps = np.unique(curve.time)
    times, xlabel = axis_times(steps)
    before, after = np.asarray(curve.before(steps)), np.asarray(curve.at(steps))
    ax = labelled_axes(ax, xlabel, "Probability of being uncensored, G")
    (line,) = ax.step(np.append(times[:1], times), np.append(before[:1], after), where="post")
    ax.set_ylim(0, 1.03)
    right = ax.twinx()
    right.spines["top"].set_visible(False)
    (weight,) = right.step(times, 1 / np.where(before > 0, before, np.nan), where="pre", color="C3")
    right.set(ylabel="Weight, 1 / G", yscale="log", ylim=(0.95, max(10, right.get_ylim()[1])))
    right.yaxis.set_major_formatter("{x:g}")
    lines = {"G": line, "Weight": weight}
    if tau is not None:
        lines["tau"] = ax.axvline(axis_times(tau)[0][0], **GUIDE)
    add_legend(ax, lines, "center left")
    return ax
