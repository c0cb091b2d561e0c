"""Labels of strata that are read once for a fit, and again for new rows."""

import numpy as np

from jaxsurv._engine.arrays import Column, is_float, on_host, xp
from jaxsurv._engine.sort import take
from jaxsurv._inputs.containers import ArrayLike, at_hand, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.limits import Times

Names = tuple[object, ...]
_UNSEEN = "`strata` has a label that the baseline was not fitted to."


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
    first, past = (
        Times(labels, labels, 0.0).up_to("strata", values, inclusive=x) for x in (False, True)
    )
    unseen = first == past
    if on_host(values, labels) and not (is_float(values) and is_float(labels)):
        unseen |= take(labels, first) != values
    gate.forbid_rows(unseen, _UNSEEN)
    return xp.minimum(first, max(len(labels) - 1, 0))
