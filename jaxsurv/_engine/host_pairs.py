"""Exact sums over pairs in NumPy, for few rows."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxsurv._engine.arrays import numpy_version
from jaxsurv._engine.runs import Runs
from jaxsurv._engine.tuning import tuning


def _pieces(count: int, width: int) -> Iterator[slice]:
    """Slices of `count` items of `width` values each, small enough to stay in the cache."""
    step = max(1, tuning().numpy_piece // width)
    return (slice(first, first + step) for first in range(0, count, step))


@numpy_version
def inversions(numbers: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The sum of a[p] * b[q] over p < q with numbers[p] > numbers[q], for a permutation.

    This is the tree with one level. Places are cut into chunks, and numbers into buckets.
    """
    n = len(numbers)
    size = round(2.4 * n ** (1 / 3))  # Balances the table against the pairs that are visited.
    count = -(-n // size)
    place = np.arange(count * size)
    number, weights = place.copy(), np.zeros((2, len(place)))
    number[:n], weights[0, :n], weights[1, :n] = numbers, a, b

    # Pairs that share neither of them meet in a table of sums over later chunks and lower buckets.
    cell = (count - 1 - place // size) * (count + 1) + number // size
    table = np.bincount(cell + count + 2, weights[1], (count + 1) ** 2).reshape(count + 1, -1)
    total = weights[0] @ table.cumsum(0).cumsum(1).take(cell)

    # The rest are visited: those within a chunk, then those within a bucket but not a chunk.
    falling = np.empty_like(place)
    falling[number] = place
    falling = falling[::-1]
    blocks = np.concatenate([number, -(falling // size)], dtype=np.int32).reshape(-1, size)
    first, second = np.concatenate([weights, weights.take(falling, 1)], 1).reshape(2, -1, size, 1)
    later = ~np.tri(size, dtype=bool)
    for part in _pieces(len(blocks), size * size):
        inverted = (blocks[part, :, None] > blocks[part, None]) & later
        total += np.vdot(first[part], inverted.astype(float) @ second[part])
    return total


@numpy_version
def sweep(
    split: Callable[[Any, Any], tuple[np.ndarray, np.ndarray]], items: Any, columns: Any, ties: Runs
) -> np.ndarray:
    """`Line.sweep`, from running sums along the line."""
    count, n = len(jax.tree.leaves(items)[0]), len(ties.start)
    found, start, past = np.empty((3, count)), ties.start.astype(np.intp), ties.end + np.intp(1)
    for part in _pieces(count, n):
        a, b = split(jax.tree.map(operator.itemgetter((part, None)), items), columns)
        below = np.zeros((len(b), n + 1))
        b.cumsum(1, out=below[:, 1:])
        earned = np.vecdot(a, below.take(start, 1) + below.take(past, 1)) / 2
        found[:, part] = earned, a.sum(1), below[:, -1]
    return found
