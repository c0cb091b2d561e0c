"""What `evaluate` returns."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from jaxsurv._inputs.checks import one_of
from jaxsurv._inputs.times import show
from jaxsurv._plots.results import smooth_points
from jaxsurv._report import page, tables
from jaxsurv._report.findings import Check, Contrast, Findings, Row, Support
from jaxsurv._report.formats import Document, Presented
from jaxsurv._report.panels import whole_figure

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

_SCALARS = "n start_stop_rows events censored_share tau cause level time_unit estimator"
_LISTS: dict[str, Any] = {"rows": Row, "contrasts": Contrast, "checks": Check, "support": Support}


def _plain(value: object) -> int | float | str | None:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, int | float | str | None) else show(value)


def _as_dict(report: Findings) -> dict[str, Any]:
    def curve(model: str, horizon: object, **columns: Any) -> dict[str, Any]:
        lists = {name: list(map(_plain, x.tolist())) for name, x in columns.items()}
        return {"model": model, "horizon": _plain(horizon), **lists}

    def records(rows: Sequence[Any]) -> list[dict[str, Any]]:
        return [{name: _plain(x) for name, x in row._asdict().items()} for row in rows]

    bins, smooth = [], []
    for model, curves in report.calibration.items():
        for horizon, found in curves.items():
            _, _, low, high = report.observed[model][horizon]
            bins.append(curve(model, horizon, **found._asdict(), low=low, high=high))
    for model, fits in report.smooth.items():
        for horizon, fit in fits.items():
            predicted, observed = smooth_points(fit)
            smooth.append(curve(model, horizon, predicted=predicted, observed=observed))
    return {
        **{name: _plain(getattr(report, name)) for name in _SCALARS.split()},
        "models": list(report.models),
        **{name: records(getattr(report, name)) for name in _LISTS},
        "calibration": bins,
        "smooth": smooth,
        "notes": list(report.notes),
        "groups": {name: _as_dict(group) for name, group in report.groups.items()},
    }


class Report(Presented, Findings):
    """The results of `evaluate`. It prints as tables, and renders as them in a notebook.

    The ROC, calibration, smooth and groups' censoring curves are computed when first read.

    Attributes:
        n: The number of subjects that count. Each row is one, unless the rows are start-stop.
        start_stop_rows: Their number if they are, which takes `entry` and `cluster`; else None.
        events: How many have the event being scored.
        censored_share: The share with no event of any cause.
        models: The models' names. `rows` may also hold a null model, and "Treat all".
        estimator: The methods, in words.
        rows: Every estimate and difference.
        titles: Each metric's title, by its name in `rows`.
        groups: With `by`, each group's own report.
        contrasts: The differences between those groups.
        checks: Tests of D-calibration, and of whether censoring and entry are independent.
        support: Cases, controls and censoring weights.
        notes: What a reader should be warned of.
        roc: Curves by model, then by horizon.
        calibration: Binned curves by model, then by horizon.
        observed: The intervals of those curves' observed risks.
        smooth: With `full`, smooth calibration curves by model, then by horizon.
        risks: The predicted probabilities of the rows that count, by model, then by horizon.
        censoring: The censoring curve G that all rows shared, or None if there was none.
        censoring_curves: Each G that was used, by a label: that one, or those of the 50 largest
            groups, or a Cox model's at some centiles of its score.
    """

    def _document(self) -> Document:
        return tables.document(self)

    def to_dict(self) -> dict[str, Any]:
        """The numbers, ready for `json.dump`: NaN becomes None, and a duration a string."""
        return _as_dict(self)

    def to_frame(
        self, table: Literal["rows", "groups", "contrasts", "checks", "support"] = "rows"
    ) -> "pandas.DataFrame":
        """One of the lists as a pandas DataFrame. "groups" has every group's `rows`."""
        import pandas

        one_of("table", table, "groups", *_LISTS)
        if table == "groups":
            rows = [(name, *row) for name, group in self.groups.items() for row in group.rows]
            return pandas.DataFrame(rows, columns=["group", *Row._fields])
        return pandas.DataFrame(getattr(self, table), columns=_LISTS[table]._fields)

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, title: str = "Validation report"
    ) -> str:
        """A web page with the notes, figures, tables and methods, also written to any `path`.

        It needs no other file, no network and no script. Its figures need the `plot` extra.
        """
        written = page.whole_page(self, title)
        if path is not None:
            Path(path).write_text(written, encoding="utf-8")
        return written

    def plot(self) -> "Figure":
        """One figure with a panel for each kind of result. It needs the `plot` extra."""
        return whole_figure(self)
