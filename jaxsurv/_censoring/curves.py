"""Kaplan-Meier curves and Breslow's baseline hazard."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared, static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import (
    Column,
    namespace,
    on_host,
    positions,
)
from jaxsurv._engine.ratios import bounded, corrected, defined
from jaxsurv._engine.scaled import Scaled, running_sum
from jaxsurv._engine.scans import running_max, sum_before
from jaxsurv._inputs.checks import Checks
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.plan import Plan, trimmed
from jaxsurv._inputs.predictions import centred, origin
from jaxsurv._inputs.rounding import slack_of


def _locate(
    name: str, time: Column, followed: Column, query: Column, inclusive: bool
) -> tuple[Column, Column]:
    """How many of a curve's times each query has passed, and whether it is within follow-up."""
    time, followed = fetch(time), fetch(followed)
    if time.ndim != 1:
        raise ValueError("This is a batch of curves: read it under `jax.vmap`.")
    times = Times(time, time, slack_of(time))
    earlier = times.up_to(name, query, inclusive=False)
    passed = times.up_to(name, query, inclusive=True) if inclusive else earlier
    return passed, earlier < followed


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
    _followed: Array  # The number of rows up to the last that counts.

    def at(self, time: ArrayLike) -> Array:
        """P(T > time), in the shape of `time`."""
        return self._checked(time, inclusive=True)

    def before(self, time: ArrayLike) -> Array:
        """P(T >= time), in the shape of `time`."""
        return self._checked(time, inclusive=False)

    @entry_point
    def _checked(self, time: ArrayLike, inclusive: bool) -> Array:
        checks = Checks()
        query = checks.option("time", time, "time", ndim=None)
        return checks.finish(jax.device_put(read_curve(self, "time", query, inclusive)))


def read_curve(curve: Curve, name: str, query: Column, inclusive: bool) -> Column:
    """The curve at checked times, on the host if it can be."""
    passed, followed = _locate(name, curve.time, curve._followed, query, inclusive)
    after = fetch(curve._after)
    xp = namespace(after, passed, followed)
    value = xp.asarray(after)[passed]
    return xp.where(followed | (value == 0), value, np.nan)


def _followed(weights: Array) -> Array:
    return namespace(weights).where(weights > 0, positions(weights) + 1, 0).max()


class KaplanMeier(Statistic[tuple[Array, Array]]):
    """The arrays of a `Curve`."""

    of_censoring: bool = static()
    timeline: Timeline = prepared()

    def runs_in_numpy(self, cohort: Cohort) -> bool:
        return cohort.entry is None

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def compute(self, cohort: Weighted) -> tuple[Array, Array]:
        timeline, weights = self.timeline, self.timeline.sort(cohort.weights)
        steps, ends = timeline.log_steps(weights, timeline.event ^ self.of_censoring)
        xp = namespace(steps)
        curve = xp.exp(sum_before(xp.append(steps, 0)))
        curve = corrected(curve, -running_max(-curve))
        alive = xp.where(ends, positions(ends), len(ends)).min()
        return xp.where(positions(curve) <= alive, curve, 0), _followed(weights)


def curve_of(gate: CohortGate, fitted: tuple[Array, Array]) -> Curve:
    return Curve(gate.times.ascending, trimmed(fitted[0], slice(gate.n + 1)), fitted[1])


@entry_point
def kaplan_meier(
    time: ArrayLike,
    event: ArrayLike,
    *,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Curve:
    """The Kaplan-Meier estimate S of event-free survival.

    Args:
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen. For competing risks, pass `event > 0`.
        entry: (n,) delayed entry: a row is at risk on (entry, time].
        weights: (n,) non-negative case weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Examples:
        >>> curve = kaplan_meier(time=[1, 2, 3, 4], event=[1, 0, 1, 0])
        >>> print(curve.at([1, 3, 5]))
        [0.75  0.375   nan]
    """
    gate = CohortGate(time, event, weights, where, entry=entry)
    return curve_of(gate, Plan(gate, KaplanMeier(of_censoring=False)).run())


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
    gate = CohortGate(time, event, weights, where)
    return curve_of(gate, Plan(gate, KaplanMeier(of_censoring=True)).run())


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Baseline:
    """Breslow's baseline hazard, which turns log-hazards into probabilities.

    Attributes:
        time: (n,) the observed times in increasing order, in the precision they were given in.
    """

    time: Column
    _hazard: Scaled  # (n + 1,) the cumulative hazard at `_origin`, once 0, 1, ... rows have left.
    _followed: Array
    _origin: Column

    @entry_point
    def event_probability(
        self, log_hazard: ArrayLike, horizons: ArrayLike, *, where: ArrayLike | None = None
    ) -> Array:
        """The probability of the event by each horizon.

        Args:
            log_hazard: (m,) scores on the scale of those that the baseline was fitted to.
            horizons: Scalar or (H,) times.
            where: (m,) false for rows whose score is not to be read.

        Returns:
            (m, H) probabilities, or (m,) for a scalar horizon. NaN past the last observation.
        """
        gate = Gate("log_hazard", log_hazard, None, where)
        score = centred(
            gate, "log_hazard", gate.column("log_hazard", log_hazard), fetch(self._origin)
        )
        query = gate.option("horizons", horizons, "time", ndim=1)
        passed, followed = _locate("horizons", self.time, self._followed, query, True)
        hazard = Scaled(
            *(namespace(x, passed).asarray(x)[passed] for x in map(fetch, self._hazard))
        )
        return trimmed(Plan(gate, EventProbability(score, hazard, followed)).run(), slice(gate.n))


def hazard_of(baseline: Scaled, log_hazard: Array) -> Array:
    """The cumulative hazard, capped where its effect is complete in any precision."""
    return baseline.factor * jnp.exp(jnp.minimum(baseline.top + log_hazard, 60))


class EventProbability(Statistic[Array]):
    """From the baseline hazard at some horizons, and whether each is within follow-up."""

    log_hazard: Array = per_row()
    hazard: Scaled
    followed: Array

    def compute(self, cohort: Weighted) -> Array:
        def of_row(score: Array) -> Array:
            return defined(-jnp.expm1(-hazard_of(self.hazard, score)), self.followed)

        return jax.vmap(of_row)(bounded(self.log_hazard, summed=True))


class Breslow(Statistic[tuple[Scaled, Array]]):
    """The arrays of a `Baseline`."""

    log_hazard: Array = per_row()
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def compute(self, cohort: Weighted) -> tuple[Scaled, Array]:
        timeline, weights = self.timeline, self.timeline.sort(cohort.weights)
        score = timeline.sort(bounded(self.log_hazard, summed=True))
        sums = running_sum(timeline.hazard_steps(score, weights, timeline.event))
        return Scaled(*(jnp.pad(x, (1, 0)) for x in sums)), _followed(weights)


@entry_point
def breslow(
    log_hazard: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Baseline:
    """Fits Breslow's baseline hazard to given log-hazards, usually those of the training rows.

    Scores trained on a concordance loss are not log-hazards until multiplied by their
    `calibration_slope`. The other arguments are those of `kaplan_meier`.

    Examples:
        >>> baseline = breslow([0.0, 0.0], time=[1, 2], event=[1, 0])
        >>> print(f"{baseline.event_probability([0.0], 1.5)[0]:.3f}")
        0.393
    """
    gate = CohortGate(time, event, weights, where)
    values = gate.column("log_hazard", log_hazard, least=True) * 1
    centre = origin(values).astype(np.float64 if on_host(values) else values.dtype)
    hazard, followed = Plan(gate, Breslow(centred(gate, "log_hazard", values, centre))).run()
    hazard = Scaled(*(trimmed(x, slice(gate.n + 1)) for x in hazard))
    return Baseline(gate.times.ascending, hazard, followed, centre)
