"""Derivative rules that cost one more pass over the rows and store nothing per pair or level.

The rules are plain JAX code, linear in the tangents, so they serve forward mode, reverse mode and
higher derivatives alike.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine.arrays import on_host, varying_alike, xp
from jaxsurv._engine.batches import map_items, moves, restricted, side_by_side, within_memory
from jaxsurv._engine.blocks import Block, Sums
from jaxsurv._engine.dense import add, column_sums
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.sort import permuted
from jaxsurv._engine.tuning import either, tuning

S = TypeVar("S")
T = TypeVar("T")
RowSums = Callable[[Any, Block, Any, bool], Sums]


def _in_order(rows: Any, order: Array | None) -> Any:
    return rows if order is None else jax.tree.map(lambda x: permuted(x, order), rows)


def _weights_apart(
    function: Callable[..., Any],
    layout: Any,
    order: Array | None,
    rows: Block,
    kernel: Kernel | None,
) -> Any:
    """`function((layout, order, rows, kernel), a, b)`, in bounded memory under `vmap`."""
    n = len(rows.a)
    if layout is None:  # All pairs are visited. Some devices store a share of them.
        held, by_weights = max(n, n * n // 4), n
    else:
        held = by_weights = n * (1 if kernel is None else len(kernel.terms().rate))
    fixed = layout, order, rows._replace(a=None, b=None), kernel
    return within_memory(function, held, by_weights, by_weights)(fixed, rows.a, rows.b)


def pair_sum(
    sums: RowSums, layout: Any, order: Array | None, rows: Block, kernel: Kernel | None
) -> Array:
    """The sum of a_i b_j credit(i, j), from `sums(layout, rows in order, kernel, both)`.

    Without a kernel, `sums` must accept weights with a trailing axis of replicates.
    """
    function = _pair_value if on_host(rows.a, rows.b) else _pair_sum
    return function(sums, layout, order, rows, kernel)


def _pair_value(
    sums: RowSums, layout: Any, order: Array | None, rows: Block, kernel: Kernel | None
) -> Array:
    rows = _in_order(rows, order)
    return (rows.a * sums(layout, rows, kernel, False).leading).sum(0)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _pair_sum(
    sums: RowSums, layout: Any, order: Array | None, rows: Block, kernel: Kernel | None
) -> Array:
    def value(fixed: Any, a: Array, b: Array) -> Array:
        layout, order, rows, kernel = fixed
        return _pair_value(sums, layout, order, rows._replace(a=a, b=b), kernel)

    function = value if kernel is not None else _replicates_last(value)
    return _weights_apart(function, layout, order, rows, kernel)


def _replicates_last(value: Callable[[Any, Array, Array], Array]) -> Callable[..., Array]:
    """Under a `vmap` over weights alone, moves whole rows of replicates and multiplies matrices."""
    function = jax.custom_batching.custom_vmap(value)

    @function.def_vmap
    def rule(size: int, batched: Any, fixed: Any, a: Array, b: Array) -> tuple[Array, bool]:
        shared = batched[1] and batched[2] and not any(jax.tree.leaves(batched[0]))
        if shared and size >= tuning().product_lanes:
            return value(fixed, a.T, b.T), True
        of, items = restricted(value, (fixed, a, b), jax.tree.leaves(batched))
        return jax.vmap(of)(items), True

    return function


@functools.partial(_pair_sum.defjvp, symbolic_zeros=True)
def _pair_sum_jvp(sums: RowSums, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (layout, order, rows, kernel), (_, _, d_rows, d_kernel) = primals, tangents
    rows = _in_order(rows, order)
    d_rows = _in_order(jax.tree.map(lambda dx: dx if moves(dx) else None, d_rows), order)

    def both_ways(fixed: Any, a: Array, b: Array) -> Sums:
        layout, _, rows, kernel = fixed
        return sums(layout, rows._replace(a=a, b=b), kernel, True)

    found = _weights_apart(both_ways, layout, None, rows, kernel)
    value = (rows.a * found.leading).sum()
    pieces = [(found.leading, d_rows.a), (found.trailing, d_rows.b)]
    if kernel is not None:
        # The slopes sum to zero, so any origin will do; the steepest row's cancels least.
        origin = rows.score[jnp.argmax(jnp.abs(found.slope))]
        pieces.append((found.slope * kernel.scale, d_rows.score))
        pieces.append(((found.slope * (rows.score - origin)).sum(), d_kernel.scale))
    return value, sum(((x * dx).sum() for x, dx in pieces if moves(dx)), jnp.zeros_like(value))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def bounded_scalar(function: Callable[..., Array], sizes: tuple[int, ...], *args: Any) -> Array:
    """`within_memory(function, *sizes)(*args)` for a scalar, whose gradient is bounded as well."""
    return within_memory(function, *sizes)(*args)


@functools.partial(bounded_scalar.defjvp, symbolic_zeros=True)
def _bounded_scalar_jvp(function: Any, sizes: Any, primals: Any, tangents: Any) -> tuple[Any, Any]:
    tangents = jax.tree.leaves(tangents)
    both = _with_gradient(function, [moves(dx) for dx in tangents])
    value, gradients = within_memory(both, *sizes)(*primals)
    products = (x * dx for x, dx in zip(gradients, filter(moves, tangents), strict=True))
    return value, sum((x.sum() for x in products), jnp.zeros_like(value))


def _with_gradient(function: Callable[..., Array], free: list[bool]) -> Callable[..., Any]:
    """`function`, giving also its gradient in the `free` leaves of its arguments."""

    def both(*args: Any) -> tuple[Array, list[Array]]:
        of, moving = restricted(function, args, free)
        return jax.value_and_grad(of)(moving)

    return both


def _mapped(function: Callable[[Any, Any], Any], at_once: Any, shared: Any, items: Any) -> Any:
    """`function(shared, item)` for each item, in bounded memory."""
    rows = max(x.shape[-1] for x in jax.tree.leaves(shared) if x.ndim)
    function = jax.jit(function)  # Traced once for both platforms.

    def each(shared: Any, items: Any) -> Any:
        return map_items(functools.partial(function, shared), items, rows)

    mapped = functools.partial(either, lambda p: p.serial and at_once is not None, at_once, each)
    held = rows * side_by_side(items, rows)
    return within_memory(mapped, held, held)(shared, items)


def map_scalars(
    function: Callable[[S, T], Array],
    shared: S,
    items: T,
    at_once: Callable[[S, T], Array] | None = None,
) -> Array:
    """The scalars `function(shared, item)`, with a Jacobian that costs one gradient per item.

    Reverse mode through a plain map would visit every item for every output.

    Args:
        at_once: A way from `(shared, items)` to the values that is faster on a serial device, for
            when no derivative is wanted.
    """
    leaves = jax.tree.leaves(items)
    count, in_numpy = len(leaves[0]), on_host(*leaves, *jax.tree.leaves(shared))
    if count > 1 and not in_numpy:
        return _map_scalars(function, shared, items, at_once)
    if count > 1 and at_once is not None:
        return at_once(shared, items)
    values = [function(shared, jax.tree.map(operator.itemgetter(k), items)) for k in range(count)]
    return xp.stack(values)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 3))
def _map_scalars(function: Callable[..., Array], shared: Any, items: Any, at_once: Any) -> Array:
    return _mapped(function, at_once, shared, items)


@functools.partial(_map_scalars.defjvp, symbolic_zeros=True)
def _map_scalars_jvp(function: Any, _: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    shared, items = primals
    in_shared, tangents = len(jax.tree.leaves(shared)), jax.tree.leaves(tangents)
    free = [moves(dx) for dx in tangents]
    values, gradients = _mapped(_with_gradient(function, free), None, shared, items)
    tangent = jnp.zeros_like(values)
    for k, gradient in zip((k for k, flag in enumerate(free) if flag), gradients, strict=True):
        gradient, dx = gradient.reshape(len(values), -1), tangents[k]
        if k < in_shared:
            tangent += jnp.matmul(gradient, dx.reshape(-1), precision="highest")
        else:
            tangent += (gradient * dx.reshape(gradient.shape)).sum(1)
    return values, tangent


def map_sums(term: Callable[[S, T], Array], shared: S, items: T) -> Array:
    """`map_scalars` of the sum over rows of an elementwise `term`, in one pass for all items."""

    def at_once(shared: S, items: T) -> Array:
        if on_host(*jax.tree.leaves(items)):  # NumPy's loops are long with the rows last.
            return term(
                shared, jax.tree.map(lambda x: np.ascontiguousarray(x).reshape(len(x), -1), items)
            ).sum(1)
        columns = jax.tree.map(lambda x: x[:, None], shared)
        columns = columns, jax.tree.map(lambda x: x.reshape(len(x), -1).T, items)
        return column_sums(lambda rows: term(*rows), columns)

    return map_scalars(lambda *parts: term(*parts).sum(), shared, items, at_once)


def _over_labels(function: Callable[[Array], T], labels: Array) -> T:
    past = labels.max() + 1

    def add_next(state: tuple[Array, T]) -> tuple[Array, T]:
        label, total = state
        return jnp.where(labels > label, labels, past).min(), add(total, function(label))

    zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), jax.eval_shape(function, past))
    start = varying_alike((labels.min(), zeros))
    return lax.while_loop(lambda state: state[0] < past, add_next, start)[1]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def sum_over_labels(function: Callable[[S, Array], Array], shared: S, labels: Array) -> Array:
    """The sum of a short vector `function(shared, label)` over the distinct integer labels.

    Their number need not be known when compiling, and memory does not grow with it.
    """
    return _over_labels(functools.partial(function, shared), labels)


@functools.partial(sum_over_labels.defjvp, symbolic_zeros=True)
def _sum_over_labels_jvp(function: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (shared, labels), tangents = primals, jax.tree.leaves(tangents[0])

    def with_jacobian(label: Array) -> tuple[list[Array], Array]:
        of, moving = restricted(lambda x: (function(x, label),) * 2, (shared,), free)
        return jax.jacrev(of, has_aux=True)(moving)

    free = [moves(dx) for dx in tangents]
    jacobians, value = _over_labels(with_jacobian, labels)
    products = (x * dx[None] for x, dx in zip(jacobians, filter(moves, tangents), strict=True))
    return value, sum((x.reshape(len(value), -1).sum(1) for x in products), jnp.zeros_like(value))
