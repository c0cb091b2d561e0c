"""Curves that a model predicts on a grid of its own."""

from typing import Any, Literal, NamedTuple, NoReturn, Self, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.node import Node, per_row, static
from jaxsurv._engine.arrays import Column, is_float, namespace, on_host, rounded, to_float, widened
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inputs import logits as from_network
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.checks import Checks, check_kind, one_of, past_0_or_1, positive_integer
from jaxsurv._inputs.containers import ArrayLike, fetch, read
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.rounding import slack_of
from jaxsurv._inputs.times import as_numbers

Interpolation = Literal["linear", "step"]


def numbers(time: Column) -> Column:
    return as_numbers(time, float) if on_host(time) else to_float(time)


def check_from_origin(checks: Checks, name: str, time: Column) -> None:
    if time.dtype.kind == "M":
        raise ValueError(
            f"{name} must hold times since the start of follow-up, not dates in any time zone."
        )
    values = numbers(time)
    checks.forbid((values < 0) | (values == np.inf), f"{name} must be finite and not negative.")


def _read_matrix(
    name: str, given: ArrayLike, grid: ArrayLike, where: ArrayLike | None = None, axes: int = 2
) -> tuple[Gate, Column, Column]:
    """A gate, the values as floats, and the grid. A row may hold NaN until a metric needs it."""
    gate, (values, missing) = Gate(name, given, None, where), read(name, given)
    check_kind(name, values, "number")
    points = gate.option("grid", grid, "time", ndim=1).reshape(-1).copy()
    if not points.size or not 2 <= values.ndim <= axes or values.shape[1] != points.size:
        turned = " It looks transposed: rows go first." * (values.shape[0] == points.size)
        raise ValueError(
            f"`{name}` needs one column per time in `grid`, which has {points.size}, but has shape "
            f"{values.shape}.{turned}"
        )
    gate.forbid(points[1:] <= points[:-1], "`grid` must be increasing.")
    check_from_origin(gate, "`grid`", points)
    mistakes.other_times(name, given, points, "grid")
    values = widened(values) if is_float(values) else to_float(values)
    return gate, values if missing is None else np.where(missing, np.nan, values), points


def _read_shares(
    name: str, given: ArrayLike, grid: ArrayLike, where: ArrayLike | None
) -> tuple[Gate, Column, Column]:
    gate, values, points = _read_matrix(name, given, grid, where)
    if gate.active is not None:
        values = defined(values, gate.active[:, None])
    if on_host(values):  # The extremes usually settle it, with no array the size of the values.
        extremes = [x.reduce(values, None, initial=0) for x in (np.fmin, np.fmax)]
        if not past_0_or_1(np.array(extremes)).any():
            return gate, values, points
    gate.forbid_rows(past_0_or_1(values), f"`{name}` must be between 0 and 1.")
    return gate, values, points


def _kept(gate: Gate, values: Column, given: ArrayLike) -> Column:
    """The values, safe from a caller who goes on to refill the array that they came in."""
    return gate.finish(np.array(values) if on_host(values, given) else values)


def for_caller(checks: Checks, values: Column) -> Array:
    return checks.finish(rounded(values))  # type: ignore[return-value]


def _one_per_row(values: Column, column: Column) -> Column:
    if on_host(values, column) and values.flags.c_contiguous:  # type: ignore[union-attr]
        return values.take(np.arange(len(values)) * values.shape[1] + column)  # Twice as fast.
    return namespace(values, column).take_along_axis(values, column[:, None], 1)[:, 0]


class Place(NamedTuple):
    """Where some times fall on a grid. Knot 0 is time 0, and knot k is the grid's k-th time.

    Attributes:
        knot: The last knot at or before each.
        earlier: The last knot before it.
        fraction: How far it is from `knot` to the next; None if the curves are steps.
    """

    knot: Column
    earlier: Column
    fraction: Column | None


def _knots_passed(name: str, grid: Column, points: Column) -> list[Column]:
    """How many of the grid's times are at or before each point, and how many before it."""
    times = Times(grid, grid, slack_of(grid))

    def searched(points: Column) -> list[Column]:
        return [times.up_to(name, points, inclusive=x) for x in (True, False)]

    cells = 256 * min(len(grid), 1024)
    if not on_host(grid, points) or len(points) < cells or not (end := numbers(grid[-1:])[0]) > 0:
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


class PredictedCurves(Node):
    """One predicted curve per row, on the model's own grid of times. Make it with a `from_` method.

    It can stand for the (n, H) probabilities or risks of any metric at horizons, and is read at
    those. Interval k is `(grid[k - 1], grid[k]]`. The first starts at time 0, where survival is 1.
    Past the grid a curve is unknown. Index it to take some of its rows.

    Attributes:
        grid: (K,) increasing times, as numbers or durations.
        interpolation: "linear" between the grid's times; or "step", as Cox models and forests give.
        cause: The cause that `from_logits` chose among several, or None.

    Examples:
        >>> curves = PredictedCurves.from_survival([[0.8, 0.4], [0.9, 0.7]], grid=[2, 4])
        >>> print(curves.event_probability(3), curves.median())
        [0.4 0.2] [3.5 inf]
    """

    # Each is (n, K). One minus the other would lose small values, so what was given is kept.
    _incidence: Column | None = per_row()
    _survival: Column | None = per_row()
    grid: Column
    interpolation: Interpolation = static()
    cause: int | None = static()

    @classmethod
    def from_survival(
        cls,
        survival: ArrayLike,
        grid: ArrayLike,
        *,
        interpolation: Interpolation = "linear",
        where: ArrayLike | None = None,
    ) -> "PredictedCurves":
        """From (n, K) probabilities of no event by each time.

        A row may hold NaN if the metric leaves it out, and anything if `where` is false for it.
        """
        one_of("interpolation", interpolation, "linear", "step")
        gate, values, points = _read_shares("survival", survival, grid, where)
        sample = 1 - values[:: gate.n // 1000 + 1]
        if mistakes.falls(Gate("survival", sample, None, None), sample, points):
            raise ValueError(
                "`survival` rises with time. For probabilities of the event, use `from_incidence`."
            )
        return PredictedCurves(None, _kept(gate, values, survival), points, interpolation, None)

    @classmethod
    def from_incidence(
        cls,
        incidence: ArrayLike,
        grid: ArrayLike,
        *,
        interpolation: Interpolation = "linear",
        where: ArrayLike | None = None,
    ) -> "PredictedCurves":
        """From (n, K) probabilities of the event by each time; of one cause, if several compete."""
        one_of("interpolation", interpolation, "linear", "step")
        gate, values, points = _read_shares("incidence", incidence, grid, where)
        if mistakes.falls(gate, values, points):
            raise ValueError(
                "`incidence` falls as the horizon grows, as survival does. Use `from_survival`."
            )
        return PredictedCurves(_kept(gate, values, incidence), None, points, interpolation, None)

    @classmethod
    def from_hazards(
        cls,
        hazards: ArrayLike,
        grid: ArrayLike,
        *,
        interpolation: Interpolation = "linear",
        where: ArrayLike | None = None,
    ) -> "PredictedCurves":
        """From (n, K) probabilities of the event in each interval, given none before it."""
        one_of("interpolation", interpolation, "linear", "step")
        gate, values, points = _read_shares("hazards", hazards, grid, where)
        survival = gate.finish((1 - values).cumprod(1))
        return PredictedCurves(None, survival, points, interpolation, None)

    @classmethod
    @entry_point
    def from_logits(
        cls,
        logits: ArrayLike,
        grid: ArrayLike,
        *,
        kind: Literal["hazard", "pmf"],
        cause: int | None = None,
    ) -> "PredictedCurves":
        """From a network's (n, K) logits; or (n, K, C) for competing causes 1 to C.

        Args:
            kind: With "hazard", each interval has a softmax over its causes and a logit of 0 for no
                event. With "pmf", there is one softmax over them all and a 0 for "past the grid".
            cause: The cause whose incidence to give, if there are several.
        """
        one_of("kind", kind, "hazard", "pmf")
        gate, values, points = _read_matrix("logits", logits, grid, axes=3)
        causes = 1 if values.ndim == 2 else values.shape[2]
        chosen = 1 if cause is None else positive_integer("cause", cause)
        if chosen > causes or (cause is None and causes > 1):
            raise ValueError(f"`cause` must be one of the {causes} in `logits`, counted from 1.")
        scores = jnp.array(to_float(values)).reshape(gate.n, len(points), causes)
        incidence, survival = gate.finish(from_network.curves_of(scores, kind, chosen))
        if causes > 1:
            return PredictedCurves(incidence, None, points, "linear", chosen)
        return PredictedCurves(incidence, survival, points, "linear", None)

    def _columns(self) -> dict[str, Column]:
        """The fields that have an entry for each row."""
        return {name: x for name in self._pads if (x := vars(self)[name]) is not None}

    def __len__(self) -> int:
        return len(next(iter(self._columns().values())))

    def __getitem__(self, rows: Any) -> Self:
        if not isinstance(rows, slice):
            rows = read("rows", rows)[0].reshape(-1)
            rows = rows if rows.size else slice(0)

        def chosen(x: Column) -> Column:
            return namespace(x, rows).asarray(x)[rows]

        return self.replace(**{name: chosen(x) for name, x in self._columns().items()})

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Curves are not an array. Read them first, with `event_probability`.")

    @property
    def incidence(self) -> Column:
        """(n, K) the probability of the event by each time in the grid."""
        return 1 - self._held(survival=True)[0] if self._incidence is None else self._incidence

    def _held(self, survival: bool) -> tuple[Column, bool]:
        """The matrix that is asked for, or else the other; and whether it is of survival."""
        survival = self._incidence is None or (survival and self._survival is not None)
        values = self._survival if survival else self._incidence
        assert values is not None
        if values.ndim != 2:
            raise ValueError("This is a batch of sets of curves: read it under `jax.vmap`.")
        return fetch(values), survival

    def _knot_times(self) -> Column:
        times = numbers(fetch(self.grid))
        return namespace(times).pad(times, (1, 0))

    def _locate(self, name: str, points: Column) -> Place:
        grid = fetch(self.grid)
        knot, earlier = _knots_passed(name, grid, points)
        if self.interpolation == "step":
            return Place(knot, earlier, None)
        xp, starts = namespace(grid, knot, points), self._knot_times()
        start, end = (xp.take(starts, k, mode="clip") for k in (knot, knot + 1))
        fraction = xp.clip(divide(numbers(points) - start, end - start), 0, 1)
        return Place(knot, earlier, xp.where(knot > earlier, 0, fraction))

    def _known(self, place: Place, *, own: bool = False) -> Column:
        """Which times are within the grid, in a shape that broadcasts against `_read`'s."""
        known = place.earlier < len(self.grid)
        return known if own else known[None]

    def _read(self, place: Place, *, survival: bool = False, own: bool = False) -> Column:
        """(n, H) values at H times; or with `own`, (n,) values, each at its row's time."""
        values, of_survival = self._held(survival)
        knot, _, fraction = place
        xp, last = namespace(values, *place), values.shape[1] - 1

        def column(k: Column) -> Column:
            if own:
                return _one_per_row(values, xp.clip(k, 0, last))
            if on_host(k) and k.size and k[0] >= 0 and k[-1] <= last and (np.diff(k) == 1).all():
                return values[:, k[0] : k[-1] + 1]  # The grid's own times need no copy.
            return xp.take(values, k, axis=1, mode="clip")

        def by_row(x: Column) -> Column:
            return x if own else x[None]

        found = column(knot - 1)
        if not on_host(knot) or not knot.all():
            found = xp.where(by_row(knot) > 0, found, int(of_survival))
        if fraction is not None and (not on_host(fraction) or fraction.any()):
            change = column(knot) - found
            change *= by_row(fraction).astype(change.dtype)
            change += found
            found = change
        return found if of_survival == survival else 1 - found

    @entry_point
    def _at(self, horizons: ArrayLike, survival: bool) -> Array:
        checks = Checks()
        points = checks.option("horizons", horizons, "time", ndim=1)
        place = self._locate("horizons", points.reshape(-1))
        values = defined(self._read(place, survival=survival), self._known(place))
        return for_caller(checks, values.reshape(len(values), *points.shape))

    def event_probability(self, horizons: ArrayLike) -> Array:
        """(n, H) probabilities of the event by each horizon, or (n,) for one. NaN past the grid."""
        return self._at(horizons, survival=False)

    def survival(self, horizons: ArrayLike) -> Array:
        """One minus `event_probability`."""
        return self._at(horizons, survival=True)

    @entry_point
    def median(self) -> Array:
        """(n,) the first time with an incidence of a half; infinite if that is past the grid.

        Like `restricted_mean`, it is in days if the grid holds durations.
        """
        (values, of_survival), times = self._held(survival=False), self._knot_times()
        xp, reached = namespace(times, values), values <= 0.5 if of_survival else values >= 0.5
        before = reached.argmax(1)
        found = xp.take(times, before + 1)
        if self.interpolation == "linear":
            low, high = (self._read(Place(k, k, None), own=True) for k in (before, before + 1))
            found = found - (found - xp.take(times, before)) * divide(high - 0.5, high - low)
        found = xp.where(reached.any(1), found, np.inf)
        return for_caller(Checks(), defined(found, ~xp.isnan(values).any(1)))

    def _area(self, covered: Column) -> Column:
        """The area under survival, given how much of each interval counts."""
        (values, of_survival), times = self._held(survival=True), self._knot_times()
        xp = namespace(values, covered)
        by_end = covered * divide(covered, 2 * xp.diff(times)) * (self.interpolation == "linear")
        by_start = covered - by_end
        shares = (by_end + xp.pad(by_start[1:], (0, 1))).astype(values.dtype)
        area = values @ shares if xp is np else jnp.matmul(values, shares, precision="highest")
        return area + by_start[0] if of_survival else covered.sum() - area

    @entry_point
    def restricted_mean(self, tau: ArrayLike) -> Array:
        """(n,) the expected time without the event up to `tau`. NaN past the grid."""
        checks, times = Checks(), self._knot_times()
        limit = checks.option("tau", tau, "time").reshape(1)
        known, xp = self._known(self._locate("tau", limit))[:, 0], namespace(times, limit)
        covered = xp.clip(numbers(limit) - times[:-1], 0, xp.diff(times))
        return for_caller(checks, defined(self._area(covered), known))


Predictions: TypeAlias = ArrayLike | PredictedCurves


def at_horizons(gate: CohortGate, given: Predictions) -> ArrayLike:
    """Curves read at the gate's horizons. Any other prediction stays as it is."""
    if not isinstance(given, PredictedCurves):
        return given
    place = given._locate("horizons", gate.horizons.reshape(-1))
    unknown = ~given._known(place)
    gate.forbid(
        gate.among_active(unknown) if len(unknown) == gate.n else unknown,
        "A horizon is past the end of the curves' `grid`, where they are unknown.",
    )
    return given._read(place)


def own_times(gate: CohortGate, curves: PredictedCurves) -> Place:
    """Where each row's time falls on the grid of its curve."""
    if not isinstance(curves, PredictedCurves):
        raise ValueError(
            f"`curves` must be `PredictedCurves`, but is a {type(curves).__name__}. "
            "Make them with `PredictedCurves.from_survival(survival, grid)`."
        )
    gate.unchecked("curves", np.broadcast_to(False, len(curves)))  # One for each row.
    place = curves._locate("time", gate.time)
    gate.forbid_rows(gate.cohort.time < 0, "`time` must not be negative: curves start at time 0.")
    return place
