"""Curves that a model predicts on a grid of its own."""

import dataclasses
from typing import Any, Literal, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, is_float, namespace, on_host, rounded, to_float, widened
from jaxsurv._engine.ratios import bounded, defined, divide
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.checks import Checks, check_kind, one_of, past_0_or_1, positive_integer
from jaxsurv._inputs.containers import ArrayLike, fetch, read
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.rounding import slack_of
from jaxsurv._inputs.times import as_numbers

Interpolation = Literal["linear", "step"]


def _read_matrix(
    name: str, given: ArrayLike, grid: ArrayLike, axes: int = 2
) -> tuple[Gate, Column, Column]:
    """A gate, the values as floats, and the grid. A row may hold NaN until a metric needs it."""
    gate, (values, missing) = Gate(name, given, None, None), read(name, given)
    check_kind(name, values, "number")
    points = gate.option("grid", grid, "time", ndim=1).reshape(-1).copy()
    if not points.size or not 2 <= values.ndim <= axes or values.shape[1] != points.size:
        turned = " It looks transposed: rows go first." * (values.shape[0] == points.size)
        raise ValueError(
            f"`{name}` needs a column for each of the {points.size} times in `grid`, but has shape "
            f"{values.shape}.{turned}"
        )
    if points.dtype.kind == "M":
        raise ValueError("`grid` must hold times since the start of follow-up, not dates.")
    gate.forbid(points[1:] <= points[:-1], "`grid` must be increasing.")
    numbers = _numbers(points)
    gate.forbid((numbers < 0) | (numbers == np.inf), "`grid` must be finite and not negative.")
    mistakes.other_times(name, given, points, "grid")
    values = widened(values) if is_float(values) else to_float(values)
    return gate, values if missing is None else np.where(missing, np.nan, values), points


def _read_shares(name: str, given: ArrayLike, grid: ArrayLike) -> tuple[Gate, Column, Column]:
    gate, values, points = _read_matrix(name, given, grid)
    gate.forbid_rows(past_0_or_1(values), f"`{name}` must be between 0 and 1.")
    return gate, values, points


def _numbers(time: Column) -> Column:
    return as_numbers(time, float) if on_host(time) else to_float(time)


def _for_caller(checks: Checks, values: Column) -> Array:
    return checks.finish(rounded(values))  # type: ignore[return-value]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PredictedCurves:
    """One predicted curve per row, on the model's own grid of times. Make it with a `from_` method.

    It can stand for the (n, H) probabilities or risks of any metric at horizons, and is read at
    those. Interval k is `(grid[k - 1], grid[k]]`. The first starts at time 0, where survival is 1.
    Past the grid a curve is unknown. Index it to take some of its rows.

    Attributes:
        incidence: (n, K) the probability of the event by each time in the grid.
        grid: (K,) increasing times, as numbers or durations.
        interpolation: "linear" between the grid's times; or "step", as Cox models and forests give.

    Examples:
        >>> curves = PredictedCurves.from_survival([[0.8, 0.4], [0.9, 0.7]], grid=[2, 4])
        >>> print(curves.event_probability(3), curves.median())
        [0.4 0.2] [3.5 inf]
    """

    incidence: Column
    grid: Column
    interpolation: Interpolation = dataclasses.field(metadata={"static": True})

    @classmethod
    def _of(cls, gate: Gate, incidence: Column, grid: Column, interpolation: Interpolation) -> Self:
        one_of("interpolation", interpolation, "linear", "step")
        return cls(gate.finish(incidence), grid, interpolation)

    @classmethod
    def from_survival(
        cls, survival: ArrayLike, grid: ArrayLike, *, interpolation: Interpolation = "linear"
    ) -> Self:
        """From (n, K) probabilities of no event by each time."""
        gate, values, points = _read_shares("survival", survival, grid)
        if mistakes.falls(gate, 1 - values, points):
            raise ValueError(
                "`survival` rises with time. For probabilities of the event, use `from_incidence`."
            )
        return cls._of(gate, 1 - values, points, interpolation)

    @classmethod
    def from_incidence(
        cls, incidence: ArrayLike, grid: ArrayLike, *, interpolation: Interpolation = "linear"
    ) -> Self:
        """From (n, K) probabilities of the event by each time; of one cause, if several compete."""
        gate, values, points = _read_shares("incidence", incidence, grid)
        if mistakes.falls(gate, values, points):
            raise ValueError("`incidence` falls with time, as survival does. Use `from_survival`.")
        return cls._of(gate, values.copy(), points, interpolation)

    @classmethod
    def from_hazards(
        cls, hazards: ArrayLike, grid: ArrayLike, *, interpolation: Interpolation = "linear"
    ) -> Self:
        """From (n, K) probabilities of the event in each interval, given none before it."""
        gate, values, points = _read_shares("hazards", hazards, grid)
        return cls._of(gate, 1 - (1 - values).cumprod(1), points, interpolation)

    @classmethod
    def from_logits(
        cls,
        logits: ArrayLike,
        grid: ArrayLike,
        *,
        kind: Literal["hazard", "pmf"],
        cause: int | None = None,
    ) -> Self:
        """From a network's (n, K) logits; or (n, K, C) for competing causes 1 to C.

        Args:
            kind: With "hazard", each interval has a softmax over its causes and a logit of 0 for no
                event. With "pmf", there is one softmax over them all and a 0 for "past the grid".
            cause: The cause whose incidence to give, if there are several.
        """
        one_of("kind", kind, "hazard", "pmf")
        gate, values, points = _read_matrix("logits", logits, grid, axes=3)
        scores = jnp.atleast_3d(bounded(jnp.asarray(values), summed=True))
        causes = scores.shape[2]
        if (cause is None and causes > 1) or positive_integer(
            "cause", 1 if cause is None else cause
        ) > causes:
            raise ValueError(f"`cause` must be one of the {causes} in `logits`, counted from 1.")
        own = scores[:, :, (cause or 1) - 1]
        if kind == "pmf":
            log_mass = own - jnp.logaddexp(0, jax.nn.logsumexp(scores, (1, 2)))[:, None]
        else:
            log_mass = own - jnp.logaddexp(0, jax.nn.logsumexp(scores, 2)).cumsum(1)
        return cls._of(gate, jnp.exp(log_mass).cumsum(1), points, "linear")

    def __getitem__(self, rows: Any) -> Self:
        incidence = self.incidence[np.asarray(rows) if isinstance(rows, list) else rows]
        return dataclasses.replace(self, incidence=incidence.reshape(-1, len(self.grid)))

    def _knots(self) -> tuple[Column, Column]:
        """The grid as numbers, and the incidence, both from time 0."""
        if self.incidence.ndim != 2:
            raise ValueError("This is a batch of sets of curves: read it under `jax.vmap`.")
        times, incidence = _numbers(fetch(self.grid)), fetch(self.incidence)
        return namespace(times).pad(times, (1, 0)), namespace(incidence).pad(
            incidence, [(0, 0), (1, 0)]
        )

    def _locate(self, name: str, points: Column) -> tuple[Column, Column]:
        """How many of the grid's times each point has reached, and whether it is within them."""
        grid = fetch(self.grid)
        times = Times(grid, grid, slack_of(grid))
        return times.up_to(name, points, inclusive=True), times.up_to(
            name, points, inclusive=False
        ) < len(grid)

    def _at(self, name: str, points: Column) -> tuple[Column, Column]:
        """(n, H) incidence at checked points, and which of those are within the grid."""
        (times, incidence), (reached, known) = self._knots(), self._locate(name, points)
        xp = namespace(times, incidence, reached, points)
        following = xp.minimum(reached + 1, len(times) - 1)
        low, high = (xp.take(incidence, k, axis=1) for k in (reached, following))
        if self.interpolation == "linear":
            start, end = xp.take(times, reached), xp.take(times, following)
            low = (
                low
                + (high - low) * xp.clip(divide(_numbers(points) - start, end - start), 0, 1)[None]
            )
        return low, known

    def event_probability(self, horizons: ArrayLike) -> Array:
        """(n, H) probabilities of the event by each horizon, or (n,) for one. NaN past the grid."""
        checks = Checks()
        points = checks.option("horizons", horizons, "time", ndim=1)
        values, known = self._at("horizons", points.reshape(-1))
        values = namespace(values).where(known[None], values, np.nan)
        return _for_caller(checks, values.reshape(len(values), *points.shape))

    def survival(self, horizons: ArrayLike) -> Array:
        """One minus `event_probability`."""
        return 1 - self.event_probability(horizons)

    def median(self) -> Array:
        """(n,) the first time with an incidence of a half; infinite if that is past the grid.

        Like `restricted_mean`, it is in days if the grid holds durations.
        """
        times, incidence = self._knots()
        xp, reached = namespace(times, incidence), incidence >= 0.5
        after = reached.argmax(1)
        found = xp.take(times, after)
        if self.interpolation == "linear":
            before = xp.maximum(after - 1, 0)
            low, high = (
                xp.take_along_axis(incidence, k[:, None], 1)[:, 0] for k in (before, after)
            )
            found = found - (found - xp.take(times, before)) * divide(high - 0.5, high - low)
        found = xp.where(reached.any(1), found, np.inf)
        return _for_caller(Checks(), defined(found, ~xp.isnan(incidence).any(1)))

    def restricted_mean(self, tau: ArrayLike) -> Array:
        """(n,) the expected time without the event up to `tau`. NaN past the grid."""
        checks, (times, incidence) = Checks(), self._knots()
        limit = checks.option("tau", tau, "time")
        xp, widths = namespace(times, incidence, limit), times[1:] - times[:-1]
        covered = xp.clip(_numbers(limit) - times[:-1], 0, widths)
        mean = incidence[:, :-1]
        if self.interpolation == "linear":
            mean = mean + (incidence[:, 1:] - mean) * divide(covered, 2 * widths)[None]
        area = ((1 - mean) * covered[None]).sum(1)
        return _for_caller(checks, xp.where(self._locate("tau", limit)[1], area, np.nan))


Predictions: TypeAlias = ArrayLike | PredictedCurves


def at_horizons(gate: CohortGate, given: Predictions) -> ArrayLike:
    """Curves read at the gate's horizons. Any other prediction stays as it is."""
    if not isinstance(given, PredictedCurves):
        return given
    values, known = given._at("horizons", gate.horizons.reshape(-1))
    gate.forbid(~known, "A horizon is past the end of the curves' `grid`, where they are unknown.")
    return values
