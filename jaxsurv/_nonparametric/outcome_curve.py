"""Kaplan-Meier and Aalen-Johansen curves, with their intervals and restricted means."""

import dataclasses

import jax
import numpy as np

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.results import Bounds, within
from jaxsurv._core.statistic import SHARE
from jaxsurv._engine.arrays import Column, rounded
from jaxsurv._engine.ratios import defined
from jaxsurv._engine.shortcuts import alike, in_python, owned
from jaxsurv._engine.sort import Ranking
from jaxsurv._inference.intervals import Estimate, Spread, interval
from jaxsurv._inputs.checks import Checks
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.places import numbers
from jaxsurv._nonparametric.curve import AalenJohansen, Curve, KaplanMeier, curve_of
from jaxsurv._nonparametric.errors import CurveSpread
from jaxsurv._study.study import Study


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class OutcomeCurve(Curve):
    """A `Curve` of survival or of cumulative incidence, which also gives its uncertainty.

    Standard errors are the infinitesimal jackknife's, as in R's `survfit(robust = TRUE)`. Without
    weights, entry or clusters that is Greenwood's formula. `weights` are read as sampling weights.
    """

    _cohort: Cohort = dataclasses.field(repr=False)
    _cluster: Ranking | None = dataclasses.field(repr=False)

    @entry_point
    def interval(self, time: ArrayLike, *, level: ArrayLike = 0.95) -> Estimate:
        """The curve `at` these times, with pointwise intervals, all in the shape of `time`.

        The intervals are on the logit scale. Where the curve is at 0 or 1 they are Wilson's. Any
        number of times takes one pass over the rows; with `cluster`, each time takes one.
        """
        checks = Checks()
        query = checks.option("time", time, "time", ndim=None)
        value, passed = self._read("time", query, True)
        return self._estimate(checks, self._spread(passed, None)._replace(value=value), level, 1.0)

    @entry_point
    def restricted_mean(self, tau: ArrayLike, *, level: ArrayLike = 0.95) -> Estimate:
        """The area under the curve from time 0 to `tau`, a scalar or (H,). NaN past follow-up.

        For survival, that is the mean time free of the event. For an incidence, it is the mean time
        lost to its cause. It is in days if the times are durations.
        """
        checks = Checks()
        query = checks.option("tau", tau, "time", ndim=1)
        if self.time.dtype.kind == "M":
            raise ValueError("A restricted mean needs times since the start, not dates.")
        taus = numbers(query)
        checks.forbid((taus <= 0) | (taus == np.inf), "`tau` must be finite and positive.")
        known, passed = self._read("tau", query, True)
        spread = self._spread(passed, taus)
        mean = spread.value if self._is_incidence else 1 - spread.value
        spread = spread._replace(value=defined(mean.clip(0, 1), known == known))
        return self._estimate(checks, spread, level, taus)

    def _spread(self, passed: Column, taus: Column | None) -> Spread:
        if not passed.size:
            return Spread(*[np.zeros(passed.shape)] * 4)  # type: ignore[arg-type]
        cohort, cluster, time = jax.tree.map(fetch, (self._cohort, self._cluster, self.time))
        gate = Gate("time", time, None, None).replace(cohort=cohort, weights=cohort.weights)
        area = () if taus is None else (numbers(time), taus.reshape(-1))
        found = Study(gate, CurveSpread(passed.reshape(-1), cluster, *area)).result()
        return jax.tree.map(lambda x: fetch(x).reshape(passed.shape), found)

    def _estimate(
        self, checks: Checks, share: Spread, level: ArrayLike, scale: Column | float
    ) -> Estimate:
        share, coverage = alike((share, checks.level(level)))
        share = share._replace(se=defined(share.se, share.value == share.value))
        found = interval(share, SHARE, coverage)
        high = in_python(scale)  # A traced `tau` cannot be part of the result's range.
        scaled = Estimate(*(x * scale for x in found))
        return checks.finish(rounded(within(scaled, Bounds(0, np.inf if high is None else high))))


def _with_rows(gate: Outcomes, cluster: ArrayLike | None, *, incidence: bool) -> OutcomeCurve:
    clusters, cohort = gate.grouping("cluster", cluster), gate.cohort
    curve = curve_of(gate, Study(gate, AalenJohansen() if incidence else KaplanMeier()).result())
    rows = cohort.replace(time=None, event=owned(cohort.event), weights=owned(cohort.weights))
    return OutcomeCurve(
        curve.time, curve._after, curve._followed, rows, clusters, _is_incidence=incidence
    )


@entry_point
def kaplan_meier(
    time: ArrayLike,
    event: ArrayLike,
    *,
    entry: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> OutcomeCurve:
    """The Kaplan-Meier estimate S of event-free survival.

    Args:
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen. For competing risks, pass `event > 0`, or see
            `aalen_johansen`.
        entry: (n,) delayed entry: a row is at risk on (entry, time].
        cluster: (n,) labels for rows that are not independent, such as one person's start-stop
            rows. They change only the standard errors and intervals.
        weights: (n,) non-negative case weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Examples:
        >>> curve = kaplan_meier(time=[1, 2, 3, 4], event=[1, 0, 1, 0])
        >>> print(curve.at([1, 3, 5]))
        [0.75  0.375   nan]
        >>> print(f"{curve.interval(3).se:.3f} {curve.restricted_mean(4).value:.3f}")
        0.286 2.875
    """
    gate = read_outcomes(time, event, weights, where, entry=entry)
    return _with_rows(gate, cluster, incidence=False)


@entry_point
def aalen_johansen(
    time: ArrayLike,
    event: ArrayLike,
    *,
    cause: ArrayLike,
    entry: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> OutcomeCurve:
    """The Aalen-Johansen estimate of one cause's cumulative incidence, when causes compete.

    The curve rises from 0. Past the last observation it is NaN, unless that was an event. Arguments
    not listed here are those of `kaplan_meier`.

    Args:
        event: (n,) 0 for a censored row, or else the code of its cause.
        cause: The code whose incidence to give.

    Examples:
        >>> print(aalen_johansen(time=[1, 2, 3, 4], event=[2, 0, 1, 0], cause=1).at([1, 3]))
        [0.    0.375]
    """
    if cause is None:
        raise ValueError("`cause` must be a code in `event`. With one cause, use `kaplan_meier`.")
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause)
    return _with_rows(gate, cluster, incidence=True)
