"""The calibration intercept and slope of predicted probabilities."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.node import per_row
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import FIT, Statistic, Weighted
from jaxsurv._curves.predicted import Predictions
from jaxsurv._curves.predictions import at_one_horizon
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._metrics import one_horizon
from jaxsurv._metrics.risk_regression import fit_risk, log_log, log_log_of_mean, risk_of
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


class Line(Statistic[CalibrationLine]):
    """Two regressions on the (n,) predictions, which are on the scale of `log_log`."""

    compiled = True
    effort = FIT
    predicted: Array = per_row()

    def compute(self, cohort: Weighted) -> CalibrationLine:
        # No line moves a prediction of 0 or 1, so those rows say nothing about it.
        used = jnp.isfinite(self.predicted) & (cohort.weights > 0)
        cases, controls = one_horizon.split(cohort)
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
        known = one_horizon.observable(cohort)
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
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause).at(
        horizon, "horizon"
    )
    values = at_one_horizon(gate, probability)
    return Study(gate, Line(log_log(values)), one_horizon.weighting(gate, values, ipcw, censoring))
