"""The error of predicted times."""

import math

import numpy as np
from jax import Array

from jaxsurv._core.node import per_row
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine.arrays import Column, to_float, xp
from jaxsurv._engine.ratios import defined, divide, power_of
from jaxsurv._inputs.censoring import Censoring, horizon_censoring
from jaxsurv._inputs.containers import ArrayLike, is_zoned
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._inputs.places import numbers
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


class TimeError(Statistic[Array]):
    """The mean of each row's error, under the censoring weights of one horizon."""

    limits = 0, math.inf
    error: Array = per_row()

    def compute(self, cohort: Weighted) -> Array:
        cases, controls = cohort.horizons.split()
        mean = divide(((cases + controls) * self.error).sum(), cohort.weights.sum())
        return defined(mean, cohort.horizons.has_mean()[0])


def _predicted(gate: Outcomes, given: ArrayLike) -> Column:
    """Predicted times as numbers, in the unit of `gate.cohort.time`."""
    values = gate.column("predicted_time", given, "time", least=True)
    ours, theirs = (x.dtype for x in (values, gate.time))
    alike = ours.kind == theirs.kind and is_zoned(ours) == is_zoned(theirs)
    if not alike and (ours.kind in "mM" or theirs.kind == "M"):
        raise ValueError(
            f"`predicted_time` is {ours} but `time` is {theirs}: give both as numbers in one unit, "
            "both as durations, or both as dates, with a time zone for both or neither."
        )
    values = numbers(values)
    gate.forbid_rows(values == -np.inf, "`predicted_time` must not be minus infinity.")
    return values


def _just_before(gate: Outcomes, tau: ArrayLike) -> Outcomes:
    """At a horizon just before `tau`, which makes controls of all who reach it."""
    gate = gate.at(gate.option("tau", tau, "time"), "tau")
    gate.forbid(xp.isinf(numbers(gate.horizons)), "`tau` must be finite.")
    entered = None
    if gate.cohort.entry is not None:
        point = gate.horizons.reshape(1)
        missed = Times(point, point, gate.times.slack).up_to("entry", gate.entry, inclusive=True)
        entered = missed[:, None] == 0
    return gate.with_cohort(cuts=gate.cohort.open_cuts, entered=entered)


@metric("Time error", "the time error")
def time_error(
    predicted_time: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    tau: ArrayLike,
    power: ArrayLike = 1,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The mean of `|min(T, tau) - min(predicted_time, tau)| ** power`, allowing for censoring.

    An event before `tau` weighs 1 / G(time-). Any row that reaches `tau`, even if it is censored
    just then, weighs 1 / G(tau-). Arguments not listed here are those of `brier_score`.

    Args:
        predicted_time: (n,) such as the `median` of `PredictedCurves` for a power of 1, or their
            `restricted_mean` for 2. It may be infinite. If `time` holds durations, numbers are
            read as days, and the result is in days.
        tau: The time up to which errors count. Follow-up must reach it.
        power: 1 for the mean absolute error, and 2 for the mean squared error.
        ipcw: (n, 1) fixed weights from `horizon_ipcw` at `tau`, treated as known.
        cause: For competing risks, the code in `event` to score. After another cause, this one
            never comes, so `min(T, tau)` is `tau`.

    Returns:
        A scalar; NaN if follow-up ends before `tau` with a censored row.

    Examples:
        >>> float(time_error([2, 3, float("inf")], time=[1, 5, 9], event=[1, 0, 0], tau=5))
        1.0
    """
    gate = _just_before(read_outcomes(time, event, weights, where, entry=entry, cause=cause), tau)
    limit, exponent = numbers(gate.horizons), to_float(gate.option("power", power))
    gate.forbid((exponent <= 0) | (exponent == np.inf), "`power` must be finite and positive.")
    predicted, cohort = _predicted(gate, predicted_time), gate.cohort
    actual = xp.where(cohort.scored, xp.minimum(cohort.time, limit), limit)
    gap = abs(actual - xp.minimum(predicted, limit))
    return Study(gate, TimeError(power_of(gap, exponent)), horizon_censoring(gate, ipcw, censoring))
