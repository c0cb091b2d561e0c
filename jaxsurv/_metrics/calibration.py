"""Whether predicted risks are the right size."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.bins import quantile_bins
from jaxsurv._engine.derivatives import map_scalars
from jaxsurv._engine.ratios import defined, divide, share
from jaxsurv._engine.sort import Ranking
from jaxsurv._inputs import fixed_weights, predictions
from jaxsurv._inputs.arrays import ArrayLike
from jaxsurv._inputs.gate import positive_integer
from jaxsurv._inputs.job import Job, Weighted, metric
from jaxsurv._inputs.order import ranking
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.traced import poisoned
from jaxsurv._metrics.brier import observable, probability_job
from jaxsurv._metrics.horizons import Horizon, Subjects, weigh, where_known


class Calibration(NamedTuple):
    """Predicted against observed risk, by bin. Both are NaN in a bin that ties left empty.

    Attributes:
        predicted: The mean predicted probability.
        observed: The share of cases, among cases and controls weighted for censoring.
        count: The number of rows, or their total weight.
    """

    predicted: Array
    observed: Array
    count: Array  # type: ignore[assignment]


def _calibration(
    cohort: Cohort,
    probability: Array,
    score: Ranking,
    ipcw: Any,
    *,
    cut: Array,
    known: Any,
    bins: Array,
) -> Weighted[Calibration]:
    weighed = weigh(cohort, ipcw, cut)

    def at(weights: Array) -> Calibration:
        subjects, horizons = weighed(weights)
        member = quantile_bins(score, subjects.weights, len(bins))
        masses = jax.tree.map(lambda x: x[0], horizons).split(subjects)
        cases, controls, expected, count = (
            jnp.where(member, x[None], 0).sum(1) for x in (*masses, weights * probability, weights)
        )
        observed = defined(share(cases, cases + controls), observable(cohort, weights, cut))
        return Calibration(share(expected, count), poisoned(observed, known), count)

    return at


def _curve_job(
    stage: Any, gate: Outcomes, probability: Any, horizon: Any, bins: int, ipcw: Any
) -> Job[Any]:
    point, cut = gate.horizons(horizon, "horizon")
    given = gate.column("probability", probability)
    values = predictions.probabilities(gate, given, point)[:, 0]
    fixed, known = fixed_weights.by_horizon(gate, ipcw, point, cut, paired=False)
    slots = np.zeros(positive_integer("bins", bins), bool)
    rows = gate.cohort, values, ranking(given), fixed
    return Job(gate, stage, *rows, cut=cut, known=known, bins=slots)


@entry_point
def calibration_curve(
    probability: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    *,
    bins: int = 10,
    ipcw: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Calibration:
    """Predicted and observed risk at one horizon, in `bins` quantile bins of the prediction.

    Equal predictions share a bin. The other arguments are those of `brier_score`.

    Examples:
        >>> curve = calibration_curve([0.1, 0.3, 0.6, 0.8], [9, 7, 8, 2], [0, 1, 0, 1], 5, bins=2)
        >>> print(curve.observed, curve.count)
        [0.  0.5] [2. 2.]
    """
    gate = Outcomes(time, event, weights, where, cause=cause)
    return _curve_job(_calibration, gate, probability, horizon, bins, ipcw).run()


def _observed(*rows: Any, **options: Any) -> Weighted[Array]:
    curve = _calibration(*rows, **options)
    return lambda weights: curve(weights).observed


@metric
def observed_risk(
    probability: Any, time: Any, event: Any, horizon: Any, *, bins: int, cause: Any, **rows: Any
) -> Job[Array]:
    """`calibration_curve(...).observed`, as a metric that inference compiles once."""
    gate = Outcomes(time, event, cause=cause, **rows)
    return _curve_job(_observed, gate, probability, horizon, bins, None)


def _cases_over_expected(subjects: Subjects, item: tuple[Horizon, Array]) -> Array:
    cases, controls = (x.sum() for x in item[0].split(subjects))
    expected = divide((subjects.weights * item[1]).sum(), subjects.weights.sum())
    return divide(divide(cases, cases + controls), expected)


def _ratio(
    cohort: Cohort, probability: Array, ipcw: Any, *, cuts: Array, known: Any
) -> Weighted[Array]:
    weighed = weigh(cohort, ipcw, cuts)

    def at(weights: Array) -> Array:
        subjects, horizons = weighed(weights)
        ratios = map_scalars(_cases_over_expected, subjects, (horizons, probability.T))
        expected = ((probability > 0) & (weights > 0)[:, None]).any(0)
        return where_known(
            defined(ratios, expected & observable(cohort, weights, cuts)), known, cuts
        )

    return at


@metric
def calibration_ratio(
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
    """The observed risk by each horizon over the mean prediction, which is too low if above 1.

    The arguments and the result's shape are those of `brier_score`. It is NaN where that is, and
    where every prediction is zero.

    Examples:
        >>> print(f"{calibration_ratio([0.3, 0.2], time=[1, 5], event=[1, 0], horizons=3):.1f}")
        2.0
    """
    gate = Outcomes(time, event, weights, where, cause=cause)
    return probability_job(_ratio, gate, probability, *gate.horizons(horizons), ipcw)
