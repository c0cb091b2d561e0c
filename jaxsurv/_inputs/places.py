"""Where times fall on the grid of some curves."""

from typing import NamedTuple, cast

import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, on_host, to_float, xp
from jaxsurv._engine.ratios import divide
from jaxsurv._inputs.checks import Checks
from jaxsurv._inputs.containers import fetch
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.rounding import slack_of
from jaxsurv._inputs.times import as_numbers


def numbers(time: Column) -> Array:
    return cast(Array, as_numbers(time, float) if on_host(time) else to_float(time))


def check_from_origin(checks: Checks, name: str, time: Column) -> None:
    if time.dtype.kind == "M":
        raise ValueError(
            f"{name} must hold times since the start of follow-up, not dates in any time zone."
        )
    values = numbers(time)
    checks.forbid((values < 0) | (values == np.inf), f"{name} must be finite and not negative.")


def knot_times(grid: Column) -> Array:
    """The grid as numbers, from time 0."""
    times = numbers(fetch(grid))
    return xp.pad(times, (1, 0))


class Place(NamedTuple):
    """Where some times fall on a grid. Knot 0 is time 0, and knot k is the grid's k-th time.

    Attributes:
        knot: The last knot at or before each.
        earlier: The last knot before it.
        fraction: How far it is from `knot` to the next; None if the curves are steps.
    """

    knot: Array
    earlier: Array
    fraction: Array | None


def _knots_passed(name: str, grid: Column, points: Column) -> list[Column]:
    """How many of the grid's times are at or before each point, and how many before it."""
    times = Times(grid, grid, slack_of(grid))

    def searched(points: Column) -> list[Column]:
        return [times.up_to(name, points, inclusive=x) for x in (True, False)]

    cells = 256 * min(len(grid), 1024)
    many = on_host(grid, points) and len(points) > cells
    if not many or not (end := numbers(grid).max(initial=0)) > 0:
        return searched(points)
    # Many points are looked up in equal cells. Only those in or beside a knot's cell are searched.
    knots, cell = (
        (numbers(x) * (cells / end)).clip(0, cells + 2).astype(np.intp) for x in (grid, points)
    )
    counts = np.bincount(knots, minlength=cells + 3)
    near = np.flatnonzero((np.convolve(counts, [1, 1, 1], "same") > 0).take(cell))
    passed = counts.cumsum(dtype=np.int32).take(cell)
    earlier = passed.copy()
    passed[near], earlier[near] = searched(points[near])
    return [passed, earlier]


def locate(name: str, grid: Column, points: Column, *, linear: bool) -> Place:
    knot, earlier = cast(list[Array], _knots_passed(name, grid, points))
    if not linear:
        return Place(knot, earlier, None)
    starts = knot_times(grid)
    start, end = (xp.take(starts, k, mode="clip") for k in (knot, knot + 1))
    fraction = xp.clip(divide(numbers(points) - start, end - start), 0, 1)
    return Place(knot, earlier, xp.where(knot > earlier, 0, fraction))
