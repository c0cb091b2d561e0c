"""The sum of a_i b_j credit(score_i, score_j) over all i and j, by scans along the scores."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine import host_pairs
from jaxsurv._engine.arrays import on_host, xp
from jaxsurv._engine.batches import map_items
from jaxsurv._engine.blocks import Block, Sums, kernel_sums
from jaxsurv._engine.dense import add, leading_sum
from jaxsurv._engine.derivatives import pair_sum
from jaxsurv._engine.kernels import FAR, Kernel
from jaxsurv._engine.pairs import Scores, block_sums
from jaxsurv._engine.runs import Runs
from jaxsurv._engine.scans import Rows, in_blocks, pad_to, scan, shift, sum_along, sum_before
from jaxsurv._engine.sort import indices, permuted, take
from jaxsurv._engine.tuning import by_platform, tuning

T = TypeVar("T")
_STEPS = 32
_BLOCK = 16


def _by_step(x: Array) -> Array:
    """Cuts the last axis into stretches to walk side by side: (step, stretch)."""
    return pad_to(x, x.shape[-1] + -x.shape[-1] % _STEPS, axis=-1).reshape(-1, _STEPS).T


def by_method(scores: Scores, function: Callable[[bool], Array]) -> Array:
    """`function(dense)`, where `dense` is whether the device visits all pairs of these scores."""
    n = len(scores.ranking.order)
    if scores.value is None:  # For exact sums, sorting pays early on any device.
        return function(n <= tuning().dense_line and not on_host(scores.ranking.order))
    return by_platform(lambda platform: n <= platform.dense_auc, function)


class Line(NamedTuple):
    """Rows by increasing score. Few rows are not sorted, and have no `order` or `runs`."""

    order: Array | None
    runs: Runs | None
    score: Array | None

    @classmethod
    def of(cls, scores: Scores, dense: bool, ties: Runs | None = None) -> "Line":
        """`ties` are the runs of equal scores, if they have been found already."""
        ranking, value = scores
        if dense:
            return cls(None, None, ranking.rank if value is None else value)
        score = None if value is None else permuted(value, ranking.order)
        return cls(ranking.order, ties or Runs.of(None, ranking.start), score)

    @classmethod
    def of_columns(cls, scores: Scores, dense: bool) -> "Line":
        """A line for each column of (n, H) scores, stacked."""
        columns = jax.tree.map(lambda x: x.T, scores)
        return map_items(functools.partial(cls.of, dense=dense), columns, len(scores.ranking.order))

    def align(self, columns: T) -> T:
        """Puts columns into the line's order."""
        if (order := self.order) is None:
            return columns
        return jax.tree.map(lambda x: permuted(x, order) if x.ndim else x, columns)

    def credit(self, a: Array, b: Array, kernel: Kernel | None) -> Array:
        """The sum for aligned weights. The credit is as in `pairs.credit`."""
        exact = kernel is None
        sums = block_sums if self.runs is None else _exact_sums if exact else _smooth_sums
        return pair_sum(sums, self.runs, None, Block(None, self.score, a, b), kernel)

    def sweeps(self, count: int) -> bool:
        """Whether `sweep` applies, and beats that many calls of `credit`."""
        return self.runs is not None and self.score is None and count >= tuning().sweep_horizons

    def sweep(
        self, split: Callable[[Any, Any], tuple[Array, Array]], items: Any, columns: Any
    ) -> tuple[Array, Array, Array]:
        """For each item, the exact `credit` and the totals of `a, b = split(item, columns)`.

        `split` is elementwise, and gives no row both weights. They are never stored: short
        stretches of the line are walked side by side, for many items at once. Each run of ties is
        walked in both directions, so that its pairs earn half.
        """
        assert self.runs is not None and self.order is not None
        if on_host(self.order):
            return host_pairs.sweep(split, items, columns, self.runs)
        mirror = self.runs.start + self.runs.end - indices(len(self.order))  # Reverses each run.
        columns = jax.tree.map(lambda x: _by_step(jnp.stack([x, take(x, mirror)])), columns)

        def totals(item: Any) -> tuple[Array, Array, Array]:
            def step(sums: Any, rows: Any) -> tuple[Any, None]:
                a, b = split(item, rows)
                passed = sums[2] + b
                return (sums[0] + a * passed, sums[1] + a, passed), None

            zero = jnp.zeros_like(split(item, jax.tree.map(lambda x: x[0], columns))[0])
            within, a, b = (x.reshape(2, -1) for x in lax.scan(step, (zero,) * 3, columns)[0])
            return (within + a * sum_along(b, 1)).sum() / 2, a[0].sum(), b[0].sum()

        return lax.map(totals, items, batch_size=_STEPS)


def _midway(weight: Array, runs: Runs, reverse: bool) -> Array:
    """For each row, the weight on one side of its run of ties, and half of that in the run."""
    near, far = (runs.end, runs.start) if reverse else (runs.start, runs.end)
    before = sum_before(weight, runs.segment, reverse=reverse)
    if not on_host(before):
        before = lax.optimization_barrier(before)  # Stored once.
    return (take(before, near) + take(before + weight, far)) / 2


def _exact_sums(runs: Runs, rows: Block, _: None, both: bool) -> Sums:
    leading = _midway(rows.b, runs, False)
    if both:
        return Sums(leading, _midway(rows.a, runs, True))
    # The caller multiplies by `a`, so this changes no result. It makes a CPU fuse the gathers.
    return Sums(xp.where(rows.a == 0, 0, leading))


def _from_lower_blocks(kernel: Kernel, line: tuple[Array, Array, Array]) -> Array:
    """For each row, sums over the blocks below it of weight times polynomials in exp(-distance).

    Args:
        line: (blocks, size) weights and rising scores, and (degree + 1, polynomials) coefficients.

    Returns:
        The sum for each polynomial, stacked.
    """
    weight, score, powers = line
    # Loops vectorise along the last axis, so the blocks go there.
    weight, to_edge, edge, from_edge = (x.T for x in (weight, *_distances(score, kernel)))
    rates = jnp.arange(len(powers), dtype=score.dtype)[:, None]
    totals = leading_sum(
        lambda w, x: w[None] * jnp.exp(-rates * jnp.minimum(x, FAR)[None]), weight, to_edge
    )
    level, rate = jnp.broadcast_arrays(edge, rates * kernel.scale)
    carried = jax.vmap(lambda rows: shift(scan(rows)))(Rows(totals, None, level, rate))
    y, found = jnp.exp(-from_edge)[None], jnp.zeros((), score.dtype)
    for k in reversed(range(len(powers))):
        found = found * y + powers[k, :, None, None] * carried[None, None, k]
    return found.mT


def _distances(score: Array, kernel: Kernel) -> tuple[Array, Array, Array]:
    """Parts of the scaled distance between rows of two blocks. An edge is a block's top score.

    Returns:
        From each row up to its block's edge, those edges, and from the edge below up to each row.
    """
    edge = lax.stop_gradient(score[:, -1:])
    below = shift(edge, fill=score[0, 0])
    return (edge - score) * kernel.scale, edge, (score - below) * kernel.scale


def _distance_from_lower_blocks(kernel: Kernel, weight: Array, score: Array) -> Array:
    """For each row, the sum over the blocks below it of weight times distance."""
    to_edge, _, from_edge = _distances(score, kernel)
    passed = sum_before(weight.sum(1))[:, None]  # All this weight crosses the whole block.
    added = (weight * to_edge).sum(1) + (passed * (from_edge + to_edge))[:, -1]
    return sum_before(added)[:, None] + passed * from_edge


def _smooth_sums(_: Runs, rows: Block, kernel: Kernel, both: bool) -> Sums:
    """Pairs within a short block of the line are visited. The rest meet in running sums."""
    n, powers = len(rows.score), kernel.powers()
    size = n + -n % (4 * _BLOCK)  # Loops vectorise only if they split evenly between threads.
    score = in_blocks(pad_to(rows.score, size, rows.score[-1]), _BLOCK)
    a, b = (in_blocks(pad_to(x, size), _BLOCK) for x in (rows.a, rows.b))

    # Each weight is summed from below, and from above as the same sum along the mirrored line.
    def mirror(x: Array) -> Array:
        return x[..., ::-1, ::-1]

    lines = []
    for weight, sides in [(b, powers), (a, powers[::-1])][: 1 + both]:
        lines += [(weight, score, sides[0]), (mirror(weight), -mirror(score), sides[1])]
    stacked = jax.tree.map(lambda *x: jnp.stack(x), *lines)
    far = map_items(functools.partial(_from_lower_blocks, kernel), stacked, n * len(powers[0]))
    values, slopes = (far[::2] + mirror(far[1::2])).swapaxes(0, 1)
    found = Sums(values[0], values[1], a * slopes[0] - b * slopes[1]) if both else Sums(values[0])
    if kernel.logistic:  # It also grows with the distance, where the leading row is the lower.
        linear = functools.partial(_distance_from_lower_blocks, kernel)
        found = found._replace(
            leading=found.leading + mirror(linear(mirror(b), -mirror(score))),
            trailing=found.trailing + linear(a, score) if both else None,
        )
    found = add(found, kernel_sums(Block(None, score, a, b), kernel, both))
    return jax.tree.map(lambda x: x.reshape(-1)[:n], found)
