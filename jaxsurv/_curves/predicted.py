"""Curves that a model predicts on a grid of its own."""

import math
from collections.abc import Iterator
from typing import Any, Literal, NoReturn, Self, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.node import Node, aside, per_row, static
from jaxsurv._curves import logits as from_network
from jaxsurv._engine.arrays import (
    Column,
    constant,
    is_float,
    namespace,
    on_host,
    rounded,
    to_float,
    widened,
    xp,
)
from jaxsurv._engine.ratios import defined, divide, from_0_to_1
from jaxsurv._engine.sort import take
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.checks import Checks, check_kind, one_of, past_0_or_1, positive_integer
from jaxsurv._inputs.containers import ArrayLike, at_hand, fetch, read, row_index
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.places import Place, check_from_origin, knot_times, locate, numbers

Interpolation = Literal["linear", "step"]


def _read_matrix(
    name: str, given: ArrayLike, grid: ArrayLike, where: ArrayLike | None = None, axes: int = 2
) -> tuple[Gate, Column, Column]:
    """A gate, the values as floats, and the grid. A row may hold NaN until a metric needs it."""
    gate, (values, missing) = Gate(name, given, None, where), read(name, given)
    gate.check_index(name, given)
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
    name: str, given: ArrayLike, grid: ArrayLike, where: ArrayLike | None, axes: int = 2
) -> tuple[Gate, Column, Column]:
    gate, values, points = _read_matrix(name, given, grid, where, axes)
    if gate.active is not None:
        active = gate.active.reshape(gate.n, *[1] * (values.ndim - 1))
        values = xp.where(active, values, np.nan)
    if on_host(values):  # The extremes usually settle it, with no array the size of the values.
        extremes = [x.reduce(values, None, initial=0) for x in (np.fmin, np.fmax)]
        if not past_0_or_1(np.array(extremes)).any():
            return gate, values, points
    gate.forbid_rows(past_0_or_1(values), f"`{name}` must be between 0 and 1.")
    return gate, values, points


def _kept(gate: Gate, values: Column, given: ArrayLike) -> Column:
    """The values, safe from a caller who goes on to refill the array that they came in."""
    return gate.finish(np.array(values) if on_host(values, given) else values)


def _rounding(values: Column) -> float:
    """How far a sum or a product of probabilities may be from a value that it should equal."""
    return max(16 * float(np.finfo(values.dtype).eps), 1e-12)


def for_caller(checks: Checks, values: Column) -> Array:
    return checks.finish(rounded(values))  # type: ignore[return-value]


def _one_per_row(values: Column, column: Column) -> Array:
    if on_host(values, column) and values.flags.c_contiguous:  # type: ignore[union-attr]
        return take(values.reshape(-1), np.arange(len(values)) * values.shape[1] + column)
    return xp.take_along_axis(values, column[:, None], 1)[:, 0]


class PredictedCurves(Node):
    """One predicted curve per row, on the model's own grid of times. Make it with a `from_` method.

    It can stand for the (n, H) probabilities or risks of any metric at horizons, and is read at
    those. Interval k is `(grid[k - 1], grid[k]]`. The first starts at time 0, where survival is 1.
    Past the grid a curve is unknown, unless survival has reached 0. Index it to take some rows.

    A metric refuses curves whose index or cause differs from its own. Of curves of several causes,
    its `cause=` picks one. Their own methods, such as `survival`, are of any event.

    Attributes:
        grid: (K,) increasing times, as numbers or durations.
        interpolation: "linear" between the grid's times; or "step", as Cox models and forests give.
        cause: The one cause among several that they are of, or None.
        index: The rows' labels, if they came with any. They do not pass through `jit`.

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
    _causes: int = static(1, kw_only=True)  # If several, `_incidence` is (n, K * C).
    _of_hazards: bool = static(False, kw_only=True)
    index: Any = aside()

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
        kept = _kept(gate, values, survival)
        return PredictedCurves(None, kept, points, interpolation, None, index=gate.index)

    @classmethod
    @entry_point
    def from_incidence(
        cls,
        incidence: ArrayLike,
        grid: ArrayLike,
        *,
        interpolation: Interpolation = "linear",
        cause: int | None = None,
        where: ArrayLike | None = None,
    ) -> "PredictedCurves":
        """From (n, K) probabilities of the event by each time; or (n, K, C) for causes 1 to C.

        Args:
            cause: The cause that (n, K) probabilities are of, or the one to keep of several.
        """
        one_of("interpolation", interpolation, "linear", "step")
        gate, values, points = _read_shares("incidence", incidence, grid, where, axes=3)
        causes = math.prod(values.shape[2:])
        if mistakes.falls(gate, values if values.ndim == 2 else values.mean(2), points):
            raise ValueError(
                "`incidence` falls as the horizon grows, as survival does. Use `from_survival`."
            )
        kept = _kept(gate, values, incidence).reshape(gate.n, len(points) * causes)
        found = PredictedCurves(
            kept, None, points, interpolation, None, _causes=causes, index=gate.index
        )
        if cause is None or causes > 1:
            return found if cause is None else found.of_cause(cause)
        return found.replace(cause=positive_integer("cause", cause))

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
        """From (n, K) probabilities of the event in each interval, given none before it.

        These are not rates. For a rate r over an interval of width d, give `1 - exp(-r * d)`.
        """
        one_of("interpolation", interpolation, "linear", "step")
        gate, values, points = _read_shares("hazards", hazards, grid, where)
        survival = (1 - values).cumprod(1)
        at_start = xp.pad(survival[:, :-1], [(0, 0), (1, 0)], constant_values=1)
        both = gate.finish(((at_start * values).cumsum(1), survival))
        return PredictedCurves(
            *both, points, interpolation, None, _of_hazards=True, index=gate.index
        )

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
            cause: The one cause to keep, if there are several. By default they are all kept.
        """
        one_of("kind", kind, "hazard", "pmf")
        gate, values, points = _read_matrix("logits", logits, grid, axes=3)
        causes = 1 if values.ndim == 2 else values.shape[2]
        if cause is not None and positive_integer("cause", cause) > causes:
            raise ValueError(f"`cause` must be one of the {causes} in `logits`, counted from 1.")
        scores = jnp.array(to_float(values)).reshape(gate.n, len(points), causes)
        kept = tuple(range(1, causes + 1)) if cause is None else (int(cause),)
        incidence, survival = gate.finish(from_network.curves_of(scores, kind, kept))
        if len(kept) < causes:
            return PredictedCurves(incidence, None, points, "linear", kept[0], index=gate.index)
        return PredictedCurves(
            incidence, survival, points, "linear", None, _causes=causes, index=gate.index
        )

    def _by_cause(self) -> Column:
        """(n, K, C) the incidences."""
        assert self._incidence is not None
        return fetch(self._incidence).reshape(*self._incidence.shape[:-1], -1, self._causes)

    def of_cause(self, cause: ArrayLike) -> "PredictedCurves":
        """The curves of one cause, counted from 1, out of those of several."""
        checks = Checks()
        code = checks.option("cause", cause)
        if self._causes == 1:
            if self.cause is None:
                raise ValueError("These curves do not tell causes apart.")
            message = f"These are the curves of cause {self.cause}, but `cause` is another."
            checks.forbid(code != self.cause, message)
            return self.replace(_incidence=checks.finish(self._incidence))
        message = f"`cause` must be one of the curves' {self._causes}, counted from 1."
        checks.forbid((code < 1) | (code > self._causes) | (code % 1 != 0), message)
        values = self._by_cause()
        chosen = xp.take(values, code.astype(np.int32) - 1, -1, mode="clip")
        known = int(code) if on_host(code) else None
        return self.replace(
            _incidence=checks.finish(chosen), _survival=None, _causes=1, cause=known
        )

    def any_cause(self) -> "PredictedCurves":
        """The curves of an event of any cause, out of those of several."""
        if self.cause is not None:
            raise ValueError(f"These curves hold only cause {self.cause}, not all the causes.")
        if self._causes == 1:
            return self
        return self.replace(_incidence=from_0_to_1(self._by_cause().sum(-1)), _causes=1)

    def _for_storage(self) -> Self:
        """As an `Accumulator` keeps them. Its stored form has only the survival of hazards."""
        lean = self.replace(_incidence=None, _of_hazards=False) if self._of_hazards else self
        return lean.replace(index=None)

    def _columns(self) -> dict[str, Column]:
        """The fields that have an entry for each row."""
        return {name: x for name in self._pads if (x := vars(self)[name]) is not None}

    def __len__(self) -> int:
        return len(next(iter(self._columns().values())))

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, tuple) and len(rows) != 1:
            raise ValueError("Curves are indexed by row only. For times, use `event_probability`.")
        if not isinstance(rows, slice):
            labels, rows = row_index(rows), read("rows", rows)[0].reshape(-1)
            if rows.dtype == bool and not (
                labels is None or self.index is None or self.index.equals(labels)
            ):
                raise ValueError("The mask and the curves have different indexes. Align them.")
            rows = rows if rows.size else slice(0)

        def chosen(x: Column) -> Column:
            return namespace(x, rows).asarray(x)[rows]

        columns = {name: chosen(x) for name, x in self._columns().items()}
        if self.index is None or not at_hand(rows):
            return self.replace(**columns, index=None)
        return self.replace(**columns, index=self.index[np.arange(len(self))[jax.device_get(rows)]])

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Curves are not an array. Read them first, with `event_probability`.")

    @property
    def incidence(self) -> Column:
        """(n, K) the probability of the event by each time in the grid; or (n, K, C), by cause."""
        if self._causes > 1:
            return self._by_cause()
        return 1 - self._held(survival=True)[0] if self._incidence is None else self._incidence

    def _held(self, survival: bool) -> tuple[Array, bool]:
        """The matrix that is asked for, or else the other; and whether it is of survival."""
        if self._causes > 1:
            return self.any_cause()._held(survival)
        survival = self._incidence is None or (survival and self._survival is not None)
        values = self._survival if survival else self._incidence
        assert values is not None
        if values.ndim != 2:
            raise ValueError("This is a batch of sets of curves: read it under `jax.vmap`.")
        return cast(Array, fetch(values)), survival

    def _locate(self, name: str, points: Column) -> Place:
        return locate(name, fetch(self.grid), points, linear=self.interpolation == "linear")

    def _known(self, place: Place, *, own: bool = False) -> Array:
        """Where the curves are known, in a shape that broadcasts against `_read`'s."""
        within = place.earlier < len(self.grid)
        if on_host(within) and within.all():
            return within if own else within[None]
        values, of_survival = self._held(survival=True)
        last = constant(values[:, -1])
        ended = (last if of_survival else 1 - last) <= _rounding(values)
        return within | ended if own else within[None] | ended[:, None]

    def _last_known(self, rows: np.ndarray) -> Column:
        """The last of the grid's times that the curves of all these rows reach."""
        return np.asarray(self.grid)[-1]

    def _read(self, place: Place, *, survival: bool = False, own: bool = False) -> Array:
        """(n, H) values at H times; or with `own`, (n,) values, each at its row's time."""
        values, of_survival = self._held(survival)
        knot, _, fraction = place
        last = values.shape[1] - 1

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
        """(n, H) probabilities of the event by each horizon, or (n,) for one. NaN where unknown."""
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
        slack = _rounding(values)
        reached = values <= 0.5 + slack if of_survival else values >= 0.5 - slack
        before = reached.argmax(1)
        found = xp.take(times, before + 1)
        if self.interpolation == "linear":
            low, high = (self._read(Place(k, k, None), own=True) for k in (before, before + 1))
            early = divide(xp.maximum(high - 0.5, 0), high - low)
            found = found - (found - xp.take(times, before)) * early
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
        """(n,) the expected time without the event up to `tau`. NaN where unknown."""
        checks, times = Checks(), knot_times(self.grid)
        limit = checks.option("tau", tau, "time").reshape(1)
        known = self._known(self._locate("tau", limit))[:, 0]
        covered = xp.clip(numbers(limit) - times[:-1], 0, xp.diff(times))
        return for_caller(checks, defined(self._area(covered), known))


Predictions: TypeAlias = ArrayLike | PredictedCurves


def matched(gate: Outcomes, curves: PredictedCurves) -> PredictedCurves:
    """The curves of the gate's cause, once they are known to be of its rows."""
    if not isinstance(curves, PredictedCurves):
        raise ValueError(
            f"`curves` must be `PredictedCurves`, but is a {type(curves).__name__}. "
            "Make them with `PredictedCurves.from_survival(survival, grid)`."
        )
    gate.check_index("curves", curves)
    if gate.cause is ... or (curves.cause is None and curves._causes == 1):
        return curves
    if gate.cause is None:
        raise ValueError(
            f"These are the curves of cause {curves.cause}, so give the same `cause=`."
            if curves._causes == 1
            else f"These curves hold {curves._causes} causes. Choose one with `cause=`, or score "
            "`curves.any_cause()` against `event > 0`."
        )
    return curves.of_cause(gate.cause)


def at_horizons(gate: Outcomes, given: Predictions) -> ArrayLike:
    """Curves read at the gate's horizons. Any other prediction stays as it is."""
    if not isinstance(given, PredictedCurves):
        return given
    given = matched(gate, given)
    place = given._locate("horizons", gate.horizons.reshape(-1))
    unknown = ~given._known(place)
    gate.forbid(
        unknown & gate.live[:, None] if len(unknown) == gate.n else unknown,
        "A horizon is past the end of the curves' `grid`, where they are unknown.",
    )
    return given._read(place)


def own_times(gate: Outcomes, curves: PredictedCurves) -> Place:
    """Where each row's time falls on the grid of its curve."""
    gate.unchecked("curves", np.broadcast_to(False, len(curves)))  # One for each row.
    place = curves._locate("time", gate.time)
    gate.forbid_rows(gate.cohort.time < 0, "`time` must not be negative: curves start at time 0.")
    return place
