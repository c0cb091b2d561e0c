"""Maps that hold a bounded amount at once, however many `vmap`s a caller puts around them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxsurv._engine.sort import indices, take
from jaxsurv._engine.tuning import by_platform, tuning


def moves(tangent: Any) -> bool:
    """Whether a tangent can be other than zero."""
    absent = tangent is None or isinstance(tangent, SymbolicZero)
    return not absent and tangent.dtype != jax.dtypes.float0


def restricted(
    function: Callable[..., Any], args: Any, free: Sequence[bool]
) -> tuple[Callable[[list[Array]], Any], list[Array]]:
    """`function` as a function of only the `free` leaves of `args`, and those leaves."""
    leaves, structure = jax.tree.flatten(args)

    def of(chosen: list[Array]) -> Any:
        new = iter(chosen)
        merged = [next(new) if flag else x for x, flag in zip(leaves, free, strict=True)]
        return function(*jax.tree.unflatten(structure, merged))

    return of, [x for x, flag in zip(leaves, free, strict=True) if flag]


def even_batch(count: int, most: int) -> int:
    """The size of the fewest equal batches, of at most `most`, that hold `count` items."""
    return -(-count // -(-count // max(1, most)))


def in_batches(function: Callable[[Any], Any], items: Any, size: int) -> Any:
    """Joins the results of `function` on `size` items at a time."""
    count = len(jax.tree.leaves(items)[0])
    if size >= count:
        return function(items)
    # The last item is repeated to fill the last batch, which would otherwise compile again.
    picks = jnp.minimum(indices(count + -count % size), count - 1).reshape(-1, size)
    found = lax.map(lambda pick: function(jax.tree.map(lambda x: take(x, pick), items)), picks)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], found)


def _batched_by_hand(function: Callable[..., Any], sizes: Sequence[int]) -> Callable[..., Any]:
    function = jax.jit(function)  # Traced once, however many rules call it.
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def rule(count: int, batched: Any, *args: Any) -> tuple[Any, Any]:
        size = max(k for k, x in zip(sizes, batched, strict=True) if any(jax.tree.leaves(x)))
        free = jax.tree.leaves(batched)
        with_items, items = restricted(lambda *args: args, args, free)
        spread = any(jax.typeof(x).sharding.spec[0] for x in items)  # Over a mesh, by the caller.
        lanes = count if spread else even_batch(count, tuning().most_elements // size)

        def batch(*args: Any) -> Any:
            of, items = restricted(function, args, free)
            return jax.vmap(of)(items)

        outer = _batched_by_hand(batch, [max(k, min(k, size) * lanes) for k in sizes])
        found = in_batches(lambda items: outer(*with_items(items)), items, lanes)
        return found, jax.tree.map(lambda _: True, found)

    return wrapped


def within_memory(function: Callable[..., Any], *sizes: int) -> Callable[..., Any]:
    """`function`, with any `vmap` over it cut into batches that keep to `Tuning.most_elements`.

    Args:
        function: It must not close over traced values.
        *sizes: For each argument, the largest array held per lane of a `vmap` over that argument.
    """
    wrapped = jax.custom_jvp(_batched_by_hand(function, sizes))

    # Reverse mode fails on a custom `vmap` rule, so derivatives use the plain function.
    @functools.partial(wrapped.defjvp, symbolic_zeros=True)
    def rule(primals: Any, tangents: Any) -> tuple[Any, Any]:
        tangents = jax.tree.leaves(tangents)
        of, moving = restricted(function, primals, [moves(dx) for dx in tangents])
        return jax.jvp(of, (moving,), (list(filter(moves, tangents)),))

    return wrapped


def repeat(count: int, step: Callable[[Any, Any], Any], state: Any) -> Any:
    """The state after `step(k, state)` for each k below `count`."""
    if tuning().cpu.compiled:
        return lax.fori_loop(0, count, step, state)
    return functools.reduce(lambda state, k: step(k, state), range(count), state)


def side_by_side(items: Any, rows: int) -> int:
    """How many of these items, each of `rows` rows, fit in memory at once."""
    return even_batch(len(jax.tree.leaves(items)[0]), tuning().most_elements // rows)


def map_items(function: Callable[[Any], Any], items: Any, rows: int) -> Any:
    """`vmap`, over as many items of `rows` rows at a time as suits the device."""
    if not tuning().cpu.compiled:
        leaves, structure = jax.tree.flatten(items)
        found = [function(jax.tree.unflatten(structure, x)) for x in zip(*leaves, strict=True)]
        return jax.tree.map(lambda *x: np.stack(x), *found)

    def mapped(size: int) -> Any:
        if size == 1 < len(jax.tree.leaves(items)[0]):
            return lax.map(function, items)
        return in_batches(jax.vmap(function), items, size)

    most = side_by_side(items, rows)
    return by_platform(lambda platform: most if rows <= platform.vmap_rows else 1, mapped)
