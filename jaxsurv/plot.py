"""Matplotlib figures. They need the `plot` extra.

`risk_groups` takes rows. The others take one result that is already computed, or a mapping from
labels to results. Each draws on `ax`, or on a new figure, and returns the axes. Labels are shown as
typed, never read as mathematics.
"""

from typing import TYPE_CHECKING

from jaxsurv._plots.curves import censoring, risk_groups, survival
from jaxsurv._plots.results import (
    auc_over_time,
    bootstrap,
    calibration,
    decision_curve,
    forest,
    roc,
)
from jaxsurv._report.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "auc_over_time",
    "bootstrap",
    "calibration",
    "censoring",
    "decision_curve",
    "forest",
    "report",
    "risk_groups",
    "roc",
    "survival",
]


def report(result: Report) -> "Figure":
    """The figure of `Report.plot`: a panel for each kind of result that the report has.

    ROC and calibration curves are by horizon for one model with up to five. Otherwise they are at
    the last horizon that has cases and controls, like the decision curve and the forest plots.
    """
    return result.plot()
