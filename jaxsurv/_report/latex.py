"""Tables and paragraphs as LaTeX that stays within an article's margins.

Widths are in ems and err on the high side, so what fits by them also fits in print.
"""

import math
import textwrap
from collections.abc import Iterator
from itertools import zip_longest

from jaxsurv._plots.axes import printable
from jaxsurv._report.document import Document, Table, with_code
from jaxsurv._report.glyphs import FALLBACK, glyph, letters

_SMALL = r"\small\setlength{\tabcolsep}{.4em}"
_GAP = 0.8  # Between two columns.
_LINE, _PAGE = 35.4, 36  # The ems and the lines of small type that a 12 pt article's page holds.
# A long table can overflow a page that also has a float, so it waits until those are out.
_AFTER_FLOATS = [
    rf"\expandafter\ifx\csname @{x}list\endcsname\empty\else\clearpage\fi"
    for x in ("top", "bot", "defer")
]
_JOINING = "-',<>!?\u2010\u2011\u2013\u2018\u2019"  # Two of these may be set as one sign.


def _quoted(words: str, room: float = 10) -> str:
    """As text and never a command. A word that is wider than `room` may break."""
    source, run, last = "", 0.0, " "
    for letter in letters(printable(words)):
        part, ems = glyph(letter)
        if run and run + ems > room and letter != " ":
            source, run = source + r"\penalty500{}", 0
        source += r"\mbox{}" * (last in _JOINING and letter in _JOINING) + part
        run, last = 0 if letter in " _/" else run + ems, letter
    return source


def _ems(words: str) -> float:
    return sum(glyph(x)[1] for x in letters(printable(words)))


def _natural(cells: list[list[str]]) -> list[float]:
    return [max(map(_ems, column)) for column in zip(*cells, strict=True)]


def _in_parts(table: Table) -> Iterator[Table]:
    """A table with a column for each of many models, as several with up to four each."""
    numbers = _natural(table.cells[1:])[table.labels :]
    count = -(-len(numbers) // 4) if sum(x + _GAP for x in numbers) > 0.75 * _LINE else 1
    step = -(-len(numbers) // count)
    for start in range(table.labels, len(table.cells[0]), step):
        lines = [line[: table.labels] + line[start : start + step] for line in table.cells]
        yield table._replace(cells=[x for x in lines if x is lines[0] or any(x[table.labels :])])


def _rooms(table: Table) -> list[float]:
    """The width at which each column wraps, or infinity. The widest wrap, as far as they must."""
    natural = _natural(table.cells)
    least = [0.0] * table.labels  # Numbers stay whole, unless they are very long.
    for column in list(zip(*table.cells[1:], strict=True))[table.labels :]:
        least.append(min(7, max(map(_ems, " ".join(column).split(" "))) + 0.01))
    most = _LINE
    while True:
        rooms = [max(most, x) for x in least]
        if sum(map(min, natural, rooms)) + _GAP * (len(rooms) - 1) <= _LINE or most < 2:
            return [math.inf if x <= room else room for x, room in zip(natural, rooms, strict=True)]
        most -= 0.1


def _lines(cell: str, room: float) -> int:
    """At most, as any two lines in a row hold more than one line's worth."""
    return 1 if _ems(cell) <= room else math.ceil(2 * _ems(cell) / room)


def _rows(line: list[str], rooms: list[float]) -> Iterator[str]:
    """A page can only end between rows, so a very tall row is set as several."""
    counts = [math.ceil(x / _PAGE) for x in map(_lines, line, rooms)]
    pieces = [
        textwrap.wrap(x, len(x) // k + 1) if k > 1 else [x]
        for x, k in zip(line, counts, strict=True)
    ]
    for row in zip_longest(*pieces, fillvalue=""):
        yield " & ".join(map(_quoted, row, rooms)) + r" \\"


def _column(room: float, label: bool) -> str:
    if room == math.inf:
        return "l" if label else "r"
    ragged = "raggedright" if label else "raggedleft"
    return rf">{{\{ragged}\arraybackslash}}p{{{room / _LINE:.3f}\linewidth}}"


def _table(table: Table, heading: str) -> str:
    """A float if it fits a page, and otherwise a table that runs over pages."""
    head, *body = table.lines(printable)
    for line in body:
        line[table.labels :] = [x.replace("-", "\N{MINUS SIGN}") for x in line[table.labels :]]
    rooms = _rooms(table._replace(cells=[head, *body]))
    columns = "{@{}" + "".join(_column(x, k < table.labels) for k, x in enumerate(rooms)) + "@{}}"
    top = [r"\toprule", *_rows(head, rooms), r"\midrule"]
    rows = [row for line in body for row in _rows(line, rooms)]
    title = f"{table.title} ({heading})"
    caption = rf"\caption{{{_quoted(title)}}}"
    if _lines(title, _LINE) + sum(max(map(_lines, x, rooms)) for x in (head, *body)) <= _PAGE:
        start = [
            r"\begin{table}[htbp]",
            r"\centering" + _SMALL,
            caption,
            r"\begin{tabular}" + columns,
        ]
        return "\n".join([*start, *top, *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"])
    start = ["{" + _SMALL, r"\begin{longtable}" + columns, caption + r" \\", *top, r"\endfirsthead"]
    rest = [*top, r"\endhead", *rows, r"\bottomrule", r"\end{longtable}}"]
    return "\n".join([*_AFTER_FLOATS, *start, *rest])


def latex(document: Document) -> str:
    def code(words: str) -> str:
        return rf"\texttt{{{_quoted(words)}}}"

    parts = [_table(part, document.heading) for x in document.tables for part in _in_parts(x)]
    # Justified lines would overflow at a long name or a piece of code.
    paragraphs = [_quoted(document.methods)]
    paragraphs += ["Note: " + with_code(note, _quoted, code) for note in document.notes]
    parts += [f"\\begin{{flushleft}}\n{x}\n\\end{{flushleft}}" for x in paragraphs]
    fallback = [FALLBACK] * any(r"\jaxsurvchar" in x for x in parts)
    return (
        "\n\n".join([r"% Needs \usepackage{array, booktabs, longtable}", *fallback, *parts]) + "\n"
    )
