"""A report as one figure."""

from typing import TYPE_CHECKING

from jaxsurv._plots.axes import add_legend, from_matplotlib, new_figure
from jaxsurv._report.findings import Findings
from jaxsurv._report.panels import Panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANEL = 4.2, 3.7  # In inches.
_COLUMNS = {1: 1, 2: 2, 4: 2, 7: 4}  # By the number of panels; otherwise three.


def whole_figure(result: Findings) -> "Figure":
    """A panel for each kind of result that the report has, above its forest plots."""
    panels = Panels(result)
    if not panels.main:
        raise ValueError("This report has no result to draw. Its notes say why.")
    columns = max(_COLUMNS.get(len(panels.main), 3), len(panels.forests))
    rows = -(-len(panels.main) // columns)
    heights = [PANEL[1] * rows] + [panels.forest_height] * bool(panels.forests)
    lines = -(-len(panels.colours) // (columns + 1))
    across, key = -(-len(panels.colours) // lines), 0.4 * lines * panels.shares_legend
    figure = new_figure(figsize=(PANEL[0] * columns, sum(heights) + key))
    # Apart, so that long names of groups take no room from the panels above them.
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    grid = parts[0].add_gridspec(rows, columns)
    for k, panel in enumerate(panels.main):
        panels.draw(panel, parts[0].add_subplot(grid[k]))
    for k, panel in enumerate(panels.forests):
        ax = parts[1].add_subplot(1, len(panels.forests), k + 1)
        panels.draw(panel, ax)
        ax.tick_params(labelleft=k == 0)
    if panels.shares_legend:
        line = from_matplotlib(".lines").Line2D
        marks = {name: line([], [], color=x, marker="o") for name, x in panels.colours.items()}
        add_legend(figure, marks, "outside upper center", ncols=across)
    return figure
