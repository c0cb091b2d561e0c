"""A report as aligned text, and as HTML."""

import math
import textwrap
from html import escape
from typing import NamedTuple

from jaxsurv._inputs.times import show
from jaxsurv._report.findings import Findings, Row
from jaxsurv._report.sections import title


class _Table(NamedTuple):
    """Cells, the headings first. The first `labels` columns hold words, and the rest numbers."""

    cells: list[list[str]]
    labels: int


def _title(row: Row) -> str:
    return title(row.metric) + ("" if row.horizon is None else f" at {show(row.horizon)}")


def _number(value: float, form: str = ".3f") -> str:
    return "n/a" if math.isnan(value) else format(value, form)


def _interval(row: Row, form: str) -> list[str]:
    ends = f"{_number(row.low, form)} to {_number(row.high, form)}"
    return [_number(row.value, form), "n/a" if math.isnan(row.low) else ends]


def _tables(report: Findings) -> list[_Table]:
    interval = f"{100 * report.level:.4g}% interval"
    estimates = [["Metric", "Model", "Value", interval]]
    differences = [["Metric", "Difference", "Value", interval, "p"]]
    for row in report.rows:
        if row.p_value is None:
            estimates.append([_title(row), row.model, *_interval(row, ".3f")])
        else:
            p = "<0.001" if row.p_value < 0.001 else _number(row.p_value)
            names = f"{row.model} - {row.versus}"
            differences.append([_title(row), names, *_interval(row, "+.3f"), p])
    support = [["Weights for", "Cases", "Controls", "Largest", "Its share", "Effective n"]]
    for part in report.support:
        support.append(
            [
                title("uno_c") if part.horizon is None else f"Horizon {show(part.horizon)}",
                f"{part.cases:,}",
                "" if part.controls is None else f"{part.controls:,}",
                _number(part.largest_weight, ".2f"),
                _number(part.largest_share, ".1%"),
                _number(part.effective_n, ",.0f"),
            ]
        )
    found = [_Table(estimates, 2), _Table(differences, 2), _Table(support, 1)]
    return [table for table in found if len(table.cells) > 1]


def _heading(report: Findings) -> str:
    cause = "" if report.cause is None else f" of cause {report.cause}"
    tau = "no tau" if report.tau is None else f"tau = {show(report.tau)}"
    censored = _number(report.censored_share, ".1%")
    return f"n = {report.n:,}; {report.events:,} events{cause}; {censored} censored; {tau}"


def _aligned(table: _Table) -> str:
    cells = [[x if x.isprintable() else repr(x)[1:-1] for x in line] for line in table.cells]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    sides = [str.ljust] * table.labels + [str.rjust] * (len(widths) - table.labels)
    return "\n".join(
        "  ".join(side(x, width) for x, side, width in zip(line, sides, widths, strict=True))
        for line in cells
    )


def text(report: Findings) -> str:
    paragraphs = [report.estimator, *(f"Note: {note}" for note in report.notes)]
    wrapped = [textwrap.fill(paragraph, 88) for paragraph in paragraphs]
    return "\n\n".join([_heading(report), *map(_aligned, _tables(report)), *wrapped])


def html(report: Findings) -> str:
    def line(cells: list[str], tag: str, labels: int) -> str:
        sides = ["left"] * labels + ["right"] * (len(cells) - labels)
        return "".join(
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )

    parts = [f"<p><b>{escape(_heading(report))}</b></p>"]
    for (head, *body), labels in _tables(report):
        rows = "".join(f"<tr>{line(cells, 'td', labels)}</tr>" for cells in body)
        parts.append(f"<table><thead><tr>{line(head, 'th', labels)}</tr></thead>{rows}</table>")
    parts.append(f"<p>{escape(report.estimator)}</p>")
    parts += [f"<p><b>Note:</b> {escape(note)}</p>" for note in report.notes]
    # The classes keep notebooks from reading a dollar sign in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
