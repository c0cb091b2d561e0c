"""A report as one web page that needs no other file."""

import base64
import io
import warnings
from collections.abc import Iterator

from jaxsurv._plots.axes import from_matplotlib
from jaxsurv._report import tables
from jaxsurv._report.findings import Findings
from jaxsurv._report.formats import as_html, html_note, html_table
from jaxsurv._report.panels import PANEL, Panel, Panels

_STYLE = """
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; color: #1c1c1c; background: white;
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: break-word; }
h1 { font-size: 1.6em; margin: 0; }
h2 { font-size: 1.15em; margin: 1.8em 0 .5em; break-after: avoid; }
p { max-width: 46rem; }
.note { border-left: 3px solid #c77d00; background: #fff8e8; padding: .4em .8em; }
.key { display: flex; flex-wrap: wrap; gap: .2em 1.5em; max-width: none;
  break-inside: avoid; break-after: avoid; }
nav a { color: #1a5a96; font-size: .9em; }
.key span { min-width: 0; }
.panels { display: grid; gap: .8rem; grid-template-columns: repeat(auto-fill, minmax(16rem, 1fr)); }
.panels img { width: 100%; break-inside: avoid; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; border-bottom: 2px solid; }
th { border-top: 2px solid; border-bottom: 1px solid; }
th, td { padding: .15em .7em; vertical-align: top; }
td.right { white-space: nowrap; }
td.left { max-width: 18em; }
tr { break-inside: avoid; }
tbody tr:not(.same) { border-top: 1px solid #ddd; }
@media (max-width: 40rem), print {
  body { margin: 1rem auto; }
  table { font-size: 12px; }
  th, td { padding: .15em .35em; }
  td.left { max-width: 28vw; }
}
@media print {
  body { font-size: 10pt; }
  nav.key { display: none; }
  .panels { display: block; }
  .panels img { width: 33%; vertical-align: top; }
  .table { overflow: visible; }
}
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _image(panels: Panels, panel: Panel, height: float) -> str:
    """Each panel is an image of its own, so that they can stack on a narrow screen."""
    figure = from_matplotlib(".figure").Figure((PANEL[0], height), layout="constrained")
    panels.draw(panel, figure.add_subplot())
    file, settings = io.BytesIO(), {"svg.fonttype": "none", "svg.hashsalt": "jaxsurv"}
    with from_matplotlib("").rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts set the text.
        figure.savefig(file, format="svg", metadata={"Date": None})
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{as_html(panel.heading)}" src="data:image/svg+xml;base64,{data}">'


def _figures(report: Findings) -> Iterator[str]:
    try:
        panels = Panels(report)
    except ImportError as error:
        yield f'<p class="note">There are no figures. {as_html(str(error))}</p>'
        return
    hexadecimal = from_matplotlib(".colors").to_hex
    for heading, chosen, height in [
        ("Figures", panels.main, PANEL[1]),
        ("Figures by group", panels.forests, panels.forest_height),
    ]:
        if chosen:
            key = "".join(
                f'<span><b style="color:{hexadecimal(x)}">&#9679;</b> {as_html(name)}</span>'
                for name, x in panels.colours.items()
                if any(name in panel.models for panel in chosen)
            )
            yield f"<h2>{heading}</h2>" + f'<p class="key">{key}</p>' * panels.shares_legend
            yield f'<div class="panels">{"".join(_image(panels, x, height) for x in chosen)}</div>'


def whole_page(report: Findings, title: str) -> str:
    document = tables.document(report)
    sections = [(x.title, f'<div class="table">{html_table(x)}</div>') for x in document.tables]
    sections.append(("Methods", f"<p>{as_html(document.methods)}</p>"))
    links = (f'<a href="#part-{k}">{as_html(x[0])}</a>' for k, x in enumerate(sections))
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{as_html(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
        f"<h1>{as_html(title)}</h1>\n<p>{as_html(document.heading)}</p>",
        f'<nav class="key">{"".join(links)}</nav>',
        *(f'<p class="note">{html_note(note)}</p>' for note in document.notes),
        *_figures(report),
    ]
    for k, (heading, body) in enumerate(sections):
        parts.append(f'<h2 id="part-{k}">{as_html(heading)}</h2>\n{body}')
    return "\n".join([*parts, "</body>\n</html>\n"])
