"""A report as one figure."""

import importlib
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from jaxsurv._inputs.times import show
from jaxsurv._plots.axes import GUIDE, add_legend, bands_over_time, labelled_axes, new_figure
from jaxsurv._plots.results import calibration, censoring, roc
from jaxsurv._report.findings import Findings, Time
from jaxsurv._report.sections import CONCORDANCES, title

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

T = TypeVar("T")


def _concordances(result: Findings, ax: "Axes") -> None:
    labelled_axes(ax, "", "Concordance")
    rows = [row for row in result.rows if row.metric in CONCORDANCES and row.versus is None]
    metrics, marks = list(dict.fromkeys(row.metric for row in rows)), {}
    for k, model in enumerate(result.roc):
        value, low, high = np.array([(r.value, r.low, r.high) for r in rows if r.model == model]).T
        x = np.arange(len(metrics)) + 0.6 * ((k + 0.5) / len(result.roc) - 0.5)
        (points,) = ax.plot(x, value, "o")
        marks[model] = ax.plot([x, x], [low, high], color=points.get_color())[0]
    ax.set_xticks(range(len(metrics)), [title(metric) for metric in metrics])
    ax.set_xlim(-0.6, len(metrics) - 0.4)
    ax.axhline(0.5, **GUIDE)
    add_legend(ax, marks)


def report(result: Findings) -> "Figure":
    """A panel for each kind of result that the report has."""
    horizons = [part.horizon for part in result.support if part.horizon is not None]
    count = 2 + 2 * bool(horizons) + 2 * bool(result.calibration)
    shape = (1, 2) if count == 2 else (2, count // 2)
    figure = new_figure(figsize=(4.2 * shape[1], 3.7 * shape[0]))
    panels = iter(np.ravel(figure.subplots(*shape)))

    def panel(heading: str, models: Collection[str] = ()) -> "Axes":
        ax = next(panels)
        ax.set_title(heading, loc="left")
        if models and len(result.roc) > 1:  # A model keeps its colour where others are absent.
            palette = importlib.import_module("matplotlib").rcParams["axes.prop_cycle"]()
            styles = dict(zip(result.roc, palette, strict=False))
            ax.set_prop_cycle(color=[styles.get(model, GUIDE)["color"] for model in models])
        return ax

    def over_time(metric: str, ylabel: str) -> None:
        bands: dict[str, list[tuple[float, float, float]]] = {}
        for row in result.rows:
            if row.metric == metric and row.versus is None:
                bands.setdefault(row.model, []).append((row.value, row.low, row.high))
        ax = panel(f"{title(metric)} over time", bands)
        bands_over_time(
            ax, ylabel, np.array(horizons), {model: np.transpose(x) for model, x in bands.items()}
        )

    def chosen(curves: dict[str, dict[Time, T]]) -> dict[Any, T]:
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
