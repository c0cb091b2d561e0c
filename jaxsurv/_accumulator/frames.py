"""Predictions as columns. What the rows of curves share is their frame: the curves with no rows."""

from typing import Any

import jax

from jaxsurv._curves.predicted import PredictedCurves, Predictions
from jaxsurv._engine.arrays import Column, is_float, to_float
from jaxsurv._inputs.containers import fetch, kind_of
from jaxsurv._inputs.gate import Gate

Columns = dict[str, Column]


def taken_apart(risk: Predictions) -> tuple[dict[str, Any], PredictedCurves | None]:
    """The columns of a prediction, and its frame if it is curves."""
    if not isinstance(risk, PredictedCurves):
        return {"risk": risk}, None
    risk = risk._for_storage()
    return {f"risk{name}": x for name, x in risk._columns().items()}, risk._with_columns({})


def put_together(columns: Columns, frame: PredictedCurves | None) -> tuple[Predictions, Columns]:
    """Undoes `taken_apart`. The other columns come second."""
    if frame is None:
        return columns["risk"], {name: x for name, x in columns.items() if name != "risk"}
    risk = frame._with_columns({name.removeprefix("risk"): x for name, x in columns.items()})
    own = {f"risk{name}" for name in risk._columns()}
    return risk, {name: x for name, x in columns.items() if name not in own}


def check_same_frame(gate: Gate, was: PredictedCurves | None, now: PredictedCurves | None) -> None:
    message = "This batch's curves must share the earlier ones' grid, interpolation and baseline."
    kinds: list[object] = [jax.tree.structure(x) for x in (was, now)]
    if kinds[0] != kinds[1]:
        raise ValueError(message)
    for old, new in zip(*(map(fetch, jax.tree.leaves(x)) for x in (was, now)), strict=True):
        if old.shape != new.shape or kind_of(old) != kind_of(new):
            raise ValueError(message)
        if is_float(old) and is_float(new):  # One of them may have been narrowed by `jit`.
            old, new = to_float(old), to_float(new)
        gate.forbid(old != new, message)
