"""Tables for the terminal, which `--write` also puts into the docs."""

import argparse
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def parser(description):
    found = argparse.ArgumentParser(description=description)
    found.add_argument("--write", action="store_true", help="also update the docs")
    return found


def ms(seconds):
    if seconds is None:
        return ""
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:#.3g}"[:4]


def table(headings, rows, labels=1):
    """Markdown, with all but the first `labels` columns aligned right."""
    cells = [list(map(str, row)) for row in (headings, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * (w - 1) + "-:"[k >= labels] for k, w in enumerate(widths)])

    def line(row):
        sized = enumerate(zip(row, widths, strict=True))
        return " | ".join(x.ljust(w) if k < labels else x.rjust(w) for k, (x, w) in sized)

    return "\n".join(f"| {line(row)} |" for row in cells)


def publish(text, page, section, write):
    """Prints `text`; with `write`, it replaces what the page has between the section's markers."""
    print(text, end="\n\n", flush=True)
    if write:
        start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
        old = (DOCS / page).read_text()
        before, after = old[: old.index(start)], old[old.index(end) :]
        (DOCS / page).write_text(f"{before}{start}\n\n{text}\n\n{after}")
