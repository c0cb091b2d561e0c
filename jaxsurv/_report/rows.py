"""The loop over a report's metrics, and the contrasts between its subgroups."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from jaxsurv._core.results import bounds_of
from jaxsurv._core.statistic import Distance, Separable
from jaxsurv._inference.bootstrap import resampled
from jaxsurv._inference.estimand import Estimand
from jaxsurv._inference.intervals import is_lucky, t_test
from jaxsurv._report.findings import Contrast, Row, Time, listed, plain_time
from jaxsurv._report.items import Item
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


def _pairs(models: list[str], item: Item) -> list[tuple[str, ...]]:
    """Each model against any reference, and then against the first."""
    bases = [x for x in (item.reference, models[0]) if x is not None and item.paired]
    return [(x, base) for k, base in enumerate(bases) for x in models if x not in bases[: k + 1]]


def _by_field(item: Item, found: Any) -> Iterator[tuple[About, Any]]:
    """The result, or those of its fields that are to be reported, each with its label."""
    if hasattr(found, "se") or hasattr(found, "spread"):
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


def _table(item: Item, estimand: Estimand, pairs: list[tuple[str, ...]]) -> Any:
    """The results of some models, or of some pairs of them, along a first axis."""
    request = item.request
    if not isinstance(estimand.first.statistic, Distance):
        return estimand.finish(estimand.tabulate(pairs, request.level))
    key = jax.random.key(0) if request.key is None else request.key
    found = [resampled(estimand, x[::-1], key, request.replicates, request.level) for x in pairs]
    return jax.tree.map(lambda *x: np.stack(x), *found)


def _rows(item: Item, label: tuple[str, Time | None], pairs: Any, table: Any) -> Iterator[Row]:
    given = item.request.thresholds if "thresholds" in item.parameters else None
    thresholds: list[Any] = [None] if given is None else [float(str(x)) for x in given]
    if (size := table.value[0].size) != len(thresholds):
        raise ValueError(
            f"Metric {label[0]!r} has {size} values, and a row holds one. Use `estimate` for it."
        )
    for k, (pair, threshold) in enumerate(itertools.product(pairs, thresholds)):
        yield listed(Row, (*label, *(*pair, None)[:2]), table, k, threshold)


class Results:
    """What the metrics give.

    Attributes:
        kept: If there are to be contrasts, the estimates by metric, horizon and model. As a
            cluster may span subgroups, each comes with any clusters' influences.
    """

    def __init__(self, items: Iterable[Item], *, keep: bool) -> None:
        self.used: list[Used] = []
        self.kept: dict[tuple[str, Time | None, str], tuple[Spread, Array | None]] = {}
        self._by_metric: dict[str, list[Row]] = {}
        waiting: list[tuple[Item, Time | None, Estimand]] = []
        for item in items:
            for horizon, estimand in _estimands(item):
                if not isinstance(estimand.first.statistic, Distance | Separable):
                    estimand.linear  # noqa: B018  The device works on it while the last is listed.
                    if keep:
                        self._keep(item, horizon, estimand)
                self._add(waiting)
                waiting = [(item, horizon, estimand)]
        self._add(waiting)
        self.rows = [row for rows in self._by_metric.values() for row in rows]

    def _add(self, waiting: list[tuple[Item, Time | None, Estimand]]) -> None:
        for item, horizon, estimand in waiting:
            study, models = estimand.first, list(estimand.studies)
            words = study.statistic.method, study.weighting.method, item.note
            how = isinstance(study.statistic, Distance), study.gate.cohort.stratum is not None
            alone: list[tuple[str, ...]] = [(x,) for x in models]
            for pairs in (x for x in (alone, _pairs(models, item)) if x):
                for label, table in _by_field(item, _table(item, estimand, pairs)):
                    rows = _rows(item, (label.name, horizon), pairs, table)
                    self._by_metric.setdefault(label.name, []).extend(rows)
                    self.used.append(Used(label, *words, *how))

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
            (own, terms), (base, base_terms) = jax.device_get((self.kept[key], other.kept[key]))
            se = np.hypot(own.se, base.se)
            if terms is not None and np.isfinite(se):
                se = np.linalg.norm(np.asarray(terms, float) - np.asarray(base_terms, float))
            events, step = np.minimum(own.events, base.events), np.maximum(own.step, base.step)
            clusters = None if terms is None else np.minimum(own.units, base.units)
            gap = Spread._make([own.value - base.value, se, events, step, clusters])
            result = t_test(gap, is_lucky(own.se, base.se), ranges[key[0]], level)
            yield listed(Contrast, (*key, *names), result)
