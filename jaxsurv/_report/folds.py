"""One table from the reports of several folds or seeds."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from jaxsurv._inputs.times import show
from jaxsurv._report import tables
from jaxsurv._report.document import Document, Table
from jaxsurv._report.findings import Findings, Row, Time
from jaxsurv._report.formats import Presented

if TYPE_CHECKING:
    import pandas

Key: TypeAlias = tuple[str, Time | None, str, str | None, float | None]
_METHODS = (
    "Each cell is the mean over the runs, with their standard deviation in brackets. Folds share "
    "training rows and seeds share test rows, so the runs are not independent: the deviation "
    "describes their spread, and gives no standard error or test."
)


class FoldRow(NamedTuple):
    """One `Row` of the reports, over the `runs` in which it has a value."""

    metric: str
    horizon: Time | None
    model: str
    versus: str | None
    threshold: float | None
    mean: float
    sd: float
    runs: int


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FoldTable(Presented):
    """The result of `fold_table`. It prints with a row for each metric and a column for each model.

    Attributes:
        rows: The mean and standard deviation of each estimate. It also has those of the paired
            differences, which are not printed.
        runs: The number of reports.
        miscalibrated: For each model with curves, in how many runs D-calibration has p < 0.05.
        notes: What a reader should be warned of.
    """

    rows: list[FoldRow]
    runs: int
    miscalibrated: dict[str, int]
    notes: list[str]
    _heading: str
    _titles: list[str]  # Of the rows that are shown.

    def _document(self) -> Document:
        rows = tables.shown([row for row in self.rows if row.versus is None])
        found: dict[str, dict[str, str]] = {}
        for row, title in zip(rows, self._titles, strict=True):
            mean, sd = tables.rounded(row.mean, [row.sd], row.sd)
            cell = f"{mean} ({sd})" if row.runs else "n/a"
            cell += f" in {row.runs} of {self.runs}" * (0 < row.runs < self.runs)
            found.setdefault(title, {})[row.model] = cell
        if self.miscalibrated:
            counts = {model: f"{k} of {self.runs}" for model, k in self.miscalibrated.items()}
            found["D-calibration has p < 0.05"] = counts
        models = list(dict.fromkeys([*(row.model for row in rows), *self.miscalibrated]))
        cells = [[name, *(x.get(model, "") for model in models)] for name, x in found.items()]
        table = Table("Mean and standard deviation", [["Metric", *models], *cells], 1)
        return Document(self._heading, [table], _METHODS, self.notes + tables.left_out(self.rows))

    def to_frame(self) -> "pandas.DataFrame":
        """`rows` as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.rows, columns=FoldRow._fields)


def _values(runs: list[Findings], metrics: Sequence[str]) -> dict[Key, list[float]]:
    """Each row's value in every run."""
    found: dict[Key, list[Row]] = {}
    for metric in metrics:
        for row in (row for run in runs for row in run.rows if row.metric == metric):
            found.setdefault((*row[:4], row.threshold), []).append(row)
    for rows in found.values():
        if len(rows) != len(runs):
            among = tables.thresholds(row for run in runs for row in run.rows)
            what = f"{tables.row_title(rows[0], runs[0], among)} for {rows[0].model!r}"
            raise ValueError(
                f"{what} is in the {len(runs)} reports {len(rows)} times. They need the same "
                "horizons and thresholds, and the same models in the same order."
            )
    return {key: [row.value for row in rows] for key, rows in found.items()}


def _summary(key: Key, values: list[float]) -> FoldRow:
    known = list(filter(math.isfinite, values))
    mean = statistics.fmean(known) if known else math.nan
    return FoldRow(*key, mean, statistics.stdev(known) if known[1:] else math.nan, len(known))


def _span(counts: list[int]) -> str:
    return f"{min(counts):,}" + f" to {max(counts):,}" * (min(counts) < max(counts))


def _notes(runs: list[Findings]) -> list[str]:
    taus = list(dict.fromkeys("none" if run.tau is None else show(run.tau) for run in runs))
    notes = [f"`tau` differs between the runs: {', '.join(taus)}."] * (len(taus) > 1)
    for note in dict.fromkeys(note for run in runs for note in run.notes):
        notes.append(f"In {sum(note in run.notes for run in runs)} of {len(runs)} runs: {note}")
    return notes


def fold_table(
    reports: Iterable[Findings] | Mapping[Any, Findings], *, metrics: Sequence[str] | None = None
) -> FoldTable:
    """Each metric's mean and standard deviation over the reports of several folds or seeds.

    Every report counts equally. The runs are not independent, so there is no interval or test.

    Args:
        reports: Results of `evaluate`, with the same models and horizons.
        metrics: Names from `Report.rows`, in the order to show them. The default is all of them.

    Examples:
        >>> from jaxsurv import evaluate
        >>> outcome = [1, 2, 3, 4], [1, 1, 1, 0]
        >>> table = fold_table([evaluate(x, *outcome) for x in ([4, 2, 3, 1], [4, 3, 2, 1])])
        >>> print(table.rows[0].metric, f"{table.rows[0].mean:.3f} {table.rows[0].sd:.3f}")
        harrell_c 0.917 0.118
    """
    given = reports.values() if isinstance(reports, Mapping) else reports
    runs = list(given) if isinstance(given, Iterable) else []
    if not runs or not all(isinstance(run, Findings) for run in runs):
        raise ValueError("`reports` must be a list of results of `evaluate`.")
    if len({(run.cause, run.time_unit) for run in runs}) > 1:
        raise ValueError("The reports differ in their `cause` or their `time_unit`.")
    tests = [x for run in runs for x in run.checks if x.name == "d_calibration"]
    known = list(dict.fromkeys([row.metric for run in runs for row in run.rows]))
    known += ["d_calibration"] * bool(tests)
    chosen = known if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    if not chosen or not set(chosen) <= set(known):
        raise ValueError(f"`metrics` must be among {known}, not {metrics!r}.")
    rows = [_summary(*item) for item in _values(runs, list(dict.fromkeys(chosen))).items()]
    rejected = {
        x.of: sum(y.p_value < 0.05 for y in tests if y.of == x.of)
        for x in tests
        if "d_calibration" in chosen
    }
    heading = (
        f"{len(runs)} run{'s' * (len(runs) > 1)}; n = {_span([x.n for x in runs])}; "
        f"{_span([x.events for x in runs])} events"
    )
    shown = tables.shown([row for row in rows if row.versus is None])
    titles = [tables.row_title(row, runs[0], tables.thresholds(shown)) for row in shown]
    return FoldTable(rows, len(runs), rejected, _notes(runs), heading, titles)
