"""What a report's tables hold."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from jaxsurv._plots.labels import show_level, show_time
from jaxsurv._report.findings import Contrast, Findings, Row, Time
from jaxsurv._report.formats import Document, Table
from jaxsurv._report.sections import title

_CHECKS = {"d_calibration": "D-calibration", "censoring": "Independent censoring"}
_MOST_THRESHOLDS = 5


class Measured(Protocol):
    @property
    def metric(self) -> str: ...
    @property
    def horizon(self) -> Time | None: ...
    @property
    def threshold(self) -> float | None: ...


M = TypeVar("M", bound=Measured)


def row_title(row: Measured, unit: str | None) -> str:
    at = "" if row.horizon is None else f" at {show_time(row.horizon, unit)}"
    threshold = "" if row.threshold is None else f", threshold {show_level(row.threshold)}"
    return title(row.metric) + at + threshold


def number(value: float, form: str = "z.3f") -> str:
    return "n/a" if math.isnan(value) else format(value, form)


def _thresholds(rows: Iterable[Measured]) -> list[float]:
    return sorted({row.threshold for row in rows if row.threshold is not None})


def shown(rows: Sequence[M]) -> list[M]:
    """With like rows together. Of a long decision curve, only its thresholds' quartiles stay."""
    kept = _thresholds(rows)
    if len(kept) > _MOST_THRESHOLDS:
        kept = [kept[round(k * (len(kept) - 1) / 4)] for k in (1, 2, 3)]
    together: dict[object, list[M]] = {}
    for row in rows:
        if row.threshold is None or row.threshold in kept:
            together.setdefault((row.metric, row.horizon, row.threshold), []).append(row)
    return [row for alike in together.values() for row in alike]


def left_out(rows: Sequence[Measured]) -> list[str]:
    """A note, if not all the rows are `shown`."""
    count = len(_thresholds(rows))
    note = f"Net benefit is shown at 3 of its {count} thresholds. `to_frame()` has them all."
    return [note] * (count > _MOST_THRESHOLDS)


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value)


def _numbers(row: Row | Contrast) -> list[str]:
    """The value and its interval; for a difference, with signs and a p-value."""
    form = "z.3f" if row.p_value is None else "+z.3f"
    ends = "n/a" if math.isnan(row.low) else f"{number(row.low, form)} to {number(row.high, form)}"
    return [number(row.value, form), ends] + ([] if row.p_value is None else [_p(row.p_value)])


def own_rows(report: Findings) -> list[Row]:
    """The estimates, without the differences."""
    return [row for row in report.rows if row.versus is None]


def _overall(report: Findings, numbers: list[str]) -> Iterator[Table]:
    estimates, differences = (
        [["Metric", "Model", *numbers]],
        [["Metric", "Difference", *numbers, "p"]],
    )
    for row in shown(report.rows):
        names = row.model if row.versus is None else f"{row.model} - {row.versus}"
        cells = [row_title(row, report.time_unit), names, *_numbers(row)]
        (estimates if row.versus is None else differences).append(cells)
    yield Table("Estimates", estimates, 2)
    yield Table("Paired differences between models", differences, 2)


def _subgroups(report: Findings, numbers: list[str]) -> Iterator[Table]:
    sizes, by_metric = (
        [["Group", "n", "Events", "Censored"]],
        dict[tuple[str, str], list[list[str]]](),
    )
    for name, group in report.groups.items():
        censored = number(group.censored_share, ".1%")
        sizes.append([name, f"{group.n:,}", f"{group.events:,}", censored])
        for row in shown(own_rows(group)):
            if row.model in report.models:
                key = row_title(row, report.time_unit), row.model
                by_metric.setdefault(key, []).append([*key, name, *_numbers(row)])
    estimates = [["Metric", "Model", "Group", *numbers]]
    estimates += [line for lines in by_metric.values() for line in lines]
    contrasts = [["Metric", "Model", "Difference", *numbers, "p"]]
    contrasts += [
        [row_title(x, report.time_unit), x.model, f"{x.group} - {x.versus}", *_numbers(x)]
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
        cells.append([_CHECKS[name], of, number(statistic, ",.2f"), f"{df:.0f}", _p(p_value)])
    return Table("Tests of assumptions", cells, 2)


def _support(report: Findings) -> Table:
    cells = [["Weights for", "Cases", "Controls", "Largest", "Its share", "Effective n"]]
    for part in report.support:
        horizon = f"Horizon {show_time(part.horizon, report.time_unit)}"
        cells.append(
            [
                title("uno_c") if part.horizon is None else horizon,
                f"{part.cases:,}",
                "" if part.controls is None else f"{part.controls:,}",
                number(part.largest_weight, ".2f"),
                number(part.largest_share, ".1%"),
                number(part.effective_n, ",.0f"),
            ]
        )
    return Table("Censoring weights", cells, 1)


def _heading(report: Findings) -> str:
    n = f"{report.n:,}" + (f" in {rows:,} rows" if (rows := report.start_stop_rows) else "")
    cause = "" if report.cause is None else f" of cause {report.cause}"
    tau = "no tau" if report.tau is None else f"tau = {show_time(report.tau, report.time_unit)}"
    censored = number(report.censored_share, ".1%")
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
