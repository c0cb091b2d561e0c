"""Tables and paragraphs as aligned text, HTML, Markdown and LaTeX. Users' names stay text."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator
from html import escape
from typing import NamedTuple

from jaxsurv._plots.labels import printable


class Table(NamedTuple):
    """Cells, the headings first. The first `labels` columns hold words, and the rest numbers."""

    title: str
    cells: list[list[str]]
    labels: int

    def lines(self, quote: Callable[[str], str]) -> Iterator[list[str]]:
        """The cells as `quote` gives them. A first label that repeats is left out."""
        for k, line in enumerate(self.cells):
            repeated = k > 1 and line[0] == self.cells[k - 1][0]
            yield [quote(x) for x in ("" if repeated else line[0], *line[1:])]


class Document(NamedTuple):
    heading: str
    tables: list[Table]
    methods: str
    notes: list[str]


def _width(text: str) -> int:
    """In a terminal's columns."""
    wide = sum(unicodedata.east_asian_width(x) in "WF" for x in text)
    return len(text) + wide - sum(unicodedata.combining(x) > 0 for x in text)


def _padded(cells: list[list[str]], labels: int, least: int = 0) -> list[list[str]]:
    widths = [max(least, *map(_width, column)) for column in zip(*cells, strict=True)]

    def pad(k: int, cell: str) -> str:
        gap = " " * (widths[k] - _width(cell))
        return cell + gap if k < labels else gap + cell

    return [[pad(k, cell) for k, cell in enumerate(line)] for line in cells]


def text(document: Document) -> str:
    parts = [printable(document.heading)]
    for table in document.tables:
        head, *body = _padded([list(map(printable, line)) for line in table.cells], table.labels)
        parts.append("\n".join(map("  ".join, [head, ["-" * _width(x) for x in head], *body])))
    paragraphs = [document.methods, *(f"Note: {note}" for note in document.notes)]
    return "\n\n".join(parts + [textwrap.fill(printable(x), 88) for x in paragraphs])


def _with_code(note: str, quote: Callable[[str], str], code: Callable[[str], str]) -> str:
    """A note with its keywords set as code. Names, which it puts in quotes, stay as they are."""
    parts = re.split(r"""((?<!\w)(?:'[^']*'|"[^"]*")|`[\w=(). -]+`)""", note)
    return "".join(
        code(x[1:-1]) if k % 2 and x[0] == "`" else quote(x) for k, x in enumerate(parts)
    )


def html_note(note: str) -> str:
    return _with_code(note, as_html, "<code>{}</code>".format)


def as_html(words: str) -> str:
    return escape(printable(words))


def html_table(table: Table) -> str:
    def line(cells: list[str], tag: str) -> str:
        sides = ["left"] * table.labels + ["right"] * (len(cells) - table.labels)
        row = "".join(
            f'<{tag} class="{side}" style="text-align:{side}">{cell}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{row}</tr>" if cells[0] else f'<tr class="same">{row}</tr>'

    head, *body = table.lines(as_html)
    rows = "\n".join(line(cells, "td") for cells in body)
    return f"<table><thead>{line(head, 'th')}</thead><tbody>{rows}</tbody></table>"


def html(document: Document) -> str:
    """A fragment for a notebook."""
    parts = [f"<p><b>{as_html(document.heading)}</b></p>"]
    parts += [f"<p>{as_html(table.title)}</p>{html_table(table)}" for table in document.tables]
    parts.append(f"<p>{as_html(document.methods)}</p>")
    parts += [f"<p><b>Note:</b> {html_note(note)}</p>" for note in document.notes]
    # The classes keep notebooks from reading a dollar sign in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _as_markdown(words: str) -> str:
    """Every dialect takes a backslash before the first marks, and an entity for the others."""
    words = re.sub(r"[\\`*_\[\]{}#]", r"\\\g<0>", escape(printable(words), quote=False))
    return re.sub(r"[|~$^@]|:(?=\S)|(?<=www)\.|==", lambda x: f"&#{ord(x[0][0])};{x[0][1:]}", words)


def markdown(document: Document) -> str:
    parts = [_as_markdown(document.heading)]
    for table in document.tables:
        head, *body = _padded(list(table.lines(_as_markdown)), table.labels, least=3)
        rule = ["-" * (_width(x) - 1) + "-:"[k >= table.labels] for k, x in enumerate(head)]
        lines = (f"| {' | '.join(line)} |" for line in (head, rule, *body))
        parts += [f"**{_as_markdown(table.title)}**", "\n".join(lines)]
    parts.append(_as_markdown(document.methods))
    parts += [f"**Note:** {_with_code(x, _as_markdown, '`{}`'.format)}" for x in document.notes]
    return "\n\n".join(parts) + "\n"


_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_WORDS = "backslash asciitilde asciicircum less greater bar asciigrave"
_LATEX = str.maketrans(
    {x: f"\\{x}" for x in "&%$#{}"}
    | {x: f"{{{x}}}" for x in "[]*"}  # At the start of a line, they would be options of `\\`.
    | {x: f"\\text{word}{{}}" for x, word in zip("\\~^<>|`", _WORDS.split(), strict=True)}
    | {"_": r"\_\allowbreak{}", "/": r"\slash{}"}
    | {'"': r"\texttt{\char34}", "≤": r"$\leq$", "≥": r"$\geq$"}
    | {
        unicodedata.lookup(
            f"greek {'small' if x.islower() else 'capital'} letter {x.lower().replace('mb', 'm')}"
        ): f"$\\{x}$"
        for x in _GREEK.split()
    }
)
_SMALL = r"\small\setlength{\tabcolsep}{4pt}"
_LINE, _PAGE = 72, 40  # The characters and the rows that an article's page holds, in small type.


def _as_latex(words: str) -> str:
    quoted = printable(words).translate(_LATEX)
    return re.sub(r"([-',])(?=\1)", r"\1{}", quoted)  # Two of these would be set as one sign.


def _set_widths(cells: list[list[str]]) -> list[float]:
    """Of the columns in print, roughly and in characters. Some marks are narrow."""

    def width(cell: str) -> float:
        return _width(cell) - 0.4 * sum(map(cell.count, " .,()"))

    return [max(map(width, column)) for column in zip(*cells, strict=True)]


def _in_parts(table: Table) -> Iterator[Table]:
    """A table with a column for each of many models, as several with up to four each."""
    numbers = _set_widths(table.cells[1:])[table.labels :]
    count = -(-len(numbers) // 4) if sum(x + 2 for x in numbers) > 0.75 * _LINE else 1
    step = -(-len(numbers) // count)
    for start in range(table.labels, len(table.cells[0]), step):
        lines = [line[: table.labels] + line[start : start + step] for line in table.cells]
        yield table._replace(cells=[x for x in lines if x is lines[0] or any(x[table.labels :])])


def _latex_columns(table: Table) -> str:
    """Natural widths if they fit a line. Otherwise the widest columns wrap, as far as they must."""
    sides = "l" * table.labels + "r" * (len(table.cells[0]) - table.labels)
    widths = _set_widths(table.cells)
    room = _LINE - 2 * (len(widths) - 1)
    most = next((k for k in range(room, 5, -1) if sum(min(x, k) for x in widths) <= room), 5)
    ragged = {"l": "raggedright", "r": "raggedleft"}
    return "".join(
        side
        if x <= most
        else rf">{{\{ragged[side]}\arraybackslash}}p{{{most / _LINE:.2f}\linewidth}}"
        for side, x in zip(sides, widths, strict=True)
    )


def _latex_table(table: Table, heading: str) -> str:
    head, *body = table.lines(_as_latex)
    for line in body:
        line[table.labels :] = [x.replace("-", "$-$") for x in line[table.labels :]]
    first, *rows = (" & ".join(line) + r" \\" for line in (head, *body))
    caption = rf"\caption{{{_as_latex(f'{table.title} ({heading})')}}}"
    columns, top = f"{{@{{}}{_latex_columns(table)}@{{}}}}", [r"\toprule", first, r"\midrule"]
    if len(rows) + sum(len("".join(line)) // _LINE for line in table.cells) <= _PAGE:
        start = [
            r"\begin{table}[htbp]",
            r"\centering" + _SMALL,
            caption,
            r"\begin{tabular}" + columns,
        ]
        return "\n".join([*start, *top, *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"])
    start = ["{" + _SMALL, r"\begin{longtable}" + columns, caption + r" \\", *top, r"\endfirsthead"]
    return "\n".join([*start, *top, r"\endhead", *rows, r"\bottomrule", r"\end{longtable}}"])


def latex(document: Document) -> str:
    parts = [r"% Needs \usepackage{array, booktabs, longtable}"]
    parts += [
        _latex_table(part, document.heading) for x in document.tables for part in _in_parts(x)
    ]
    parts.append(_as_latex(document.methods))
    for note in document.notes:
        parts.append(
            "Note: " + _with_code(note, _as_latex, lambda x: rf"\texttt{{{_as_latex(x)}}}")
        )
    return "\n\n".join(parts) + "\n"


class Presented:
    """A result that prints as tables, renders as them in a notebook, and exports them."""

    def _document(self) -> Document:
        raise NotImplementedError

    def __repr__(self) -> str:
        return text(self._document())

    def _repr_html_(self) -> str:
        return html(self._document())

    def to_markdown(self) -> str:
        """The tables, methods and notes as Markdown, with GitHub's kind of table."""
        return markdown(self._document())

    def to_latex(self) -> str:
        """The tables, methods and notes as LaTeX, for the packages array, booktabs and longtable.

        Names with letters beyond Latin and Greek need a Unicode engine, such as LuaLaTeX.
        """
        return latex(self._document())
