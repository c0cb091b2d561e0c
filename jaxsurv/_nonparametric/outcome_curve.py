"""Kaplan-Meier and Aalen-Johansen curves, with their intervals and restricted means."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.results import Bounds, within
from jaxsurv._core.statistic import SHARE
from jaxsurv._engine.arrays import Column, on_host, rounded
from jaxsurv._engine.ratios import defined
from jaxsurv._engine.sort import Ranking
from jaxsurv._inference.intervals import Estimate, Spread, interval
from jaxsurv._inputs.checks import Checks
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.places import numbers
from jaxsurv._nonparametric.curve import Curve, KaplanMeier, curve_of, locate
from jaxsurv._nonparametric.errors import CurveSpread, Incidence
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
        value, spread = self._read("time", query, True), self._spread("time", query, None)
        return self._estimate(checks, Spread._make([value, *spread[1:]]), level, 1)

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
        spread = self._spread("tau", query, taus)
        mean = spread.value if self._is_incidence else 1 - spread.value
        known = self._read("tau", query, True)
        spread = spread._replace(value=defined(mean.clip(0, 1), known == known))
        return self._estimate(checks, spread, level, taus)

    def _spread(self, name: str, query: Column, taus: Column | None) -> Spread:
        passed = locate(name, self.time, self._followed, query, True)[0].reshape(-1)
        if not passed.size:
            return Spread(*[np.zeros(query.shape)] * 4)  # type: ignore[arg-type]
        cohort, cluster, time = jax.tree.map(fetch, (self._cohort, self._cluster, self.time))
        gate = Gate("time", time, None, None).replace(cohort=cohort, weights=cohort.weights)
        area = () if taus is None else (numbers(time), taus.reshape(-1))
        found = Study(gate, CurveSpread(passed, cluster, *area)).result()
        return jax.tree.map(lambda x: fetch(x).reshape(query.shape), found)

    def _estimate(
        self, checks: Checks, share: Spread, level: ArrayLike, scale: Column | int
    ) -> Estimate:
        coverage = checks.level(level)
        if not on_host(*share, coverage):
            share = jax.tree.map(jax.numpy.asarray, share)
        share = share._replace(se=defined(share.se, share.value == share.value))
        found = interval(share, SHARE, coverage)
        high: Any = np.inf  # Of a restricted mean whose `tau` is traced.
        if on_host(scale):
            high = tuple(map(float, scale)) if np.ndim(scale) else float(scale)  # type: ignore[arg-type]
        scaled = Estimate(*(x * scale for x in found))
        return checks.finish(rounded(within(scaled, Bounds(0, high))))


def _with_rows(
    gate: Outcomes, statistic: KaplanMeier | Incidence, cluster: ArrayLike | None
) -> OutcomeCurve:
    clusters = gate.grouping("cluster", cluster)
    curve, cohort = curve_of(gate, Study(gate, statistic).result()), gate.cohort
    # These two may be the caller's own arrays, which can change before an interval is asked for.
    event, weights = (x.copy() if on_host(x) else x for x in (cohort.event, cohort.weights))
    rows = cohort.replace(time=None, event=event, weights=weights)
    incidence = isinstance(statistic, Incidence)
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
    return _with_rows(gate, KaplanMeier(of_censoring=False), cluster)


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
    return _with_rows(gate, Incidence(), cluster)
