"""Outcomes as places on a model's grid. Unlike a `Cohort`, they need no sort."""

import numpy as np
from jax import Array

from jaxsurv._core.node import Node, per_row
from jaxsurv._engine.arrays import Column, on_host, to_float, widened, xp
from jaxsurv._engine.ratios import divide
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.checks import SWAPPED
from jaxsurv._inputs.containers import ArrayLike, read
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.places import interval_after, knot_times, knots_passed, numbers, read_grid
from jaxsurv._inputs.times import slack_of


class Position(Node):
    """Where each row's time lies.

    Attributes:
        interval: Its interval, from 0; K for a time past the grid.
        left: The share of that interval that is still to come.
    """

    interval: Array = per_row()
    left: Array = per_row()


class GridGate(Gate):
    """The gate for a call with times and a grid, in which interval k is (grid[k - 1], grid[k]]."""

    def __init__(
        self, time: ArrayLike, grid: ArrayLike, weights: ArrayLike | None, where: ArrayLike | None
    ) -> None:
        super().__init__("time", time, weights, where)
        self.time = self.column("time", time, "time", least=True)
        self.grid = read_grid(self, grid)

    def logits(self, given: ArrayLike) -> tuple[Column, int]:
        """(n, K * C) floats and C, from (n, K, C); (n, K) for one cause; (n,) for one interval."""
        self.check_index("logits", given)
        values, missing = read("logits", given)
        count, shape = len(self.grid), (*values.shape, 1, 1)[:3]
        if not 1 <= values.ndim <= 3 or shape[1] != count or 0 in shape[1:]:
            turned = " It looks transposed: rows go first." * (shape[:2] == (count, self.n))
            raise ValueError(
                f"`logits` needs one column per time in `grid`, which has {count}, and any causes "
                f"on a third axis, but has shape {values.shape}.{turned}"
            )
        mistakes.other_times("logits", given, self.grid, "grid")
        values = values if missing is None else np.ma.masked_array(values, missing)
        values = self.column("logits", values.reshape(shape[0], count * shape[2]), wide=True)
        if not on_host(values) or values.dtype.kind != "f":  # NumPy floats are cast when padded.
            values = to_float(values)
        return values, shape[2]

    def causes(self, given: ArrayLike, count: int) -> Column:
        """`event` as codes from 0 to `count`."""
        codes = widened(self.column("event", given))
        if codes.dtype != bool:
            wanted = "1" if count == 1 else f"one of the {count} causes in `logits`, counted from 1"
            advice = (
                "Recode 1/2 as `event == 2` and -1/1 as `event == 1`. "
                "Competing risks need (n, K, C) logits. "
            ) * (count == 1)
            bad = (codes < 0) | (codes > count) | (codes != xp.floor(codes))
            self.forbid_rows(bad, f"`event` must be 0 (censored) or {wanted}.", advice + SWAPPED)
        mistakes.signed_times(self, self.time, codes > 0)
        return codes.astype(np.int32)

    def positions(self, entry: ArrayLike | None) -> tuple[Position, Position | None]:
        """Of the rows' times, and of their entries. An entry on the grid opens an interval."""
        leaves, time = self._position("time", self.time, opens=False), numbers(self.time)
        self.forbid_rows(time < 0, "`time` must not be negative: curves start at time 0.")
        if entry is None:
            return leaves, None
        start = self.column("entry", entry, "time")
        enters = self._position("entry", start, opens=True)
        late = (numbers(start) >= time) | (enters.interval > leaves.interval)
        self.forbid_rows(late, "`entry` must be before `time`.")
        return leaves, enters

    def _position(self, name: str, time: Column, *, opens: bool) -> Position:
        grid = self.grid
        if time.dtype.kind == "M" or (time.dtype.kind == "m") != (grid.dtype.kind == "m"):
            raise ValueError(
                f"`{name}` is {time.dtype} but `grid` is {grid.dtype}: give both as numbers in one "
                "unit, or both as durations, counted from the start of follow-up."
            )
        (interval,) = knots_passed(name, grid, time, opens, slack=slack_of(knot_times(grid)))
        at, (start, end) = numbers(time), interval_after(grid, xp.minimum(interval, len(grid) - 1))
        # Only a first interval that ends at time 0 has no width.
        left = xp.clip(divide(end - at, end - start), 0, 1)
        return Position(interval, xp.where(at < 0, 1, left))
