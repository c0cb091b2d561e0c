"""Whether predicted risks are the right size."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.node import per_row, static
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import FIT, POSITIVE, SHARE, Basis, Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._curves.predicted import Predictions
from jaxsurv._curves.predictions import at_one_horizon, probabilities
from jaxsurv._engine.bins import quantile_bins, sums_by
from jaxsurv._engine.ratios import defined, divide, from_0_to_1, share
from jaxsurv._engine.sort import Ranking, ranking
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.ipcw import horizon_censoring
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._metrics import one_horizon
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


@exported
class Calibration(NamedTuple):
    """Predicted against observed risk, by bin. Both are NaN in a bin that ties left empty.

    Attributes:
        predicted: The mean predicted probability.
        observed: The risk of the event. It is also NaN if the bin's follow-up ends too soon.
        count: The number of rows, or their total weight. With `entry`, only the rows whose outcome
            is seen at the horizon count, so a subject's start-stop rows count once.
    """

    predicted: Array
    observed: Array
    count: Array  # type: ignore[assignment]


class RiskByBin(Statistic[Calibration]):
    """A calibration curve under the cohort's censoring weights. The bins follow its own weights."""

    limits = Calibration._make([SHARE, SHARE, POSITIVE])
    effort = FIT // 2
    probability: Array = per_row()
    score: Ranking = per_row(padding.ranked_last)
    bins: int = static()

    def bin_of(self, cohort: Weighted) -> Array:
        return quantile_bins(self.score, cohort.weights, self.bins)

    def observed(self, cohort: Weighted, label: Array) -> Array:
        cases, controls = (sums_by(label, x, self.bins) for x in one_horizon.split(cohort))
        return defined(share(cases, cases + controls), one_horizon.observable(cohort))

    def compute(self, cohort: Weighted) -> Calibration:
        label, population = self.bin_of(cohort), one_horizon.population(cohort)
        counts = cohort.counts * (population > 0)
        expected, total, count = (
            sums_by(label, x, self.bins)
            for x in (population * from_0_to_1(self.probability), population, counts)
        )
        return Calibration(share(expected, total), self.observed(cohort, label), count)

    def basis(self, cohort: Weighted, entry: Array) -> Basis:
        # A risk's variance follows from its size, so all the bin's rows set the degrees of freedom.
        field, own = divmod(entry, self.bins)
        outcomes = one_horizon.split(cohort)
        rows = jnp.where(self.bin_of(cohort) == own, cohort.weights, 0)
        seen = jnp.where(jnp.add(*outcomes) > 0, rows, 0)
        # Only the rows whose outcome is seen can move the risk.
        span = jnp.where(field == 2, jnp.nan, divide(rows.sum(), seen.sum()))
        return Basis(rows, rows, span, outcomes=outcomes)


class RiskWithinBins(RiskByBin):
    """The same, with a censoring curve fitted in each bin."""

    def observed(self, cohort: Weighted, label: Array) -> Array:
        assert cohort.open_cuts is not None
        timeline = Timeline.of(cohort.replace(stratum=label))
        weights, label = timeline.sort(cohort.weights), timeline.sort(label)
        cases = one_horizon.sorted_cases(cohort, timeline) * timeline.inverse_censoring(weights)[0]
        too_soon = timeline.cut_short(weights) & (timeline.rank < cohort.open_cuts)
        cases, total, cut_short = (
            sums_by(label, x, self.bins) for x in (cases * weights, weights, too_soon * 1)
        )
        return defined(share(cases, total), cut_short == 0)


@metric("Calibration curve", "the calibration curve")
def calibration_curve(
    probability: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    *,
    bins: int = 10,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Calibration]:
    """Predicted and observed risk at one horizon, in `bins` quantile bins of the prediction.

    Equal predictions share a bin. Observed risk is the bin's own Kaplan-Meier estimate, or with
    `cause` its Aalen-Johansen one, which holds even if censoring depends on the prediction. Given
    `ipcw`, `censoring` or `entry`, it is the cases' share of the weights from those. The other
    arguments are those of `brier_score`.

    Examples:
        >>> curve = calibration_curve([0.1, 0.3, 0.6, 0.8], [9, 7, 8, 2], [0, 1, 0, 1], 5, bins=2)
        >>> print(curve.observed, curve.count)
        [0.  0.5] [2. 2.]
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause).at(
        horizon, "horizon"
    )
    values = at_one_horizon(gate, probability)
    bins = positive_integer("bins", bins)
    if ipcw is None and censoring is None and entry is None:
        return Study(gate, RiskWithinBins(values, ranking(values), bins))
    return Study(
        gate, RiskByBin(values, ranking(values), bins), horizon_censoring(gate, ipcw, censoring)
    )


def _ratio(cases: Array, controls: Array, weights: Array, probability: Array) -> Array:
    observed = divide(cases.sum(), cases.sum() + controls.sum())
    return divide(observed, divide((weights * probability).sum(), weights.sum()))


class ObservedOverExpected(Statistic[Array]):
    by_horizon = True
    limits = 0, math.inf
    probability: Array = per_row()

    def compute(self, cohort: Weighted) -> Array:
        at = cohort.horizons
        expected = ((self.probability > 0) & (cohort.weights > 0)[:, None]).any(0)
        return defined(at.each(_ratio, self.probability), expected & at.observable())

    def basis(self, cohort: Weighted, entry: Array) -> Basis:
        cases, at = super().basis(cohort, entry).cases, cohort.horizons
        weights = at.one(entry).population(at.rows)
        span = divide(weights.sum(), (weights * self.probability[:, entry]).sum())
        return Basis(cases, weights, span, of_pairs=False)


@metric("Observed/expected", "observed/expected")
def calibration_ratio(
    probability: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The observed risk by each horizon over the mean prediction, which is too low if above 1.

    The arguments and the result's shape are those of `brier_score`. It is NaN where that is, and
    where every prediction is zero.

    Examples:
        >>> print(f"{calibration_ratio([0.3, 0.2], time=[1, 5], event=[1, 0], horizons=3):.1f}")
        2.0
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause).at(horizons)
    statistic = ObservedOverExpected(probabilities(gate, probability))
    return Study(gate, statistic, horizon_censoring(gate, ipcw, censoring))
