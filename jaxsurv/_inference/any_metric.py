"""Any metric on given data, as plans that inference can run under other case weights."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.kinds import Separable
from jaxsurv._core.node import per_row, static
from jaxsurv._core.statistic import UNBOUNDED, Basis, Limits, Range, Statistic, Weighted
from jaxsurv._curves.predicted import Predictions
from jaxsurv._engine.arrays import float_type
from jaxsurv._engine.batches import moves
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import permuted, place, ranking
from jaxsurv._inference.intervals import FEW
from jaxsurv._inputs.gate import Gate
from jaxsurv._study.metric import about
from jaxsurv._study.study import Study

T = TypeVar("T")
Metric = Callable[..., Array]
MetricWithFields = Callable[..., tuple[Any, ...]]


_FLAT = (
    "The metric's derivative in `weights` is zero, as a median's is, so its standard error "
    "cannot be found that way. Use `bootstrap`."
)


def by_field(result: Any, entries: T) -> Any:
    """`result`, with each of its arrays replaced by that array's share of `entries`.

    Args:
        result: An array or a named tuple of them. Only their shapes are read.
        entries: Arrays whose first axis runs over all the values in `result`.
    """
    fields, structure = jax.tree.flatten(result)
    ends = np.cumsum([math.prod(x.shape) for x in fields])

    def share(shape: tuple[int, ...], end: int) -> T:
        own = slice(end - math.prod(shape), end)
        return jax.tree.map(lambda x: x[own].reshape(shape + x.shape[1:]), entries)

    shares = [share(x.shape, end) for x, end in zip(fields, ends, strict=True)]
    return jax.tree.unflatten(structure, shares)


def _is_range(x: object) -> bool:
    return type(x) is tuple


def _each_range(limits: Range) -> list[Range]:
    """A metric's one range, or those of its fields."""
    return jax.tree.leaves(limits, is_leaf=_is_range)


def map_fields(
    function: Callable[..., Any], limits: Range, *results: Any, kind: type | None = None
) -> Any:
    """`function(range, *fields)` for each field of some results. A `kind` counts as one field."""

    def sharing(limits: Range, *results: Any) -> Any:
        of_field = functools.partial(function, limits)
        return jax.tree.map(of_field, *results, is_leaf=lambda x: type(x) is kind)

    return jax.tree.map(sharing, limits, *results, is_leaf=_is_range)


def as_result(value: Any) -> Any:
    """What a user's metric returned, as one array or a named tuple of them."""
    return jax.tree.map(jnp.asarray, value) if hasattr(value, "_fields") else jnp.asarray(value)


class UsersMetric(Statistic[Array]):
    """Any function of the case weights.

    All the events count towards each of its values, unless it shows that it rests on a few.

    Attributes:
        by_time: The rows from the earliest to the latest.
    """

    compiled = True
    of_weights: Callable[[Array], Array] | None = static()
    events: Array = per_row()
    value_range: Range = static()
    by_time: Array | None = None
    effort = 2

    @property
    def limits(self) -> Limits:
        return self.value_range

    def compute(self, cohort: Weighted) -> Array:
        assert self.of_weights is not None
        return self.of_weights(cohort.counts)

    def events_needed(self, cohort: Weighted) -> Array:
        """For each value, the number of early events without which it is NaN; infinite if many."""
        assert self.by_time is not None
        counted = permuted(self.events & (cohort.weights > 0), self.by_time).astype(jnp.int32)
        number = place(counted * sum_before(counted, inclusive=True), self.by_time)

        def undefined(count: Array) -> Array:
            kept = jnp.where((number > 0) & (number <= count), 0, cohort.weights)
            found = jax.tree.leaves(self.compute(cohort.replace(weights=kept)))
            return jnp.concatenate([jnp.isnan(x).reshape(-1) for x in found])

        lost = jax.vmap(undefined)(jnp.arange(1, FEW, dtype=jnp.int32))
        return jnp.where(lost.any(0), lost.argmax(0) + 1.0, jnp.inf).astype(cohort.weights.dtype)

    def basis(self, cohort: Weighted, entry: Array) -> Basis:
        ranges = _each_range(self.limits)
        span = max((high - low for low, high in ranges if high - low < math.inf), default=math.nan)
        return Basis(jnp.where(self.events, cohort.weights, 0), cohort.weights, span)


def check_uses_weights(
    function: Callable[[Array], object], n: int, name: str = "The metric"
) -> None:
    try:  # JAX refuses to leave the result unmapped if it depends on the weights.
        jax.eval_shape(
            jax.vmap(function, out_axes=None), jax.ShapeDtypeStruct((1, n), float_type())
        )
    except ValueError:
        return
    raise ValueError(
        f"{name} does not use its `weights`, so every resample would give the same result. "
        "Weigh each row by them."
    )


def checking_derivative(
    function: Callable[[Array], tuple[Array, T]],
) -> Callable[[Array], tuple[Array, T]]:
    """`function`, for `jax.vjp` with `has_aux`. It raises if no derivative can reach its value."""

    def checked(weights: Array) -> tuple[Array, T]:
        reached = []
        marked = jax.custom_jvp(lambda x: x)

        @functools.partial(marked.defjvp, symbolic_zeros=True)
        def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
            reached.append(moves(tangents[0]))
            return primals[0], tangents[0]

        value, rest = function(weights)
        value = jax.tree.map(marked, value)
        if sum(reached) < len(jax.tree.leaves(value)):
            raise ValueError(_FLAT)
        return value, rest

    return checked


def read_range(given: Range | None) -> Range:
    limits = np.asarray(UNBOUNDED if given is None else given, float)
    if limits.shape != (2,) or not limits[0] < limits[1]:
        raise ValueError(
            f"`value_range` must be a lower and a higher limit, such as (0, 1), not {given!r}."
        )
    return float(limits[0]), float(limits[1])


def read_rows(
    metric: Metric | MetricWithFields, time: Any, options: dict[str, Any]
) -> tuple[Gate, dict[str, Any]]:
    """The rows of a metric that is simply called, and its keywords other than `weights`."""
    if not callable(metric):
        raise ValueError("`metric` must be a function, such as `harrell_c`.")
    options = {**getattr(metric, "keywords", {}), **options}
    gate = Gate("time", time, options.pop("weights", None), options.get("where"))
    gate.check_index("time", time)
    return gate, options


def _users_plan(
    metric: Metric | MetricWithFields, args: Sequence[Any], options: dict[str, Any], limits: Range
) -> Study[Array]:
    gate, options = read_rows(metric, args[1], options)

    def of_weights(weights: Array) -> Array:
        return as_result(metric(*args, weights=weights, **options))

    check_uses_weights(of_weights, gate.n)
    events, time = gate.column("event", args[2]) != 0, gate.column("time", args[1], "time")
    return Study(gate, UsersMetric(of_weights, events, limits, ranking(time).order))


class Estimand:
    """One metric of one model; or of two, for the second's value minus the first's.

    Attributes:
        plans: One for each model.
        is_ours: Whether the metric is the library's. Its input is then checked and sorted once, and
            its compiled code is shared. Any other function is simply called.
        size: The number of rows to pad the plans to.
        statistic: The first model's, which tells what kind of metric it is.
        limits: The range of the metric.
    """

    def __init__(
        self,
        metric: Metric | MetricWithFields,
        risks: Sequence[Predictions | None],
        rest: Sequence[Any],
        options: dict[str, Any],
        value_range: Range | None = None,
    ):
        planner = about(metric).study
        limits = about(metric).limits if value_range is None else read_range(value_range)
        self.is_ours = planner is not None
        self.plans = [
            planner(risk, *rest, **options)
            if planner
            else _users_plan(metric, (risk, *rest), options, limits)
            for risk in risks
        ]
        self.statistic = self.plans[0].task.statistic
        self.limits = self.statistic.limits
        if planner and value_range is not None and limits not in _each_range(self.limits):
            raise ValueError("`value_range` is for a metric of your own. This one knows its range.")
        self.gate = self.plans[0].gate
        self.size = min(plan.shared_size() for plan in self.plans) if planner else self.gate.n
        for name, risk in zip(("risk_a", "risk_b"), risks if len(risks) > 1 else (), strict=False):
            self.gate.check_index(name, risk)

    def in_range(self, found: Any) -> Any:
        """One model's interval, cut at any lower limit that differs between its values."""
        lowest = self.statistic.lowest() if isinstance(self.statistic, Separable) else None
        return found if lowest is None else found._replace(low=jnp.maximum(found.low, lowest))

    def finish(self, result: T) -> T:
        """NaN unless every traced check has passed."""
        for plan in self.plans:
            result = plan.gate.finish(plan.explained(result))
        return result
