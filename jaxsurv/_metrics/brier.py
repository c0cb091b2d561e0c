"""Scores of predicted probabilities: the Brier score, its scaled form, and the log loss."""

import math

from jax import Array

from jaxsurv._core.node import Node, per_row
from jaxsurv._core.statistic import SHARE, Basis, Limits, Statistic, Weighted
from jaxsurv._curves.predicted import Predictions
from jaxsurv._curves.predictions import probabilities
from jaxsurv._engine.arrays import Column, to_float, widened, xp
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs.censoring import Censoring, horizon_censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


class OfProbabilities(Statistic[Array]):
    """A statistic of (n, H) probabilities and nothing else, with a value at each horizon."""

    by_horizon = True
    probability: Array = per_row()

    @classmethod
    def study(
        cls,
        gate: Outcomes,
        probability: Predictions,
        ipcw: ArrayLike | None,
        censoring: Censoring | None,
        shares: Column | None = None,
    ) -> Study[Array]:
        """Given each horizon's share, it is of the mean over them."""
        each = cls(probabilities(gate, probability))
        statistic = each if shares is None else Integrated(each, shares)
        return Study(gate, statistic, horizon_censoring(gate, ipcw, censoring))


class Brier(OfProbabilities):
    limits, of_pairs = SHARE, False

    def compute(self, cohort: Weighted) -> Array:
        return cohort.horizons.mean(lambda case, p: (case - p) ** 2, self.probability)


class Integrated(Statistic[Array]):
    """The mean of a statistic over the horizons, each of which has its share."""

    statistic: OfProbabilities = per_row(Node.padded)
    shares: Array

    @property
    def limits(self) -> Limits:
        return self.statistic.limits

    @property
    def method(self) -> str:
        return self.statistic.method

    def compute(self, cohort: Weighted) -> Array:
        return (self.shares * self.statistic.compute(cohort)).sum()

    def basis(self, cohort: Weighted, index: Array) -> Basis:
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
    return Brier.study(gate, probability, ipcw, censoring)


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
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    gate = gate.at(horizons, least=2)
    return Brier.study(gate, probability, ipcw, censoring, trapezoid(gate))


def _gain_over_null(cases: Array, controls: Array, _: Array, probability: Array) -> Array:
    errors = (cases * (1 - probability) ** 2 + controls * probability**2).sum()
    null_errors = cases.sum() * divide(controls.sum(), cases.sum() + controls.sum())
    return defined(1 - divide(errors, null_errors), null_errors > 0)


class ScaledBrier(OfProbabilities):
    limits = -math.inf, 1
    method = (
        "The scaled Brier score is one minus the Brier score over that of giving everyone the "
        "observed risk."
    )

    def compute(self, cohort: Weighted) -> Array:
        at = cohort.horizons
        return defined(at.each(_gain_over_null, self.probability), at.observable())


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
    return ScaledBrier.study(gate, probability, ipcw, censoring)


# The least probability that an outcome is taken to have had. Float32 cannot tell 1 from anything
# nearer, so without it the result would hang on the precision that the model ran in.
_LEAST = 1e-7


def _cost(case: int, probability: Array) -> Array:
    return -xp.log(xp.maximum(probability if case else 1 - probability, _LEAST))


class LogLoss(OfProbabilities):
    limits = 0, math.inf
    method = "The log loss gives each outcome a probability of at least 1e-7."

    def compute(self, cohort: Weighted) -> Array:
        return cohort.horizons.mean(_cost, self.probability)

    def basis(self, cohort: Weighted, index: Array) -> Basis:
        column, weights = self.probability[:, index], cohort.weights
        span = divide((weights * abs(_cost(1, column) - _cost(0, column))).sum(), weights.sum())
        return super().basis(cohort, index)._replace(span=span, of_pairs=False)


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
    return LogLoss.study(gate, probability, ipcw, censoring)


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
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    gate = gate.at(horizons, least=2)
    return LogLoss.study(gate, probability, ipcw, censoring, trapezoid(gate))
