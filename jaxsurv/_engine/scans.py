"""Running sums and maxima along the rows, within segments, that stay accurate in float32.

Rows are cut into blocks. Each block is scanned by itself, the blocks' totals are scanned in turn,
and each row gets what the earlier blocks carry. No accumulator runs along the rows and no sum is
subtracted from another, so errors grow with log n and an empty sum is exactly zero. The same holds
for the derivatives.
"""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine import host_scans
from jaxsurv._engine.arrays import namespace, on_host
from jaxsurv._engine.tuning import either, serial, tuning

_SHORT, _LONG = 16, 32  # Rows in a block.


def pad_to(values: Array, size: int, fill: Array | float = 0, axis: int = 0) -> Array:
    widths = [(0, 0, 0)] * values.ndim
    widths[axis] = (0, size - values.shape[axis], 0)
    return lax.pad(values, lax.convert_element_type(fill, values.dtype), widths)


def in_blocks(values: Array, width: int, fill: Array | float = 0) -> Array:
    """The rows as (blocks, width), with the last block filled up."""
    count = -(-len(values) // width)
    return pad_to(values, count * width, fill).reshape(count, width, *values.shape[1:])


def shift(values: Array, *, reverse: bool = False, fill: Array | float = 0) -> Array:
    """The previous row's value, or with `reverse` the next row's."""
    if on_host(values):
        return host_scans.shift(values, reverse, fill)
    widths = [(-1, 1, 0) if reverse else (1, -1, 0)] + [(0, 0, 0)] * (values.ndim - 1)
    return lax.pad(values, lax.convert_element_type(fill, values.dtype), widths)


def widen(x: Array, like: Array) -> Array:
    """`x` with trailing axes added, to broadcast along those of `like`."""
    return x.reshape(x.shape + (1,) * (like.ndim - x.ndim))


def _iota(like: Array, axis: int) -> Array:
    """Positions along one axis, in a shape that broadcasts against `like`."""
    shape = [size if k == axis else 1 for k, size in enumerate(like.shape)]
    return lax.broadcasted_iota(jnp.int32, shape, axis)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rows:
    """What is scanned. The other arrays have as many axes as `value`, and broadcast against it.

    Attributes:
        segment: One label per stretch of rows. Nothing passes from one stretch to another.
        level: If given, a value shrinks by exp(-rate * rise in level) on its way to a later row.
            Within a segment the level never falls.
        rate: 1 if it is None.
        maximum: Whether to take maxima, and not sums.
    """

    value: Array
    segment: Any = None
    level: Any = None
    rate: Any = None
    maximum: bool = dataclasses.field(default=False, metadata={"static": True})

    def holding(self, value: Any) -> "Rows":
        return dataclasses.replace(self, value=value)

    def map(self, function: Callable[[Array], Array]) -> "Rows":
        return jax.tree.map(function, self)

    def join(self, other: Array) -> Array:
        return lax.max(self.value, other) if self.maximum else lax.add(self.value, other)

    @property
    def nothing(self) -> Any:
        if not self.maximum:
            return 0
        floating = jnp.issubdtype(self.value.dtype, jnp.floating)
        return (jnp.finfo if floating else jnp.iinfo)(self.value.dtype).min

    def at(self, target: "Rows", reaches: Array | None = None) -> Array:
        """The values on arrival at the target's rows: shrunk, or nothing if they cannot pass."""
        value = self.value
        if self.level is not None:
            fall = lax.min(lax.sub(self.level, target.level), self.level.dtype.type(0))
            value = lax.mul(value, lax.exp(fall if self.rate is None else fall * target.rate))
        if self.segment is not None:
            same = lax.eq(self.segment, target.segment)
            reaches = same if reaches is None else lax.bitwise_and(reaches, same)
        return value if reaches is None else jnp.where(reaches, value, self.nothing)

    def previous(self) -> "Rows":
        return self.map(shift).holding(shift(self.value, fill=self.nothing))


def _doubling(rows: Rows) -> Array:
    """Scans in a loop, of which each turn reaches back twice as far as the turn before."""
    n, row = len(rows.value), _iota(rows.value, 0)

    def padded(x: Array) -> Array:
        return lax.pad(x, x.dtype.type(0), [(n, 0, 0)] + [(0, 0, 0)] * (x.ndim - 1))

    # Segments and levels are padded once, and stored. Done in the loop, it would not vectorise.
    labels = lax.optimization_barrier(rows.holding(None).map(padded))

    def step(turn: Array, found: Array) -> Array:
        gap = jnp.int32(1) << jnp.int32(turn)
        earlier = labels.holding(padded(found)).map(
            lambda x: lax.dynamic_slice_in_dim(x, n - gap, n, allow_negative_indices=False)
        )
        return rows.holding(found).join(earlier.at(rows, lax.ge(row, gap)))

    return lax.fori_loop(0, (n - 1).bit_length(), step, rows.value)


def _walk(rows: Rows) -> Array:
    """Scans blocks side by side in a loop, one row of each at a time."""

    def step(so_far: Rows, row: Rows) -> tuple[Rows, Array]:
        found = row.join(so_far.at(row))
        return row.holding(found), found

    stored = lax.optimization_barrier  # Work that XLA fuses into a transpose is not vectorised.
    steps = stored(rows).map(lambda x: in_blocks(x, _LONG).swapaxes(0, 1))
    first = steps.map(lambda x: x[0])
    # The first walk finds what each block adds, and the second starts from all before it.
    ends = lax.scan(step, first.holding(jnp.full_like(first.value, first.nothing)), steps)[0]
    found = lax.scan(step, ends.holding(_doubling(ends)).previous(), steps)[1]
    return stored(lax.collapse(found.swapaxes(0, 1), 0, 2)[: len(rows.value)])


def _with_loops(rows: Rows) -> Array:
    return _doubling(rows) if rows.value.size <= tuning().scan_elements else _walk(rows)


def _masked(blocks: Rows) -> Array:
    """Scans each block by one reduction over all its pairs of rows."""
    source, target = blocks.map(lambda x: x[:, None]), blocks.map(lambda x: x[:, :, None])
    terms = source.at(target, lax.le(_iota(source.value, 2), _iota(target.value, 1)))
    return (lax.reduce_max if blocks.maximum else lax.reduce_sum)(terms, (2,))


def _in_few_launches(rows: Rows, first: bool = True) -> Array:
    """Scans with no loop, for a device on which each turn would be a kernel launch."""
    if rows.maximum and rows.segment is None:
        return lax.cummax(rows.value)
    n, most = len(rows.value), tuning().scan_block
    if n <= most:
        return _masked(rows.map(lambda x: x[None]))[0]
    # A round costs its rows times its width, so the first, which has all the rows, is narrow.
    width = min(most, _SHORT if first else 1 << ((n - 1).bit_length() + 1) // 2)
    blocks = rows.map(lambda x: in_blocks(x, width))
    blocks = blocks.holding(_masked(blocks))
    ends = blocks.map(lambda x: x[:, -1])
    carried = ends.holding(_in_few_launches(ends, first=False)).previous()
    return lax.collapse(blocks.join(carried.map(lambda x: x[:, None]).at(blocks)), 0, 2)[:n]


@jax.jit
def scan(rows: Rows) -> Array:
    """For each row, the sum or the maximum of the finite values up to and including its own."""
    return either(serial, _with_loops, _in_few_launches, rows)


def _along(function: Callable[[Rows], Array], rows: Rows, reverse: bool) -> Array:
    flip = functools.partial(lax.rev, dimensions=[0])
    return flip(function(rows.map(flip))) if reverse else function(rows)


def _transposable_sum(rows: Rows) -> Array:
    # JAX would transpose a scan turn by turn. Stated as the solution of `sums - previous sums =
    # values`, it can be given its transpose outright: the same scan, backwards.
    mirrored = rows if rows.level is None else dataclasses.replace(rows, level=-rows.level)
    return lax.custom_linear_solve(
        lambda sums: sums - rows.holding(sums).previous().at(rows),
        rows.value,
        lambda _, x: scan(rows.holding(x)),
        lambda _, x: _along(scan, mirrored.holding(x), reverse=True),
    )


_linear_scan = jax.custom_jvp(scan)  # So that only a derivative pays to trace the solve.


@_linear_scan.defjvp
def _linear_scan_jvp(primals: tuple[Rows], tangents: tuple[Rows]) -> tuple[Array, Array]:
    (rows,) = primals
    return _linear_scan(rows), _transposable_sum(rows.holding(tangents[0].value))


def tangent_sums(tangents: Array, segment: Array, *, reverse: bool) -> Array:
    """An inclusive `sum_before` for use on the tangents in a derivative rule."""
    return _along(_transposable_sum, Rows(tangents, widen(segment, tangents)), reverse)


def sum_along(values: Array, axis: int, *, reverse: bool = False) -> Array:
    """`sum_before` along any axis, with no segments. A block is a product with a triangle."""
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return lax.cumsum(values, axis, reverse=reverse) - values
    n, outer, inner = values.shape[axis], values.shape[:axis], values.shape[axis + 1 :]
    width = math.prod(inner)
    block = _LONG if width < 8 else _SHORT
    if values.size <= tuning().scan_elements:  # Two rounds compile faster than three.
        block = max(block, 1 << (n - 1).bit_length() // 2)
    if n <= 2 * block or (n <= 128 and values.size <= 2 * tuning().scan_elements):
        earlier = np.tri(n, k=-1, dtype=values.dtype)
        matrix, lanes = earlier.T if reverse else earlier, values.reshape(-1, n, width)
        if width == 1:
            sums = jnp.matmul(lanes[..., 0], matrix.T, precision="highest")
        elif width < 8:
            sums = jnp.einsum("ij,ajb->aib", matrix, lanes, precision="highest")
        else:  # One product per block saves transposing there and back.
            sums = jnp.matmul(lax.broadcast(matrix, [len(lanes)]), lanes, precision="highest")
        return sums.reshape(values.shape)
    count = -(-n // block)
    blocks = pad_to(values, count * block, axis=axis).reshape(*outer, count, block, *inner)
    within = sum_along(blocks, axis + 1, reverse=reverse)
    edge = functools.partial(lax.index_in_dim, index=0 if reverse else block - 1, axis=axis + 1)
    sums = within + sum_along(edge(within) + edge(blocks), axis, reverse=reverse)
    return lax.slice_in_dim(sums.reshape(*outer, -1, *inner), 0, n, axis=axis)


def sum_before(
    values: Array,
    segment: Array | None = None,
    *,
    reverse: bool = False,
    inclusive: bool = False,
    level: Array | None = None,
) -> Array:
    """The sum over the earlier rows of each row's segment, or with `reverse` the later ones.

    `segment` and `level` are as in `Rows`, and have no derivative. `inclusive` adds the row itself.
    """

    def summed(rows: Rows) -> Array:
        return _linear_scan(rows if inclusive else rows.holding(rows.previous().at(rows)))

    if on_host(values) and level is None:
        return host_scans.sum_before(values, segment, reverse, inclusive)
    if segment is None and level is None:
        before = sum_along(values, 0, reverse=reverse)
        return before + values if inclusive else before
    rows = Rows(values, segment, lax.stop_gradient(level)).map(lambda x: widen(x, values))
    return _along(summed, rows, reverse)


def segment_sums(values: Array, segment: Array | None) -> Array:
    """The sum over each row's segment. With no segments, one row holds it for all."""
    if segment is None:
        return values.sum(0, keepdims=True)
    return sum_before(values, segment) + sum_before(values, segment, reverse=True, inclusive=True)


def running_max(values: Array, segment: Array | None = None, *, reverse: bool = False) -> Array:
    """The largest value up to and including each row. It has no derivative."""
    if on_host(values) and segment is None:
        step = -1 if reverse else 1
        return namespace(values).maximum.accumulate(values[::step])[::step]
    return _along(scan, Rows(lax.stop_gradient(values), segment, maximum=True), reverse)


def changes(*keys: Array) -> Array:
    """True at the first row of each run of equal keys."""
    differs = functools.reduce(operator.or_, (key[1:] != key[:-1] for key in keys))
    if on_host(differs):
        return namespace(differs).append(True, differs)
    return lax.pad(differs, True, [(1, 0, 0)])


def run_start(first: Array) -> Array:
    """For each row, the first row of its run."""
    return host_scans.run_start(first) if on_host(first) else _run_start(first)


@jax.jit
def _run_start(first: Array) -> Array:
    if len(first) <= tuning().scan_elements:
        return running_max(jnp.where(first, _iota(first, 0), 0))
    # The flags are packed into words of 32 bits. A row finds the last flag so far in its own word
    # by counting leading zeros, so only the words need a running maximum.
    bit = jnp.arange(32, dtype=jnp.uint32)[None]
    words = (in_blocks(first, 32).astype(bit.dtype) << bit).sum(1, dtype=bit.dtype, keepdims=True)
    ends = 32 * _iota(words, 0) + 31

    def latest(bits: Array, otherwise: Array | int) -> Array:
        return jnp.where(bits > 0, ends - lax.clz(bits).astype(jnp.int32), otherwise)

    carried = shift(running_max(latest(words, 0)[:, 0]))[:, None]
    return latest(words & ((2 << bit) - 1), carried).reshape(-1)[: len(first)]


def run_end(first: Array) -> Array:
    """For each row, the last row of its run."""
    return len(first) - 1 - run_start(shift(first, reverse=True, fill=True)[::-1])[::-1]
