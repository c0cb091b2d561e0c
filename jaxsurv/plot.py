"""Matplotlib figures of results that are already computed. They need the `plot` extra.

Each function takes one result, or a mapping from labels to results. It draws on `ax`, or on a new
figure, and returns the axes. Labels are shown as typed, never read as mathematics.
"""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsurv._censoring.curves import Curve
from jaxsurv._inference.bootstrap import Bootstrap
from jaxsurv._inference.influence import Estimate
from jaxsurv._inputs.arrays import ArrayLike, read
from jaxsurv._metrics.calibration import Calibration
from jaxsurv._metrics.roc import Roc
from jaxsurv._report.result import Report
from jaxsurv._report.tables import TITLES, show

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["auc_over_time", "bootstrap", "calibration", "censoring", "report", "roc"]

_GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "linestyle": "--", "zorder": 0}


def _figure(**options: Any) -> "Figure":
    try:
        pyplot = importlib.import_module("matplotlib.pyplot")
    except ImportError as error:
        advice = 'In a clone of jaxsurv, run: pip install ".[plot]"'
        raise ImportError(f"Plots need matplotlib. {advice}") from error
    return pyplot.figure(layout="constrained", **options)


def _axes(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
    ax = _figure(figsize=(5, 4)).add_subplot() if ax is None else ax
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _labelled(results: Any, kind: Any, source: str) -> Iterator[tuple[Any, Any]]:
    for label, result in results.items() if isinstance(results, Mapping) else [(None, results)]:
        if not isinstance(result, kind):
            raise ValueError(f"Expected a result of {source}, not a {type(result).__name__}.")
        yield label, result


def _legend(ax: "Axes", handles: Mapping[Any, Any], loc: Any = "best") -> None:
    named = {show(label): handle for label, handle in handles.items() if label is not None}
    if named:
        # Set afterwards, as matplotlib would drop a label that starts with an underscore.
        legend = ax.legend(list(named.values()), [" "] * len(named), frameon=False, loc=loc)
        for text, label in zip(legend.get_texts(), named, strict=True):
            text.set(text=label, parse_math=False, usetex=False)


def _times(given: Any) -> tuple[np.ndarray, str]:
    """Times that an axis can take, and its label."""
    times = np.ravel(read("horizons", np.array(given) if type(given) is list else given)[0])
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "D"), "Time (days)"
    return times if times.dtype.kind == "M" else times.astype(float), "Time"


def roc(curves: Roc | Mapping[Any, Roc], *, ax: "Axes | None" = None) -> "Axes":
    """Results of `roc_curve`, labelled by horizon or by model."""
    ax = _axes(ax, "False positive rate", "True positive rate")
    ax.plot([0, 1], [0, 1], **_GUIDE)
    lines = {
        label: ax.plot(curve.fpr, curve.tpr)[0]
        for label, curve in _labelled(curves, Roc, "`roc_curve`")
    }
    _legend(ax, lines, "lower right")
    return ax


def _over_time(ax: "Axes | None", ylabel: str, horizons: Any, results: dict[Any, Any]) -> "Axes":
    times, xlabel = _times(horizons)
    ax, order, lines = _axes(ax, xlabel, ylabel), np.argsort(times), {}
    for label, parts in results.items():
        if np.size(parts[0]) != len(times):
            raise ValueError(f"There are {len(times)} `horizons` but {np.size(parts[0])} values.")
        value, low, high = (np.ravel(x)[order] for x in parts)
        (line,) = ax.plot(times[order], value, marker="o", markersize=4)
        if len(times) == 1:
            ax.vlines(times, low, high, color=line.get_color())
        ax.fill_between(times[order], low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        lines[label] = line
    _legend(ax, lines)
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
        found = _labelled(results, Estimate | Bootstrap, "`estimate` or `bootstrap`")
        bands = {label: (x.value, x.low, x.high) for label, x in found}
    else:
        found = _labelled(results, Bootstrap, "`bootstrap`")
        bands = {label: (x.value, *x.band(simultaneous)) for label, x in found}
    return _over_time(ax, "Cumulative/dynamic AUC", horizons, bands)


def calibration(
    curves: Calibration | Mapping[Any, Calibration],
    *,
    intervals: Estimate | Mapping[Any, Estimate] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Results of `calibration_curve`, with `intervals` for their observed risks if given."""
    ax, lines = _axes(ax, "Predicted risk", "Observed risk"), {}
    bars = {} if intervals is None else dict(_labelled(intervals, Estimate, "`estimate`"))
    for label, curve in _labelled(curves, Calibration, "`calibration_curve`"):
        filled = np.asarray(curve.count) > 0
        predicted, observed = (np.asarray(x)[filled] for x in curve[:2])
        (line,) = ax.plot(predicted, observed, marker="o", markersize=4)
        if label in bars:
            low, high = np.clip(np.array([bars[label].low, bars[label].high]), 0, 1)[:, filled]
            ax.vlines(predicted, low, high, color=line.get_color(), alpha=0.4)
        lines[label] = line
    top = min(1.02, max(ax.get_xlim()[1], ax.get_ylim()[1]))
    ax.plot([0, top], [0, top], **_GUIDE)
    ax.set(xlim=(0, top), ylim=(0, top))
    _legend(ax, lines, "upper left")
    return ax


def bootstrap(results: Bootstrap | Mapping[Any, Bootstrap], *, ax: "Axes | None" = None) -> "Axes":
    """The replicates of a scalar metric, with a line at its value and dashes at its interval."""
    ax, bars = _axes(ax, "Value", "Replicates"), {}
    for k, (label, result) in enumerate(_labelled(results, Bootstrap, "`bootstrap`")):
        if np.size(result.value) != 1:
            raise ValueError("This bootstrap has several values: draw it with `auc_over_time`.")
        values, color = np.ravel(result.replicates), f"C{k}"
        counts, edges = np.histogram(values[np.isfinite(values)].astype(float), 30)
        bars[label] = ax.stairs(counts, edges, fill=True, alpha=0.35, color=color)
        for x, style in (result.value, "-"), (result.low, "--"), (result.high, "--"):
            ax.axvline(np.ravel(x)[0], color=color, linestyle=style, linewidth=1)
    _legend(ax, bars)
    return ax


def censoring(curve: Curve, *, tau: ArrayLike | None = None, ax: "Axes | None" = None) -> "Axes":
    """One `censoring_curve` G, and on a second axis the weight 1 / G. A line marks `tau`."""
    if not isinstance(curve, Curve):
        raise ValueError(f"Expected a result of `censoring_curve`, not a {type(curve).__name__}.")
    steps = np.unique(curve.time)
    times, xlabel = _times(steps)
    before, after = np.asarray(curve.before(steps)), np.asarray(curve.at(steps))
    ax = _axes(ax, xlabel, "Probability of being uncensored, G")
    (line,) = ax.step(np.append(times[:1], times), np.append(before[:1], after), where="post")
    ax.set_ylim(0, 1.03)
    right = ax.twinx()
    right.spines["top"].set_visible(False)
    (weight,) = right.step(times, 1 / np.where(before > 0, before, np.nan), where="pre", color="C3")
    right.set(ylabel="Weight, 1 / G", yscale="log", ylim=(0.95, max(10, right.get_ylim()[1])))
    right.yaxis.set_major_formatter("{x:g}")
    lines = {"G": line, "Weight": weight}
    if tau is not None:
        lines["tau"] = ax.axvline(_times(tau)[0][0], **_GUIDE)
    _legend(ax, lines, "center left")
    return ax


def _concordances(result: Report, ax: "Axes") -> None:
    _axes(ax, "", "Concordance")
    rows = [row for row in result.rows if row.horizon is None and row.versus is None]
    metrics, marks = list(dict.fromkeys(row.metric for row in rows)), {}
    for k, model in enumerate(result.roc):
        value, low, high = np.array([(r.value, r.low, r.high) for r in rows if r.model == model]).T
        x = np.arange(len(metrics)) + 0.6 * ((k + 0.5) / len(result.roc) - 0.5)
        (points,) = ax.plot(x, value, "o")
        marks[model] = ax.plot([x, x], [low, high], color=points.get_color())[0]
    ax.set_xticks(range(len(metrics)), [TITLES[metric] for metric in metrics])
    ax.set_xlim(-0.6, len(metrics) - 0.4)
    ax.axhline(0.5, **_GUIDE)
    _legend(ax, marks)


def report(result: Report) -> "Figure":
    """The figure of `Report.plot`: a panel for each kind of result that the report has.

    ROC and calibration curves are by horizon for one model, and at the last horizon for several.
    """
    horizons = [part.horizon for part in result.support if part.horizon is not None]
    count = 2 + 2 * bool(horizons) + 2 * bool(result.calibration)
    shape = (1, 2) if count == 2 else (2, count // 2)
    figure = _figure(figsize=(4.2 * shape[1], 3.7 * shape[0]))
    panels = iter(np.ravel(figure.subplots(*shape)))

    def panel(title: str, models: Any = ()) -> "Axes":
        ax = next(panels)
        ax.set_title(title, loc="left")
        if models and len(result.roc) > 1:  # A model keeps its colour where others are absent.
            palette = importlib.import_module("matplotlib").rcParams["axes.prop_cycle"]()
            styles = dict(zip(result.roc, palette, strict=False))
            ax.set_prop_cycle(color=[styles.get(model, _GUIDE)["color"] for model in models])
        return ax

    def over_time(metric: str, ylabel: str) -> None:
        bands: dict[str, list[Any]] = {}
        for row in result.rows:
            if row.metric == metric and row.versus is None:
                bands.setdefault(row.model, []).append((row.value, row.low, row.high))
        ax = panel(f"{TITLES[metric]} over time", bands)
        _over_time(ax, ylabel, horizons, {model: np.transpose(x) for model, x in bands.items()})

    def chosen(curves: dict[str, dict[Any, Any]]) -> dict[Any, Any]:
        if len(result.roc) > 1:
            return {model: by_horizon[max(horizons)] for model, by_horizon in curves.items()}
        return next(iter(curves.values()))

    _concordances(result, panel(f"Concordance, with {100 * result.level:.4g}% intervals"))
    if horizons:
        at = f"at {show(max(horizons))}" if len(result.roc) > 1 else "by horizon"
        over_time("auc", "Cumulative/dynamic AUC")
        roc(chosen(result.roc), ax=panel(f"ROC {at}"))
    if result.calibration:
        ax = panel(f"Calibration {at}", result.calibration)
        calibration(chosen(result.calibration), intervals=chosen(result.observed), ax=ax)
        over_time("brier", "Brier score")
    censoring(result.censoring, tau=result.tau, ax=panel("Censoring"))
    return figure
