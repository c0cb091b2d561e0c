"""The curves of a Cox model, held as one score per row and one baseline hazard per stratum."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.likelihood import hazard_of
from jaxsurv._core.node import per_row, static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._curves.knots import BATCHED, KnottedCurves
from jaxsurv._curves.predicted import Risks
from jaxsurv._engine.arrays import Column, xp
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.ratios import defined
from jaxsurv._engine.scaled import Scaled
from jaxsurv._engine.search import first_past
from jaxsurv._engine.shortcuts import interpolated
from jaxsurv._engine.sort import take
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs.containers import fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.places import Place, knot_times
from jaxsurv._study.study import Study, trimmed


def log_of(baseline: Scaled) -> Array:
    """The logarithm of a cumulative hazard; minus infinity before the first event."""
    some = baseline.factor > 0
    return xp.where(some, baseline.top + xp.log(xp.where(some, baseline.factor, 1)), -np.inf)


def probability_of(hazard: Array, *, survival: bool) -> Array:
    return xp.exp(-hazard) if survival else -xp.expm1(-hazard)


class BaselineSteps(NamedTuple):
    """The cumulative baseline hazards of S strata, fitted to m rows.

    Attributes:
        hazard: (m,) the hazard once each row has left. Rows are by stratum and then by time.
        rank: (m,) each row's rank in time over all the strata; None if there are no strata.
        start: (S,) each stratum's first row.
        end: (S,) the row after its last.
        followed: (S,) how many of all the times it takes to reach the end of its follow-up.
    """

    hazard: Scaled
    rank: Array | None
    start: Column
    end: Column
    followed: Array

    def at(self, stratum: Column, knot: Array) -> Scaled:
        """The hazards of some strata, once `knot` of all the times have passed."""
        start, end = take(self.start, stratum), take(self.end, stratum)
        passed = start + knot
        if (rank := self.rank) is not None:
            passed = first_past(lambda row: take(rank, row) < knot, start, end, len(rank))
        top, factor = (take(x, xp.maximum(passed - 1, 0)) for x in self.hazard)
        return Scaled(top, xp.where(passed > start, factor, 0))

    def of_all(self, knot: Array) -> Scaled:
        """(S, H) the hazards of all the strata at H knots."""
        return self.at(np.arange(len(self.start), dtype=np.int32)[:, None], knot[None])


class CoxProbabilities(Statistic[Array]):
    """(n, H) values of the curves, from the (S, H) baseline hazards at some times."""

    log_hazard: Array = per_row()
    stratum: Array = per_row()
    hazard: Scaled
    survival: bool = static()

    def compute(self, cohort: Weighted) -> Array:
        hazard = Scaled(*(x if len(x) == 1 else take(x, self.stratum) for x in self.hazard))
        return probability_of(hazard_of(hazard, self.log_hazard[:, None]), survival=self.survival)


@jax.jit
def _areas(log_hazard: Array, stratum: Array, steps: BaselineSteps, covered: Array) -> Array:
    """The area under each survival curve. A few rows at a time are read at every knot."""
    knots = jnp.arange(len(covered), dtype=jnp.int32)
    batch = max(1, tuning().cpu.replicate_elements // len(covered))
    table = steps.of_all(knots) if len(steps.start) <= batch else None

    @jax.checkpoint
    def area(row: tuple[Array, Array]) -> Array:
        score, own = row
        hazard = steps.at(own, knots) if table is None else Scaled(*(x[own] for x in table))
        return (jnp.exp(-hazard_of(hazard, score)) * covered).sum()

    return jax.lax.map(area, (log_hazard, stratum), batch_size=batch)


class CoxRisks(Risks):
    """A Cox model's curves, and the knot at each row's time.

    Attributes:
        ends: (S,) the cut at the end of each stratum's curves.
    """

    log_hazard: Array = per_row()
    stratum: Array = per_row()
    knot: Array = per_row()
    steps: BaselineSteps
    ends: Array

    @property
    def row_ends(self) -> Array:
        return take(self.ends, self.stratum)

    def comparison(self, kernel: Kernel | None) -> tuple[Callable[[Any], Array], Any]:
        def gaps(leads: Any) -> Array:
            score, stratum, knot = (x[:, None] for x in leads)
            own, others = self.steps.at(stratum, knot), self.log_hazard[None]
            other = Scaled(*(take(x, self.stratum).T for x in self.steps.of_all(knot[:, 0])))
            if kernel is None:
                # In this order the sum is rounded as `ByStratum`'s is, so both find the same ties.
                ratio = log_ratio(own, other)
                return jnp.where(own.factor > 0, score + ratio - others, ratio)
            gap = jnp.expm1(-hazard_of(other, others)) - jnp.expm1(-hazard_of(own, score))
            return gap * kernel.scale

        return gaps, (self.log_hazard, self.stratum, self.knot)


def log_ratio(hazard: Scaled, other: Scaled) -> Array:
    """The logarithm of one cumulative hazard over another; 0 if only rounding parts them."""
    some = (hazard.factor > 0) | (other.factor > 0)
    top = jnp.where(other.factor > 0, other.top, 0)  # Taken out first, as it may be large.
    logs = (jnp.where(some, log_of(Scaled(x.top - top, x.factor)), 0) for x in (hazard, other))
    ratio = jnp.subtract(*logs)
    return jnp.where(jnp.abs(ratio) <= 16 * jnp.finfo(ratio.dtype).eps, 0, ratio)


class CoxCurves(KnottedCurves, kind="cox"):
    """Step curves on the times that a baseline was fitted to. Each ends where its stratum does."""

    _log_hazard: Array = per_row()
    _stratum: Array = per_row()
    grid: Column
    _steps: BaselineSteps
    interpolation = "step"

    def _stored(self) -> dict[str, Any]:
        steps = self._steps._asdict() | {"hazard": self._steps.hazard._asdict()}
        return super()._stored() | {"steps": steps}

    @classmethod
    def _restored(cls, stored: dict[str, Any]) -> Self:
        steps = stored["steps"] | {"hazard": Scaled(**stored["steps"]["hazard"])}
        return super()._restored(stored | {"steps": BaselineSteps(**steps)})

    @property
    def _fetched(self) -> tuple[Array, Array, BaselineSteps]:
        if self._log_hazard.ndim != 1 or self._steps.start.ndim != 1:
            raise ValueError(BATCHED)
        return jax.tree.map(fetch, (self._log_hazard, self._stratum, self._steps))

    def _known(self, place: Place, *, own: bool = False) -> Array:
        _, stratum, steps = self._fetched
        followed = steps.followed if len(steps.start) == 1 else take(steps.followed, stratum)
        return place.earlier < followed if own else place.earlier[None] < followed[:, None]

    def _last_known(self, rows: np.ndarray) -> Any:
        _, stratum, steps = jax.device_get(self._fetched)
        followed = steps.followed[stratum[rows]].min(initial=len(self.grid))
        return np.asarray(self.grid)[max(followed - 1, 0)]

    def _read(self, place: Place, *, survival: bool = False, own: bool = False) -> Array:
        score, stratum, steps = self._fetched
        if own:
            hazard = hazard_of(steps.at(stratum, place.knot), score)
            return probability_of(hazard, survival=survival)
        gate = Gate("log_hazard", score, None, None)
        statistic = CoxProbabilities(score, stratum, steps.of_all(place.knot), survival)
        return cast(Array, fetch(trimmed(Study(gate, statistic).result(), slice(gate.n))))

    def _median(self) -> Array:
        score, stratum, steps = self._fetched
        start, end = take(steps.start, stratum), take(steps.end, stratum)
        level, needed = log_of(steps.hazard), math.log(math.log(2)) - score
        row = first_past(lambda row: take(level, row) < needed, start, end, len(level))
        last = xp.minimum(row, len(level) - 1)
        rank = last if steps.rank is None else take(steps.rank, last)
        found = xp.where(row < end, take(knot_times(self.grid), rank + 1), np.inf)
        return defined(found, ~xp.isnan(score))

    def _area_over(self, covered: Array) -> Array:
        score, stratum, steps = self._fetched
        return interpolated(_areas, score, stratum, len(steps.start), steps, covered)

    def _risks(self, gate: Outcomes, *, exact: bool) -> tuple[Risks, Column]:
        (score, stratum, steps), knot = self._fetched, self._locate("time", gate.time).knot
        last = take(fetch(self.grid), steps.followed - 1)
        ends = gate.times.up_to("grid", last, inclusive=True) * (steps.followed > 0)
        return CoxRisks(gate.column("curves", score), stratum, knot, steps, ends), ends.max()
