"""Predictions with a column for each time in a grid."""

import numpy as np

from jaxsurv._engine.arrays import Column, is_float, on_host, to_float, widened, xp
from jaxsurv._engine.shortcuts import owned
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.checks import check_kind, past_0_or_1
from jaxsurv._inputs.containers import ArrayLike, read
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.places import read_grid


def read_matrix(
    gate: Gate, name: str, given: ArrayLike, grid: ArrayLike, axes: int = 2
) -> tuple[Column, Column]:
    """The values as floats, and the grid. A row may hold NaN until a metric needs it."""
    values, missing = read(name, given)
    check_kind(name, values, "number")
    points = owned(read_grid(gate, grid))
    if not points.size or not 2 <= values.ndim <= axes or values.shape[1] != points.size:
        turned = " It looks transposed: rows go first." * (values.shape[0] == points.size)
        raise ValueError(
            f"`{name}` needs one column per time in `grid`, which has {points.size}, but has shape "
            f"{values.shape}.{turned}"
        )
    mistakes.other_times(name, given, points, "grid")
    values = widened(values) if is_float(values) else to_float(values)
    return values if missing is None else np.where(missing, np.nan, values), points


def read_shares(
    gate: Gate, name: str, given: ArrayLike, grid: ArrayLike, axes: int = 2
) -> tuple[Column, Column]:
    """The same for probabilities. Rows that the gate leaves out become NaN."""
    values, points = read_matrix(gate, name, given, grid, axes)
    if gate.active is not None:
        active = gate.active.reshape(gate.n, *[1] * (values.ndim - 1))
        values = xp.where(active, values, np.nan)
    if on_host(values):  # The extremes usually settle it, with no array the size of the values.
        extremes = [x.reduce(values, None, initial=0) for x in (np.fmin, np.fmax)]
        if not past_0_or_1(np.array(extremes)).any():
            return values, points
    gate.forbid_rows(past_0_or_1(values), f"`{name}` must be between 0 and 1.")
    return values, points
