"""All-pairs sums within short blocks of rows, without storing the pairs."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

UNROLL = 8


def dense_limit(*, smooth: bool) -> int:
    """The largest number of rows for which visiting every pair is preferred to sorting."""
    if jax.default_backend() != "cpu":
        return 8192
    return 1024 if smooth else 256


def _reduced(term: Callable[[Any, Any], Any], rows: Any) -> Any:
    pairs = term(
        jax.tree.map(lambda x: x[..., :, None], rows), jax.tree.map(lambda x: x[..., None, :], rows)
    )
    return jax.tree.map(lambda x: x.sum(-1, dtype=x.dtype), pairs)


def _unrolled(term: Callable[[Any, Any], Any], rows: Any) -> Any:
    """XLA's CPU backend vectorises a chain of additions, but not a reduction of fused terms."""
    lanes = jax.tree.leaves(rows)[0].shape[-1]
    term = jax.jit(term)

    def add(*parts: Any) -> Any:
        return jax.tree.map(lambda *x: functools.reduce(operator.add, x), *parts)

    def block(start: Any, count: int) -> Any:
        others = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, start, count, -1), rows)

        def lane(k: int) -> Any:
            return jax.tree.map(lambda x: lax.slice_in_dim(x, k, k + 1, axis=-1), others)

        return add(*(term(rows, lane(k)) for k in range(count)))

    steps, rest = divmod(lanes, UNROLL)
    total = block(lanes - rest, rest) if rest else jax.tree.map(jnp.zeros_like, term(rows, rows))
    if not steps:
        return total
    return lax.fori_loop(0, steps, lambda k, sums: add(sums, block(k * UNROLL, UNROLL)), total)


def lane_sums(term: Callable[[Any, Any], Any], rows: Any) -> Any:
    """For each row, the sum of `term(row, other)` over all others along the last axis.

    `rows` is a pytree of arrays of one shape. `term` is elementwise, and may return a pytree.
    """
    return lax.platform_dependent(
        rows, cpu=functools.partial(_unrolled, term), default=functools.partial(_reduced, term)
    )
