"""A metric that gives no `Study` of its own, and so is simply called with each set of weights."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core.node import per_row, static
from jaxsurv._core.statistic import Basis, Limits, Statistic, Weighted, ranges_in
from jaxsurv._engine.arrays import float_type
from jaxsurv._engine.batches import moves
from jaxsurv._engine.memory import remembering
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import permuted, place, ranking
from jaxsurv._inputs.gate import Gate
from jaxsurv._study.units import FEW


def as_result(value: Any) -> Any:
    """What a function returned, as one array or a named tuple of them."""
    return jax.tree.map(jnp.asarray, value) if hasattr(value, "_fields") else jnp.asarray(value)


def _with_derivative(value: Any) -> Any:
    """`value`, under `jax.vjp`. It raises if no derivative reaches one of its arrays."""
    reached, marked = [], jax.custom_jvp(lambda x: x)

    @functools.partial(marked.defjvp, symbolic_zeros=True)
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        reached.append(moves(tangents[0]))
        return primals[0], tangents[0]

    value = jax.tree.map(marked, value)
    if sum(reached) < len(jax.tree.leaves(value)):
        raise ValueError(
            "The metric's derivative in `weights` is zero, as a median's is, so its standard error "
            "cannot be found that way. Use `bootstrap`."
        )
    return value


class Called(Statistic[Any]):
    """Any function of the case weights. It holds its own data, so its code cannot be shared.

    All the events count towards each of its values, unless it shows that it rests on a few.

    Attributes:
        by_time: The rows from the earliest to the latest.
        differentiated: Whether its derivative is being taken, which must then not be zero.
    """

    compiled, effort = True, 2
    of_weights: Callable[[Array], Any] = static()
    events: Array = per_row()
    value_range: Limits = static()
    by_time: Array | None = None
    differentiated: bool = static(False)

    @property
    def limits(self) -> Limits:
        return self.value_range

    def compute(self, cohort: Weighted) -> Any:
        value = self.of_weights(cohort.counts)
        return _with_derivative(value) if self.differentiated else value

    def events_needed(self, cohort: Weighted) -> Any:
        """For each value, the number of early events without which it is NaN; infinite if many."""
        assert self.by_time is not None
        counted = permuted(self.events & (cohort.weights > 0), self.by_time).astype(jnp.int32)
        number = place(counted * sum_before(counted, inclusive=True), self.by_time)

        def undefined(count: Array) -> Any:
            kept = jnp.where((number > 0) & (number <= count), 0, cohort.counts)
            return jax.tree.map(jnp.isnan, self.of_weights(kept))

        def first(lost: Array) -> Array:
            return jnp.where(lost.any(0), lost.argmax(0) + 1.0, jnp.inf).astype(float_type())

        return jax.tree.map(first, jax.vmap(undefined)(jnp.arange(1, FEW, dtype=jnp.int32)))

    def basis(self, cohort: Weighted, index: Array) -> Basis:
        widths = (high - low for low, high in ranges_in(self.limits))
        span = max((x for x in widths if x < math.inf), default=math.nan)
        return Basis(jnp.where(self.events, cohort.weights, 0), cohort.weights, span)


def check_uses_weights(
    function: Callable[[Array], object], n: int, name: str = "The metric"
) -> None:
    try:  # JAX refuses to leave the result unmapped if it depends on the weights.
        weights = jax.ShapeDtypeStruct((1, n), float_type())
        jax.eval_shape(jax.vmap(function, out_axes=None), weights)
    except ValueError:
        return
    raise ValueError(
        f"{name} does not use its `weights`, so every resample would give the same result. "
        "Weigh each row by them."
    )


def read_rows(metric: object, time: Any, options: dict[str, Any]) -> tuple[Gate, dict[str, Any]]:
    """The rows of such a metric, and its keywords other than `weights`."""
    if not callable(metric):
        raise ValueError("`metric` must be a function, such as `harrell_c`.")
    options = {**getattr(metric, "keywords", {}), **options}
    return Gate("time", time, options.pop("weights", None), options.get("where")), options


def read_call(
    metric: Callable[..., Any], args: Sequence[Any], options: dict[str, Any], limits: Limits
) -> tuple[Gate, Called]:
    gate, options = read_rows(metric, args[1], options)

    def of_weights(weights: Array) -> Any:
        with remembering(False):
            return as_result(metric(*args, weights=weights, **options))

    check_uses_weights(of_weights, gate.n)
    events, time = gate.column("event", args[2]) != 0, gate.column("time", args[1], "time")
    return gate, Called(of_weights, events, limits, ranking(time).order)
