"""Fitting and reading Kaplan-Meier and Aalen-Johansen curves."""

import dataclasses
from typing import NamedTuple, Self, TypeVar

import jax
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import prepared, static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import Column, positions, xp
from jaxsurv._engine.ratios import corrected, defined, divide
from jaxsurv._engine.scans import running_max, sum_before
from jaxsurv._inputs.checks import Checks
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.places import knots_passed
from jaxsurv._study.study import Study, trimmed

T = TypeVar("T")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Curve:
    """A Kaplan-Meier curve: a step function of time, read with `at` and `before`.

    Past the last observation the curve is unknown (NaN), unless it had reached zero.

    Attributes:
        time: (n,) the observed times in increasing order, in the precision they were given in.
    """

    time: Column
    _after: Array  # (n + 1,) the curve once 0, 1, ... rows have left.
    _followed: Array  # The number of rows up to the last that counts; more if none is left.
    _is_incidence: bool = dataclasses.field(default=False, kw_only=True, metadata={"static": True})

    def at(self, time: ArrayLike) -> Array:
        """The curve once the events at `time` are in, in its shape: for survival, P(T > time)."""
        return self._checked(time, inclusive=True)

    def before(self, time: ArrayLike) -> Array:
        """The curve just before `time`, in its shape: for survival, P(T >= time)."""
        return self._checked(time, inclusive=False)

    @entry_point
    def _checked(self, time: ArrayLike, inclusive: bool) -> Array:
        checks = Checks()
        query = checks.option("time", time, "time", ndim=None)
        return checks.finish(jax.device_put(self._read("time", query, inclusive)[0]))

    def _read(self, name: str, query: Column, inclusive: bool) -> tuple[Array, Array]:
        """The curve at some times, and how many rows have left by each."""
        time, after, followed = map(fetch, (self.time, self._after, self._followed))
        if time.ndim != 1:
            raise ValueError("This is a batch of curves: read it under `jax.vmap`.")
        passed = knots_passed(name, time, query, *((False, True) if inclusive else (False,)))
        return defined(xp.take(after, passed[-1]), passed[0] < followed), passed[-1]


def read_curve(curve: Curve, name: str, query: Column, inclusive: bool) -> Column:
    """A censoring curve at checked times, on the host if it can be."""
    if curve._is_incidence:
        raise ValueError("`curve` must come from `censoring_curve`, but is a cumulative incidence.")
    return curve._read(name, query, inclusive)[0]


def once_left(values: Array) -> Array:
    """(n + 1,) the sum once 0, 1, ... n rows have left."""
    return sum_before(xp.pad(values, (0, 1)))


class Exits(NamedTuple):
    """What happens as the rows leave, one by one. The factors of tied rows telescope.

    Attributes:
        events: The row's weight if it has an event of any cause, or else 0.
        remaining: The weight at risk once it has left.
        survival: The chance of no event before it leaves.
        last: The row whose event takes that to 0, or else n.
        case: Whether its event is of the cause in question.
    """

    weights: Array
    events: Array
    remaining: Array
    survival: Array
    last: Array
    case: Array

    @property
    def hazard(self) -> Array:
        return divide(self.events, self.remaining + self.weights)

    @property
    def jumps(self) -> Array:
        """What each row adds to the incidence."""
        return self.case * self.survival * self.hazard

    def followed(self, ended: Array) -> Array:
        """A `Curve`'s `_followed`, given whether an event left no one at risk."""
        counted = xp.where(self.weights > 0, positions(self.weights) + 1, 0).max()
        return xp.where(ended, len(self.weights) + 1, counted)


class OfExits(Statistic[T]):
    """A statistic of the rows' `Exits`. With `of_censoring`, the censorings are the events."""

    of_censoring: bool = static(False, kw_only=True)
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def exits(self, cohort: Weighted, *, to_end: bool = False) -> Exits:
        """With `to_end`, their `survival` has one more entry, for when all have left."""
        timeline = self.timeline
        weights, leaving = timeline.sort(cohort.weights), timeline.event ^ self.of_censoring
        remaining = self.timeline.remaining(weights)
        logs, ends = timeline.log_steps(weights, leaving, remaining)
        curve = xp.exp(once_left(logs) if to_end else sum_before(logs))
        last = xp.where(ends, positions(ends), len(ends)).min()
        curve = xp.where(positions(curve) <= last, curve, 0)
        case = leaving if cohort.case is None else timeline.sort(cohort.case)
        return Exits(weights, xp.where(leaving, weights, 0), remaining, curve, last, case)


class KaplanMeier(OfExits[tuple[Array, Array]]):
    """The arrays of a `Curve`. A running maximum keeps rounding from turning it back."""

    def compute(self, cohort: Weighted) -> tuple[Array, Array]:
        exits = self.exits(cohort, to_end=True)
        curve = corrected(exits.survival, -running_max(-exits.survival))
        return curve, exits.followed(exits.last < len(exits.weights))


class AalenJohansen(OfExits[tuple[Array, Array]]):
    """The same for a cumulative incidence."""

    def compute(self, cohort: Weighted) -> tuple[Array, Array]:
        exits = self.exits(cohort)
        curve, ended = once_left(exits.jumps), ((exits.events > 0) & (exits.remaining == 0)).any()
        return corrected(curve, running_max(curve).clip(0, 1)), exits.followed(ended)


def curve_of(gate: Outcomes, fitted: tuple[Array, Array]) -> Curve:
    return Curve(gate.times.ascending, trimmed(fitted[0], slice(gate.n + 1)), fitted[1])


@entry_point
def censoring_curve(
    time: ArrayLike,
    event: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Curve:
    """The Kaplan-Meier estimate G of staying uncensored. Events leave before tied censorings.

    The arguments are those of `kaplan_meier`.

    Examples:
        >>> curve = censoring_curve(time=[1, 2, 2, 3], event=[1, 1, 0, 0])
        >>> float(curve.before(2)), float(curve.at(2))
        (1.0, 0.5)
    """
    gate = read_outcomes(time, event, weights, where)
    return curve_of(gate, Study(gate, KaplanMeier(of_censoring=True)).result())
