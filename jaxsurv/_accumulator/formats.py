"""How accumulators are stored, and how those that earlier releases stored are opened.

A pickle of format 3 holds plain arrays, numbers and text. Format 1 had no curves and could not be
rolling. Format 2 held the curves' frame as an object of a private class.
"""

import collections
import sys
import types
from typing import Any

import jax

from jaxsurv._curves import cox, grid  # noqa: F401  Importing a kind of curves adds it to `KINDS`.
from jaxsurv._curves.predicted import KINDS, PredictedCurves, Predictions
from jaxsurv._engine.arrays import Column, is_float, to_float, xp
from jaxsurv._inputs.containers import fetch, kind_of
from jaxsurv._inputs.gate import Gate

Columns = dict[str, Column]
FORMAT = 3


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
    for held, given in zip(*map(jax.tree.leaves, (was, now)), strict=True):
        old, new = fetch(held), fetch(given)
        if old.shape != new.shape or kind_of(old) != kind_of(new):
            raise ValueError(message)
        if is_float(old) and is_float(new):  # One of them may have been narrowed by `jit`.
            # A baseline that is fitted again, on another device say, differs in its last digits.
            rounding = 0 if held is getattr(was, "grid", None) else 1e-6
            differs = ~xp.isclose(to_float(old), to_float(new), rtol=rounding, atol=0)
        else:
            differs = old != new
        gate.forbid(differs, message)


def stored_frame(frame: PredictedCurves | None) -> dict[str, Any] | None:
    return None if frame is None else {"kind": frame._kind, **jax.device_get(frame)._stored()}


def restored_frame(state: dict[str, Any]) -> PredictedCurves | None:
    """The frame in a pickle's state, of any format."""
    if state.get("format") not in range(1, FORMAT + 1):
        raise ValueError(f"This accumulator is not in a format that opens here: 1 to {FORMAT}.")
    frame = state.get("frame")
    if not isinstance(frame, dict):
        return frame
    if frame["kind"] not in KINDS:
        raise ValueError(f"This accumulator holds curves of an unknown kind, {frame['kind']!r}.")
    return KINDS[frame["kind"]]._restored(frame)


def by_position(frame: PredictedCurves, spare: list[Any]) -> tuple[list[Any], Any]:
    """The frame's fields in the places that a checkpoint's `frame_v1` has them; and its structure.

    A Cox model's frame once had two more after its third, for which `spare` stands in. They hold
    None, but Orbax puts its own notes in their place and expects to find them again.
    """
    fields, structure = jax.tree.flatten(frame, is_leaf=lambda x: x is not frame)
    return fields[:3] + (spare or [None, None] * (frame._kind == "cox")) + fields[3:], structure


def from_positions(fields: list[Any], structure: Any) -> tuple[PredictedCurves, list[Any]]:
    """Undoes `by_position`."""
    end = 3 + len(fields) - structure.num_leaves
    return structure.unflatten(fields[:3] + fields[end:]), fields[3:end]


class _CurvesOfFormat2:
    """What `pickle` makes in place of the old classes. Given its fields, it becomes today's."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = {name.lstrip("_"): x for name, x in state.items()}
        if steps := stored.get("steps"):
            stored["steps"] = steps._asdict() | {"hazard": steps.hazard._asdict()}
        curves = KINDS["cox" if steps else "grid"]._restored(stored)
        vars(self).update(vars(curves))
        self.__class__ = type(curves)  # type: ignore[assignment]


def _stand_in(module: str, **classes: type) -> None:
    """`pickle` imports the modules that format 2 names, which are gone."""
    vars(sys.modules.setdefault(module, types.ModuleType(module))).update(classes)


_StepsOfFormat2 = collections.namedtuple("_StepsOfFormat2", "hazard rank start end followed")
_stand_in("jaxsurv._inputs.curves", PredictedCurves=_CurvesOfFormat2)
_stand_in("jaxsurv._censoring.cox_curves", CoxCurves=_CurvesOfFormat2, Steps=_StepsOfFormat2)
