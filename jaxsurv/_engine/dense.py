"""All-pairs sums within short blocks of rows, without storing the pairs."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

_UNROLL = 8


def dense_limit(*, smooth: bool) -> int:
    """The largest number of rows for which visiting every pair is preferred to sorting."""
    if jax.default_backend() != "cpu":
        return 8192
    return 1024 if smooth else 128


def _reduced(term: Callable[[Any, Any], Array], rows: Any) -> Array:
    pairs = term(*(jax.tree.map(lambda x, k=k: lax.expand_dims(x, [k]), rows) for k in (-1, -2)))
    return pairs.sum(-1, dtype=pairs.dtype)


def _unrolled(term: Callable[[Any, Any], Array], rows: Any) -> Array:
    """XLA's CPU backend vectorises a chain of additions, but not a reduction of fused terms."""
    shape = jax.tree.leaves(rows)[0].shape
    steps, rest = divmod(shape[-1], _UNROLL)

    def chain(rows: Any, others: Any) -> Array:
        def lane(k: int) -> Any:
            return jax.tree.map(lambda x: lax.slice_in_dim(x, k, k + 1, axis=-1), others)

        lanes = range(jax.tree.leaves(others)[0].shape[-1])
        return functools.reduce(operator.add, (term(rows, lane(k)) for k in lanes))

    if len(shape) > 1:

        def step(k: Array, total: Array) -> Array:
            lanes = functools.partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
            return total + chain(
                rows, jax.tree.map(lambda x: lanes(x, k * _UNROLL, _UNROLL, -1), rows)
            )

        assert not rest
        return lax.fori_loop(0, steps, step, jnp.zeros_like(term(rows, rows)))
    # One block is too little work for a loop, so its chains run side by side.
    chains = chain(
        jax.tree.map(lambda x: x[None], rows),
        jax.tree.map(lambda x: x[rest:].reshape(steps, _UNROLL), rows),
    )
    total = jnp.ones(steps, chains.dtype) @ chains  # A sum would be fused into the chains.
    if not rest:
        return total
    left = term(jax.tree.map(lambda x: x[None], rows), jax.tree.map(lambda x: x[:rest, None], rows))
    return total + left.sum(0, dtype=left.dtype)


def lane_sums(term: Callable[[Any, Any], Array], rows: Any) -> Array:
    """For each row, the sum of the elementwise `term(row, other)` over the last axis.

    `rows` is a pytree of arrays of one shape: one block, or many whose size is a multiple of 8.
    """
    term = jax.jit(term)  # Traced once, not once per link of a chain.
    return lax.platform_dependent(
        rows, cpu=functools.partial(_unrolled, term), default=functools.partial(_reduced, term)
    )
