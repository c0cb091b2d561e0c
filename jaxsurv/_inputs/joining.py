"""Reading columns that come in batches, and joining them without changing a value."""

import jax
import numpy as np

from jaxsurv._engine.arrays import Column, is_float, on_host, widened, xp
from jaxsurv._inputs.containers import WHOLE_FLOATS, ArrayLike, is_zoned, kind_of, zoned
from jaxsurv._inputs.gate import Gate

_LABELS = "strata", "cluster", "resample_within", "by"


def read_batch(gate: Gate, name: str, given: ArrayLike) -> Column:
    """One batch of a column, (b,) or (b, H), with floats of at least 32 bits."""
    values, missing = gate.unchecked(name, given, wide=True, labels=name in _LABELS)
    if missing is None:
        return widened(values)
    if is_float(values):  # They stay, as NaN: only the metric knows whether it needs them.
        return xp.where(missing, np.nan, widened(values))
    gate.forbid_rows(missing, f"`{name}` has missing values.", "Leave them out with `where=`.")
    return values


def check_same_kind(name: str, was: Column, now: Column) -> None:
    kinds = {kind_of(was), kind_of(now)}
    as_objects = name in _LABELS and "O" in (was.dtype.kind, now.dtype.kind)
    if len(kinds) > 1 and not (as_objects and "numbers" in kinds):  # Objects can hold numbers.
        raise ValueError(f"`{name}` holds {kind_of(now)} in this batch, but held {kind_of(was)}.")


def joined(name: str, parts: list[Column]) -> Column:
    """The parts end to end, on their device unless that would narrow one from the host."""
    kinds = {x.dtype.kind for x in parts}
    if name in _LABELS and len(kinds) > 1 and kinds <= set("biuf"):
        whole = (np.asarray(x, float) for x in parts if x.dtype.kind in "iu")
        if any((abs(x) >= WHOLE_FLOATS).any() for x in whole):  # As floats, labels would merge.
            parts = [np.asarray(x).astype(object) for x in parts]
    wide = any(on_host(x) and x.dtype != jax.dtypes.canonicalize_dtype(x.dtype) for x in parts)
    found = (np if wide else xp).concatenate(parts)
    return zoned(np.asarray(found)) if is_zoned(parts[0].dtype) else found


def stored_as(name: str, values: Column, dtype: np.dtype) -> Column:
    """`values` as `dtype`, if that changes none of them."""
    if on_host(values) and values.dtype.kind in "biuf":
        with np.errstate(over="ignore", invalid="ignore"):
            safe = np.array_equal(values.astype(dtype), values, equal_nan=True)
    else:
        safe = np.can_cast(values.dtype, dtype)
    if not safe:
        raise ValueError(
            f"`{name}` is {values.dtype} in this batch, which would change if stored as {dtype}. "
            "Convert it first, or add batches outside `jit`."
        )
    return values.astype(dtype)
