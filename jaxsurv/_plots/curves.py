"""Curves of survival, incidence and censoring."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._metrics.logrank import logrank
from jaxsurv._nonparametric.curve import Curve
from jaxsurv._nonparametric.outcome_curve import OutcomeCurve, aalen_johansen, kaplan_meier
from jaxsurv._plots.axes import (
    AS_TYPED,
    BAND,
    GUIDE,
    add_legend,
    axis_times,
    by_label,
    labelled_axes,
    shortened,
    thinned,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 20
_ONE_OF_MANY: dict[str, Any] = {"color": "0.15", "linewidth": 0.7, "alpha": 0.5}


def _steps(curve: Curve) -> np.ndarray:
    """The times at which to draw a curve."""
    times = np.unique(curve.time)
    times = times[np.isfinite(times)]
    return times[thinned(times)]


def _draw_weight(ax: "Axes", times: np.ndarray, before: np.ndarray) -> Any:
    right = ax.twinx()
    right.spines["top"].set_visible(False)
    weights = 1 / np.where(before > 0, before, np.nan)
    (line,) = right.step(times, weights, where="pre", color="0.45", linestyle=":")
    right.set(ylabel="Weight, 1 / G", yscale="log", ylim=(0.95, max(10, right.get_ylim()[1])))
    right.yaxis.set_major_formatter("{x:g}")
    return line


def censoring(
    curve: Curve | Mapping[Any, Curve],
    *,
    tau: ArrayLike | None = None,
    time_unit: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Results of `censoring_curve`. One alone also shows its weight 1 / G. A line marks `tau`."""
    curves, lines, ends = dict(by_label(curve, Curve, "`censoring_curve`")), {}, []
    for k, (label, own) in enumerate(curves.items()):
        steps = _steps(own)
        times, xlabel = axis_times(steps, time_unit)
        before, after = np.asarray(own.before(steps)), np.asarray(own.at(steps))
        ax = labelled_axes(ax, xlabel, "Probability of being uncensored, G")
        line_of = np.append(times[:1], times), np.append(before[:1], after)
        # In shades of grey, as colours stand for models.
        style = {"color": str(k // 3 * 0.5 % 1 + 0.15), "linestyle": ("-", "--", "-.")[k % 3]}
        (line,) = ax.step(*line_of, where="post", **style if len(curves) <= 6 else _ONE_OF_MANY)
        lines["G" if label is None else label if len(curves) <= 6 else f"{len(curves)} curves"] = (
            line
        )
        if len(curves) == 1:
            lines["Weight"] = _draw_weight(ax, times, before)
        ends += list(times[-1:])
    if ax is None:
        raise ValueError("There is no curve to draw.")
    ax.set_ylim(0, 1.03)
    if tau is not None and ends and (limit := axis_times(tau, time_unit)[0][0]) <= max(ends):
        lines["tau"] = ax.axvline(limit, **GUIDE)
    add_legend(ax, lines, "center left" if len(curves) == 1 else "lower left")
    return ax


def survival(
    curves: OutcomeCurve | Mapping[Any, OutcomeCurve],
    *,
    level: float | None = 0.95,
    time_unit: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Results of `kaplan_meier` or `aalen_johansen`, with their pointwise intervals as bands.

    Args:
        level: The intervals' coverage, or None for no bands.
        time_unit: The unit for the axis to name. Durations are converted to it.
    """
    found = dict(by_label(curves, OutcomeCurve, "`kaplan_meier` or `aalen_johansen`"))
    rising = [curve._is_incidence for curve in found.values()]
    ylabel = "Cumulative incidence" if all(rising) else "Probability" if any(rising) else "Survival"
    lines = {}
    for label, curve in found.items():
        steps = _steps(curve)
        if steps.size and steps.dtype.kind != "M" and steps[0] > (zero := np.zeros(1, steps.dtype)):
            steps = np.append(zero, steps)
        times, xlabel = axis_times(steps, time_unit)
        ax = labelled_axes(ax, xlabel, ylabel)
        line_of = np.append(times[:1], times), np.append(curve.before(steps[:1]), curve.at(steps))
        (lines[label],) = ax.step(*line_of, where="post")
        if level is not None:
            _, _, low, high = curve.interval(steps, level=level)
            ax.fill_between(times, low, high, step="post", color=lines[label].get_color(), **BAND)
    if ax is None:
        raise ValueError("There is no curve to draw.")
    ax.margins(x=0)
    ax.set_ylim(0, min(1.02, ax.get_ylim()[1]) if all(rising) else 1.02)
    add_legend(ax, lines, "upper left" if all(rising) else "best")
    return ax


def _members(gate: Outcomes, group: Any) -> dict[Any, np.ndarray]:
    """Each label's rows."""
    codes, named = gate.named_groups("group", group)
    if not 0 < len(named) <= _MOST_GROUPS:
        raise ValueError(
            f"`group` has {len(named):,} distinct labels, and a plot takes 1 to {_MOST_GROUPS}. "
            "Cut scores into a few groups first."
        )
    return {label: np.asarray(gate.live) & (codes == code) for label, code in named}


def _numbers_at_risk(ax: "Axes", ticks: np.ndarray, counts: Mapping[Any, list[int]]) -> None:
    """A table under the axis of time, in the colours of the last lines drawn."""

    def write(words: str, x: float, row: int, shift: float = 0, **style: Any) -> None:
        place: dict[str, Any] = {
            "xycoords": ax.get_xaxis_transform(),
            "textcoords": "offset points",
        }
        offset = shift, -50 - 13 * row
        ax.annotate(
            words, (x, 0), offset, annotation_clip=False, size=9, **place, **style, **AS_TYPED
        )

    left = ax.get_xlim()[0]
    margin = -10 - 3 * max(len(f"{x[0]:,}") for x in counts.values())
    write("At risk", left, 0, margin, ha="right", weight="bold")
    lines = ax.get_lines()[-len(counts) :]
    for row, ((label, numbers), line) in enumerate(zip(counts.items(), lines, strict=True), 1):
        write(shortened(label, 18, 1), left, row, margin, ha="right", color=line.get_color())
        for tick, count in zip(ticks, numbers, strict=True):
            write(f"{count:,}", tick, row, ha="center")


def risk_groups(
    group: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    cause: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    times: ArrayLike | None = None,
    level: float | None = 0.95,
    time_unit: str | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each group's Kaplan-Meier curve and band, with the numbers at risk and the log-rank p.

    Arguments not listed here are those of `kaplan_meier` and of `survival`.

    Args:
        group: (n,) labels, such as bands of a score. Fix their limits on other rows, or the
            p-value is too small.
        cause: Draws this cause's cumulative incidence. The test is then of its hazard.
        times: Where to give the numbers at risk. The default is at the axis's own ticks.
        weights: (n,) sampling weights for the curves and the test. The numbers at risk count rows.
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    if gate.time.dtype.kind == "M":
        raise ValueError("Risk groups need times since the start of follow-up, not dates.")
    members, curves = _members(gate, group), {}
    for label, rows in members.items():
        options: dict[str, Any] = {"entry": entry, "weights": weights, "where": rows}
        if cause is None:
            curves[label] = kaplan_meier(time, event, **options)
        else:
            curves[label] = aalen_johansen(time, event, cause=cause, **options)
    ax = labelled_axes(ax, "", "", (6.4, 4.4 + 0.18 * len(members)))
    survival(curves, level=level, time_unit=time_unit, ax=ax)

    ends, starts = axis_times(gate.time, time_unit)[0], np.full(gate.n, -np.inf)
    if entry is not None:
        starts = axis_times(gate.column("entry", entry, "time"), time_unit)[0]
        ax.set_xlim(left=max(ax.get_xlim()[0], starts[np.asarray(gate.live)].min()))
    low, high = ax.get_xlim()
    if times is None:
        ticks = np.array([x for x in ax.get_xticks() if low <= x <= high])
    else:
        ticks = axis_times(gate.option("times", times, "time", ndim=1), time_unit)[0]
    ax.set_xticks(ticks)
    low, slack = ax.get_xlim()[0], 1e-7 * (high - low)  # A tick of 0.3 is seldom exactly 0.3.
    counts = {}
    for label, rows in members.items():
        # Where the axis starts, those who enter just then are counted, or it would show zeros.
        edges = np.where(ticks > low, ticks - slack, ticks + slack)
        entered = np.sort(starts[rows]).searchsorted(edges)
        counts[label] = (entered - np.sort(ends[rows]).searchsorted(ticks - slack)).tolist()
    _numbers_at_risk(ax, ticks, counts)

    if len(members) > 1:
        options = {"entry": entry, "weights": weights, "where": gate.live}
        p = float(logrank(group, time, gate.cohort.scored, **options).p_value)
        of = "" if cause is None else ", cause-specific"
        if not np.isnan(p):
            result = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
            ax.set_title(f"Log-rank{of} {result}", loc="right", size=10)
    return ax
