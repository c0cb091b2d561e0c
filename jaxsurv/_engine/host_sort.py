"""Ranking in NumPy, for values that are on the host anyway and may be wider than JAX's types."""

import numpy as np

from jaxsurv._engine.arrays import is_float, numpy_version, widened


def _offsets(values: np.ndarray) -> np.ndarray:
    """New unsigned integers from zero up, which keep ties tied and never swap two values."""
    if is_float(values):  # The bits of positive floats order as integers do.
        whole = np.absolute(values, dtype=np.float64).view(np.int64)
        negative = values < 0
        if np.count_nonzero(negative):
            whole *= 1 - 2 * negative.view(np.int8)
    else:
        whole = values.astype(np.uint64 if values.dtype.kind == "u" else np.int64)
    whole -= whole[whole.argmin()]
    return whole.view(np.uint64)


def _keys(values: np.ndarray, room: int) -> tuple[np.ndarray, bool]:
    """Integers in the values' order, with `room` low bits free; and whether no digit was lost."""
    keys = _offsets(values)
    used = int(np.bitwise_or.reduce(keys)) or 1
    idle = (used & -used).bit_length() - 1  # This many low bits are zero in every key.
    dropped = max(idle, used.bit_length() + room - 64)
    keys >>= dropped
    if used.bit_length() - dropped + room <= 32:
        keys = keys.astype(np.uint32)
    keys <<= room
    return keys, dropped == idle and values.itemsize <= 8


def _mend(
    values: np.ndarray,
    order: np.ndarray,
    first: np.ndarray,
    alike: np.ndarray,
    last: np.ndarray | None,
) -> None:
    """Corrects `order` and `first` where neighbours' keys are `alike` but their values are not."""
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


@numpy_version
def host_grouped(order: np.ndarray | None, group: np.ndarray) -> np.ndarray:
    """`sort.grouped`. NumPy has a radix sort for short integers."""
    short = np.min_scalar_type(group.max(initial=0))
    if short.itemsize > 2:
        return host_sort(group, None, order)[0]
    if order is None:
        return group.astype(short).argsort(kind="stable").astype(np.int32)
    return order.take(group.astype(short).take(order).argsort(kind="stable"))


@numpy_version
def host_sort(
    values: np.ndarray, last: np.ndarray | None, start: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The order that `sort.ranking` describes, and where in it each run of ties begins.

    Numbers sort much faster than indices do, so each row's number is packed into its key.
    """
    n = len(values)
    row, bits = np.arange(n, dtype=np.int32), n.bit_length()
    if not n:
        return row, np.zeros(0, bool)
    values = widened(values if start is None else values.take(start))
    packed, exact = _keys(values, bits + 1)
    packed |= (row if last is None else row | last.astype(np.int32) << bits).view(np.uint32)
    packed.sort()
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
    return order if start is None else start.take(order), first
