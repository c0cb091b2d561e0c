"""The calibration intercept and slope of predicted probabilities, and the slope of a score."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.likelihood import mean_loss
from jaxsurv._core.newton import minimise
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import FIT, Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._curves.predicted import Predictions
from jaxsurv._curves.predictions import at_one_horizon
from jaxsurv._engine.arrays import widened, xp
from jaxsurv._engine.ratios import bounded, defined, divide
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import permuted, ranking
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.scores import centred, live_median
from jaxsurv._metrics.observed_risk import observed_risk_weights
from jaxsurv._metrics.risk_regression import (
    LEAST_SQUARES,
    fit_risk,
    log_log,
    log_log_of_mean,
    risk_of,
)
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


@exported
class CalibrationLine(NamedTuple):
    """Observed against predicted risk, both on the scale log(-log(1 - p)).

    Attributes:
        intercept: With the slope held at 1. It is ideally 0, and positive if risks are too low.
        slope: With a free intercept. It is ideally 1, and less if risks are too spread out.
    """

    intercept: Array
    slope: Array


class LineOfRisks(Statistic[CalibrationLine]):
    """Two regressions on the (n,) predictions, which are on the scale of `log_log`."""

    compiled = True
    effort = FIT
    method = f"The calibration slope at a horizon is that of log(-log(1 - p)), by {LEAST_SQUARES}."
    predicted: Array = per_row()

    def compute(self, cohort: Weighted) -> CalibrationLine:
        # No line moves a prediction of 0 or 1, so those rows say nothing about it.
        used = jnp.isfinite(self.predicted) & (cohort.weights > 0)
        cases, controls = cohort.horizons.split()
        x, weights, cases, seen = (
            jnp.where(used, column, 0)
            for column in (self.predicted, cohort.weights, cases, cases + controls)
        )
        shares = lax.stop_gradient(divide(weights, weights.sum()))
        observed = log_log_of_mean(cases.sum(), seen.sum())
        shift = observed - log_log_of_mean((shares * risk_of(x)).sum(), shares.sum())
        # One program serves both fits: the intercept's has `x` as an offset, and the slope's has
        # it as a covariate.
        covariates = jnp.stack([jnp.zeros_like(x), x])[:, :, None]
        starts = jnp.stack([x + shift, jnp.full_like(x, observed)])
        both = jax.vmap(lambda z, start: fit_risk(z, start, cases, seen, weights))
        (shifted, free), (has_intercept, has_slope) = both(covariates, starts)
        # Each fit is exactly linear in the predictions, so its coefficient can be read from it.
        gap = x - x[shares.argmax()]
        gap -= (shares * gap).sum()
        variance = (shares * gap**2).sum()
        slope = divide((shares * gap * (free - (shares * free).sum())).sum(), variance)
        known = cohort.horizons.observable()[0]
        return CalibrationLine(
            defined((shifted - x)[shares.argmax()], known & has_intercept),
            defined(slope, known & has_slope & (variance > 0)),
        )


@metric("Calibration", "the calibration")
def calibration_line(
    probability: Predictions,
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
) -> Study[CalibrationLine]:
    """The intercept and slope of observed on predicted risk, with or without competing risks.

    They come from least-squares fits of the cases and controls, with a complementary log-log link.
    By default G is fitted within tenths of the prediction, so censoring and entry may depend on
    it. Predictions of exactly 0 or 1 play no part in the fit. Arguments not listed here are those
    of `brier_score`.

    Args:
        probability: (n,) probabilities of the event by the horizon, or `PredictedCurves`.
        horizon: One time.

    Returns:
        Two scalars. Each is NaN if it has no finite estimate, as when there is no case, or if the
        horizon is past all follow-up.

    Examples:
        >>> probability, time = [0.25] * 4 + [0.75] * 4, [1, 9, 9, 9, 2, 3, 4, 9]
        >>> found = calibration_line(probability, time, event=[1] * 8, horizon=5)
        >>> print(f"{abs(found.intercept):.2f} {found.slope:.2f}")
        0.00 1.00
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    gate = gate.at(horizon, "horizon")
    values = at_one_horizon(gate, probability)
    return Study(
        gate,
        LineOfRisks(log_log(values)),
        observed_risk_weights(gate, ipcw, censoring, regressed_on=values),
    )


_FAR = 1e15  # Its square is within the range of float32.


class Slope(Statistic[Array]):
    """A Cox fit, but not by `fit_cox`, in whose sums one extreme score would swamp the rest."""

    compiled = True
    effort = FIT
    method = "The calibration slope of a score is from a Cox model, with Efron's method for ties."
    risk: Array = per_row()
    order: Array = per_row(padding.own_number)
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort).with_ties())

    def compute(self, cohort: Weighted) -> Array:
        timeline = self.timeline
        risk, weights = timeline.sort(self.risk), timeline.sort(cohort.weights)
        # The score is standardised by its median and the geometric mean of the distances from
        # that. Unlike a mean and a variance, they are hardly moved by one extreme score.
        in_order = permuted(cohort.weights, self.order)
        past_half = sum_before(in_order, inclusive=True) >= in_order.sum() / 2
        median = lax.stop_gradient(self.risk[self.order[past_half.argmax()]])
        gap = jnp.where(weights > 0, risk - median, 0)
        logs = jnp.log(jnp.where(gap == 0, 1, abs(lax.stop_gradient(gap))))
        spread = jnp.exp(divide(logs.sum(), (gap != 0).sum(dtype=gap.dtype)))
        score = jnp.clip(gap / spread, -_FAR, _FAR)
        fixed, loss = lax.stop_gradient((score, weights)), mean_loss(timeline, weights, efron=True)

        def always_first(sign: Array) -> Array:
            top = timeline.hazard_sums(sign * fixed[0], fixed[1])[0]
            return ((top == sign * fixed[0]) | ~timeline.event | (weights == 0)).all()

        # If no event is ever outranked, the likelihood rises without end.
        rises, falls = jax.vmap(always_first)(jnp.array([1, -1], risk.dtype))
        finite, zero = ~(rises | falls), jnp.zeros_like(fixed[0].sum())

        def gradient(slope: Array) -> Array:
            # `bounded` also makes XLA round the product once. Fused into each later subtraction,
            # it would leave an extreme score differing from itself.
            return jax.jvp(lambda x: loss(bounded(x * score, summed=True)), [slope], [zero + 1])[1]

        def expansion(beta: Array) -> tuple[Array, Array, Array]:
            first, second = jax.jvp(gradient, [beta[0]], [zero + 1])
            # This floor keeps a step below 1 + |slope|. With no finite slope, none is taken.
            second = jnp.maximum(second, abs(first) / (1 + abs(beta[0])))
            return zero, jnp.where(finite, first, 0)[None], second[None, None]

        def root(_: object, start: Array) -> Array:
            # An extreme score keeps the steps tiny until its term has faded, so they may be many.
            found, converged = minimise(expansion, start[None], turns=200, bracket=True)
            return defined((found.beta + found.step)[0], converged)

        slope = lax.custom_root(gradient, zero, root, lambda line, y: divide(y, line(zero + 1)))
        endless = defined(jnp.where(rises, jnp.inf, -jnp.inf), rises != falls)
        return jnp.where(finite, divide(slope, spread), endless)


@metric("Calibration slope", "the calibration slope")
def calibration_slope(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The coefficient of `risk` in a Cox model with Efron's ties: `slope * risk` is a log-hazard.

    For log-hazards on new data, 1 is ideal and less means that they are too spread out. The
    arguments are those of `harrell_c`, and `risk` must be finite.

    Returns:
        A scalar. It is infinite if the order is perfect, and NaN if the data say nothing about it.

    Examples:
        >>> print(f"{calibration_slope([1, 0, 1, 0], time=[1, 2, 3, 4], event=[1, 1, 1, 0]):.3f}")
        0.941
    """
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry)
    values = gate.column("risk", risk, least=True)
    gate.forbid_rows(xp.isinf(widened(values)), "`risk` must be finite to have a slope.")
    order = ranking(values).order
    score = centred(gate, "risk", values, live_median(gate, values, order))
    gate.forbid(
        (values != values[:1]).any() & (abs(score) < np.finfo(score.dtype).tiny * 2**24).all(),
        f"`risk` varies too little for its slope to fit in {score.dtype}. Rescale it.",
    )
    return Study(gate, Slope(score, order))
