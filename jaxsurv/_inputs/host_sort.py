"""Ranking in NumPy, for values that are on the host anyway and may be wider than JAX's types."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from jaxsurv._engine.sort import Ranking
from jaxsurv._inputs.arrays import is_float, widened


def _offsets(values: np.ndarray) -> np.ndarray:
    """New unsigned integers from zero up, which keep ties tied and never swap two values."""
    if is_float(values):
        whole = np.absolute(values, dtype=np.float64).view(np.int64)
        negative = values < 0
        if np.count_nonzero(negative):
            whole *= 1 - 2 * negative.view(np.int8)
    else:
        whole = values.astype(np.uint64 if values.dtype.kind == "u" else np.int64)
    whole -= whole[whole.argmin()]
    return whole.view(np.uint64)


def _keys(values: np.ndarray, room: int) -> tuple[np.ndarray, bool]:
    """The bits in which the values differ, above `room` zeros; and whether they all fitted."""
    keys = _offsets(values)
    used = int(np.bitwise_or.reduce(keys)) or 1
    idle = (used & -used).bit_length() - 1
    dropped = max(idle, used.bit_length() + room - 64)
    keys >>= dropped
    if used.bit_length() - dropped + room <= 32:
        keys = keys.astype(np.uint32)
    keys <<= room
    return keys, dropped == idle and values.itemsize <= 8


def _sort(packed: np.ndarray) -> None:
    """Sorts in place. NumPy's sort uses one core, so a long array's halves go to two."""
    if len(packed) < 1 << 18:
        packed.sort()
        return
    middle = len(packed) // 2
    packed.partition(middle)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(np.ndarray.sort, np.split(packed, [middle])))


def _mend(
    values: np.ndarray, order: np.ndarray, first: np.ndarray, alike: np.ndarray, last: Any
) -> None:
    """Separates `alike` neighbours that differ in the bits for which the keys had no room."""
    places = np.flatnonzero(np.append(alike, False) | np.append(False, alike))
    rows = order.take(places)
    ascending = values.take(rows)
    differs = ascending[1:] != ascending[:-1]
    if (differs & ~first.take(places[1:])).any() or (ascending[1:] < ascending[:-1]).any():
        mended = np.argsort(ascending, kind="stable")
        order[places] = rows = rows.take(mended)
        ascending = ascending.take(mended)
        differs = ascending[1:] != ascending[:-1]
        first[places[1:]] = differs if last is None else differs | np.diff(last.take(rows))


def _starts(first: np.ndarray, row: np.ndarray) -> np.ndarray:
    """For each place, the first of its run, in steps that visit only the runs or only the ties."""
    runs = np.count_nonzero(first)
    if runs < len(first) // 2:
        heads = row[first]
        return heads.repeat(np.concatenate([heads[1:], row[-1:] + 1]) - heads)
    if runs < len(first):
        before = np.flatnonzero(~first[1:])
        row[before + 1] = np.maximum.accumulate(before * first.take(before))
    return row


def host_ranking(values: np.ndarray, last: Any = None, start: Any = None) -> Ranking:
    """`sort.ranking`. Numbers sort much faster than indices, so each key ends in its row."""
    n = len(values)
    row, bits = np.arange(n, dtype=np.int32), n.bit_length()
    if not n:
        return Ranking(row, row)  # type: ignore[arg-type]
    values = widened(values if start is None else values.take(start))
    packed, exact = _keys(values, bits + 1)
    packed |= (row if last is None else row | last.astype(np.int32) << bits).view(np.uint32)
    _sort(packed)
    order = packed.astype(np.int32)
    order &= (1 << bits) - 1
    packed >>= bits
    first = np.empty(n, bool)
    first[0], first[1:] = True, packed[1:] != packed[:-1]
    if not exact:
        packed >>= 1
        alike = packed[1:] == packed[:-1]
        if np.count_nonzero(alike):
            _mend(values, order, first, alike, last)
    return Ranking(order if start is None else start.take(order), _starts(first, row))  # type: ignore[arg-type]
