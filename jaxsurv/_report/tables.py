"""What a report's tables hold."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from jaxsurv._plots.axes import show_level, show_time
from jaxsurv._report.document import Document, Table
from jaxsurv._report.findings import Contrast, Findings, Row, Time
from jaxsurv._report.items import TITLES

_CHECKS = {
    "d_calibration": "D-calibration",
    "censoring": "Independent censoring",
    "entry": "Independent entry",
}
_MOST_THRESHOLDS = 5
_TINY, _HUGE = 1e-6, 1e6  # Numbers beyond these get an exponent.


class Measured(Protocol):
    @property
    def metric(self) -> str: ...
    @property
    def horizon(self) -> Time | None: ...
    @property
    def threshold(self) -> float | None: ...


M = TypeVar("M", bound=Measured)


def row_title(row: Measured, report: Findings, among: Iterable[float] = ()) -> str:
    """`among` are the thresholds that the row's own must be told from."""
    at = "" if row.horizon is None else f" at {show_time(row.horizon, report.time_unit)}"
    threshold = "" if row.threshold is None else f", threshold {show_level(row.threshold, among)}"
    return (TITLES | report.titles)[row.metric] + at + threshold


def _number(value: float, form: str) -> str:
    return "n/a" if math.isnan(value) else format(value, ".1e" if value >= 1e9 else form)


def percent(share: float) -> str:
    """It is 0.0% only for none, and 100.0% only for all."""
    enough = (k for k in range(1, 9) if 0 < round(100 * share, k) < 100)
    return _number(share, f".{next(enough, 1)}%")


def _place(value: float) -> int:
    """The decimal place of the first digit that is not zero."""
    return -math.floor(math.log10(abs(value)))


def with_digits(value: float, others: list[float], width: float, sign: str = "") -> list[str]:
    """A value and its limits or deviation, to three decimals or as many more as they need.

    A `width` too small for three decimals gets two digits. Nothing is rounded to zero, except a
    value whose limits lie on both sides of zero.
    """
    may_be_zero = others[0] < 0 < others[-1]
    sizes = [abs(x) for x in others + [value] * (not may_be_zero) if 0 < abs(x) < math.inf]
    largest = max(sizes, default=1)
    if not 1e-12 * largest < width < math.inf:  # There is none, or it is only rounding error.
        width = largest
    fine = _place(width) + 1
    decimals = fine if width < 0.001 else 3
    decimals = max([decimals, *(_place(x) for x in sizes if x >= _TINY and not round(x, decimals))])
    if may_be_zero and not round(value, decimals):
        value = 0

    def one(x: float) -> str:
        if not math.isfinite(x):
            return "n/a" if math.isnan(x) else f"{x:{sign}}"
        if x == 0:
            return "0" if largest < _TINY else f"{0:.{decimals}f}"
        if _TINY <= abs(x) < _HUGE:
            return f"{x:{sign}.{decimals}f}"
        return f"{x:{sign}.{max(1, fine - _place(x))}e}"

    return [one(x) for x in (value, *others)]


def thresholds(rows: Iterable[Measured]) -> list[float]:
    return sorted({row.threshold for row in rows if row.threshold is not None})


def shown(rows: Sequence[M]) -> list[M]:
    """With like rows together. Of a long decision curve, only its thresholds' quartiles stay."""
    kept = thresholds(rows)
    if len(kept) > _MOST_THRESHOLDS:
        kept = [kept[round(k * (len(kept) - 1) / 4)] for k in (1, 2, 3)]
    together: dict[object, list[M]] = {}
    for row in rows:
        if row.threshold is None or row.threshold in kept:
            together.setdefault((row.metric, row.horizon, row.threshold), []).append(row)
    return [row for alike in together.values() for row in alike]


def left_out(rows: Sequence[Measured]) -> list[str]:
    """A note, if not all the rows are `shown`."""
    count = len(thresholds(rows))
    note = f"Net benefit is shown at 3 of its {count} thresholds. `to_frame()` has them all."
    return [note] * (count > _MOST_THRESHOLDS)


def _p(value: float, level: float) -> str:
    """It is not rounded across `1 - level`, where an interval's limit changes sign."""
    alpha = round(1 - level, 12)
    enough = (k for k in range(3, 9) if (round(value, k) < alpha) == (value < alpha))
    return "<0.001" if value < 0.001 else _number(value, f".{next(enough, 3)}f")


def _numbers(row: Row | Contrast, level: float) -> list[str]:
    """The value and its interval; for a difference, with signs and a p-value."""
    sign = "" if row.p_value is None else "+"
    value, low, high = with_digits(row.value, [row.low, row.high], row.high - row.low, sign)
    ends = "n/a" if math.isnan(row.low) else f"{low} to {high}"
    return [value, ends] + ([] if row.p_value is None else [_p(row.p_value, level)])


def own_rows(report: Findings) -> list[Row]:
    """The estimates, without the differences."""
    return [row for row in report.rows if row.versus is None]


def _overall(report: Findings, numbers: list[str]) -> Iterator[Table]:
    estimates, differences = (
        [["Metric", "Model", *numbers]],
        [["Metric", "Difference", *numbers, "p"]],
    )
    among, level = thresholds(report.rows), report.level
    for row in shown(report.rows):
        names = row.model if row.versus is None else f"{row.model} - {row.versus}"
        cells = [row_title(row, report, among), names, *_numbers(row, level)]
        (estimates if row.versus is None else differences).append(cells)
    yield Table("Estimates", estimates, 2)
    yield Table("Paired differences between models", differences, 2)


def _subgroups(report: Findings, numbers: list[str]) -> Iterator[Table]:
    sizes, by_metric = (
        [["Group", "n", "Events", "Censored"]],
        dict[tuple[str, str], list[list[str]]](),
    )
    among, level = thresholds(report.rows), report.level
    for name, group in report.groups.items():
        censored = percent(group.censored_share)
        sizes.append([name, f"{group.n:,}", f"{group.events:,}", censored])
        for row in shown(own_rows(group)):
            if row.model in report.models:
                key = row_title(row, report, among), row.model
                by_metric.setdefault(key, []).append([*key, name, *_numbers(row, level)])
    estimates = [["Metric", "Model", "Group", *numbers]]
    estimates += [line for lines in by_metric.values() for line in lines]
    contrasts = [["Metric", "Model", "Difference", *numbers, "p"]]
    contrasts += [
        [row_title(x, report, among), x.model, f"{x.group} - {x.versus}", *_numbers(x, level)]
        for x in shown(report.contrasts)
    ]
    yield Table("Groups", sizes, 1)
    for heading, cells in (
        ("Estimates by group", estimates),
        ("Differences between groups", contrasts),
    ):
        if len(report.models) == 1:
            yield Table(heading, [[line[0], *line[2:]] for line in cells], 2)
        else:
            yield Table(heading, cells, 3)


def _checks(report: Findings) -> Table:
    cells = [["Test", "Of", "Chi-squared", "df", "p"]]
    for name, of, statistic, df, p_value in report.checks:
        p = _p(p_value, report.level)
        cells.append([_CHECKS[name], of, _number(statistic, ",.2f"), f"{df:.0f}", p])
    return Table("Tests of assumptions", cells, 2)


def _support(report: Findings) -> Table:
    cells = [["Weights for", "Cases", "Controls", "Largest", "Its share", "Effective n"]]
    for part in report.support:
        horizon = f"Horizon {show_time(part.horizon, report.time_unit)}"
        cells.append(
            [
                TITLES["uno_c"] if part.horizon is None else horizon,
                f"{part.cases:,}",
                "" if part.controls is None else f"{part.controls:,}",
                _number(part.largest_weight, ".2f"),
                percent(part.largest_share),
                _number(part.effective_n, ",.0f"),
            ]
        )
    return Table("Censoring weights", cells, 1)


def _heading(report: Findings) -> str:
    n = f"{report.n:,}" + (f" in {rows:,} rows" if (rows := report.start_stop_rows) else "")
    cause = "" if report.cause is None else f" of cause {report.cause}"
    tau = "no tau" if report.tau is None else f"tau = {show_time(report.tau, report.time_unit)}"
    censored = percent(report.censored_share)
    return f"n = {n}; {report.events:,} events{cause}; {censored} censored; {tau}"


def _notes(report: Findings) -> list[str]:
    """With those that only some groups have, each once."""
    groups: dict[str, list[str]] = {}
    for name, group in report.groups.items():
        for note in group.notes:
            if not any(note in known for known in report.notes):
                groups.setdefault(note, []).append(repr(name))
    own = [f"In group{'s' * (len(x) > 1)} {', '.join(x)}: {note}" for note, x in groups.items()]
    return [*report.notes, *own, *left_out(report.rows)]


def document(report: Findings) -> Document:
    numbers = ["Value", f"{show_level(report.level)} interval"]
    found = (
        *_overall(report, numbers),
        *_subgroups(report, numbers),
        _checks(report),
        _support(report),
    )
    filled = [table for table in found if len(table.cells) > 1]
    return Document(_heading(report), filled, report.estimator, _notes(report))
