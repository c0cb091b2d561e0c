"""Labels of groups as codes: for a test between them, or for strata that are fitted to."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine.arrays import Column, constant, is_float, on_host, xp
from jaxsurv._engine.scans import changes, sum_before
from jaxsurv._engine.sort import place, take
from jaxsurv._inputs.containers import ArrayLike, at_hand, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.limits import Times

_MOST_GROUPS = 1000
Names = tuple[object, ...]
_UNSEEN = "`strata` has a label that the baseline was not fitted to."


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


def read_strata(gate: Gate, given: ArrayLike, names: Names | None) -> tuple[Column, Names]:
    """Labels as numbers. Others stand for their places among `names`, or -1 if they have none.

    Args:
        names: Those of an earlier call, which are empty if its labels were numbers.
    """
    values = gate.column("strata", given, "label")
    if not names and (values.dtype.kind in "biu" or is_float(values)):
        return values * 1, ()
    if names == ():  # No number is one of these labels.
        gate.forbid_rows(np.ones(gate.n, bool), _UNSEEN, "Its labels are numbers.")
    if values.dtype.kind in "mM":  # Equal times in different units are one label.
        values = values.astype(f"{values.dtype.kind}8[us]")
    labels = values.tolist() if at_hand(values) else [None] * gate.n
    names = tuple(sorted(set(labels), key=repr)) if names is None else names
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes.get(label, -1) for label in labels], np.int32), names


def fitted_strata(gate: Gate, given: ArrayLike, labels: Column, names: Names) -> Column:
    """Each row's place among the increasing `labels` that `read_strata` gave for the fit."""
    values, labels = read_strata(gate, given, names)[0], fetch(labels)
    search = Times(labels, labels, 0.0)
    first, past = (search.up_to("strata", values, inclusive=x) for x in (False, True))
    unseen = first == past
    if on_host(values, labels) and not (is_float(values) and is_float(labels)):
        unseen |= take(labels, first) != values
    gate.forbid_rows(unseen, _UNSEEN)
    return xp.minimum(first, max(len(labels) - 1, 0))
