"""Sums of elementwise terms, such as all the pairs in a block, without storing the terms."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.tuning import either, serial, tuning

T = TypeVar("T")
_UNROLL = 8
_cut = functools.partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)


def add(*parts: Any) -> Any:
    return jax.tree.map(lambda first, *rest: sum(rest, first), *parts)


def _reduced(term: Callable[[Any, Any], T], rows: Any) -> T:
    pairs = term(*(jax.tree.map(lambda x, k=k: lax.expand_dims(x, [k]), rows) for k in (-1, -2)))
    return jax.tree.map(lambda x: x.sum(-1, dtype=x.dtype), pairs)


def _packed(sums: Any) -> Array:
    """A fused loop has one output on the CPU, so two sums share it as one complex number."""
    return lax.complex(*sums) if isinstance(sums, tuple) else sums


def _unpacked(sums: Array) -> Any:
    return (sums.real, sums.imag) if jnp.iscomplexobj(sums) else sums


def _unrolled(term: Callable[[Any, Any], T], rows: Any) -> T:
    """XLA's CPU backend vectorises a chain of additions, but not a reduction of fused terms."""
    shape = jax.tree.leaves(rows)[0].shape
    steps, rest = divmod(shape[-1], _UNROLL)

    def chain(rows: Any, others: Any) -> Array:
        def lane(k: int) -> Any:
            return jax.tree.map(lambda x: lax.slice_in_dim(x, k, k + 1, axis=-1), others)

        lanes = range(jax.tree.leaves(others)[0].shape[-1])
        return _packed(add(*(term(rows, lane(k)) for k in lanes)))

    if len(shape) > 1:

        def step(k: Array, total: Array) -> Array:
            others = jax.tree.map(lambda x: _cut(x, k * _UNROLL, _UNROLL, -1), rows)
            return total + chain(rows, others)

        assert not rest
        return _unpacked(lax.fori_loop(0, steps, step, jnp.zeros_like(_packed(term(rows, rows)))))
    # One block is too little work for a loop, so its chains run side by side.
    if steps > 32 and steps % 2:  # They vectorise only if they split evenly between threads.
        steps, rest = steps - 1, rest + _UNROLL
    across = jax.tree.map(lambda x: x[None], rows)
    chains = chain(across, jax.tree.map(lambda x: x[rest:].reshape(steps, _UNROLL), rows))
    # A product with ones adds the chains up, as XLA would fuse a sum with them and not vectorise.
    # The ones depend on the chains, or `vmap` would add a transpose, which is fused likewise.
    one = jnp.ones((), chains.dtype)
    ones = jnp.where(chains[:, 0] == 0, one, one)
    total = _unpacked(jnp.matmul(ones, chains, precision="highest"))
    if not rest:
        return total
    left = term(across, jax.tree.map(lambda x: x[:rest, None], rows))
    return add(total, jax.tree.map(lambda x: x.sum(0, dtype=x.dtype), left))


def lane_sums(term: Callable[[Any, Any], T], rows: Any) -> T:
    """For each row, the sum of the elementwise `term(row, other)` over the last axis.

    `rows` is a pytree of arrays of one shape: one block, or many whose size is a multiple of 8.
    The term is an array, or a pair of float arrays.
    """
    once: Any = jax.jit(term)  # Traced once, not once per link of a chain.
    return either(serial, lambda: _unrolled(once, rows), lambda: _reduced(once, rows))


def leading_sum(term: Callable[..., Array], *arrays: Array) -> Array:
    """The sum of an elementwise `term` over the arrays' short first axis."""

    def in_turn() -> Array:
        zero = jnp.zeros_like(term(*(x[0] for x in arrays)))
        return lax.scan(lambda sums, x: (sums + term(*x), None), zero, arrays, unroll=_UNROLL)[0]

    return either(serial, in_turn, lambda: jax.vmap(term)(*arrays).sum(0))


def _chained_columns(term: Callable[[Any], Array], rows: Any) -> Array:
    n = max(map(len, jax.tree.leaves(rows)))
    depth = min(64, n // (2 * _UNROLL))
    step = n // (2 * _UNROLL * depth) * depth

    def part(start: Any, size: int) -> Array:
        return term(jax.tree.map(lambda x: _cut(x, start, size) if len(x) == n else x, rows))

    def half(first: Array) -> Array:
        chain = add(*(part(first + k * step, step) for k in range(_UNROLL)))
        chain = chain.reshape(-1, depth, chain.shape[1])  # A longer product would lose digits.
        ones = jnp.ones(chain.shape[:2], chain.dtype)
        return jnp.einsum("md,mdh->mh", ones, chain, precision="highest")

    # A loop of two turns makes XLA store `rows`, and not compute them again for each term.
    halves = lax.map(half, jnp.arange(2) * _UNROLL * step)
    done = 2 * _UNROLL * step
    return jnp.concatenate([*halves, part(done, n - done)]).sum(0)


def column_sums(term: Callable[[Any], Array], rows: Any) -> Array:
    """`term(rows).sum(0)` on a serial device, for an elementwise term of matrices."""
    if max(map(len, jax.tree.leaves(rows))) <= tuning().long_rows:
        return term(rows).sum(0)
    return _chained_columns(jax.jit(term), rows)
