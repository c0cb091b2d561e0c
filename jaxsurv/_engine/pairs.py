"""The sum of a_i b_j credit(score_i, score_j) over the pairs in which j has the greater key.

`arrange` does all the sorting, once. What follows is linear in `a` and in `b`.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._engine import tree
from jaxsurv._engine.arrays import positions
from jaxsurv._engine.blocks import Block, Sums, credit_sums, kernel_sums
from jaxsurv._engine.derivatives import pair_sum
from jaxsurv._engine.host_pairs import inversions
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.runs import Runs
from jaxsurv._engine.scans import changes, run_start
from jaxsurv._engine.sort import Ranking, grouped, permuted, place, take
from jaxsurv._engine.tuning import Platform, anywhere, either


class Scores(NamedTuple):
    """Scores by rank, and by value too if they are to be smoothed."""

    ranking: Ranking
    value: Array | None = None


class ByKey(NamedTuple):
    """The rows by group and key."""

    order: Array
    runs: Runs

    @classmethod
    def of(cls, key: Ranking, group: Array | None) -> "ByKey":
        if group is None:
            return cls(key.order, Runs.of(None, key.start))
        order = grouped(key.order, group)
        return cls(order, Runs.of(take(group, order), take(key.rank, order)))


class ByScore(NamedTuple):
    """The rows by group, score and key. Each run of equal scores is a segment of `ties`.

    Attributes:
        keys: The rank of each by group and key.
    """

    order: Array
    ties: Runs
    keys: Array
    tree: tree.Tree | None

    @classmethod
    def of(cls, by_key: ByKey, score: Ranking, group: Array | None, *, smooth: bool) -> "ByScore":
        order, ties = grouped(score.order, group), score.start
        if group is not None:
            ties = run_start(changes(take(group, order), take(score.rank, order)))
        numbers = take(place(positions(order), order), by_key.order)
        keys = place(by_key.runs.start, numbers)
        compiled = anywhere(lambda platform: platform.compiled)
        levels = tree.build(numbers, keys, smooth=smooth) if compiled else None
        return cls(order, Runs.of(ties, keys), keys, levels)


def _few(n: int, *, smooth: bool, scored: bool = True) -> Callable[[Platform], bool]:
    """Whether a device visits all pairs. Sorting pays earlier if no score is read."""

    def test(platform: Platform) -> bool:
        limit = platform.dense_smooth if smooth else platform.dense_exact
        return n <= (limit if scored else min(limit, platform.dense_scan))

    return test


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pairs:
    """Rows ready to be summed over: by rank to visit all pairs, and in order for the tree.

    A form that no device uses at this size is None. XLA drops the ones that its device does not.
    """

    key: Array | None
    score: Array | None
    group: Array | None
    by_key: ByKey | None
    by_score: ByScore | None
    size: int = dataclasses.field(metadata={"static": True})
    smooth: bool = dataclasses.field(metadata={"static": True})

    @classmethod
    def of_keys(cls, key: Ranking, group: Array | None, by_key: ByKey) -> "Pairs":
        """For the sums that read no score."""
        return cls(key.rank, None, group, by_key, None, len(key.order), smooth=False)


def arrange(key: Ranking, score: Ranking, group: Array | None, *, smooth: bool) -> Pairs:
    """Pairs form within a group. Rows with equal scores must be in the order of their keys."""
    few, very_few = (_few(len(key.order), smooth=smooth, scored=x) for x in (True, False))
    ranks = (key.rank, score.rank) if anywhere(few) else (None, None)
    by_key = by_score = None
    if anywhere(lambda platform: not very_few(platform)):
        by_key = ByKey.of(key, group)
        if anywhere(lambda platform: not few(platform)):
            by_score = ByScore.of(by_key, score, group, smooth=smooth)
    return Pairs(ranks[0], ranks[1], group, by_key, by_score, len(key.order), smooth)


def _run_sums(runs: Runs, rows: Block, _: None, both: bool) -> Sums:
    return Sums(runs.later(rows.b), runs.earlier(rows.a) if both else None)


def _block_total(_: None, rows: Block, __: None, both: bool) -> Sums:
    return credit_sums(rows, lambda *_: jnp.asarray(True), both)


def block_sums(_: None, rows: Block, kernel: Kernel | None, both: bool) -> Sums:
    return kernel_sums(rows, kernel, both)


def _exact_sums(layout: ByScore, rows: Block, _: None, both: bool) -> Sums:
    # Among equal scores the greater key has the higher number, so the tree gives them nothing.
    assert layout.tree is not None
    lower = tree.count_sums(layout.tree, rows.a, rows.b, both)
    tied = _run_sums(layout.ties, rows, None, both)
    return jax.tree.map(lambda lower, tied: lower + tied / 2, lower, tied)


def _exact_in_numpy(layout: ByScore, a: Array, b: Array) -> Array:
    a, b, numbers = take(a, layout.order), take(b, layout.order), grouped(None, layout.keys)
    return inversions(numbers, take(a, numbers), take(b, numbers)) + a @ layout.ties.later(b) / 2


def partners(pairs: Pairs, a: Array, b: Array) -> Sums:
    """For each row, the sum of `b` over the rows that it leads, and of `a` over its leaders."""

    def dense() -> Sums:
        return _block_total(None, Block(pairs.key, None, a, b, pairs.group), None, True)

    def in_order() -> Sums:
        assert pairs.by_key is not None
        order, runs = pairs.by_key
        rows = Block(None, None, permuted(a, order), permuted(b, order))
        found = _run_sums(runs, rows, None, True)
        return jax.tree.map(lambda x: place(x, order), found)

    return either(_few(pairs.size, smooth=pairs.smooth, scored=False), dense, in_order)


def total(pairs: Pairs, a: Array, b: Array) -> Array:
    """The sum with a credit of 1 for every pair."""

    def dense() -> Array:
        return pair_sum(_block_total, None, None, Block(pairs.key, None, a, b, pairs.group), None)

    def in_order() -> Array:
        assert pairs.by_key is not None
        order, runs = pairs.by_key
        return pair_sum(_run_sums, runs, order, Block(None, None, a, b), None)

    return either(_few(pairs.size, smooth=pairs.smooth, scored=False), dense, in_order)


def credit(pairs: Pairs, a: Array, b: Array, value: Array | None, kernel: Kernel | None) -> Array:
    """The sum of the kernel of `value`; without one, of 1 for a higher score and 1/2 for a tie."""

    def dense() -> Array:
        score = pairs.score if kernel is None else value
        return pair_sum(block_sums, None, None, Block(pairs.key, score, a, b, pairs.group), kernel)

    def in_tree() -> Array:
        layout = pairs.by_score
        assert layout is not None
        if layout.tree is None:
            return _exact_in_numpy(layout, a, b)
        if kernel is None:
            return pair_sum(_exact_sums, layout, layout.order, Block(None, None, a, b), None)
        rows = Block(None, value, a, b, pairs.group)
        return pair_sum(tree.smooth_sums, layout.tree, layout.order, rows, kernel)

    return either(_few(pairs.size, smooth=pairs.smooth), dense, in_tree)
