"""Where times fall on a grid: that of some curves, of a likelihood, or of a fitted curve."""

from typing import NamedTuple, cast

import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, on_host, to_float, xp
from jaxsurv._engine.ratios import divide
from jaxsurv._inputs.checks import Checks
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.times import as_numbers, slack_of


def numbers(time: Column) -> Array:
    return cast(Array, as_numbers(time, float) if on_host(time) else to_float(time))


def check_from_origin(checks: Checks, name: str, time: Column) -> None:
    if time.dtype.kind == "M":
        raise ValueError(
            f"{name} must hold times since the start of follow-up, not dates in any time zone."
        )
    values = numbers(time)
    checks.forbid((values < 0) | (values == np.inf), f"{name} must be finite and not negative.")


def read_grid(checks: Checks, given: ArrayLike) -> Column:
    """(K,) increasing times, counted from 0."""
    grid = checks.option("grid", given, "time", ndim=1).reshape(-1)
    checks.forbid(grid[1:] <= grid[:-1], "`grid` must be increasing.")
    check_from_origin(checks, "`grid`", grid)
    return grid


def knot_times(grid: Column) -> Array:
    """The grid as numbers, from time 0."""
    return xp.pad(numbers(fetch(grid)), (1, 0))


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


def knots_passed(
    name: str, grid: Column, points: Column, *inclusive: bool, slack: Column | float | None = None
) -> list[Array]:
    """For each flag, how many of the grid's times are before each point, or also at it if true.

    Times within `slack` of each other are equal. By default that is the grid's own rounding.
    """
    times = Times(grid, grid, slack_of(grid) if slack is None else slack)

    def searched(points: Column) -> list[Array]:
        return [cast(Array, times.up_to(name, points, inclusive=x)) for x in inclusive]

    cells = 256 * min(len(grid), 1024)
    many = len(inclusive) > 1 and on_host(grid, points) and len(grid) < cells < points.size
    start, end = numbers(grid[[0, -1]]) if many else (0, 0)
    if start < 0 or not 0 < end < np.inf:
        return searched(points)
    # Many points are looked up in equal cells. Only those in or beside a knot's cell are searched.
    scaled = (numbers(x) * (cells / end) for x in (grid, points))
    knots, cell = (x.clip(0, cells + 2).astype(np.intp) for x in scaled)
    counts = np.bincount(knots, minlength=cells + 3)
    near = np.nonzero((np.convolve(counts, [1, 1, 1], "same") > 0).take(cell))
    found = [counts.cumsum(dtype=np.int32).take(cell)]
    found += [found[0].copy() for _ in inclusive[1:]]
    for passed, exact in zip(found, searched(points[near]), strict=True):
        passed[near] = exact
    return cast(list[Array], found)


def interval_after(grid: Column, knot: Array) -> tuple[Array, Array]:
    """The times of each knot and of the next, as numbers. The last knot has no next but itself."""
    times = knot_times(grid)
    return xp.take(times, knot, mode="clip"), xp.take(times, knot + 1, mode="clip")


def locate(name: str, grid: Column, points: Column, *, linear: bool) -> Place:
    knot, earlier = knots_passed(name, fetch(grid), points, True, False)
    if not linear:
        return Place(knot, earlier, None)
    start, end = interval_after(grid, knot)
    fraction = xp.clip(divide(numbers(points) - start, end - start), 0, 1)
    return Place(knot, earlier, xp.where(knot > earlier, 0, fraction))
