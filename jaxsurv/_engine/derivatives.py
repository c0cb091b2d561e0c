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
from jaxsurv._engine.kernels import Kernel

RowSums = Callable[[Any, Block, Any, bool], Sums]


def _moves(tangent: Any) -> bool:
    return not (
        tangent is None or isinstance(tangent, SymbolicZero) or tangent.dtype == jax.dtypes.float0
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def pair_sum(sums: RowSums, layout: Any, rows: Block, kernel: Kernel | None) -> Array:
    """The sum of a_i b_j credit(i, j) whose pieces are `sums(layout, rows, kernel, both)`."""
    return (rows.a * sums(layout, rows, kernel, False).leading).sum()


@functools.partial(pair_sum.defjvp, symbolic_zeros=True)
def _pair_sum_jvp(sums: RowSums, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (layout, rows, kernel), (_, d_rows, d_kernel) = primals, tangents
    found = sums(layout, rows, kernel, True)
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
    most = max(1, (1 << 18 if jax.default_backend() == "cpu" else 1 << 25) // rows)
    if most >= count:
        return jax.vmap(function)(items)
    # A remainder would be compiled a second time.
    size = max(k for k in range(1, most + 1) if count % k == 0)
    return lax.map(function, items, batch_size=size if size > 1 else None)


def _length(tree: Any) -> int:
    return max(x.shape[-1] for x in jax.tree.leaves(tree) if x.ndim)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def map_scalars(function: Callable[[Any, Any], Array], shared: Any, items: Any) -> Array:
    """The scalars `function(shared, item)`, with a Jacobian that costs one gradient per item.

    Reverse mode through a plain map would visit every item for every output.
    """
    return map_in_batches(functools.partial(function, shared), items, _length(shared))


@functools.partial(map_scalars.defjvp, symbolic_zeros=True)
def _map_scalars_jvp(function: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    shared, items = primals
    in_shared = len(jax.tree.leaves(shared))
    moving = {k: dx for k, dx in enumerate(jax.tree.leaves(tangents)) if _moves(dx)}

    def value_and_gradient(item: Any) -> tuple[Array, dict[int, Array]]:
        leaves, structure = jax.tree.flatten((shared, item))

        def of(chosen: dict[int, Array]) -> Array:
            return function(*structure.unflatten([chosen.get(k, x) for k, x in enumerate(leaves)]))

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
