"""Arrays that are spread over several devices."""

from typing import TypeVar

import jax
from jax.sharding import NamedSharding, PartitionSpec

T = TypeVar("T")


def replicated(x: jax.Array) -> jax.Array:
    """Pairs span shards, so every device needs every row."""
    sharding = jax.typeof(x).sharding
    if any(sharding.spec):
        return jax.reshard(x, NamedSharding(sharding.mesh, PartitionSpec()))
    return x


def varying_alike(tree: T) -> T:
    """Inside `shard_map`, marks all arrays as differing by device if any does.

    Otherwise a gradient in one that the devices share would be summed over them.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree

    def axes(x: jax.Array) -> frozenset[str]:
        return jax.typeof(x).manual_axis_type.varying

    every = frozenset[str]().union(*map(axes, jax.tree.leaves(tree)))
    return jax.tree.map(lambda x: jax.lax.pcast(x, tuple(every - axes(x)), to="varying"), tree)
