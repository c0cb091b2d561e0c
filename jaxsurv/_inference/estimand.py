"""One metric of one or more models on the same rows, and all that inference finds of it."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from jaxsurv._core.statistic import UNBOUNDED, Distance, Limits, Range, Separable, ranges_in
from jaxsurv._engine.arrays import xp
from jaxsurv._inference.intervals import Comparison, Estimate, interval, is_lucky, t_test
from jaxsurv._inputs.checks import naming
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._study.called import read_call
from jaxsurv._study.linear import Linear, each_linear, gap, part_by_part
from jaxsurv._study.metric import about
from jaxsurv._study.study import Study
from jaxsurv._study.units import Spread, read_clusters

T = TypeVar("T")
Metric = Callable[..., Array]
MetricWithFields = Callable[..., tuple[Any, ...]]


def read_range(given: Range | None) -> Range:
    limits = np.asarray(UNBOUNDED if given is None else given, float)
    if limits.shape != (2,) or not limits[0] < limits[1]:
        raise ValueError(
            f"`value_range` must be a lower and a higher limit, such as (0, 1), not {given!r}."
        )
    return float(limits[0]), float(limits[1])


def _is_one(x: object) -> bool:
    """Whether it is about one field: a range, a `Spread`, or some of those for a comparison."""
    return type(x) in (tuple, Spread)


def each_field(function: Callable[..., Any], shared: Any, limits: Limits, *results: Any) -> Any:
    """`function(shared, *fields, limits=range)` for each field of some results."""

    def sharing(limits: Range, *results: Any) -> Any:
        of_field = functools.partial(function, shared, limits=limits)
        return jax.tree.map(of_field, *results, is_leaf=_is_one)

    return jax.tree.map(sharing, limits, *results, is_leaf=_is_one)


def _own(part: Linear) -> Spread:
    return part.spread


def _terms(part: Linear) -> Array:
    return part.terms


def _paired(part: Linear, base: Linear) -> tuple[Spread, Array, Array]:
    return gap(part, base), part.spread.se, base.spread.se


@functools.partial(jax.jit, static_argnames="limits")
def _estimate(level: Array, spread: Spread, *, limits: Range) -> Estimate:
    return interval(spread, limits, level)


@functools.partial(jax.jit, static_argnames="limits")
def _compare(level: Array, paired: tuple[Spread, Array, Array], *, limits: Range) -> Comparison:
    return t_test(paired[0], is_lucky(*paired[1:]), limits, level)


class Estimand:
    """Its methods take the models' names.

    Use it while `remembering`, so that the models share their outcomes and censoring weights.

    Args:
        models: The metric's first argument, by the name of each model.
        rest: Its other arguments, and `options` its keywords.
        field: The one field of its result that is wanted, or None for all.
        in_report: Whether it is one of many. It then shares their programs, and an error names
            the model.
    """

    def __init__(
        self,
        metric: Metric | MetricWithFields,
        models: Mapping[str, Any],
        rest: Sequence[Any],
        options: dict[str, Any],
        cluster: ArrayLike | None = None,
        value_range: Range | None = None,
        field: str | None = None,
        in_report: bool = False,
    ):
        known = about(metric)
        limits = known.limits if value_range is None else read_range(value_range)
        self.studies: dict[str, Study[Any]] = {}
        for name, given in models.items():
            with naming(name) if in_report else contextlib.nullcontext():
                if known.study:
                    self.studies[name] = known.study(given, *rest, **options)
                else:
                    self.studies[name] = Study(*read_call(metric, (given, *rest), options, limits))
        self.first, self.field, self.staged = next(iter(self.studies.values())), field, in_report
        self.gate, self.limits = self.first.gate, self.first.statistic.limits
        if known.study and value_range is not None and limits not in ranges_in(self.limits):
            raise ValueError("`value_range` is for a metric of your own. This one knows its range.")
        self.limits = getattr(self.limits, field or "", self.limits)
        size = min(study.size for study in self.studies.values())
        for study in self.studies.values():
            study.size = size  # One model may be traced, and another not.
        self.cluster, self.clusters = cluster, read_clusters(self.gate.base, cluster, size)

    @functools.cached_property
    def linear(self) -> dict[str, Any]:
        """Each model's `Linear`, or one for each field."""
        return {
            name: x.linear(self.clusters, self.field, staged=self.staged)
            for name, x in self.studies.items()
        }

    def _summary(self, summary: Callable[..., Any], *models: str) -> Any:
        if isinstance(self.first.statistic, Distance):
            raise ValueError(
                "This metric takes absolute values and quantiles, so its derivative in `weights` "
                "does not give its standard error. Use `bootstrap` or `bootstrap_compare`."
            )
        if not isinstance(self.first.statistic, Separable):
            return each_linear(summary, *map(self.linear.get, models))
        return part_by_part(summary, [self.studies[x].padded for x in models], self.clusters)

    def influence(self, model: str) -> Any:
        return self._summary(_terms, model)

    def estimate(self, model: str, level: Array) -> Any:
        return self.in_range(each_field(_estimate, level, self.limits, self.spread(model)))

    def compare(self, model: str, base: str, level: Array) -> Any:
        return each_field(_compare, level, self.limits, self.spread(model, base))

    def spread(self, model: str, base: str | None = None) -> Any:
        """What `estimate` of a model, or `compare` with a base, makes its interval from."""
        return self._summary(_own, model) if base is None else self._summary(_paired, model, base)

    def intervals(self, spreads: Sequence[Any], level: Array, *, paired: bool) -> Any:
        """Those intervals along a first axis. NumPy finds them all at once, with no compiling."""
        function: Any = _compare if paired else _estimate
        stacked = jax.tree.map(lambda *x: np.array(x), *spreads)
        found = each_field(function.__wrapped__, level, self.limits, stacked)
        return found if paired else self.in_range(found)

    def in_range(self, found: Any) -> Any:
        """One model's interval, cut at any lower limit that differs between its values."""
        statistic = self.first.statistic
        lowest = statistic.lowest() if isinstance(statistic, Separable) else None
        return found if lowest is None else found._replace(low=xp.maximum(found.low, lowest))

    def finish(self, result: T) -> T:
        """NaN unless every traced check has passed. A NaN with a known cause raises that."""
        for study in self.studies.values():
            result = study.gate.finish(study.explained(result))
        return result


def two_models(risk_a: Any, risk_b: Any, time: ArrayLike) -> dict[str, Any]:
    gate, models = Gate("time", time, None, None), {"risk_a": risk_a, "risk_b": risk_b}
    for name, given in models.items():
        gate.check_index(name, given)
    return models
