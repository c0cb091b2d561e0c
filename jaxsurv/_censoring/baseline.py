"""Breslow's baseline hazard."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._censoring.curves import followed_rows, locate
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import (
    Column,
    namespace,
    on_host,
)
from jaxsurv._engine.ratios import bounded, defined
from jaxsurv._engine.scaled import Scaled, running_sum
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.plan import Plan, trimmed
from jaxsurv._inputs.predictions import centred, origin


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
        passed, followed = locate("horizons", self.time, self._followed, query, True)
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
        return Scaled(*(jnp.pad(x, (1, 0)) for x in sums)), followed_rows(weights)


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
