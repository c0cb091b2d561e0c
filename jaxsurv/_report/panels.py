"""The panels that suit a report, and the figure of them all."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from jaxsurv._plots.axes import (
    AS_TYPED,
    GUIDE,
    add_legend,
    bands_over_time,
    from_matplotlib,
    labelled_axes,
    new_figure,
    shortened,
    show_level,
    show_time,
)
from jaxsurv._plots.curves import censoring
from jaxsurv._plots.results import calibration, decision_curve, forest, roc
from jaxsurv._report.findings import Findings, Row
from jaxsurv._report.items import CONCORDANCES, TITLES
from jaxsurv._report.tables import own_rows, row_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")
_REFERENCE_COLOUR = "#808080"
_MOST_HORIZONS = 5  # In one panel.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANEL = 4.2, 3.7  # In inches.
_COLUMNS = {1: 1, 2: 2, 4: 2, 7: 4}  # By the number of panels; otherwise three.


class Panel(NamedTuple):
    """A plot that is yet to be drawn.

    Attributes:
        models: The names that it shows, in order. They share one legend with the other panels.
    """

    heading: str
    draw: Callable[..., object]
    models: list[str]


def _discrimination(rows: list[Row], report: Findings, *, ax: "Axes") -> None:
    labelled_axes(ax, "", "Concordance")
    metrics = list(dict.fromkeys(row_title(row, report) for row in rows))
    models = _models(rows)
    for k, model in enumerate(models):
        own = [row for row in rows if row.model == model]
        x = np.array([metrics.index(row_title(row, report)) for row in own])
        x = x + 0.6 * ((k + 0.5) / len(models) - 0.5)
        (points,) = ax.plot(x, [row.value for row in own], "o", markersize=5)
        ax.vlines(x, [row.low for row in own], [row.high for row in own], color=points.get_color())
    ax.set_xticks(range(len(metrics)), [shortened(x, 12, 3) for x in metrics], **AS_TYPED)
    ax.set_xlim(-0.6, len(metrics) - 0.4)
    ax.axhline(0.5, **GUIDE)


def _models(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(row.model for row in rows))


def _columns(rows: list[Row], model: str) -> np.ndarray:
    """A model's values and the ends of their intervals."""
    return np.transpose([(row.value, row.low, row.high) for row in rows if row.model == model])


class Panels:
    """Chooses a report's panels, and draws them so that each model has one colour throughout.

    Attributes:
        last: The last horizon with a result, or None.
        main: The panels of the whole cohort. None of them is empty.
        forests: Those that compare its groups.
        colours: For the models in any of them.
    """

    def __init__(self, report: Findings) -> None:
        self.report, self.rows, self.unit = report, own_rows(report), report.time_unit
        self.models = report.models
        found = [row for row in self.rows if row.horizon is not None and math.isfinite(row.value)]
        paired = [row for row in found if row.metric == "auc"] or found
        self.horizons: list[Any] = sorted({row.horizon for row in paired})  # type: ignore[type-var]
        self.last = max(self.horizons, default=None)
        self.main, self.forests = list(self._main()), list(self._forests())
        cycle = from_matplotlib("").rcParams["axes.prop_cycle"].by_key().get("color", ["black"])
        own = dict(zip(self.models, itertools.cycle(cycle)))
        drawn = [model for panel in self.main + self.forests for model in panel.models]
        self.colours = own | {model: _REFERENCE_COLOUR for model in drawn if model not in own}

    @property
    def shares_legend(self) -> bool:
        return len(self.models) > 1

    def draw(self, panel: Panel, ax: "Axes") -> None:
        ax.set_title(shortened(panel.heading, 44, 2), loc="left", size=11, **AS_TYPED)
        if panel.models:
            ax.set_prop_cycle(color=[self.colours[model] for model in panel.models])
        panel.draw(ax=ax)
        if self.shares_legend and panel.models and (legend := ax.get_legend()) is not None:
            # What follows the models, such as the lines of a decision curve, is the panel's own.
            handles: list[Any] = legend.legend_handles[len(panel.models) :]
            labels = [text.get_text() for text in legend.get_texts()[len(panel.models) :]]
            legend.remove()
            if labels:
                ax.legend(handles, labels, frameon=False, loc="upper right")

    def _of(self, *metrics: str, last: bool = False) -> list[Row]:
        """The estimates of some metrics; none if they are all undefined."""
        rows = [row for row in self.rows if row.metric in metrics]
        rows = [row for row in rows if not last or row.horizon is None or row.horizon == self.last]
        return rows if any(math.isfinite(row.value) for row in rows) else []

    def _over_time(self, metric: str, ylabel: str) -> Iterator[Panel]:
        if len(self.horizons) > 1 and (rows := self._of(metric)):
            models = _models(rows)
            times = np.array([row.horizon for row in rows if row.model == models[0]])
            bands = {model if len(models) > 1 else None: _columns(rows, model) for model in models}
            draw = functools.partial(
                bands_over_time, ylabel=ylabel, horizons=times, results=bands, time_unit=self.unit
            )
            yield Panel(f"{TITLES[metric]} over time", draw, models)

    def _by_horizon(self) -> bool:
        return len(self.models) == 1 and 1 < len(self.horizons) <= _MOST_HORIZONS

    def _chosen(self, curves: Mapping[str, Mapping[Any, T]]) -> dict[Any, T]:
        """One model's curves by horizon, or all the models' at the last."""
        if self._by_horizon():
            own = next(iter(curves.values()), {})
            return {show_time(h, self.unit): own[h] for h in self.horizons if h in own}
        found = {model: x[self.last] for model, x in curves.items() if self.last in x}
        return found if self.shares_legend else dict(zip([None], found.values(), strict=False))

    def _curves(self, name: str, draw: Callable[..., object], curves: dict, **more: Any) -> Panel:
        at = "by horizon" if self._by_horizon() else f"at {show_time(self.last, self.unit)}"
        models = list(curves) if self.shares_legend else []
        return Panel(f"{name} {at}", functools.partial(draw, curves, **more), models)

    def _calibration(self) -> Iterator[Panel]:
        report = self.report
        more: dict[str, Any] = {"risks": self._chosen(report.risks)}
        curves: dict[Any, Any] = self._chosen(report.smooth)
        if not curves or not all(np.isfinite(x.observed).any() for x in curves.values()):
            curves = self._chosen(report.calibration)
            if len(curves) <= 3:  # More would bury the curves under their intervals.
                more["intervals"] = self._chosen(report.observed)
        if any(np.isfinite(x.observed).any() for x in curves.values()):
            yield self._curves("Calibration", calibration, curves, **more)

    def _decisions(self) -> Iterator[Panel]:
        rows = self._of("net_benefit", last=True)
        models = [model for model in _models(rows) if model in self.models]
        thresholds: Any = [row.threshold for row in rows if models and row.model == models[0]]
        if len(thresholds) > 1:
            curves = {model: _columns(rows, model)[0] for model in models}
            everyone = [row.value for row in rows if row.model not in self.models] or None
            draw = functools.partial(decision_curve, thresholds, curves, treat_all=everyone)
            yield Panel(f"Decision curve at {show_time(self.last, self.unit)}", draw, models)

    def _main(self) -> Iterator[Panel]:
        report, alone = self.report, ["auc"] * (len(self.horizons) == 1)
        if rows := self._of(*CONCORDANCES, *alone, last=True):
            heading = f"Discrimination, with {show_level(report.level)} intervals"
            yield Panel(heading, functools.partial(_discrimination, rows, report), _models(rows))
        yield from self._over_time("auc", "Cumulative/dynamic AUC")
        if self._of("auc") and (curves := self._chosen(report.roc)):
            yield self._curves("ROC", roc, curves)
        yield from self._calibration()
        yield from self._over_time("brier", "Brier score")
        yield from self._decisions()
        if report.censored_share > 0 and (used := report.censoring_curves):
            draw = functools.partial(censoring, used, tau=report.tau, time_unit=self.unit)
            yield Panel("Censoring", draw, [])

    def _forests(self) -> Iterator[Panel]:
        concordance = [x for x in ("uno_c", "harrell_c", "antolini_c") if self._of(x)][:1]
        for metric in (*concordance, "auc", "calibration_ratio") if self.report.groups else ():
            if overall := self._of(metric, last=True):
                lines = {
                    name: {
                        row.model if self.shares_legend else None: row
                        for row in own_rows(group)
                        if (row.metric, row.horizon) == overall[0][:2]
                    }
                    for name, group in self.report.groups.items()
                }
                name = next(x for k in itertools.count() if (x := "All" + " " * k) not in lines)
                lines[name] = {row.model if self.shares_legend else None: row for row in overall}
                reference = 1 if metric == "calibration_ratio" else None
                draw = functools.partial(forest, lines, reference=reference)
                yield Panel(row_title(overall[0], self.report), draw, _models(overall))

    @property
    def forest_height(self) -> float:
        """In inches."""
        return 0.9 + (len(self.report.groups) + 1) * (0.24 + 0.09 * len(self.models))


def whole_figure(result: Findings) -> "Figure":
    """A panel for each kind of result that the report has, above its forest plots."""
    panels = Panels(result)
    if not panels.main:
        raise ValueError("This report has no result to draw. Its notes say why.")
    columns = max(_COLUMNS.get(len(panels.main), 3), len(panels.forests))
    rows = -(-len(panels.main) // columns)
    heights = [PANEL[1] * rows] + [panels.forest_height] * bool(panels.forests)
    lines = -(-len(panels.colours) // (columns + 1))
    across, key = -(-len(panels.colours) // lines), 0.4 * lines * panels.shares_legend
    figure = new_figure(figsize=(PANEL[0] * columns, sum(heights) + key))
    # Apart, so that long names of groups take no room from the panels above them.
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    grid = parts[0].add_gridspec(rows, columns)
    for k, panel in enumerate(panels.main):
        panels.draw(panel, parts[0].add_subplot(grid[k]))
    for k, panel in enumerate(panels.forests):
        ax = parts[1].add_subplot(1, len(panels.forests), k + 1)
        panels.draw(panel, ax)
        ax.tick_params(labelleft=k == 0)
    if panels.shares_legend:
        line = from_matplotlib(".lines").Line2D
        marks = {name: line([], [], color=x, marker="o") for name, x in panels.colours.items()}
        add_legend(figure, marks, "outside upper center", ncols=across)
    return figure
