"""Whether predicted risks are the right size."""

import math
from typing import NamedTuple

from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.node import per_row, static
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import FIT, POSITIVE, SHARE, Basis, Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._curves.predicted import Predictions
from jaxsurv._curves.predictions import at_one_horizon
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.ratios import defined, divide, from_0_to_1, share
from jaxsurv._engine.runs import quantile_bins, sums_by
from jaxsurv._engine.sort import Ranking, ranking
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._metrics.brier import OfProbabilities
from jaxsurv._metrics.observed_risk import FollowUp, observed_risk_weights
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
        cases, controls = (sums_by(label, x, self.bins) for x in cohort.horizons.split())
        return defined(share(cases, cases + controls), cohort.horizons.observable()[0])

    def compute(self, cohort: Weighted) -> Calibration:
        label, population = self.bin_of(cohort), cohort.horizons.population()
        counts = cohort.counts * (population > 0)
        expected, total, count = (
            sums_by(label, x, self.bins)
            for x in (population * from_0_to_1(self.probability), population, counts)
        )
        return Calibration(share(expected, total), self.observed(cohort, label), count)

    def basis(self, cohort: Weighted, index: Array) -> Basis:
        # The variance of a proportion follows from the proportion itself, so the degrees of
        # freedom come from all the bin's rows and not only its cases.
        field, own = divmod(index, self.bins)
        outcomes = cohort.horizons.split()
        rows = xp.where(self.bin_of(cohort) == own, cohort.weights, 0)
        seen = xp.where(xp.add(*outcomes) > 0, rows, 0)
        # Only the rows whose outcome is seen can move the risk.
        span = xp.where(field == 2, math.nan, divide(rows.sum(), seen.sum()))
        return Basis(rows, rows, span, outcomes=outcomes)


class RiskWithinBins(RiskByBin):
    """The same, with a censoring curve fitted in each bin."""

    def observed(self, cohort: Weighted, label: Array) -> Array:
        rows = FollowUp.of(cohort, Timeline.of(cohort.replace(stratum=label)))
        label = rows.timeline.sort(label)
        risk, total, known = rows.own_risks(lambda x: sums_by(label, x, self.bins))
        return defined(risk, known & (total > 0))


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
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    gate = gate.at(horizon, "horizon")
    values = at_one_horizon(gate, probability)
    bins = positive_integer("bins", bins)
    weighting = observed_risk_weights(gate, ipcw, censoring)
    kind = RiskByBin if weighting else RiskWithinBins
    return Study(gate, kind(values, ranking(values), bins), weighting)


def _ratio(cases: Array, controls: Array, weights: Array, probability: Array) -> Array:
    observed = divide(cases.sum(), cases.sum() + controls.sum())
    return divide(observed, divide((weights * probability).sum(), weights.sum()))


class ObservedOverExpected(OfProbabilities):
    limits = POSITIVE

    def compute(self, cohort: Weighted) -> Array:
        at = cohort.horizons
        expected = ((self.probability > 0) & (cohort.weights > 0)[:, None]).any(0)
        return defined(at.each(_ratio, self.probability), expected & at.observable())

    def basis(self, cohort: Weighted, index: Array) -> Basis:
        cases, weights = cohort.horizons.split(index)[0], cohort.horizons.population(index)
        span = divide(weights.sum(), (weights * self.probability[:, index]).sum())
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
    return ObservedOverExpected.study(gate, probability, ipcw, censoring)
