"""The loop over a report's metrics, and the contrasts between its subgroups."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsurv._core.kinds import Distance, Separable
from jaxsurv._core.results import bounds_of
from jaxsurv._core.statistic import Range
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


class Kept(NamedTuple):
    """One estimate, to be set against another subgroup's.

    Attributes:
        terms: Each cluster's influence, as a cluster may span subgroups; None without clusters.
    """

    spread: Spread
    limits: Range
    terms: Array | None


def _pairs(models: list[str], item: Item) -> Iterator[tuple[str, str | None]]:
    """Each model alone, then against any reference, then against the first."""
    yield from ((model, None) for model in models)
    bases = [x for x in (item.reference, models[0]) if x is not None and item.paired]
    for k, base in enumerate(bases):
        yield from ((model, base) for model in models if model not in bases[: k + 1])


def _by_field(found: Any, only: str | None) -> dict[str | None, Any]:
    is_one = hasattr(found, "se") or hasattr(found, "spread")
    fields = {only: found} if is_one else found._asdict()
    return {name: x for name, x in fields.items() if x is not None}


def _estimands(item: Item) -> Iterator[tuple[Time | None, Estimand]]:
    if not (models := item.predictions):
        return
    if not (item.horizon_name and item.by_horizon):
        yield None, item.estimand(models, item.request.horizons)
        return
    for k, horizon in enumerate(item.request.each_horizon):
        columns = {model: x[:, k] if np.ndim(x) == 2 else x for model, x in models.items()}
        yield plain_time(horizon), item.estimand(columns, horizon)


def _result(item: Item, estimand: Estimand, model: str, base: str | None) -> Any:
    request = item.request
    if isinstance(estimand.first.statistic, Distance):
        key = jax.random.key(0) if request.key is None else request.key
        models = [model] if base is None else [base, model]
        return resampled(estimand, models, key, request.replicates, request.level)
    if base is None:
        return estimand.studies[model].explained(estimand.estimate(model, request.level))
    return estimand.compare(model, base, request.level)


def _listed(item: Item, labels: tuple[Any, ...], result: Any) -> Iterator[Row]:
    thresholds = item.request.options(item.metric).get("thresholds")
    size = np.size(result.value)
    if size != (1 if thresholds is None else len(thresholds)):
        raise ValueError(
            f"Metric {labels[0]!r} has {size} values, and a row holds one. Use `estimate` for it."
        )
    for k, threshold in enumerate([None] if thresholds is None else thresholds):
        pick = operator.methodcaller("item", k)
        one = jax.tree.map(lambda x, pick=pick: pick(np.asarray(x)), result)
        yield listed(Row, labels, one, threshold and float(str(threshold)))


class Results:
    """What the metrics give.

    Attributes:
        kept: If there are to be contrasts, the estimates by metric, horizon and model.
    """

    def __init__(self, items: Iterable[Item], *, keep: bool) -> None:
        self.used: list[Used] = []
        self.kept: dict[tuple[str, Time | None, str], Kept] = {}
        self._by_metric: dict[str, list[Row]] = {}
        for item in items:
            for horizon, estimand in _estimands(item):
                self._add(item, horizon, estimand, keep)
        self.rows = [row for rows in self._by_metric.values() for row in rows]

    def _add(self, item: Item, horizon: Time | None, estimand: Estimand, keep: bool) -> None:
        statistic, weighting = estimand.first.statistic, estimand.first.weighting
        words = (
            statistic.method,
            getattr(weighting, "method", ""),
            item.note,
            isinstance(statistic, Distance),
        )
        keep &= not isinstance(statistic, Distance | Separable)
        for model, base in _pairs(list(estimand.studies), item):
            found = _by_field(_result(item, estimand, model, base), estimand.field)
            for field, result in found.items():
                if (label := item.label_of(field)) is None:
                    continue
                rows = _listed(item, (label.name, horizon, model, base), result)
                self._by_metric.setdefault(label.name, []).extend(rows)
                self.used.append(Used(label, *words, estimand.gate.cohort.stratum is not None))
                if keep and base is None and model != item.reference and not np.ndim(result.value):
                    spread, terms, _ = _by_field(estimand.linear[model], estimand.field)[field]
                    terms = None if item.request.cluster is None else terms
                    own = Kept(jax.device_get(spread), bounds_of(result).value_range, terms)
                    self.kept[label.name, horizon, model] = own

    def contrasts(
        self, other: "Results", names: tuple[str, str], level: Array
    ) -> Iterator[Contrast]:
        """Each estimate of this subgroup, minus the same of another."""
        for key, (own, limits, terms) in self.kept.items():
            if key not in other.kept:
                continue
            base, _, base_terms = other.kept[key]
            se = np.hypot(own.se, base.se)
            if terms is not None and np.isfinite(se):
                se = np.linalg.norm(np.asarray(terms, float) - np.asarray(base_terms, float))
            events, step = np.minimum(own.events, base.events), np.maximum(own.step, base.step)
            clusters = None if terms is None else np.minimum(own.units, base.units)
            gap = Spread._make([own.value - base.value, se, events, step, clusters])
            result = t_test(gap, is_lucky(own.se, base.se), limits, level)
            yield listed(Contrast, (*key, *names), result)
