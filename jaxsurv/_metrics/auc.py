"""The cumulative/dynamic AUC, and the ROC curve that it is the area under."""

from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.horizons import Horizon, HorizonRows
from jaxsurv._core.node import Node, per_row, prepared
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import SHARE, UNBOUNDED, Statistic, Weighted
from jaxsurv._core.weighting import Weighting
from jaxsurv._curves.predicted import Predictions, at_horizons
from jaxsurv._curves.predictions import horizon_scores
from jaxsurv._engine import pairs
from jaxsurv._engine.arrays import Column, xp
from jaxsurv._engine.derivatives import map_scalars
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.line import Line, by_method
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.ratios import bounded, corrected, defined, divide, share
from jaxsurv._engine.runs import Runs, spread
from jaxsurv._engine.scans import running_max, segment_sums, sum_before
from jaxsurv._engine.sort import Ranking, permuted, ranking, take, within_groups
from jaxsurv._inputs.censoring import Censoring, fitted, horizon_censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.scores import roc_thresholds
from jaxsurv._metrics.comparable import MeanCredit, by_key_and_score, pair_sums
from jaxsurv._study.metric import metric, ranging
from jaxsurv._study.study import Study, trimmed


def _mean_credit(
    shared: tuple[HorizonRows, Line | None, Kernel | None], item: tuple[Horizon, Line | None]
) -> Array:
    """The mean credit of a case against a control; 0 if either is lacking.

    The line of scores is either shared, with the rows already in its order, or the horizon's own.
    """
    (rows, line, kernel), (horizon, own_line) = shared, item
    if own_line is not None:
        line, rows = own_line, own_line.align(rows)
    assert line is not None
    cases, controls = line.align(horizon).split(rows)
    if rows.stratum is None:
        return divide(line.credit(cases, controls, kernel), cases.sum() * controls.sum())
    assert line.runs is not None
    line = line._replace(runs=line.runs._replace(segment=rows.stratum))
    total = (cases * segment_sums(controls, rows.stratum)).sum()
    return _or_unpaired(line.credit(cases, controls, None), total)


def _or_unpaired(earned: Array, total: Array) -> Array:
    """The mean credit within strata, or -1 if no stratum has both a case and a control."""
    return xp.where(total > 0, divide(earned, total), -1)


def _smooth_within_strata(
    shared: tuple[HorizonRows, Scores | None, Kernel], item: tuple[Horizon, Scores | None]
) -> Array:
    """Smooth sums along a line would cross from one stratum to the next, so this takes a tree."""
    (rows, scores, kernel), (horizon, own) = shared, item
    scores = own or scores
    assert scores is not None
    later = ~rows.case | (rows.rank >= horizon.cut)
    ranked = by_key_and_score(later.astype(np.int32), scores.ranking.rank)
    layout = pairs.arrange(*ranked, rows.stratum, smooth=True)
    return _or_unpaired(*pair_sums(layout, *horizon.split(rows), scores.value, kernel))


def _mean_credits(
    shared: tuple[HorizonRows, Line, Kernel | None], items: tuple[Horizon, None]
) -> Array:
    """`_mean_credit` at all the horizons, which share their scores and their rows' weights."""
    rows, line, _ = shared
    earned, cases, controls = line.sweep(Horizon.split, items[0], rows)
    return divide(earned, cases * controls)


class Auc(MeanCredit):
    """The AUC of (n,) or (n, H) scores at each horizon. A kernel smooths it."""

    by_horizon = True
    method = "The AUC is cumulative/dynamic."
    scores: Scores = per_row(padding.highest_scores)
    kernel: Kernel | None = None
    ties: Runs | None = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        ranked = self.scores.ranking
        if cohort.stratum is not None:
            ranked = within_groups(ranked, cohort.stratum)
        ties = Runs.of(None, ranked.start) if ranked.start.ndim == 1 else None
        return self.replace(scores=self.scores._replace(ranking=ranked), ties=ties)

    def credits(self, cohort: Weighted) -> tuple[Array, Array]:
        """Each horizon's mean credit, which is 0 if it has no pair; and whether it has one."""
        scores, kernel, (rows, horizons) = self.scores, self.kernel, cohort.horizons
        if kernel is not None and scores.value is not None:
            scores = scores._replace(value=bounded(scores.value, summed=kernel.logistic))

        def along_lines(dense: bool) -> Array:
            if self.ties is None:
                items = horizons, Line.of_columns(scores, dense)
                return map_scalars(_mean_credit, (rows, None, kernel), items)
            line = Line.of(scores, dense, self.ties)
            swept = line.sweeps(len(horizons.cut)) and horizons.ipcw.ndim == 1
            shared = line.align(rows), line, kernel
            at_once = _mean_credits if swept else None
            return map_scalars(_mean_credit, shared, (horizons, None), at_once)

        if rows.stratum is None:
            return by_method(scores, along_lines), cohort.horizons.paired()
        if kernel is None:
            credit = along_lines(False)
        else:
            own = None if self.ties else jax.tree.map(xp.transpose, scores)
            shared = rows, scores if own is None else None, kernel
            credit = map_scalars(_smooth_within_strata, shared, (horizons, own))
        return xp.where(credit >= 0, credit, 0), credit >= 0

    def compute(self, cohort: Weighted) -> Array:
        credit, paired = self.credits(cohort)
        return share(credit, paired.astype(credit.dtype))


@metric("AUC", "the AUC")
def cumulative_dynamic_auc(
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The chance that a subject with the event by a horizon outranks one still free of it.

    Cases have the event at `time <= horizon`, and controls have `time > horizon`. If follow-up
    ends at the horizon, those censored then are the controls.

    Args:
        risk: (n,) scores, higher for an earlier event; (n, H) with one column per horizon; or
            `PredictedCurves`.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen.
        horizons: Scalar or (H,) times, in any order.
        ipcw: Fixed censoring weights, treated as known: (n,) from `ipcw` or (n, H) from
            `horizon_ipcw`. By default G is fitted on these rows, with their `weights`.
        censoring: What censoring depends on, if G is to be fitted by group or by a Cox model.
        strata: (n,) labels. Cases meet only their own stratum's controls, and by default each
            stratum has its own G. `ipcw` must then be (n, H).
        entry: (n,) delayed entry: a row is at risk on (entry, time]. Controls must have entered by
            the horizon, and the weights allow for those who never entered.
        cause: For competing risks, the code in `event` to score (0 is censored). Controls then
            include other causes, and `ipcw` must be (n, H).
        temperature: If given, a pair earns `sigmoid((risk_i - risk_j) / temperature)`.
        weights: (n,) non-negative case weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Returns:
        Values in the shape of `horizons`; NaN at a horizon with no case or no control.

    Examples:
        >>> print(cumulative_dynamic_auc([2, 3, 1], [2, 4, 6], [1, 1, 0], horizons=[1, 3, 6]))
        [nan 0.5 1. ]
    """
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry, cause=cause)
    gate = gate.at(horizons)
    statistic = Auc(*horizon_scores(gate, risk, temperature))
    return Study(gate, statistic, horizon_censoring(gate, ipcw, censoring, paired=True))


class MeanAuc(Statistic[Array]):
    """The AUC, averaged over the rise in incidence.

    Attributes:
        order: The order of the horizons.
        own_curve: If the AUC is given fixed weights, the incidence still comes from these rows.
    """

    compiled = True  # NumPy could do it, but would take twice as long on every later call.
    limits = SHARE
    auc: Auc = per_row(Node.padded)
    order: Array
    own_curve: Weighting | None = per_row(Node.padded)

    def prepare(self, cohort: Cohort) -> Self:
        own_curve = self.own_curve and self.own_curve.prepare(cohort)
        return self.replace(auc=self.auc.prepare(cohort), own_curve=own_curve)

    def compute(self, cohort: Weighted) -> Array:
        # Weighted cases add up to the Kaplan-Meier (with causes, Aalen-Johansen) incidence.
        ipcw = self.own_curve.weigh(cohort, cohort.weights) if self.own_curve else cohort.ipcw
        assert ipcw.event is not None
        mass = xp.where(cohort.scored, cohort.weights * ipcw.event, 0)
        cuts = take(cohort.horizons.stacked.cut, self.order)
        rank, low, high = cohort.rank[None], xp.pad(cuts, (1, 0))[:-1, None], cuts[:, None]
        rise = xp.where((rank >= low) & (rank < high), mass[None], 0).sum(1)
        auc = permuted(self.auc.compute(cohort), self.order)
        undefined = xp.isnan(auc)
        mean = divide((rise * xp.where(undefined, 0, auc)).sum(), rise.sum())
        return defined(mean, (rise > 0).any() & ~(undefined & (rise > 0)).any())


@metric("Mean AUC", "the mean AUC")
def mean_auc(
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The mean of `cumulative_dynamic_auc`, which takes the same arguments.

    Each horizon weighs the rise in incidence since the one before it, estimated on these rows.

    Returns:
        A scalar. NaN if there is no case, or if a horizon that carries weight has no control.

    Examples:
        >>> print(f"{mean_auc([4, 1, 2, 3], [1, 2, 3, 4], [1, 1, 0, 0], horizons=[1, 2]):.2f}")
        0.75
    """
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry, cause=cause)
    gate = gate.at(horizons)
    auc = Auc(*horizon_scores(gate, risk, temperature))
    own_curve = None if ipcw is None else fitted(gate, None)
    statistic = MeanAuc(auc, ranking(gate.horizons.reshape(-1)).order, own_curve)
    return Study(gate, statistic, horizon_censoring(gate, ipcw, censoring, paired=True))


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
