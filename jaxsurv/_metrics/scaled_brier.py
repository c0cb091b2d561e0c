"""The Brier score, as a gain over giving everyone the cohort's own risk."""

import math

from jax import Array

from jaxsurv._core.node import per_row
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._curves.predicted import Predictions
from jaxsurv._curves.predictions import probabilities
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.ipcw import horizon_censoring
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


def _gain(cases: Array, controls: Array, _: Array, probability: Array) -> Array:
    errors = (cases * (1 - probability) ** 2 + controls * probability**2).sum()
    null_errors = cases.sum() * divide(controls.sum(), cases.sum() + controls.sum())
    return defined(1 - divide(errors, null_errors), null_errors > 0)


class ScaledBrier(Statistic[Array]):
    by_horizon = True
    limits = -math.inf, 1
    probability: Array = per_row()

    def compute(self, cohort: Weighted) -> Array:
        at = cohort.horizons
        return defined(at.each(_gain, self.probability), at.observable())


@metric("Scaled Brier", "the scaled Brier score")
def scaled_brier_score(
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
    """One minus the Brier score over that of giving everyone the cohort's observed risk.

    It is also called the index of prediction accuracy. A perfect model scores 1, and one that is
    worse than the cohort's risk scores below 0. The arguments are those of `brier_score`.

    Returns:
        Values in the shape of `horizons`; NaN where `brier_score` is, and at a horizon with no
        case or no control.

    Examples:
        >>> print(f"{scaled_brier_score([0.8, 0.4], time=[1, 5], event=[1, 0], horizons=3):.2f}")
        0.60
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause).at(horizons)
    statistic = ScaledBrier(probabilities(gate, probability))
    return Study(gate, statistic, horizon_censoring(gate, ipcw, censoring))
