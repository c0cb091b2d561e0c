"""The functions of `scans` for NumPy arrays. A float64 accumulator is accurate enough."""

import numpy as np

from jaxsurv._engine.arrays import numpy_version


@numpy_version
def shift(values: np.ndarray, reverse: bool, fill: float) -> np.ndarray:
    shifted = np.empty_like(values)
    if reverse:
        shifted[:-1], shifted[-1:] = values[1:], fill
    else:
        shifted[1:], shifted[:1] = values[:-1], fill
    return shifted


@numpy_version
def sum_before(
    values: np.ndarray, segment: np.ndarray | None, reverse: bool, inclusive: bool
) -> np.ndarray:
    step = -1 if reverse else 1
    sums = np.zeros(values.shape, float if values.dtype.kind == "f" else values.dtype)
    first = 0 if inclusive else 1
    sums[first:] = values[::step][: len(values) - first]
    if segment is None:
        return sums.cumsum(0, out=sums)[::step]
    labels, gap = segment[::step].reshape(-1, *(1,) * (values.ndim - 1)), 1
    if not inclusive:
        sums[1:] *= labels[1:] == labels[:-1]
    while (same := labels[gap:] == labels[:-gap]).any():  # Each turn reaches twice as far back.
        sums[gap:] += sums[:-gap] * same
        gap *= 2
    return sums[::step]


@numpy_version
def run_start(first: np.ndarray) -> np.ndarray:
    """Few runs are repeated to their lengths. Among many, only the tied rows are changed."""
    row, runs = np.arange(len(first), dtype=np.int32), np.count_nonzero(first)
    if runs < len(first) // 2:
        heads = row[first]
        return heads.repeat(np.concatenate([heads[1:], row[-1:] + 1]) - heads)
    if runs < len(first):
        before = np.flatnonzero(~first[1:])
        row[before + 1] = np.maximum.accumulate(before * first.take(before))
    return row
