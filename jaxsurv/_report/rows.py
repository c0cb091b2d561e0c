"""The loop over a report's metrics, and the contrasts between its subgroups."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from jaxsurv._core.results import bounds_of
from jaxsurv._core.statistic import Distance, Separable
from jaxsurv._inference.bootstrap import Bootstrap, resampled
from jaxsurv._inference.estimand import Estimand
from jaxsurv._inference.intervals import Comparison, Estimate, is_lucky, t_test
from jaxsurv._report.findings import Contrast, Row, Time, listed, plain_time
from jaxsurv._report.items import Item
from jaxsurv._report.request import Request
from jaxsurv._study.linear import Linear
from jaxsurv._study.metric import About
from jaxsurv._study.units import Spread


class Used(NamedTuple):
    """How the rows of one metric were made, in the words of its statistic and its weighting."""

    label: About
    method: str
    weights: str
    note: str
    resampled: bool
    stratified: bool


class Cell(NamedTuple):
    """One model, or one pair of them, at one horizon."""

    number: int
    horizon: Time | None
    model: str
    base: str | None
    begun: Any


def _pairs(models: list[str], item: Item) -> list[tuple[str, str | None]]:
    """Each model alone, then against any reference, then against the first."""
    bases = [x for x in (item.reference, models[0]) if x is not None and item.paired]
    against = [(x, base) for k, base in enumerate(bases) for x in models if x not in bases[: k + 1]]
    return [*((x, None) for x in models), *against]


def _by_field(item: Item, found: Any) -> Iterator[tuple[About, Any]]:
    """The result, or those of its fields that are to be reported, each with its label."""
    if isinstance(found, Estimate | Comparison | Bootstrap | Linear):
        yield item.label, found
        return
    name, title, phrase, *_ = item.label
    for field, x in found._asdict().items():
        own = About(f"{name}.{field}", f"{title}, {field}", f"{phrase} ({field})")
        if x is not None and (label := own if item.fields is None else item.fields.get(field)):
            yield label, x


def _estimands(item: Item) -> Iterator[tuple[Time | None, Estimand]]:
    if not (models := item.predictions):
        return
    if not (item.horizon_name and item.by_horizon):
        yield None, item.estimand(models, item.request.horizons)
        return
    for k, horizon in enumerate(item.request.each_horizon):
        columns = {model: x[:, k] if np.ndim(x) == 2 else x for model, x in models.items()}
        yield plain_time(horizon), item.estimand(columns, horizon)


def _begun(request: Request, estimand: Estimand, model: str, base: str | None) -> Any:
    """What an interval needs, which the device may still be working on; or a finished bootstrap."""
    if not isinstance(estimand.first.statistic, Distance):
        return estimand.spread(model, base)
    key = jax.random.key(0) if request.key is None else request.key
    models = [model] if base is None else [base, model]
    return resampled(estimand, models, key, request.replicates, request.level)


def _rows(item: Item, estimand: Estimand, cells: list[Cell]) -> Iterator[tuple[int, About, Row]]:
    """Of some estimates, or of some differences, each with its cell's number."""
    request, found = item.request, [x.begun for x in cells]
    if isinstance(estimand.first.statistic, Distance):
        found = jax.tree.map(lambda *x: np.array(x), *found)
    else:
        found = estimand.intervals(found, request.level, paired=cells[0].base is not None)
    given = getattr(item.metric, "keywords", {}).get("thresholds", item.options.get("thresholds"))
    thresholds: list[Any] = [None] if given is None else [float(str(x)) for x in np.ravel(given)]
    for label, table in _by_field(item, found):
        if (size := table.value[0].size) != len(thresholds):
            raise ValueError(
                f"Metric {label.name!r} has {size} values, and a row holds one. Use `estimate`."
            )
        for k, (cell, threshold) in enumerate(itertools.product(cells, thresholds)):
            yield cell.number, label, listed(Row, (label.name, *cell[1:4]), table, k, threshold)


class Results:
    """What the metrics give.

    Attributes:
        kept: If there are to be contrasts, the estimates by metric, horizon and model. As a
            cluster may span subgroups, each comes with any clusters' influences.
    """

    def __init__(self, items: Iterable[Item], *, keep: bool) -> None:
        self.used: list[Used] = []
        self.kept: dict[tuple[str, Time | None, str], tuple[Spread, Array | None]] = {}
        started = []  # All the work is sent to the device before any is waited for.
        for item in items:
            cells: list[Cell] = []
            for horizon, estimand in _estimands(item):
                estimand.first.check_weights()
                for pair in _pairs(list(estimand.studies), item):
                    begun = _begun(item.request, estimand, *pair)
                    cells.append(Cell(len(cells), horizon, *pair, begun))
                if keep and not isinstance(estimand.first.statistic, Distance | Separable):
                    self._keep(item, horizon, estimand)
            started += [(item, estimand, cells)] if cells else []
        by_metric: dict[str, list[Row]] = {}
        for item, estimand, cells in started:
            statistic, weighting = estimand.first.statistic, estimand.first.weighting
            how = isinstance(statistic, Distance), estimand.gate.cohort.stratum is not None
            kinds = [x for x in cells if x.base is None], [x for x in cells if x.base is not None]
            found = (row for kind in kinds if kind for row in _rows(item, estimand, kind))
            for _, label, row in sorted(found, key=lambda x: x[0]):
                by_metric.setdefault(label.name, []).append(row)
                self.used.append(Used(label, statistic.method, weighting.method, item.note, *how))
        self.rows = [row for rows in by_metric.values() for row in rows]
        self.used = list(dict.fromkeys(self.used))

    def _keep(self, item: Item, horizon: Time | None, estimand: Estimand) -> None:
        for model in (x for x in estimand.studies if x != item.reference):
            for label, (spread, terms, _) in _by_field(item, estimand.linear[model]):
                if spread.value.size == 1:
                    terms = None if item.request.cluster is None else terms
                    self.kept[label.name, horizon, model] = spread, terms

    def contrasts(self, other: Self, names: tuple[str, str], level: Array) -> Iterator[Contrast]:
        """Each estimate of this subgroup, minus the same of another."""
        ranges = {row.metric: bounds_of(row).value_range for row in self.rows if row.versus is None}
        for key in (key for key in self.kept if key in other.kept):
            (own, terms), (base, base_terms) = jax.tree.map(
                np.asarray, (self.kept[key], other.kept[key])
            )
            se = np.hypot(own.se, base.se)
            if terms is not None and np.isfinite(se):
                se = np.linalg.norm(np.asarray(terms, float) - np.asarray(base_terms, float))
            events, step = np.minimum(own.events, base.events), np.maximum(own.step, base.step)
            clusters = None if terms is None else np.minimum(own.units, base.units)
            gap = Spread._make([own.value - base.value, se, events, step, clusters])
            result = t_test(gap, is_lucky(own.se, base.se), ranges[key[0]], level)
            yield listed(Contrast, (*key, *names), result)
