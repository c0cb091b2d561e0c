"""Tables and paragraphs as aligned text, HTML, Markdown and LaTeX. Users' names stay text."""

import re
import textwrap
import unicodedata
from html import escape

from jaxsurv._plots.axes import printable
from jaxsurv._report.document import Document, Table, with_code
from jaxsurv._report.latex import latex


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


def html_note(note: str) -> str:
    return with_code(note, as_html, "<code>{}</code>".format)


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
    parts += [f"**Note:** {with_code(x, _as_markdown, '`{}`'.format)}" for x in document.notes]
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

        Latin and Greek letters and the usual signs work in any engine. Another character needs a
        font that has it, and is otherwise shown by its code, such as [U+4E2D].
        """
        return latex(self._document())
