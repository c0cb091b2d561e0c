"""The sum of a_i b_j credit(score_i, score_j) over all i and j. With no keys, scans suffice."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.blocks import Block, Sums
from jaxsurv._engine.dense import dense_limit
from jaxsurv._engine.derivatives import map_in_batches, pair_sum
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Runs, Scores, block_sums
from jaxsurv._engine.scaled import Scaled, running_sum
from jaxsurv._engine.scans import pad_to, shift, sum_before
from jaxsurv._engine.sort import indices, take

_STEPS = 32


def _by_step(x: Array, fill: Array | float = 0) -> Array:
    """Cuts the last axis into stretches to walk side by side: (step, stretch)."""
    return pad_to(x, x.shape[-1] + -x.shape[-1] % _STEPS, fill, -1).reshape(-1, _STEPS).T


class Line(NamedTuple):
    """Rows by increasing score. Few rows are not sorted, and have no `order` or `runs`."""

    order: Any
    runs: Runs | None
    score: Any

    @classmethod
    def of(cls, scores: Scores) -> "Line":
        ranking, value = scores
        if len(ranking.order) <= dense_limit(smooth=False):  # Without a tree, sorting pays early.
            return cls(None, None, ranking.rank if value is None else value)
        score = None if value is None else take(value, ranking.order)
        return cls(ranking.order, Runs.of(None, ranking.start), score)

    def align(self, columns: Any) -> Any:
        """Puts columns into the line's order."""
        if self.order is None:
            return columns
        return jax.tree.map(lambda x: take(x, self.order) if x.ndim else x, columns)

    def credit(self, a: Array, b: Array, kernel: Kernel | None) -> Array:
        """The sum for aligned weights. The credit is as in `pairs.credit`."""
        exact = kernel is None
        sums = block_sums if self.runs is None else _exact_sums if exact else _smooth_sums
        return pair_sum(sums, self.runs, None, Block(None, self.score, a, b), kernel)

    def sweeps(self, count: int) -> bool:
        """Whether `sweep` applies, and beats that many calls of `credit`."""
        return self.runs is not None and self.score is None and count >= 3

    def sweep(
        self, split: Callable[[Any, Any], tuple[Array, Array]], items: Any, columns: Any
    ) -> tuple[Array, Array, Array]:
        """For each item, the exact `credit` and the totals of `a, b = split(item, columns)`.

        `split` is elementwise, and gives no row both weights. They are never stored: short
        stretches of the line are walked side by side, for many items at once. Each run of ties is
        walked in both directions, so that its pairs earn half.
        """
        assert self.runs is not None
        mirror = self.runs.start + self.runs.end - indices(len(self.order))
        columns = jax.tree.map(lambda x: _by_step(jnp.stack([x, take(x, mirror)])), columns)

        def totals(item: Any) -> tuple[Array, Array, Array]:
            def step(sums: Any, rows: Any) -> tuple[Any, None]:
                a, b = split(item, rows)
                passed = sums[2] + b
                return (sums[0] + a * passed, sums[1] + a, passed), None

            zero = jnp.zeros_like(split(item, jax.tree.map(lambda x: x[0], columns))[0])
            within, a, b = (x.reshape(2, -1) for x in lax.scan(step, (zero,) * 3, columns)[0])
            return (within + a * sum_before(b, 1)).sum() / 2, a[0].sum(), b[0].sum()

        return lax.map(totals, items, batch_size=_STEPS)


def _exact_sums(runs: Runs, rows: Block, _: None, both: bool) -> Sums:
    def midway(weight: Array, near: Array, far: Array, reverse: bool) -> Array:
        before = lax.optimization_barrier(sum_before(weight, reverse=reverse))  # Stored once.
        return (take(before, near) + take(before + weight, far)) / 2

    leading = midway(rows.b, runs.start, runs.end, False)
    if both:
        return Sums(leading, midway(rows.a, runs.end, runs.start, True))
    # Only rows with a weight are read. Saying so keeps the gathers in one fused loop on the CPU.
    return Sums(jnp.where(rows.a == 0, 0, leading))


def _from_below(scale: Array, line: tuple[Array, Array, Array]) -> Array:
    """Sums over the earlier rows of weight times polynomials in exp(-scale * distance).

    Args:
        line: The weights, the rising scores, and (degree + 1, polynomials) coefficients.
    """
    weight, score, powers = line
    rates = jnp.arange(len(powers), dtype=score.dtype) * scale
    gap = jnp.diff(score, prepend=score[:1])
    rows = _by_step(weight), _by_step(gap)

    def step(passed: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        before = passed * jnp.exp(-rates[:, None] * row[1][None])
        return before + row[0][None], jnp.matmul(powers.T, before, precision="highest")

    def carried(total: Array, rate: Array) -> Array:
        sums = running_sum(Scaled.of(ends, total, rate), rate=rate)
        return shift(sums.factor * jnp.exp(rate * (sums.top - ends)))

    # The first walk finds what each stretch adds, and the second starts from all before it.
    ends = _by_step(score, score[-1])[-1]
    totals = lax.scan(step, jnp.zeros_like(rates[:, None] * (rows[0] * rows[1])[:1]), rows)[0]
    sums = lax.scan(step, jax.vmap(carried)(totals, rates), rows)[1]
    return sums.transpose(1, 2, 0).reshape(powers.shape[1], -1)[:, : len(score)]


def _smooth_sums(_: Runs, rows: Block, kernel: Kernel, both: bool) -> Sums:
    # Each weight is summed from below, and from above as the same sum along the mirrored line.
    lines, powers = [], kernel.powers()
    for weight, sides in [(rows.b, powers), (rows.a, powers[::-1])][: 1 + both]:
        lines += [(weight, rows.score, sides[0]), (weight[::-1], -rows.score[::-1], sides[1])]
    stacked = jax.tree.map(lambda *x: jnp.stack(x), *lines)
    found = map_in_batches(functools.partial(_from_below, kernel.scale), stacked, len(rows.b))
    zero = jnp.zeros_like(rows.score)
    itself = jnp.stack([kernel.value(zero), kernel.slope(zero)])[None] * stacked[0][::2, None]
    values, slopes = (itself + found[::2] + found[1::2, :, ::-1]).swapaxes(0, 1)
    sums = Sums(values[0])
    if both:
        sums = Sums(values[0], values[1], rows.a * slopes[0] - rows.b * slopes[1])
    if not kernel.logistic:
        return sums
    # The part in |d|: each gap between neighbours counts for the weight on its far side.
    gap = jnp.diff(rows.score, append=rows.score[-1:]) * kernel.scale
    above, below = gap * sum_before(rows.b, reverse=True), gap * (sum_before(rows.a) + rows.a)
    return sums._replace(
        leading=sums.leading + above + sum_before(above, reverse=True),
        trailing=sums.trailing + sum_before(below) if both else None,
    )
