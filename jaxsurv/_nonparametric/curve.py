"""Kaplan-Meier curves."""

import dataclasses
from typing import Self

import jax
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import prepared, static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import Column, positions, xp
from jaxsurv._engine.ratios import corrected
from jaxsurv._engine.scans import running_max, sum_before
from jaxsurv._inputs.checks import Checks
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.rounding import slack_of
from jaxsurv._study.study import Study, trimmed


def locate(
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
        return checks.finish(jax.device_put(self._read("time", query, inclusive)))

    def _read(self, name: str, query: Column, inclusive: bool) -> Column:
        passed, followed = locate(name, self.time, self._followed, query, inclusive)
        after = fetch(self._after)
        return xp.where(followed, xp.take(after, passed), np.nan)


def read_curve(curve: Curve, name: str, query: Column, inclusive: bool) -> Column:
    """A censoring curve at checked times, on the host if it can be."""
    if curve._is_incidence:
        raise ValueError("`curve` must come from `censoring_curve`, but is a cumulative incidence.")
    return curve._read(name, query, inclusive)


def followed_rows(weights: Array) -> Array:
    return xp.where(weights > 0, positions(weights) + 1, 0).max()


class KaplanMeier(Statistic[tuple[Array, Array]]):
    """The arrays of a `Curve`."""

    of_censoring: bool = static()
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def compute(self, cohort: Weighted) -> tuple[Array, Array]:
        timeline = self.timeline
        weights, leaving = timeline.sort(cohort.weights), timeline.event ^ self.of_censoring
        steps, ends = timeline.log_steps(weights, leaving)
        curve = xp.exp(sum_before(xp.pad(steps, (0, 1))))
        curve = corrected(curve, -running_max(-curve))
        alive = xp.where(ends, positions(ends), len(ends)).min()
        followed = xp.where(alive < len(ends), len(curve), followed_rows(weights))
        return xp.where(positions(curve) <= alive, curve, 0), followed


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
