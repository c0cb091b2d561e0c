"""The ROC curve at a horizon."""

from typing import NamedTuple

from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.node import per_row
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import SHARE, UNBOUNDED, Statistic, Weighted
from jaxsurv._curves.predicted import Predictions, at_horizons
from jaxsurv._engine.arrays import Column, xp
from jaxsurv._engine.ratios import corrected, share
from jaxsurv._engine.runs import spread
from jaxsurv._engine.scans import running_max, sum_before
from jaxsurv._engine.sort import Ranking, permuted, ranking
from jaxsurv._inputs.censoring import Censoring, horizon_censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.scores import roc_thresholds
from jaxsurv._study.metric import ranging
from jaxsurv._study.study import Study, trimmed


@exported
class Roc(NamedTuple):
    """An ROC curve of n + 1 points, from (0, 0) to (1, 1). Tied scores repeat a point.

    Attributes:
        threshold: Falling from infinity. A subject is called positive when `risk >= threshold`.
            It is a NumPy float64 array if JAX's precision would round the scores.
        tpr: The share of cases called positive.
        fpr: The share of controls called positive.
    """

    threshold: Column
    tpr: Array
    fpr: Array


class Rates(Statistic[tuple[Array, Array]]):
    """The true and false positive rates, as the threshold falls past each row."""

    score: Ranking = per_row(padding.ranked_last)

    def compute(self, cohort: Weighted) -> tuple[Array, Array]:
        def rate(mass: Array) -> Array:
            called = sum_before(xp.pad(permuted(mass, self.score.order[::-1]), (0, 1)))
            called = corrected(called, running_max(called))
            # A threshold passes all the rows that are tied at it at once.
            passed = xp.pad(len(mass) - self.score.start[::-1], (1, 0))
            return share(spread(called, passed, True), called[-1])

        cases, controls = cohort.horizons.split()
        return rate(cases), rate(controls)


def roc_of(threshold: Column, rates: tuple[Array, Array]) -> Roc:
    """Leaves out the points of padding rows, which come first."""
    return Roc(threshold, *(trimmed(x, slice(-len(threshold), None)) for x in rates))


@ranging(Roc._make([UNBOUNDED, SHARE, SHARE]))
@entry_point
def roc_curve(
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Roc:
    """The curve whose area is `cumulative_dynamic_auc`, for (n,) scores and one horizon.

    `tpr` is NaN if there is no case, and `fpr` if there is no control.

    Examples:
        >>> roc = roc_curve([2, 3, 1], time=[2, 4, 6], event=[1, 1, 0], horizon=3)
        >>> print(roc.threshold, roc.tpr, roc.fpr)
        [inf  3.  2.  1.] [0. 0. 1. 1.] [0.  0.5 0.5 1. ]
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    gate = gate.at(horizon, "horizon")
    values = gate.column("risk", at_horizons(gate, risk), least=True)
    score = ranking(values)
    weighting = horizon_censoring(gate, ipcw, censoring, paired=True)
    rates = Study(gate, Rates(score), weighting).result()
    return roc_of(roc_thresholds(gate, values, score), rates)
