"""The error of predicted times."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine.arrays import Column, namespace, on_host, to_float
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.containers import ArrayLike, is_zoned
from jaxsurv._inputs.curves import numbers
from jaxsurv._inputs.ipcw import horizon_censoring
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.plan import Plan, metric


class TimeError(Statistic[Array]):
    """The mean of each row's error, under the censoring weights of one horizon."""

    limits = 0, math.inf
    error: Array = per_row()

    def runs_in_numpy(self, cohort: Cohort) -> bool:
        return True

    def compute(self, cohort: Weighted) -> Array:
        at = cohort.horizons
        cases, controls = at.one().split(at.rows)
        mean = divide(((cases + controls) * self.error).sum(), cohort.weights.sum())
        return defined(mean, at.has_mean()[0])


def _predicted(gate: CohortGate, given: ArrayLike) -> Column:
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


def _read_tau(gate: CohortGate, tau: ArrayLike) -> Column:
    """Gives the cohort a horizon just before `tau`, which makes controls of all who reach it."""
    gate.read_horizons(gate.option("tau", tau, "time"), "tau")
    gate.cohort = gate.cohort.replace(cuts=gate.cohort.open_cuts)
    if gate.cohort.entry is not None:
        point = gate.horizons.reshape(1)
        missed = Times(point, point, gate.times.slack).up_to("entry", gate.entry, inclusive=True)
        gate.cohort = gate.cohort.replace(entered=missed[:, None] == 0)
    limit = numbers(gate.horizons)
    gate.forbid(namespace(limit).isinf(limit), "`tau` must be finite.")
    return limit


def _raised(gap: Column, exponent: Column) -> Column:
    if on_host(gap, exponent):  # NumPy has quick ways for a Python 1 or 2.
        return gap ** float(exponent)
    # A gap of 0 is set aside, as a power under 1 has an infinite slope there.
    return jnp.where(gap > 0, jnp.where(gap > 0, gap, 1) ** exponent, 0)


@metric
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
) -> Plan[Array]:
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
    gate = CohortGate(time, event, weights, where, entry=entry, cause=cause)
    limit, exponent = _read_tau(gate, tau), to_float(gate.option("power", power))
    gate.forbid((exponent <= 0) | (exponent == np.inf), "`power` must be finite and positive.")
    predicted, cohort = _predicted(gate, predicted_time), gate.cohort
    xp = namespace(predicted, cohort.time, cohort.scored, limit)
    actual = xp.where(cohort.scored, xp.minimum(cohort.time, limit), limit)
    gap = abs(actual - xp.minimum(predicted, limit))
    return Plan(gate, TimeError(_raised(gap, exponent)), horizon_censoring(gate, ipcw, censoring))
