"""A smooth calibration curve, and summaries of how far it is from the predictions."""

import math
from typing import Literal, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.likelihood import fit_cox, hazard_of, hazard_steps
from jaxsurv._core.node import per_row, prepared, static
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import FIT, Distance, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._curves.predicted import Predictions
from jaxsurv._curves.predictions import at_one_horizon
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._engine.scaled import Scaled
from jaxsurv._engine.sort import permuted, ranking
from jaxsurv._inputs.censoring import Censoring, horizon_censoring
from jaxsurv._inputs.checks import one_of, positive_integer
from jaxsurv._inputs.containers import ArrayLike, for_live_rows
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._metrics.observed_risk import FollowUp, observed_risk_weights
from jaxsurv._metrics.risk_regression import (
    LEAST_SQUARES,
    OUTER_SHARES,
    fit_risk,
    log_log,
    log_log_of_mean,
    quantiles,
    risk_of,
    spline_basis,
)
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


@exported
class SmoothCalibration(NamedTuple):
    """A calibration curve at every row, and the absolute gaps between its two columns.

    Attributes:
        predicted: (n,) the probabilities, in the rows' order; NaN for rows that play no part.
        observed: (n,) the estimated risk at each of them.
        ici: The mean gap: the integrated calibration index.
        e50: The median gap.
        e90: Its 90th centile.
        emax: The largest.
    """

    predicted: Array
    observed: Array
    ici: Array
    e50: Array
    e90: Array
    emax: Array


def _within_the_rest(x: Array, live: Array) -> Array:
    """Puts predictions of 0 and 1 just outside the rest, where they cannot dominate a fit."""
    known = lax.stop_gradient(jnp.where(jnp.isfinite(x) & live, x, jnp.inf))
    low = known.min()
    low = jnp.where(low < jnp.inf, low, 0)
    high = jnp.where(known < jnp.inf, known, low).max()
    return jnp.clip(x, low - math.log(2), high + math.log(2))


class Smoother(Distance[SmoothCalibration]):
    """The gaps to a regression on a spline of the predictions.

    Attributes:
        log_hazard: (n,) the predictions on the scale of `log_log`.
        order: Their order.
        with_curve: Whether to give the fields that have one entry per row.
    """

    compiled = True
    effort = FIT
    probability: Array = per_row()
    log_hazard: Array = per_row()
    order: Array = per_row(padding.own_number)
    knots: int = static()
    with_curve: bool = static(False)

    @property
    def fitted(self) -> str:
        return f"by {LEAST_SQUARES}"

    @property
    def method(self) -> str:
        knots = ("three", "four", "five", "six", "seven")[self.knots - 3]
        return (
            "The ICI, E50 and E90 are the mean, median and 90th centile of the distance between "
            "predicted risk and a smooth estimate of observed risk: a restricted cubic spline with "
            f"{knots} knots, fitted {self.fitted}."
        )

    def knot_weights(self, cohort: Weighted) -> Array:
        return cohort.horizons.population()

    def observed(self, cohort: Weighted, covariates: Array) -> Array:
        cases, controls = cohort.horizons.split()
        seen = cases + controls
        start = jnp.full_like(seen, log_log_of_mean(cases.sum(), seen.sum()))
        return risk_of(fit_risk(covariates, start, cases, seen, cohort.weights)[0])

    def compute(self, cohort: Weighted) -> SmoothCalibration:
        # The gaps have no usable derivative in the weights. Leaving none lets `estimate` notice
        # and refuse even a user's function that calls this one.
        cohort = lax.stop_gradient(cohort)
        x = _within_the_rest(self.log_hazard, cohort.weights > 0)
        spline = spline_basis(x, self.order, self.knot_weights(cohort), self.knots)
        observed = self.observed(cohort, spline)
        population = cohort.horizons.population()
        gaps = jnp.where(population > 0, abs(observed - self.probability), 0)
        order = ranking(gaps).order
        ascending, shares = permuted(gaps, order), np.array([0.5, 0.9])
        e50, e90 = quantiles(ascending, permuted(population, order), shares)
        ici = divide((population * gaps).sum(), population.sum())
        known = cohort.horizons.observable()[0] & (population.sum() > 0)
        curve = (self.probability, defined(observed, known)) if self.with_curve else (None, None)
        summaries = (defined(x, known) for x in (ici, e50, e90, gaps.max()))
        return SmoothCalibration._make([*curve, *summaries])


class CoxSmoother(Smoother):
    """A Cox model, with Efron's method for ties both in its fit and in its baseline hazard."""

    whole_follow_up: bool = static(False)
    timeline: Timeline = prepared()

    @property
    def fitted(self) -> str:
        events = "all events" if self.whole_follow_up else "the events up to the horizon"
        return f"in a Cox model of {events}"

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort).with_ties())

    def knot_weights(self, cohort: Weighted) -> Array:
        return cohort.weights

    def observed(self, cohort: Weighted, covariates: Array) -> Array:
        timeline, weights, cases, _ = FollowUp.of(cohort, self.timeline)
        leaving = timeline.event if self.whole_follow_up else cases
        # If a stretch of predictions has no event, a coefficient is infinite but the risks are not.
        linear = fit_cox(timeline, timeline.sort(covariates), weights, leaving).linear
        steps = hazard_steps(timeline, linear, weights, cases, efron=True)
        top = steps.top.max()
        baseline = Scaled(top, steps.relative_to(top).sum())
        return timeline.unsort(-jnp.expm1(-hazard_of(baseline, linear)))


class _WithCurve(Study[SmoothCalibration]):
    """A direct call also gets the curve. Inference takes the task as it is, which has none."""

    def result(self) -> SmoothCalibration:
        gate, statistic = self.gate, self.statistic.replace(with_curve=True)
        found = Study(gate, statistic, self.weighting).result()
        predicted, observed = (for_live_rows(x, gate.live) for x in found[:2])
        return found._replace(predicted=predicted, observed=observed)


@metric("Smooth calibration", "the smooth calibration's")
def smooth_calibration(
    probability: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    *,
    knots: int = 3,
    method: Literal["weighted", "cox"] = "weighted",
    whole_follow_up: bool = False,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[SmoothCalibration]:
    """Observed risk as a smooth function of the prediction, with the ICI, E50, E90 and Emax.

    The function is a restricted cubic spline of log(-log(1 - p)). By default it is fitted as in
    `calibration_line`, so hazards need not be proportional and censoring may depend on the
    prediction. For intervals, use `bootstrap`. Arguments not listed here are those of
    `brier_score`.

    Args:
        probability: (n,) probabilities of the event by the horizon, or `PredictedCurves`.
        horizon: One time.
        knots: From 3 to 7, at quantiles of the predictions. More make a curve that bends more.
        method: "cox" fits a Cox model of the events up to the horizon instead, as R's `rms` and
            many papers do. It is more precise if hazards are proportional, and biased if not.
        whole_follow_up: Fits that Cox model, to the events after the horizon too.

    Returns:
        The curve and its summaries; NaN if the horizon is past all follow-up.

    Examples:
        >>> found = smooth_calibration([0.1] * 4, [1, 6, 7, 8], event=[1, 0, 1, 0], horizon=5)
        >>> print(f"{found.observed[0]:.3f} {found.ici:.3f}")
        0.250 0.150
    """
    one_of("method", method, "weighted", "cox")
    if (knots := positive_integer("knots", knots, least=3)) not in OUTER_SHARES:
        raise ValueError(f"`knots` must be from 3 to 7, not {knots}.")
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    gate = gate.at(horizon, "horizon")
    values = at_one_horizon(gate, probability)
    fields = values, log_log(values), ranking(values).order, knots
    if method == "weighted" and not whole_follow_up:
        weighting = observed_risk_weights(gate, ipcw, censoring, regressed_on=values)
        return _WithCurve(gate, Smoother(*fields), weighting)
    if not (cause is None and ipcw is None and censoring is None):
        raise ValueError(
            '`method="cox"` and `whole_follow_up` are for the Cox model, so they cannot go with '
            "`cause`, `ipcw` or `censoring`."
        )
    smoother = CoxSmoother(*fields, whole_follow_up=bool(whole_follow_up))
    return _WithCurve(gate, smoother, None if entry is None else horizon_censoring(gate, None))
