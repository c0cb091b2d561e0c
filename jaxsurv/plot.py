"""Matplotlib figures of results that are already computed. They need the `plot` extra.

Each function takes one result, or a mapping from labels to results. It draws on `ax`, or on a new
figure, and returns the axes. Labels are shown as typed, never read as mathematics.
"""

from typing import TYPE_CHECKING

from jaxsurv._plots.results import auc_over_time, bootstrap, calibration, censoring, roc
from jaxsurv._report.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["auc_over_time", "bootstrap", "calibration", "censoring", "report", "roc"]


def report(result: Report) -> "Figure":
    """The figure of `Report.plot`: a panel for each kind of result that the report has.

    ROC and calibration curves are by horizon for one model, and at the last horizon for several.
    """
    return result.plot()
