"""What follows from acting on the rows whose prediction reaches a threshold."""

import math
from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared, static
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import SHARE, Basis, Separable, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._curves.predicted import Predictions, at_horizons
from jaxsurv._curves.predictions import at_one_horizon
from jaxsurv._engine.arrays import Column, to_float, widened, xp
from jaxsurv._engine.derivatives import map_scalars
from jaxsurv._engine.ratios import defined, divide, share
from jaxsurv._engine.runs import sums_by
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import in_order, ranking, take
from jaxsurv._inputs.censoring import Censoring, horizon_censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._metrics.observed_risk import FollowUp, observed_risk_weights
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


def _read_thresholds(gate: Outcomes, given: ArrayLike) -> Column:
    thresholds = widened(gate.option("thresholds", given, ndim=1)) * 1
    if not thresholds.size:
        raise ValueError("`thresholds` is empty. Give one or more.")
    return thresholds


def _levels(values: Column, thresholds: Column) -> tuple[Column, Array]:
    """Ranks that compare as the values and the thresholds do, so narrowing can change nothing.

    Returns:
        How many thresholds each row reaches, and how many it must reach to be positive at each.
    """
    flat = thresholds.reshape(-1)
    ranked = ranking(flat)
    search = Times(flat, in_order(flat, ranked.order), slack=0.0)
    reached = search.up_to("thresholds", values, inclusive=True)
    return reached, xp.asarray(ranked.rank + 1).reshape(thresholds.shape)


def _sides(reached: Array, needed: Array, values: Array) -> tuple[Array, Array]:
    """At each threshold, the sums of the values over the negative rows and over the positive."""
    if needed.ndim == 0:
        positive = reached >= needed
        return xp.where(positive, 0, values).sum(), xp.where(positive, values, 0).sum()
    by_level = sums_by(reached, values, needed.size + 1)
    above = sum_before(by_level, reverse=True, inclusive=True)
    return take(sum_before(by_level), needed), take(above, needed)


class Cutoff(NamedTuple):
    """Thresholds of probability.

    Attributes:
        needed: As `_levels` gives it.
        odds: How many true positives a false one costs. For a threshold of 1, it is infinite.
    """

    needed: Array
    odds: Array

    def benefit(self, positive_share: Array, risk: Array) -> Array:
        """The net benefit, from the share of rows that are positive and the risk among them."""
        false = positive_share * (1 - risk)
        endless = self.odds == np.inf
        found = positive_share * risk - false * xp.where(endless, 0, self.odds)
        return xp.where(endless & (false > 0), -np.inf, found)


class NetBenefit(Separable[Array]):
    """From the cohort's case and control weights. Its parts are a `Cutoff`."""

    limits = -math.inf, 1
    reached: Array = per_row()

    @property
    def method(self) -> str:
        return (
            "Net benefit counts a subject as positive at a predicted risk of the threshold or more."
        )

    def compute(self, cohort: Weighted) -> Array:
        weights = cohort.horizons.population()
        cases, controls, positives = (
            _sides(self.reached, self.parts.needed, x)[1]
            for x in (*cohort.horizons.split(), weights)
        )
        risk = divide(cases, cases + controls)
        found = self.parts.benefit(divide(positives, weights.sum()), risk)
        known = (cases + controls > 0) | (positives == 0)
        return defined(found, known & cohort.horizons.observable()[0] & (weights.sum() > 0))

    def lowest(self) -> Array:
        return -self.parts.odds

    def basis(self, cohort: Weighted, index: Array) -> Basis:
        # A row adds 1 as a true positive, and takes away the odds as a false one.
        span = xp.maximum(self.only(index).parts.odds, 1)
        return Basis(*cohort.horizons.split(), span, of_pairs=False)


def _benefit_of_positives(shared: tuple[FollowUp, Array], cutoff: Cutoff) -> Array:
    (rows, reached), total = shared, shared[0].weights.sum()
    positives = rows._replace(weights=xp.where(reached >= cutoff.needed, rows.weights, 0))
    risk, weight, known = positives.own_risks(xp.sum)
    return defined(cutoff.benefit(divide(weight, total), risk), known & (total > 0))


class NetBenefitWithinPositives(NetBenefit):
    """With a curve fitted to the positives at each threshold."""

    competing: bool = static(False)
    timeline: Timeline = prepared()

    @property
    def method(self) -> str:
        curve = "Aalen-Johansen" if self.competing else "Kaplan-Meier"
        return f"{super().method} It takes the positives' risk from their own {curve} curve."

    @property
    def effort(self) -> int:
        return math.prod(self.shape)

    def prepare(self, cohort: Cohort) -> Self:
        timeline = Timeline.of(cohort)
        return self.replace(timeline=timeline, reached=timeline.sort(self.reached))

    def compute(self, cohort: Weighted) -> Array:
        rows = FollowUp.of(cohort, self.timeline), self.reached
        cutoffs = jax.tree.map(lambda x: x.reshape(-1), self.parts)
        found = map_scalars(_benefit_of_positives, rows, cutoffs).reshape(self.shape)
        return defined(found, cohort.horizons.observable()[0])


@metric("Net benefit", "net benefit")
def net_benefit(
    probability: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    thresholds: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """True positives per subject, less false ones weighed by the threshold's odds.

    A row is positive if `probability >= threshold`. The risk among the positives is their own
    Kaplan-Meier estimate, or with `cause` their Aalen-Johansen one. Given `ipcw`, `censoring` or
    `entry`, it is the cases' share of those weights. Treating nobody scores 0. For treating
    everybody, pass probabilities of 1. Arguments not listed here are those of `brier_score`.

    Args:
        probability: (n,) probabilities of the event by the horizon, or `PredictedCurves`.
        horizon: One time.
        thresholds: Scalar or (T,) probabilities, in any order.

    Returns:
        Values in the shape of `thresholds`: a decision curve. It is 0 where nobody is positive,
        and NaN where the positives' follow-up ends too soon to tell their risk.

    Examples:
        >>> rows = [0.9, 0.6, 0.3, 0.1], [1, 7, 2, 8], [1, 0, 1, 0]
        >>> print(net_benefit(*rows, horizon=5, thresholds=[0.2, 0.5, 0.95]))
        [0.4375 0.     0.    ]
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    gate = gate.at(horizon, "horizon")
    values = at_one_horizon(gate, probability)
    points = _read_thresholds(gate, thresholds)
    outside = (points < 0) | (points > 1)
    gate.forbid(outside, "`thresholds` must be between 0 and 1, such as 0.2 for 20%.")
    reached, needed = _levels(values, points)
    with np.errstate(divide="ignore"):
        cutoff = Cutoff(needed, to_float(xp.asarray(points / (1 - points))))
    if weighting := observed_risk_weights(gate, ipcw, censoring):
        return Study(gate, NetBenefit(cutoff, reached), weighting)
    return Study(gate, NetBenefitWithinPositives(cutoff, reached, cause is not None))


@exported
class ThresholdMetrics(NamedTuple):
    """How well a threshold sorts rows into cases and controls. A share of nobody is NaN.

    Attributes:
        sensitivity: The share of cases that are positive.
        specificity: The share of controls that are negative.
        ppv: The share of positives that are cases.
        npv: The share of negatives that are controls.
    """

    sensitivity: Array
    specificity: Array
    ppv: Array
    npv: Array


class Classification(Separable[ThresholdMetrics]):
    """Its parts are the levels that a row needs to be positive."""

    limits = SHARE
    reached: Array = per_row()

    def compute(self, cohort: Weighted) -> ThresholdMetrics:
        (missed, caught), (cleared, alarmed) = (
            _sides(self.reached, self.parts, x) for x in cohort.horizons.split()
        )
        outcomes = (caught, missed), (cleared, alarmed), (caught, alarmed), (cleared, missed)
        return ThresholdMetrics._make(
            defined(share(right, right + wrong), cohort.horizons.observable()[0])
            for right, wrong in outcomes
        )

    def basis(self, cohort: Weighted, index: Array) -> Basis:
        cases, controls = cohort.horizons.split()
        field, threshold = divmod(index, self.parts.size)
        positive = self.reached >= self.only(threshold).parts
        called = xp.where(positive == (field == 2), cases + controls, 0)
        among = xp.where(field == 0, cases, xp.where(field == 1, controls, called))
        return Basis(among, among, 1.0, outcomes=(cases, controls))


@metric("Classification", "the classification's")
def threshold_metrics(
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    thresholds: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[ThresholdMetrics]:
    """Sensitivity, specificity and predictive values, calling `risk >= threshold` positive.

    Cases and controls have the weights of `roc_curve`. Arguments not listed here are those of
    `brier_score`.

    Args:
        risk: (n,) scores, higher for an earlier event; or `PredictedCurves`.
        horizon: One time.
        thresholds: Scalar or (T,) scores, in any order.

    Returns:
        Fields in the shape of `thresholds`; NaN if the horizon is past all follow-up.

    Examples:
        >>> found = threshold_metrics([4, 3, 2, 1], [1, 7, 8, 9], [1, 0, 1, 0], 5, thresholds=3)
        >>> print(f"{found.sensitivity} {found.specificity:.2f} {found.ppv} {found.npv}")
        1.0 0.67 0.5 1.0
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    gate = gate.at(horizon, "horizon")
    values = widened(gate.column("risk", at_horizons(gate, risk), least=True)) * 1
    reached, needed = _levels(values, _read_thresholds(gate, thresholds))
    return Study(gate, Classification(needed, reached), horizon_censoring(gate, ipcw, censoring))
