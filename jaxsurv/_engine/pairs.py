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


class ByKey(NamedTuple):
    """The rows by group and key."""

    order: Array
    runs: Runs

    @classmethod
    def of(cls, key: Ranking, group: Array | None) -> "ByKey":
        """Groups are labelled by their rank."""
        if group is None:
            return cls(key.order, Runs.of(None, key.start))
        order = grouped(key.order, group)
        return cls(order, Runs.of(take(group, order), take(key.rank, order)))


class ByScore(NamedTuple):
    """The rows by group, score and key. Each run of equal scores is a segment of `ties`."""

    order: Array
    ties: Runs
    tree: tree.Tree

    @classmethod
    def of(cls, by_key: ByKey, score: Ranking, group: Array | None, *, smooth: bool) -> "ByScore":
        order, ties = grouped(score.order, group), score.start
        if group is not None:
            ties = run_start(changes(by_key.runs.segment, take(score.rank, order)))
        numbers = take(place(indices(len(order)), order), by_key.order)
        keys = place(by_key.runs.start, numbers)
        return cls(order, Runs.of(ties, keys), tree.build(numbers, keys, smooth=smooth))


class Pairs(NamedTuple):
    """Rows ready to be summed over. While they are few, an order is None: all pairs are visited."""

    key: Any
    score: Any
    group: Array | None
    by_key: ByKey | None
    by_score: ByScore | None

    @property
    def size(self) -> int:
        return len(self.key if self.by_key is None else self.by_key.order)


def arrange(key: Ranking, score: Ranking, group: Array | None, *, smooth: bool) -> Pairs:
    """Pairs form within a group. Rows with equal scores must be in the order of their keys."""
    n = len(key.order)
    by_key = None if n <= dense_limit(smooth=False) else ByKey.of(key, group)
    if by_key is None or n <= dense_limit(smooth=smooth):
        return Pairs(key.rank, score.rank, group, by_key, None)
    return Pairs(None, None, group, by_key, ByScore.of(by_key, score, group, smooth=smooth))


def _run_sums(runs: Runs, rows: Block, _: None, both: bool) -> Sums:
    return Sums(runs.later(rows.b), runs.earlier(rows.a) if both else None)


def _block_total(_: None, rows: Block, __: None, both: bool) -> Sums:
    return credit_sums(rows, lambda *_: jnp.asarray(True), both)


def block_sums(_: None, rows: Block, kernel: Kernel | None, both: bool) -> Sums:
    return kernel_sums(rows, kernel, both)


def _exact_sums(layout: ByScore, rows: Block, _: None, both: bool) -> Sums:
    # Among equal scores the greater key has the higher number, so the tree gives them nothing.
    lower = tree.count_sums(layout.tree, rows.a, rows.b, both)
    tied = _run_sums(layout.ties, rows, None, both)
    return jax.tree.map(lambda lower, tied: lower + tied / 2, lower, tied)


def partners(pairs: Pairs, b: Array) -> Array:
    """For each row, the sum of `b` over the rows that it leads."""
    if pairs.by_key is None:
        return _block_total(None, Block(pairs.key, None, b, b, pairs.group), None, False).leading
    order, runs = pairs.by_key
    return place(runs.later(take(b, order)), order)


def total(pairs: Pairs, a: Array, b: Array) -> Array:
    """The sum with a credit of 1 for every pair."""
    if pairs.by_key is None:
        return pair_sum(_block_total, None, None, Block(pairs.key, None, a, b, pairs.group), None)
    return pair_sum(_run_sums, pairs.by_key.runs, pairs.by_key.order, Block(None, None, a, b), None)


def credit(pairs: Pairs, a: Array, b: Array, value: Array | None, kernel: Kernel | None) -> Array:
    """The sum of the kernel of `value`; without one, of 1 for a higher score and 1/2 for a tie."""
    if pairs.by_score is None:
        score = pairs.score if kernel is None else value
        return pair_sum(block_sums, None, None, Block(pairs.key, score, a, b, pairs.group), kernel)
    if kernel is None:
        return pair_sum(
            _exact_sums, pairs.by_score, pairs.by_score.order, Block(None, None, a, b), None
        )
    rows = Block(None, value, a, b, pairs.group)
    return pair_sum(tree.smooth_sums, pairs.by_score.tree, pairs.by_score.order, rows, kernel)
