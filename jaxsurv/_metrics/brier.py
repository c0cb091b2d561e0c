"""The Brier score."""

from typing import Self

from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import Node, per_row
from jaxsurv._core.statistic import SHARE, Basis, Limits, Statistic, Weighted
from jaxsurv._curves.predicted import Predictions
from jaxsurv._curves.predictions import probabilities
from jaxsurv._engine.arrays import Column, to_float, widened, xp
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.ipcw import horizon_censoring
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


class Brier(Statistic[Array]):
    by_horizon = True
    limits = SHARE
    probability: Array = per_row()

    def compute(self, cohort: Weighted) -> Array:
        return cohort.horizons.mean(lambda case, p: (case - p) ** 2, self.probability)

    def basis(self, cohort: Weighted, entry: Array) -> Basis:
        return super().basis(cohort, entry)._replace(of_pairs=False)


class Integrated(Statistic[Array]):
    """The mean of a statistic over the horizons, each of which has its share."""

    statistic: Statistic[Array] = per_row(Node.padded)
    shares: Array

    @property
    def limits(self) -> Limits:
        return self.statistic.limits

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(statistic=self.statistic.prepare(cohort))

    def compute(self, cohort: Weighted) -> Array:
        return (self.shares * self.statistic.compute(cohort)).sum()

    def basis(self, cohort: Weighted, entry: Array) -> Basis:
        return self.statistic.basis(cohort, cohort.horizons.stacked.cut.argmax())


@metric("Brier", "the Brier score")
def brier_score(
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
    """The mean squared error of the predicted probability of the event by each horizon.

    Lower is better. Arguments not listed here are those of `cumulative_dynamic_auc`.

    Args:
        probability: (n, H) probabilities of the event, not of survival; (n,) for one horizon.
            `PredictedCurves` are read at the horizons.
        ipcw: (n, H) fixed weights from `horizon_ipcw`, treated as known. By default G is fitted
            on these rows, with their `weights`.

    Returns:
        Values in the shape of `horizons`; NaN where these rows' censoring curve has reached zero.

    Examples:
        >>> print(f"{brier_score([0.8, 0.4], time=[1, 5], event=[1, 0], horizons=3):.2f}")
        0.10
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause).at(horizons)
    return Study(
        gate,
        Brier(probabilities(gate, probability)),
        horizon_censoring(gate, ipcw, censoring),
    )


def trapezoid(gate: Outcomes) -> Column:
    """Each horizon's share in the mean."""
    points = gate.horizons
    order = ranking(points).order
    ascending = widened(points)[order]
    gate.forbid(ascending[-1] == ascending[0], "`horizons` must not all be equal.")
    if points.dtype.kind not in "mM":
        gate.forbid(~xp.isfinite(ascending), "`horizons` must be finite.")
    gaps = xp.pad(xp.diff(ascending) / (ascending[-1] - ascending[0]), 1)
    return to_float((gaps[1:] + gaps[:-1])[xp.argsort(order)] / 2)


@metric("Integrated Brier", "the integrated Brier score")
def integrated_brier_score(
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
    """The mean of `brier_score` from the earliest horizon to the latest, by the trapezoid rule.

    The arguments are the same, with two or more horizons.

    Examples:
        >>> probability = [[0.8, 1.0], [0.4, 0.4]]
        >>> print(f"{integrated_brier_score(probability, [1, 5], [1, 0], horizons=[2, 4]):.2f}")
        0.09
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause).at(
        horizons, least=2
    )
    shares, brier = trapezoid(gate), Brier(probabilities(gate, probability))
    return Study(gate, Integrated(brier, shares), horizon_censoring(gate, ipcw, censoring))
