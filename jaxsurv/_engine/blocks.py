"""Sums over the pairs inside a block of rows. A minibatch is one block; the tree has many."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._engine.dense import lane_sums
from jaxsurv._engine.kernels import Kernel


class Sums(NamedTuple):
    """Per-row pieces of S = sum of a_i b_j credit(i, j) over pairs. Those not wanted are None.

    Attributes:
        leading: The derivative of S in `a`.
        trailing: Its derivative in `b`.
        slope: Its derivative in the scaled score.
    """

    leading: Array
    trailing: Any = None
    slope: Any = None


class Block(NamedTuple):
    """Rows along the last axis. Row i leads row j if j has the greater key in the same group.

    Attributes:
        key: Without keys, any row leads any other, and itself.
        bucket: Rows that share a bucket are left out here, to be paired elsewhere.
    """

    key: Any
    score: Any
    a: Any
    b: Any
    group: Any = None
    bucket: Any = None

    def leads(self, other: "Block") -> Array:
        paired = jnp.asarray(True) if self.key is None else other.key > self.key
        if self.group is not None:
            paired &= other.group == self.group
        return paired if self.bucket is None else paired & (other.bucket != self.bucket)


def credit_sums(block: Block, credit: Callable[[Array, Array], Array], both: bool) -> Sums:
    """Sums of `credit(leader's score, other's score)`, which may be boolean.

    Weights may have a trailing axis of replicates, unless `both`.
    """
    if block.b.ndim > jax.tree.leaves(block)[0].ndim:  # Replicates share one matrix of credits.
        labels = block._replace(a=None, b=None)
        lead, other = (jax.tree.map(partial(jnp.expand_dims, axis=k), labels) for k in (-1, -2))
        matrix = jnp.where(lead.leads(other), credit(lead.score, other.score), 0)
        return Sums(jnp.matmul(matrix.astype(block.b.dtype), block.b, precision="highest"))

    def led(lead: Block, other: Block, weight: Array) -> Array:
        earned = credit(lead.score, other.score)
        if earned.dtype == bool:
            return jnp.where(lead.leads(other) & earned, weight, 0)
        return jnp.where(lead.leads(other), weight, 0) * earned

    leading = lane_sums(lambda row, other: led(row, other, other.b), block)
    trailing = lane_sums(lambda row, other: led(other, row, other.a), block) if both else None
    return Sums(leading, trailing)


def kernel_sums(block: Block, kernel: Kernel | None, both: bool) -> Sums:
    """Sums of the kernel. Without one, a higher score earns 1 and an equal one 1/2."""
    if kernel is None:
        half = block.a.dtype.type(0.5)
        return credit_sums(
            block, lambda x, y: jnp.where(x == y, half, (x > y).astype(half.dtype)), both
        )
    if not both:
        return credit_sums(block, lambda lead, other: kernel.value(lead - other), False)

    def earned_and_slope(row: Block, other: Block) -> tuple[Array, Array]:
        ahead, behind = row.leads(other), other.leads(row)
        led = jnp.where(ahead, other.b, 0)
        forward, backward = row.a * led, jnp.where(behind, other.a * row.b, 0)
        difference = row.score - other.score
        if row.key is None:  # Each row leads the other, so both orders count.
            slope = forward * kernel.slope(difference) - backward * kernel.slope(-difference)
        else:
            difference = jnp.where(ahead, difference, -difference)
            slope = (forward - backward) * kernel.slope(difference)
        return led * kernel.value(difference), slope

    def conceded(row: Block, other: Block) -> Array:
        return jnp.where(other.leads(row), other.a, 0) * kernel.value(other.score - row.score)

    leading, slope = lane_sums(earned_and_slope, block)
    return Sums(leading, lane_sums(conceded, block), slope)
