"""The curves of a Cox model, held as one score per row and one baseline hazard per stratum."""

import math
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev

from jaxsurv._core.likelihood import hazard_of
from jaxsurv._core.node import per_row, static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._curves.predicted import PredictedCurves, for_caller
from jaxsurv._engine.arrays import Column, on_host, xp
from jaxsurv._engine.ratios import defined
from jaxsurv._engine.scaled import Scaled
from jaxsurv._engine.search import first_past
from jaxsurv._engine.sort import take
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs.checks import Checks
from jaxsurv._inputs.containers import fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.places import Place, knot_times
from jaxsurv._study.study import Study, trimmed

_MOST_TERMS = 2048


def log_of(baseline: Scaled) -> Array:
    """The logarithm of a cumulative hazard; minus infinity before the first event."""
    some = baseline.factor > 0
    return xp.where(some, baseline.top + xp.log(xp.where(some, baseline.factor, 1)), -np.inf)


def probability_of(hazard: Array, *, survival: bool) -> Array:
    return xp.exp(-hazard) if survival else -xp.expm1(-hazard)


class Steps(NamedTuple):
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


class Probabilities(Statistic[Array]):
    """(n, H) values of the curves, from the (S, H) baseline hazards at some times."""

    log_hazard: Array = per_row()
    stratum: Array = per_row()
    hazard: Scaled
    survival: bool = static()

    def compute(self, cohort: Weighted) -> Array:
        hazard = Scaled(*(x if len(x) == 1 else take(x, self.stratum) for x in self.hazard))
        return probability_of(hazard_of(hazard, self.log_hazard[:, None]), survival=self.survival)


@jax.jit
def _areas(steps: Steps, log_hazard: Array, stratum: Array, covered: Array) -> Array:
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


class CoxCurves(PredictedCurves):
    """Step curves on the times that a baseline was fitted to. Each ends where its stratum does."""

    _log_hazard: Array = per_row()
    _stratum: Array = per_row()
    _steps: Steps

    @classmethod
    def of(cls, log_hazard: Array, stratum: Column, time: Column, steps: Steps) -> "CoxCurves":
        most = float(np.finfo(log_hazard.dtype).max) ** 0.5
        return cls(None, None, time, "step", None, log_hazard.clip(-most, most), stratum, steps)

    @property
    def _fetched(self) -> tuple[Array, Array, Steps]:
        if self._log_hazard.ndim != 1 or self._steps.start.ndim != 1:
            raise ValueError("This is a batch of sets of curves: read it under `jax.vmap`.")
        return jax.tree.map(fetch, (self._log_hazard, self._stratum, self._steps))

    @property
    def incidence(self) -> Column:
        raise ValueError(
            "A baseline's curves hold no matrix. Read them with `event_probability(horizons)`."
        )

    def _known(self, place: Place, *, own: bool = False) -> Array:
        _, stratum, steps = self._fetched
        followed = steps.followed if len(steps.start) == 1 else take(steps.followed, stratum)
        return place.earlier < followed if own else place.earlier[None] < followed[:, None]

    def _last_known(self, rows: np.ndarray) -> Column:
        _, stratum, steps = jax.device_get(self._fetched)
        followed = steps.followed[stratum[rows]].min(initial=len(self.grid))
        return np.asarray(self.grid)[max(followed - 1, 0)]

    def _read(self, place: Place, *, survival: bool = False, own: bool = False) -> Array:
        score, stratum, steps = self._fetched
        if own:
            return probability_of(
                hazard_of(steps.at(stratum, place.knot), score), survival=survival
            )
        gate = Gate("log_hazard", score, None, None)
        statistic = Probabilities(score, stratum, steps.of_all(place.knot), survival)
        return cast(Array, fetch(trimmed(Study(gate, statistic).result(), slice(gate.n))))

    @entry_point
    def median(self) -> Array:
        score, stratum, steps = self._fetched
        start, end = take(steps.start, stratum), take(steps.end, stratum)
        level, needed = log_of(steps.hazard), math.log(math.log(2)) - score
        row = first_past(lambda row: take(level, row) < needed, start, end, len(level))
        last = xp.minimum(row, len(level) - 1)
        rank = last if steps.rank is None else take(steps.rank, last)
        found = xp.where(row < end, take(knot_times(self.grid), rank + 1), np.inf)
        return for_caller(Checks(), defined(found, ~xp.isnan(score)))

    def _area(self, covered: Array) -> Array:
        """An eager call on many rows reads a few scores at every knot, and interpolates."""
        score, stratum, steps = self._fetched
        strata = np.arange(len(steps.start), dtype=np.int32)
        if not on_host(score, stratum, covered, *steps.hazard) or not np.isfinite(score).all():
            return _areas(steps, score, stratum, covered)
        # The area is a smooth function of the score, which this many terms match to rounding.
        low, high = float(score.min(initial=0)) - 1, float(score.max(initial=0)) + 1
        terms = 1 << int(12 * (high - low) + 16).bit_length()
        if terms > _MOST_TERMS or 2 * terms * len(strata) > len(score):
            return _areas(steps, score, stratum, covered)
        nodes = chebyshev.chebpts1(terms)
        scores = np.tile(low + (high - low) * (nodes + 1) / 2, len(strata))
        known = np.asarray(_areas(steps, scores, strata.repeat(terms), covered), float)
        series = known.reshape(-1, terms) @ chebyshev.chebvander(nodes, terms - 1) * (2 / terms)
        series[:, 0] /= 2
        areas, scaled = np.empty(len(score)), 2 * (score.astype(float) - low) / (high - low) - 1
        for label in strata:
            areas[stratum == label] = chebyshev.chebval(scaled[stratum == label], series[label])
        return cast(Array, areas.clip(0))
