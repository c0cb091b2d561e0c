"""The labels of a few groups, as codes from 0."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine.arrays import Column, constant, on_host
from jaxsurv._engine.scans import changes, sum_before
from jaxsurv._engine.sort import place
from jaxsurv._inputs.containers import ArrayLike, at_hand
from jaxsurv._inputs.gate import Gate

_MOST_GROUPS = 1000


def _traced_codes(gate: Gate, labels: Column, most: int) -> Array:
    """Numbers the labels from the lowest up, which takes no sort."""
    labels = constant(labels)

    def drop_lowest(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        left, codes = state
        left &= labels != jnp.where(left, labels, labels.max()).min()
        return (left, codes + left), None

    live = jnp.asarray(gate.live & (labels == labels))  # In `shard_map`, it varies as they do.
    (left, codes), _ = lax.scan(drop_lowest, (live, 0 * live.astype(np.int32)), length=most)
    gate.forbid(left, f"`group` has over {most} distinct labels. Raise `max_groups`.")
    return codes.clip(0, most - 1)


def read_groups(gate: Gate, given: ArrayLike, max_groups: int) -> tuple[Column, int]:
    """Codes from 0, and a number of at least 2 that they are below."""
    labels = gate.column("group", given, "label")
    if labels.dtype == bool or not gate.n:
        return labels.astype(np.int32), 2
    if not at_hand(labels):
        return _traced_codes(gate, labels, max_groups), max_groups
    if on_host(labels) and labels.dtype.kind == "i" and 0 <= labels.min() <= labels.max() < 256:
        codes = np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1  # This spares a sort.
        return codes.take(labels), max(int(codes[-1]) + 1, 2)
    ranked = gate.grouping("group", given)
    assert ranked is not None
    ascending = sum_before(changes(ranked.start).astype(np.int32), inclusive=True)
    count = int(ascending[-1])
    if count > _MOST_GROUPS:
        raise ValueError(
            f"`group` has {count:,} distinct labels; the limit is {_MOST_GROUPS:,}. "
            "Cut scores into a few groups first."
        )
    return place(ascending - 1, ranked.order), max(count, 2)
