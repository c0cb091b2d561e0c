"""Curves that a model predicts on a grid of its own."""

from collections.abc import Iterator
from typing import Any, Literal, NoReturn, Self, TypeAlias, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.node import Node, per_row, static
from jaxsurv._engine.arrays import Column, is_float, namespace, on_host, rounded, to_float, widened
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._engine.sort import take
from jaxsurv._inputs import logits as from_network
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.checks import Checks, check_kind, one_of, past_0_or_1, positive_integer
from jaxsurv._inputs.containers import ArrayLike, fetch, read
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.places import Place, check_from_origin, knot_times, locate, numbers

Interpolation = Literal["linear", "step"]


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
        values = namespace(values, gate.active).where(gate.active[:, None], values, np.nan)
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


def _one_per_row(values: Column, column: Column) -> Array:
    if on_host(values, column) and values.flags.c_contiguous:  # type: ignore[union-attr]
        return take(values.reshape(-1), np.arange(len(values)) * values.shape[1] + column)
    return namespace(values, column).take_along_axis(values, column[:, None], 1)[:, 0]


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
    @entry_point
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
    @entry_point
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
    @entry_point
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
        if isinstance(rows, tuple) and len(rows) != 1:
            raise ValueError("Curves are indexed by row only. For times, use `event_probability`.")
        if not isinstance(rows, slice):
            rows = read("rows", rows)[0].reshape(-1)
            rows = rows if rows.size else slice(0)

        def chosen(x: Column) -> Column:
            return namespace(x, rows).asarray(x)[rows]

        return self.replace(**{name: chosen(x) for name, x in self._columns().items()})

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Curves are not an array. Read them first, with `event_probability`.")

    @property
    def incidence(self) -> Column:
        """(n, K) the probability of the event by each time in the grid."""
        return 1 - self._held(survival=True)[0] if self._incidence is None else self._incidence

    def _held(self, survival: bool) -> tuple[Array, bool]:
        """The matrix that is asked for, or else the other; and whether it is of survival."""
        survival = self._incidence is None or (survival and self._survival is not None)
        values = self._survival if survival else self._incidence
        assert values is not None
        if values.ndim != 2:
            raise ValueError("This is a batch of sets of curves: read it under `jax.vmap`.")
        return cast(Array, fetch(values)), survival

    def _locate(self, name: str, points: Column) -> Place:
        return locate(name, fetch(self.grid), points, linear=self.interpolation == "linear")

    def _known(self, place: Place, *, own: bool = False) -> Array:
        """Which times are within the grid, in a shape that broadcasts against `_read`'s."""
        known = place.earlier < len(self.grid)
        return known if own else known[None]

    def _read(self, place: Place, *, survival: bool = False, own: bool = False) -> Array:
        """(n, H) values at H times; or with `own`, (n,) values, each at its row's time."""
        values, of_survival = self._held(survival)
        knot, _, fraction = place
        xp, last = namespace(values, *place), values.shape[1] - 1

        def column(k: Array) -> Array:
            if own:
                return _one_per_row(values, xp.clip(k, 0, last))
            if on_host(k) and k.size and k[0] >= 0 and k[-1] <= last and (np.diff(k) == 1).all():
                return values[:, k[0] : k[-1] + 1]  # The grid's own times need no copy.
            return xp.take(values, k, axis=1, mode="clip")

        def by_row(x: Array) -> Array:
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
        (values, of_survival), times = self._held(survival=False), knot_times(self.grid)
        xp, reached = namespace(times, values), values <= 0.5 if of_survival else values >= 0.5
        before = reached.argmax(1)
        found = xp.take(times, before + 1)
        if self.interpolation == "linear":
            low, high = (self._read(Place(k, k, None), own=True) for k in (before, before + 1))
            found = found - (found - xp.take(times, before)) * divide(high - 0.5, high - low)
        found = xp.where(reached.any(1), found, np.inf)
        return for_caller(Checks(), defined(found, ~xp.isnan(values).any(1)))

    def _area(self, covered: Array) -> Array:
        """The area under survival, given how much of each interval counts."""
        (values, of_survival), times = self._held(survival=True), knot_times(self.grid)
        xp = namespace(values, covered)
        by_end = covered * divide(covered, 2 * xp.diff(times)) * (self.interpolation == "linear")
        by_start = covered - by_end
        shares = (by_end + xp.pad(by_start[1:], (0, 1))).astype(values.dtype)
        area = values @ shares if xp is np else jnp.matmul(values, shares, precision="highest")
        return area + by_start[0] if of_survival else covered.sum() - area

    @entry_point
    def restricted_mean(self, tau: ArrayLike) -> Array:
        """(n,) the expected time without the event up to `tau`. NaN past the grid."""
        checks, times = Checks(), knot_times(self.grid)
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
