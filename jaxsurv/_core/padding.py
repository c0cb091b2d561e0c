"""Rows of weight zero that bring a call to one of a few sizes, so that a new n seldom compiles."""

import math
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, constant, float_type
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.sort import Ranking
from jaxsurv._engine.tuning import tuning


def shared_size(n: int) -> int:
    """Sizes lie far apart while compiling costs more than running, and then within an eighth."""
    if n <= 1024:
        return next(size for size in (64, 256, 1024) if n <= size)
    if n <= 20_480:
        return 1280 << (-(-n // 1280) - 1).bit_length()
    step = 1 << n.bit_length() - 4
    return -(-n // step) * step


def _extended(x: Column, size: int, fill: Column | int) -> Array:
    n, shape = len(x), (size, *x.shape[1:])
    if isinstance(x, Array):
        return (
            x
            if n == size
            else jnp.concatenate([x, jnp.full((size - n, *shape[1:]), fill, x.dtype)])
        )
    dtype = float_type() if x.dtype.kind == "f" else x.dtype
    if x.size < tuning().aligned_elements:
        longer = np.empty(shape, dtype)
    else:  # On the CPU, JAX uses an array in place if it starts at a multiple of 64 bytes.
        memory = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
        longer = np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)
    longer[:n], longer[n:] = x, fill
    return cast(Array, longer)


def zeros(x: Column, size: int) -> Array:
    return _extended(x, size, 0)


def own_number(x: Column, size: int) -> Array:
    """Each added row holds its own number, which as a rank is last and as a label is unshared."""
    numbers = np.arange(len(x), size, dtype=x.dtype)
    return _extended(x, size, numbers if x.ndim == 1 else numbers[:, None])


def ranked_last(ranked: Ranking, size: int) -> Ranking:
    return jax.tree.map(lambda x: own_number(x, size), ranked)


def highest_scores(scores: Scores, size: int) -> Scores:
    """Added rows rank last, and their values agree with that."""
    ranking, value = scores
    if value is not None:
        value = _extended(value, size, constant(value).max(initial=0))
    return Scores(ranked_last(ranking, size), value)
