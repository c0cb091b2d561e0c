"""The sum of a_i b_j credit(score_i, score_j) over all i and j. With no keys, scans suffice."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.blocks import Block, Sums
from jaxsurv._engine.dense import dense_limit
from jaxsurv._engine.derivatives import pair_sum
from jaxsurv._engine.kernels import Kernel, Term
from jaxsurv._engine.pairs import Runs, Scores, block_sums
from jaxsurv._engine.scaled import Scaled, running_sum
from jaxsurv._engine.scans import pad_to, shift, sum_before
from jaxsurv._engine.sort import indices, take

_STEPS = 32


class Line(NamedTuple):
    """Rows by increasing score. Few rows are not sorted, and have no `order` or `runs`."""

    order: Any
    runs: Runs | None
    score: Any

    @classmethod
    def of(cls, scores: Scores) -> "Line":
        ranking, value = scores
        if len(ranking.order) <= dense_limit(smooth=value is not None):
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
        n = len(self.order)
        mirror = self.runs.start + self.runs.end - indices(n)

        def by_step(x: Array) -> Array:
            both = jnp.stack([x, take(x, mirror)])
            return pad_to(both, n + -n % _STEPS, axis=1).reshape(-1, _STEPS).T

        columns = jax.tree.map(by_step, columns)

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


def _smooth_sums(_: Runs, rows: Block, kernel: Kernel, both: bool) -> Sums:
    def mirrored(x: Array, where: Array) -> Array:
        return jnp.where(where, x[::-1], x)

    def from_side(weight: Array, higher: Array, rate: Array) -> Array:
        """Sums of weight * exp(-rate * distance) over the other rows on one side."""
        score = jnp.where(higher, -rows.score[::-1], rows.score)
        sums = running_sum(Scaled.of(score, mirrored(weight, higher), rate), rate=rate)
        top = shift(sums.top, fill=lax.stop_gradient(score[0]))
        return mirrored(shift(sums.factor) * jnp.exp(rate * (top - score)), higher)

    def visit(totals: Array, term: Term) -> tuple[Array, None]:
        sides = jnp.stack([term.negative, ~term.negative])[: len(weights)]
        sums = jax.vmap(from_side, (0, 0, None))(weights, sides, term.rate * kernel.scale)
        return totals + jnp.stack([term.value, term.slope])[:, None, None] * sums[None], None

    weights = jnp.stack([rows.b, rows.a] if both else [rows.b])
    terms = kernel.terms()
    decaying = jax.tree.map(lambda x: x[terms.linear < 0], terms)
    zero = jnp.zeros_like(weights * rows.score[None])
    itself = jnp.stack([kernel.value(zero) * weights, kernel.slope(zero) * weights])
    values, slopes = lax.scan(visit, itself, decaying)[0]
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
