"""One plot for each kind of result."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsurv._inference.bootstrap import Bootstrap
from jaxsurv._inference.intervals import Estimate
from jaxsurv._inputs.containers import ArrayLike, read
from jaxsurv._metrics.auc import Roc
from jaxsurv._metrics.calibration import Calibration
from jaxsurv._metrics.smooth_calibration import SmoothCalibration
from jaxsurv._plots.axes import (
    AS_TYPED,
    BAND,
    GUIDE,
    add_legend,
    bands_over_time,
    by_label,
    labelled_axes,
    shortened,
    thinned,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRIP = 0.17  # The histogram's height, as a share of the range of risks.


def roc(curves: Roc | Mapping[Any, Roc], *, ax: "Axes | None" = None) -> "Axes":
    """Results of `roc_curve`, labelled by horizon or by model."""
    ax = labelled_axes(ax, "False positive rate", "True positive rate")
    ax.plot([0, 1], [0, 1], **GUIDE)
    lines = {}
    for label, curve in by_label(curves, Roc, "`roc_curve`"):
        fpr, tpr = np.asarray(curve.fpr), np.asarray(curve.tpr)
        kept = thinned(fpr + tpr)
        (lines[label],) = ax.plot(fpr[kept], tpr[kept])
    add_legend(ax, lines, "lower right")
    return ax


def auc_over_time(
    horizons: ArrayLike,
    results: Estimate | Bootstrap | Mapping[Any, Estimate | Bootstrap],
    *,
    simultaneous: float | None = None,
    time_unit: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The AUC at each horizon, from `estimate` or `bootstrap`, with its intervals as a band.

    Args:
        simultaneous: A level, such as 0.95. Draws a bootstrap's `band`, which holds at all
            horizons at once, in place of the pointwise intervals.
        time_unit: The unit for the axis to name. Durations are converted to it.
    """
    if simultaneous is None:
        found = by_label(results, Estimate | Bootstrap, "`estimate` or `bootstrap`")
        bands = {label: (x.value, x.low, x.high) for label, x in found}
    else:
        found = by_label(results, Bootstrap, "`bootstrap`")
        bands = {label: (x.value, *x.band(simultaneous)) for label, x in found}
    return bands_over_time(ax, "Cumulative/dynamic AUC", horizons, bands, time_unit)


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


def _has_interval(result: object) -> bool:
    return all(hasattr(result, name) for name in ("value", "low", "high"))


def decision_curve(
    thresholds: ArrayLike,
    results: ArrayLike | Estimate | Bootstrap | Mapping[Any, ArrayLike | Estimate | Bootstrap],
    *,
    treat_all: ArrayLike | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Results of `net_benefit`; or of `estimate` or `bootstrap` on it, which add a band.

    Args:
        treat_all: The net benefit of treating everybody: that of probabilities of 1.
    """
    points = np.ravel(read("thresholds", thresholds)[0]).astype(float)
    ax, order, lines = (
        labelled_axes(ax, "Threshold probability", "Net benefit"),
        points.argsort(),
        {},
    )
    best = [0.0]

    def column(given: Any) -> np.ndarray:
        values = np.ravel(read("results", given)[0]).astype(float)
        if len(values) != len(points):
            raise ValueError(f"There are {len(points)} `thresholds` but {len(values)} values.")
        best.append(values[np.isfinite(values)].max(initial=0))
        return values[order]

    marks: dict[str, Any] = {"marker": "o", "markersize": 4} if len(points) <= 10 else {}
    for label, result in by_label(results, object, "`net_benefit`"):
        value = result.value if _has_interval(result) else result
        (lines[label],) = ax.plot(points[order], column(value), **marks)
        if _has_interval(result):
            ends = column(result.low), column(result.high)
            ax.fill_between(points[order], *ends, color=lines[label].get_color(), **BAND)
    if treat_all is not None:
        style: dict[str, Any] = GUIDE | marks | {"color": "0.4", "linewidth": 1.2}
        (lines["Treat all"],) = ax.plot(points[order], column(treat_all), **style)
    lines["Treat none"] = ax.axhline(0, color="0.15", linewidth=0.8, zorder=0)
    top = 1.08 * max(best) or 0.1
    ax.set_ylim(-0.15 * top, top)  # Far below zero, a curve is of no use however it runs.
    add_legend(ax, lines, "upper right")
    return ax


def forest(
    results: Mapping[Any, Any], *, reference: float | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Scalar estimates with their intervals, one line for each label, from the top down.

    Args:
        results: From labels, such as groups, to results of `estimate`, `compare`, `bootstrap` or
            `pool`; or to mappings from models' names to such results.
        reference: A value to mark, such as 1 for a ratio.
    """
    if not isinstance(results, Mapping) or not results:
        raise ValueError("`results` must be a mapping from one or more labels to estimates.")
    series: dict[Any, list[list[float]]] = {}
    for row, found in enumerate(results.values()):
        for name, x in by_label(found, object, "`estimate`"):
            if not _has_interval(x) or np.size(x.value) != 1:
                raise ValueError(
                    "Each result must be one value with an interval, as from `estimate`."
                )
            series.setdefault(name, []).append([row, *np.ravel([x.value, x.low, x.high])])
    height = 1 + len(results) * (0.22 + 0.1 * len(series))
    ax, marks = labelled_axes(ax, "", "", (5.5, height)), {}
    for k, (name, numbers) in enumerate(series.items()):
        rows, value, low, high = np.transpose(numbers)
        rows += 0.7 * ((k + 0.5) / len(series) - 0.5)
        (marks[name],) = ax.plot(value, rows, "o", markersize=5)
        ax.hlines(rows, low, high, color=marks[name].get_color())
    if reference is not None:
        ax.axvline(reference, **GUIDE)
    ax.set_yticks(range(len(results)), [shortened(x, 22, 2) for x in results], **AS_TYPED)
    ax.set_ylim(len(results) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)
    add_legend(ax, marks, "upper left", bbox_to_anchor=(1, 1))
    return ax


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
