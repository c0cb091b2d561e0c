"""The sum of a_i b_j credit(score_i, score_j) over the pairs in which j has the greater key.

`arrange` does all the sorting, once. What follows is linear in `a` and in `b`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._engine import tree
from jaxsurv._engine.blocks import Block, Sums, credit_sums, kernel_sums
from jaxsurv._engine.dense import dense_limit
from jaxsurv._engine.derivatives import pair_sum
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.scans import changes, run_end, run_start, segment_sum_before
from jaxsurv._engine.sort import Ranking, grouped, indices, place, take


class Scores(NamedTuple):
    """Scores by rank, and by value too if they are to be smoothed."""

    ranking: Ranking
    value: Any = None


class Runs(NamedTuple):
    """Sorted rows, cut into segments and each segment into runs of equal keys.

    Attributes:
        segment: The first row of each row's segment, or None if there is one segment.
        start: The first row of its run.
        end: The last row of its run.
    """

    segment: Any
    start: Array
    end: Array

    @classmethod
    def of(cls, segment: Array | None, key: Array) -> "Runs":
        """Without segments, `key` must be a `Ranking.start`."""
        if segment is None:
            return cls(None, key, run_end(changes(key)))
        first = changes(segment, key)
        return cls(segment, run_start(first), run_end(first))

    def later(self, values: Array) -> Array:
        """For each row, the sum over the segment's later runs."""
        return take(segment_sum_before(values, self.segment, reverse=True), self.end)

    def earlier(self, values: Array) -> Array:
        return take(segment_sum_before(values, self.segment), self.start)


class Sorted(NamedTuple):
    """The rows' orders, which are by group first, and what follows from them."""

    by_key: Array
    key_runs: Runs
    by_score: Array
    score_runs: Runs
    tree: tree.Tree


class Pairs(NamedTuple):
    """Rows ready to be summed over. Few rows are not sorted: every pair is visited."""

    key: Any
    score: Any
    group: Array | None
    sorted: Sorted | None

    @property
    def size(self) -> int:
        return len(self.key if self.sorted is None else self.sorted.by_key)


def sort_rows(key: Ranking, score: Ranking, group: Array | None, *, smooth: bool) -> Sorted:
    """Groups are labelled by their rank."""
    by_key, by_score = grouped(key.order, group), grouped(score.order, group)
    if group is None:
        key_runs, ties = Runs.of(None, key.start), score.start
    else:
        segment = take(group, by_key)
        key_runs = Runs.of(segment, take(key.rank, by_key))
        ties = run_start(changes(segment, take(score.rank, by_score)))
    numbers = take(place(indices(len(ties)), by_score), by_key)
    keys = place(key_runs.start, numbers)
    layout = tree.build(numbers, keys, smooth=smooth)
    return Sorted(by_key, key_runs, by_score, Runs.of(ties, keys), layout)


def arrange(key: Ranking, score: Ranking, group: Array | None, *, smooth: bool) -> Pairs:
    """Pairs form within a group. Rows with equal scores must be in the order of their keys."""
    if len(key.order) <= dense_limit(smooth=smooth):
        return Pairs(key.rank, score.rank, group, None)
    return Pairs(None, None, group, sort_rows(key, score, group, smooth=smooth))


def _run_sums(runs: Runs, rows: Block, _: None, both: bool) -> Sums:
    return Sums(runs.later(rows.b), runs.earlier(rows.a) if both else None)


def _block_total(_: None, rows: Block, __: None, both: bool) -> Sums:
    return credit_sums(rows, lambda *_: jnp.asarray(True), both)


def block_sums(_: None, rows: Block, kernel: Kernel | None, both: bool) -> Sums:
    return kernel_sums(rows, kernel, both)


def _exact_sums(layout: Sorted, rows: Block, _: None, both: bool) -> Sums:
    # Among equal scores the greater key has the higher number, so the tree gives them nothing.
    lower = tree.count_sums(layout.tree, rows.a, rows.b, both)
    tied = _run_sums(layout.score_runs, rows, None, both)
    return jax.tree.map(lambda lower, tied: lower + tied / 2, lower, tied)


def partners(pairs: Pairs, b: Array) -> Array:
    """For each row, the sum of `b` over the rows that it leads."""
    if pairs.sorted is None:
        return _block_total(None, Block(pairs.key, None, b, b, pairs.group), None, False).leading
    order = pairs.sorted.by_key
    return place(pairs.sorted.key_runs.later(take(b, order)), order)


def total(pairs: Pairs, a: Array, b: Array) -> Array:
    """The sum with a credit of 1 for every pair."""
    if pairs.sorted is None:
        return pair_sum(_block_total, None, None, Block(pairs.key, None, a, b, pairs.group), None)
    return pair_sum(
        _run_sums, pairs.sorted.key_runs, pairs.sorted.by_key, Block(None, None, a, b), None
    )


def credit(pairs: Pairs, a: Array, b: Array, value: Array | None, kernel: Kernel | None) -> Array:
    """The sum of the kernel of `value`; without one, of 1 for a higher score and 1/2 for a tie."""
    if pairs.sorted is None:
        score = pairs.score if kernel is None else value
        return pair_sum(block_sums, None, None, Block(pairs.key, score, a, b, pairs.group), kernel)
    if kernel is None:
        return pair_sum(
            _exact_sums, pairs.sorted, pairs.sorted.by_score, Block(None, None, a, b), None
        )
    rows = Block(None, value, a, b, pairs.group)
    return pair_sum(tree.smooth_sums, pairs.sorted.tree, pairs.sorted.by_score, rows, kernel)
