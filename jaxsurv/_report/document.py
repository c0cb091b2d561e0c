"""What every format is written from."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple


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


def with_code(note: str, quote: Callable[[str], str], code: Callable[[str], str]) -> str:
    """A note with its keywords set as code. Names, which it puts in quotes, stay as they are."""
    parts = re.split(r"""((?<!\w)(?:'[^']*'|"[^"]*")|`[\w=(). -]+`)""", note)
    return "".join(
        code(x[1:-1]) if k % 2 and x[0] == "`" else quote(x) for k, x in enumerate(parts)
    )
