"""Breslow's baseline hazard."""

import dataclasses
from typing import Literal, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.likelihood import hazard_steps
from jaxsurv._core.node import per_row, prepared, static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._curves.cox import BaselineSteps, CoxCurves
from jaxsurv._curves.predicted import PredictedCurves
from jaxsurv._engine.arrays import Column
from jaxsurv._engine.ratios import bounded
from jaxsurv._engine.scaled import Scaled, running_sum
from jaxsurv._engine.scans import changes, run_end, running_max
from jaxsurv._engine.shortcuts import candidates, widest_type
from jaxsurv._engine.sort import in_order, ranking, take
from jaxsurv._inputs.checks import one_of
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.groups import Names, fitted_strata, read_strata
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.places import check_from_origin
from jaxsurv._inputs.scores import centred, origin
from jaxsurv._study.study import Study, trimmed


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Baseline:
    """Breslow's baseline hazard, which turns log-hazards into probabilities.

    Attributes:
        time: (n,) the observed times in increasing order, in the precision they were given in.
    """

    time: Column
    _steps: BaselineSteps  # For a log-hazard of `_origin`.
    _origin: Column
    _labels: Column | None  # (S,) the strata's labels as increasing numbers.
    _names: Names = dataclasses.field(metadata={"static": True})

    def _curves(
        self, log_hazard: ArrayLike, strata: ArrayLike | None, where: ArrayLike | None
    ) -> tuple[Gate, CoxCurves]:
        if self.time.ndim != 1:
            raise ValueError("This is a batch of curves: read it under `jax.vmap`.")
        gate = Gate("log_hazard", log_hazard, None, where)
        values = gate.column("log_hazard", log_hazard)
        score = centred(gate, "log_hazard", values, fetch(self._origin))
        if (strata is None) != (self._labels is None):
            raise ValueError(
                "Give `strata` both to `breslow` and to the baseline's methods, or to neither."
            )
        stratum: Column = np.zeros(gate.n, np.int32)
        if strata is not None and self._labels is not None:
            stratum = fitted_strata(gate, strata, self._labels, self._names)
        most = float(np.finfo(score.dtype).max) ** 0.5
        return gate, CoxCurves(score.clip(-most, most), stratum, self.time, self._steps)

    @entry_point
    def event_probability(
        self,
        log_hazard: ArrayLike,
        horizons: ArrayLike,
        *,
        strata: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array:
        """The probability of the event by each horizon.

        Args:
            log_hazard: (m,) scores on the scale of those that the baseline was fitted to.
            horizons: Scalar or (H,) times.
            strata: (m,) labels, if the baseline was fitted within strata.
            where: (m,) false for rows whose score and label are not to be read.

        Returns:
            (m, H) probabilities, or (m,) for a scalar horizon. NaN past the last observation of
            the row's stratum.
        """
        gate, curves = self._curves(log_hazard, strata, where)
        return gate.finish(curves.event_probability(horizons))

    @entry_point
    def curves(
        self,
        log_hazard: ArrayLike,
        *,
        strata: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> PredictedCurves:
        """Step curves for new rows. They hold the scores and this baseline, and never a matrix.

        The arguments are those of `event_probability`. A curve ends with its stratum's follow-up.

        Examples:
            >>> baseline = breslow([0.0, 0.0, 0.0], time=[1, 2, 3], event=[1, 1, 0])
            >>> print(baseline.curves([1.0, 0.0, -1.0]).median())
            [ 1.  2. inf]
        """
        gate, curves = self._curves(log_hazard, strata, where)
        if not len(self.time):
            raise ValueError("This baseline was fitted to no rows, so it has no curves.")
        check_from_origin(gate, "For curves, the baseline's `time`", fetch(self.time))
        return curves.replace(_log_hazard=gate.finish(curves._log_hazard), index=gate.index)


class Breslow(Statistic[tuple[Scaled, Array, Array]]):
    """Along the timeline: the hazard, the ranks, and how far each stratum has been followed."""

    compiled = True
    log_hazard: Array = per_row()
    efron: bool = static()
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def compute(self, cohort: Weighted) -> tuple[Scaled, Array, Array]:
        timeline, weights = self.timeline, self.timeline.sort(cohort.weights)
        score = timeline.sort(bounded(self.log_hazard, summed=True))
        steps = hazard_steps(timeline, score, weights, timeline.event, efron=self.efron)
        hazard = running_sum(steps, timeline.stratum)
        reached = jnp.where(weights > 0, timeline.rank + 1, 0)
        if timeline.stratum is None:
            return hazard, timeline.rank, reached.max(keepdims=True)
        return hazard, timeline.rank, running_max(reached, timeline.stratum, reverse=True)


@entry_point
def breslow(
    log_hazard: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    ties: Literal["breslow", "efron"] = "breslow",
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Baseline:
    """Fits Breslow's baseline hazard to given log-hazards, usually those of the training rows.

    Scores trained on a concordance loss are not log-hazards until multiplied by their
    `calibration_slope`. Arguments not listed here are those of `kaplan_meier`.

    Args:
        ties: How tied events share a risk set. R's `survfit` follows its model, which by default
            is "efron".
        strata: (n,) labels. Each stratum gets a baseline of its own.

    Examples:
        >>> baseline = breslow([0.0, 0.0], time=[1, 2], event=[1, 0])
        >>> print(f"{baseline.event_probability([0.0], 1.5)[0]:.3f}")
        0.393
    """
    one_of("ties", ties, "breslow", "efron")
    gate = read_outcomes(time, event, weights, where, entry=entry)
    labels, names = (None, ()) if strata is None else read_strata(gate, strata, None)
    size = max(gate.n, 1)  # With no rows, one added row is kept. Its hazard is zero.
    start: Column = np.zeros(1, np.int32)
    end: Column = start + gate.n
    if labels is not None and gate.n:
        groups = ranking(labels)
        gate = gate.with_cohort(stratum=groups.rank)
        first = changes(cast(Array, fetch(groups.start)))
        kept = candidates(first)  # Traced strata cannot be counted, so each row repeats its own.
        start, end = take(groups.start, kept), take(run_end(first), kept) + 1
        labels = take(in_order(labels, groups.order), kept)
    values = gate.column("log_hazard", log_hazard, least=True) * 1
    centre = origin(values).astype(widest_type(values))
    score = centred(gate, "log_hazard", values, centre)
    fitted = Study(gate, Breslow(score, ties == "efron")).result()
    hazard, rank, followed = jax.tree.map(lambda x: trimmed(x, slice(size)), fitted)
    followed = take(fetch(followed), start)
    steps = BaselineSteps(hazard, None if labels is None else rank, start, end, followed)
    return Baseline(gate.times.ascending, steps, centre, labels, names)
