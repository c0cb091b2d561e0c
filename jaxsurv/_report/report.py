"""What `evaluate` returns."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jaxsurv._inputs.times import show
from jaxsurv._report import figure, tables
from jaxsurv._report.findings import Findings, Row, Support

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


def _plain(value: object) -> int | float | str | None:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, int | float | str | None) else show(value)


class Report(Findings):
    """The results of `evaluate`. It prints as a table, and renders as one in a notebook.

    The ROC and calibration curves are computed when they are first read.

    Attributes:
        n: The number of rows that count.
        events: How many have the event being scored.
        censored_share: The share with no event of any cause.
        estimator: The methods, in words.
        rows: Every estimate and difference.
        support: Cases, controls and censoring weights.
        notes: What a reader should be warned of.
        roc: Curves by model, then by horizon.
        calibration: Curves by model, then by horizon.
        observed: The intervals of those curves' observed risks.
        censoring: The censoring curve G.
    """

    def __repr__(self) -> str:
        return tables.text(self)

    def _repr_html_(self) -> str:
        return tables.html(self)

    def to_dict(self) -> dict[str, Any]:
        """The numbers, ready for `json.dump`: NaN becomes None, and a duration a string."""
        names = "n", "events", "censored_share", "tau", "cause", "level", "estimator"
        bins = []
        for model, curves in self.calibration.items():
            for horizon, curve in curves.items():
                interval = self.observed[model][horizon]
                columns = {**curve._asdict(), "low": interval.low, "high": interval.high}
                lists = {name: list(map(_plain, x.tolist())) for name, x in columns.items()}
                bins.append({"model": model, "horizon": _plain(horizon), **lists})

        def records(rows: Sequence[Row | Support]) -> list[dict[str, Any]]:
            return [{name: _plain(x) for name, x in row._asdict().items()} for row in rows]

        return {
            **{name: _plain(getattr(self, name)) for name in names},
            "rows": records(self.rows),
            "support": records(self.support),
            "calibration": bins,
            "notes": list(self.notes),
        }

    def to_frame(self) -> "pandas.DataFrame":
        """`rows` as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.rows)

    def plot(self) -> "Figure":
        """One figure with a panel for each kind of result. It needs the `plot` extra."""
        return figure.report(self)
