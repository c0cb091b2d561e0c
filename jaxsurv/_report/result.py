"""What `evaluate` returns."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxsurv._censoring.curves import Curve
from jaxsurv._inference.influence import Estimate
from jaxsurv._metrics.calibration import Calibration
from jaxsurv._metrics.roc import Roc
from jaxsurv._report import tables

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


class Row(NamedTuple):
    """One estimate; or with `versus`, the paired difference `model - versus` and its p-value."""

    metric: str
    horizon: Any
    model: str
    versus: str | None
    value: float
    se: float
    low: float
    high: float
    p_value: float | None


class Support(NamedTuple):
    """The rows behind Uno's C (`horizon` is None) or behind one horizon, and their weights.

    Attributes:
        cases: For Uno's C, the events before `tau`.
        largest_weight: For Uno's C it is squared, as in the index.
        largest_share: The largest weight's share of the total.
        effective_n: The number of equal weights that would be as precise.
    """

    horizon: Any
    cases: int
    controls: int | None
    largest_weight: float
    largest_share: float
    effective_n: float


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, int | float | str | None) else str(value)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The results of `evaluate`. It prints as a table, and renders as one in a notebook.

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

    n: int
    events: int
    censored_share: float
    tau: Any
    cause: int | None
    level: float
    estimator: str
    rows: list[Row]
    support: list[Support]
    notes: list[str]
    roc: dict[str, dict[Any, Roc]]
    calibration: dict[str, dict[Any, Calibration]]
    observed: dict[str, dict[Any, Estimate]]
    censoring: Curve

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

        def records(rows: list[Any]) -> list[dict[str, Any]]:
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
        from jaxsurv import plot

        return plot.report(self)
