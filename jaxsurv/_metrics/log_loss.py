"""The log loss of predicted probabilities."""

import math

from jax import Array

from jaxsurv._core.node import per_row
from jaxsurv._core.statistic import Basis, Statistic, Weighted
from jaxsurv._curves.predicted import Predictions
from jaxsurv._curves.predictions import probabilities
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.ratios import divide
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.ipcw import horizon_censoring
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._metrics.brier import Integrated, trapezoid
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study

# The least probability that an outcome is taken to have had. Float32 cannot tell 1 from anything
# nearer, so without it the result would hang on the precision that the model ran in.
_LEAST = 1e-7


def _cost(case: int, probability: Array) -> Array:
    return -xp.log(xp.maximum(probability if case else 1 - probability, _LEAST))


class LogLoss(Statistic[Array]):
    by_horizon = True
    limits = 0, math.inf
    probability: Array = per_row()

    def compute(self, cohort: Weighted) -> Array:
        return cohort.horizons.mean(_cost, self.probability)

    def basis(self, cohort: Weighted, entry: Array) -> Basis:
        column, weights = self.probability[:, entry], cohort.weights
        span = divide((weights * abs(_cost(1, column) - _cost(0, column))).sum(), weights.sum())
        return super().basis(cohort, entry)._replace(span=span, of_pairs=False)


@metric("Log loss", "the log loss")
def log_loss(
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
    """The mean of -log(the probability given to what had happened by each horizon).

    Lower is better. The arguments, the weights and the result's shape are those of `brier_score`.
    An outcome that was given less than 1e-7, or exactly 0, costs -log(1e-7), about 16.1.

    Examples:
        >>> print(f"{log_loss([0.8, 0.4], time=[1, 5], event=[1, 0], horizons=3):.3f}")
        0.367
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause).at(horizons)
    statistic = LogLoss(probabilities(gate, probability))
    return Study(gate, statistic, horizon_censoring(gate, ipcw, censoring))


@metric("Integrated log loss", "the integrated log loss")
def integrated_log_loss(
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
    """The mean of `log_loss` from the earliest horizon to the latest, by the trapezoid rule.

    The arguments are the same, with two or more horizons.

    Examples:
        >>> probability = [[0.8, 1.0], [0.4, 0.4]]
        >>> print(f"{integrated_log_loss(probability, [1, 5], [1, 0], horizons=[2, 4]):.3f}")
        0.311
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause).at(
        horizons, least=2
    )
    shares, each = trapezoid(gate), LogLoss(probabilities(gate, probability))
    return Study(gate, Integrated(each, shares), horizon_censoring(gate, ipcw, censoring))
