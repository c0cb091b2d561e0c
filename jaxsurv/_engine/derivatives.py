"""Derivative rules that cost one more pass over the rows and store nothing per pair or level.

The rules are plain JAX code, linear in the tangents, so they serve forward mode, reverse mode and
higher derivatives alike.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxsurv._engine.blocks import Block, Sums
from jaxsurv._engine.dense import column_sums
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.sort import take

RowSums = Callable[[Any, Block, Any, bool], Sums]


def _moves(tangent: Any) -> bool:
    return not (
        tangent is None or isinstance(tangent, SymbolicZero) or tangent.dtype == jax.dtypes.float0
    )


def _in_order(rows: Any, order: Array | None) -> Any:
    return rows if order is None else jax.tree.map(lambda x: take(x, order), rows)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def pair_sum(sums: RowSums, layout: Any, order: Any, rows: Block, kernel: Kernel | None) -> Array:
    """The sum of a_i b_j credit(i, j), from `sums(layout, rows in order, kernel, both)`.

    Without a kernel, `sums` must accept weights with a trailing axis of replicates.
    """

    def value(fixed: Any, a: Array, b: Array) -> Array:
        layout, order, rows, kernel = fixed
        rows = _in_order(rows._replace(a=a, b=b), order)
        return (rows.a * sums(layout, rows, kernel, False).leading).sum(0)

    function = value if kernel is not None else _replicates_last(value)
    return function((layout, order, rows._replace(a=None, b=None), kernel), rows.a, rows.b)


def _replicates_last(value: Callable[[Any, Array, Array], Array]) -> Callable[..., Array]:
    """Under a `vmap` over weights alone, moves whole rows of replicates and multiplies matrices."""
    function = jax.custom_batching.custom_vmap(value)

    @function.def_vmap
    def rule(size: int, batched: Any, fixed: Any, a: Array, b: Array) -> tuple[Array, bool]:
        worthwhile = size >= 16 and size * a.shape[-1] <= 1 << 27
        if worthwhile and batched[1] and batched[2] and not any(jax.tree.leaves(batched[0])):
            return value(fixed, a.T, b.T), True
        leaves, structure = jax.tree.flatten((fixed, a, b))
        axes = [0 if flag else None for flag in jax.tree.leaves(batched)]
        return jax.vmap(lambda *x: value(*jax.tree.unflatten(structure, x)), axes)(*leaves), True

    return function


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _both_ways(sums: RowSums, layout: Any, rows: Block, kernel: Kernel | None) -> Sums:
    """A rule of its own keeps JAX from splitting the loops in `sums`, which is slow to compile."""
    return sums(layout, rows, kernel, True)


@_both_ways.defjvp
def _both_ways_jvp(sums: RowSums, primals: Any, tangents: Any) -> tuple[Sums, Sums]:
    def of(rows: Block, kernel: Kernel | None) -> Sums:
        return sums(primals[0], rows, kernel, True)

    return jax.jvp(of, primals[1:], tangents[1:])


@functools.partial(pair_sum.defjvp, symbolic_zeros=True)
def _pair_sum_jvp(sums: RowSums, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (layout, order, rows, kernel), (_, _, d_rows, d_kernel) = primals, tangents
    rows = _in_order(rows, order)
    d_rows = _in_order(jax.tree.map(lambda dx: dx if _moves(dx) else None, d_rows), order)
    found = _both_ways(sums, layout, rows, kernel)
    value = (rows.a * found.leading).sum()
    pieces = [(found.leading, d_rows.a), (found.trailing, d_rows.b)]
    if kernel is not None:
        # The slopes sum to zero, so any origin will do; the steepest row's cancels least.
        origin = rows.score[jnp.argmax(jnp.abs(found.slope))]
        pieces.append((found.slope * kernel.scale, d_rows.score))
        pieces.append(((found.slope * (rows.score - origin)).sum(), d_kernel.scale))
    return value, sum(((x * dx).sum() for x, dx in pieces if _moves(dx)), jnp.zeros_like(value))


def map_in_batches(function: Callable[[Any], Any], items: Any, rows: int) -> Any:
    """`vmap`, over as many items of `rows` rows at a time as the device handles well."""
    count = len(jax.tree.leaves(items)[0])
    most = max(1, (1 << 25) // rows)
    if jax.default_backend() == "cpu" and rows > 2048:  # Loops over one axis vectorise best.
        most = 1
    if most >= count:
        return jax.vmap(function)(items)
    # A remainder would be compiled a second time.
    size = max(k for k in range(1, most + 1) if count % k == 0)
    return lax.map(function, items, batch_size=size if size > 1 else None)


def _length(tree: Any) -> int:
    return max(x.shape[-1] for x in jax.tree.leaves(tree) if x.ndim)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 3))
def map_scalars(
    function: Callable[[Any, Any], Array], shared: Any, items: Any, at_once: Any = None
) -> Array:
    """The scalars `function(shared, item)`, with a Jacobian that costs one gradient per item.

    Reverse mode through a plain map would visit every item for every output.

    Args:
        at_once: A faster way from `(shared, items)` to the values, when no derivative is wanted.
    """
    if at_once is not None:
        return at_once(shared, items)
    return map_in_batches(functools.partial(function, shared), items, _length(shared))


@functools.partial(map_scalars.defjvp, symbolic_zeros=True)
def _map_scalars_jvp(function: Any, _: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    shared, items = primals
    in_shared = len(jax.tree.leaves(shared))
    moving = {k: dx for k, dx in enumerate(jax.tree.leaves(tangents)) if _moves(dx)}

    def value_and_gradient(item: Any) -> tuple[Array, dict[int, Array]]:
        leaves, structure = jax.tree.flatten((shared, item))

        def of(chosen: dict[int, Array]) -> Array:
            moved = [chosen.get(k, x) for k, x in enumerate(leaves)]
            return function(*jax.tree.unflatten(structure, moved))

        return jax.value_and_grad(of)({k: leaves[k] for k in moving})

    values, gradients = map_in_batches(value_and_gradient, items, _length(shared))
    tangent = jnp.zeros_like(values)
    for k, dx in moving.items():
        gradient = gradients[k].reshape(len(values), -1)
        if k < in_shared:
            tangent += jnp.matmul(gradient, dx.reshape(-1), precision="highest")
        else:
            tangent += (gradient * dx.reshape(gradient.shape)).sum(1)
    return values, tangent


def map_sums(term: Callable[[Any, Any], Array], shared: Any, items: Any) -> Array:
    """`map_scalars` of the sum over rows of an elementwise `term`, in one pass for all items."""

    def at_once(shared: Any, items: Any) -> Array:
        columns = jax.tree.map(lambda x: x[:, None], shared)
        columns = columns, jax.tree.map(lambda x: x.reshape(len(x), -1).T, items)
        return column_sums(lambda rows: term(*rows), columns)

    return map_scalars(lambda *parts: term(*parts).sum(), shared, items, at_once)
