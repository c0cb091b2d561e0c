"""The Brier score."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxsurv._engine.derivatives import map_sums
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inputs import fixed_weights, predictions
from jaxsurv._inputs.arrays import ArrayLike, Column, namespace, to_float, widened
from jaxsurv._inputs.job import Job, Weighted, metric
from jaxsurv._inputs.order import ranking
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._inputs.traced import poisoned
from jaxsurv._metrics.horizons import Horizon, Subjects, weigh, where_known


def observable(cohort: Cohort, weights: Array, cuts: Array) -> Array:
    """Whether G is above zero at each cut: the last row to leave is an event, or leaves later."""
    rank = jnp.where(weights > 0, cohort.time.rank, -1)
    last_event, last_censored = (
        jnp.where(x, rank, -1).max() for x in (cohort.event, ~cohort.event)
    )
    return (last_event > last_censored) | (last_censored >= cuts.reshape(-1))


def _squared_errors(subjects: Subjects, item: tuple[Horizon, Array]) -> Array:
    (cases, controls), probability = item[0].split(subjects), item[1]
    return cases * (1 - probability) ** 2 + controls * probability**2


def _brier(
    cohort: Cohort, probability: Array, ipcw: Any, *, cuts: Array, known: Any
) -> Weighted[Array]:
    weighed = weigh(cohort, ipcw, cuts)

    def at(weights: Array) -> Array:
        subjects, horizons = weighed(weights)
        errors = map_sums(_squared_errors, subjects, (horizons, probability.T))
        scores = defined(divide(errors, subjects.weights.sum()), observable(cohort, weights, cuts))
        return where_known(scores, known, cuts)

    return at


def probability_job(
    stage: Any,
    gate: Outcomes,
    probability: Any,
    points: Column,
    cuts: Column,
    ipcw: Any,
    **options: Any,
) -> Job[Array]:
    values = predictions.probabilities(gate, probability, points)
    fixed, known = fixed_weights.by_horizon(gate, ipcw, points, cuts, paired=False)
    return Job(gate, stage, gate.cohort, values, fixed, cuts=cuts, known=known, **options)


@metric
def brier_score(
    probability: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """The mean squared error of the predicted probability of the event by each horizon.

    Lower is better. Arguments not listed here are those of `cumulative_dynamic_auc`.

    Args:
        probability: (n, H) probabilities of the event, not of survival; (n,) for one horizon.
        ipcw: (n, H) fixed weights from `horizon_ipcw`, treated as known. By default G is fitted
            on these rows, with their `weights`.

    Returns:
        Values in the shape of `horizons`; NaN where these rows' censoring curve has reached zero.

    Examples:
        >>> print(f"{brier_score([0.8, 0.4], time=[1, 5], event=[1, 0], horizons=3):.2f}")
        0.10
    """
    gate = Outcomes(time, event, weights, where, cause=cause)
    return probability_job(_brier, gate, probability, *gate.horizons(horizons), ipcw)


def _trapezoid(gate: Outcomes, points: Column) -> Column:
    """Each horizon's share in the mean."""
    order = ranking(points).order
    xp = namespace(points)
    ascending = widened(points)[order]
    gate.forbid(ascending[-1] == ascending[0], "`horizons` must not all be equal.")
    if points.dtype.kind not in "mM":
        gate.forbid(~xp.isfinite(ascending), "`horizons` must be finite.")
    gaps = xp.pad(xp.diff(ascending) / (ascending[-1] - ascending[0]), 1)
    return to_float((gaps[1:] + gaps[:-1])[xp.argsort(order)] / 2)


def _integrated(*rows: Any, cuts: Array, known: Any, shares: Array) -> Weighted[Array]:
    scores = _brier(*rows, cuts=cuts, known=None)
    return lambda weights: poisoned(
        (shares * scores(weights)).sum(), None if known is None else known.all()
    )


@metric
def integrated_brier_score(
    probability: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """The mean of `brier_score` from the earliest horizon to the latest, by the trapezoid rule.

    The arguments are the same, with two or more horizons.

    Examples:
        >>> probability = [[0.8, 1.0], [0.4, 0.4]]
        >>> print(f"{integrated_brier_score(probability, [1, 5], [1, 0], horizons=[2, 4]):.2f}")
        0.09
    """
    gate = Outcomes(time, event, weights, where, cause=cause)
    points, cuts = gate.horizons(horizons, least=2)
    return probability_job(
        _integrated, gate, probability, points, cuts, ipcw, shares=_trapezoid(gate, points)
    )
