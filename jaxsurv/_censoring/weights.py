"""Inverse probability of censoring weights, and whether a few of them dominate."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.censoring_models import cox_weights
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, static
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._core.weighting import UNCENSORED, Fitted, Ipcw
from jaxsurv._engine.arrays import Column, to_float, xp
from jaxsurv._engine.ratios import bounded, defined, divide
from jaxsurv._engine.runs import quantile_bins
from jaxsurv._engine.sort import Ranking, indices, ranking
from jaxsurv._inputs.censoring import Censoring, fitted
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.scores import centred
from jaxsurv._nonparametric.curve import Curve, read_curve
from jaxsurv._study.study import Study, trimmed


class EventIpcw(Statistic[Array]):
    def compute(self, cohort: Weighted) -> Array:
        ipcw, limit = cohort.event_ipcw, cohort.ipcw.limit
        return ipcw if limit is None else defined(ipcw, (cohort.rank <= limit) | ~cohort.event)


class HorizonIpcw(Statistic[Array]):
    """(n, H) weights.

    Attributes:
        active: The rows that get a weight, which include those with a case weight of 0.
    """

    compiled = True  # NumPy could do it, but would take twice as long on every later call.
    active: Array = per_row()

    def compute(self, cohort: Weighted) -> Array:
        cases, controls = cohort.replace(weights=self.active * 1.0).horizons.split_all()
        unknown = self.active[:, None] & ~cohort.horizons.observable()[None]
        return defined((cases + controls).T, ~unknown)


class FromLogHazard(Fitted):
    """Breslow's baseline of censoring, for the linear predictor of a model fitted elsewhere."""

    compiled = True
    method = UNCENSORED + "a Cox model for censoring that was fitted beforehand"
    log_hazard: Array = per_row()
    active: Array = per_row()

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        columns = weights, bounded(self.log_hazard, summed=True), self.active
        return cox_weights(self.timeline, cohort, *map(self.timeline.sort, columns))


def _one_over(value: Column, wanted: Column) -> Column:
    with np.errstate(divide="ignore"):
        return xp.where(wanted, 1 / xp.where(wanted, value, 1), 0)


@entry_point
def ipcw(
    time: ArrayLike,
    event: ArrayLike,
    *,
    curve: Curve | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """Each row's fixed censoring weight: 1 / G(time-) for an event, and 0 if censored.

    Compute it once on the whole cohort, then batch it like any other column.

    Args:
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen. For competing risks, pass `event > 0`.
        curve: G from `censoring_curve`, such as a training cohort's. By default G is fitted here.
        strata: (n,) labels. Fits G within each stratum, for metrics given the same `strata`.
        entry: (n,) delayed entry, for metrics given the same `entry`. The weights then also allow
            for those who never entered. They are NaN after a time with nobody at risk.
        weights: (n,) non-negative case weights for the fit. The result does not include them.
        where: (n,) false for rows to ignore, whatever they hold. Their weight is 0.

    Returns:
        (n,) weights. With `curve`, they are infinite where it is zero and NaN past its follow-up;
        a metric objects only if it needs one of those.

    Examples:
        >>> print(ipcw(time=[1, 2, 3, 4], event=[1, 0, 1, 0]))
        [1.  0.  1.5 0. ]
    """
    gate = _read_for_weights(time, event, weights, where, strata, entry, curve)
    if curve is None:
        if entry is not None:  # No pair is asked for, so only the late rows will be NaN.
            gate = gate.with_cohort(tau=np.int32(0))
        return trimmed(Study(gate, EventIpcw(), fitted(gate, None)).value(), slice(gate.n))
    events = gate.among_active(gate.cohort.event)
    before = read_curve(curve, "time", gate.time, False)
    return gate.finish(jax.device_put(_one_over(before, events)))


@entry_point
def horizon_ipcw(
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    curve: Curve | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    censoring: Censoring | None = None,
    censoring_log_hazard: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """Fixed censoring weights by horizon h: 1 / G(time-) for an event by h, 1 / G(h) beyond h.

    A row censored by h gets 0, unless follow-up ends at h: those censored then get 1 / G(h-).
    Arguments not listed here are those of `ipcw`.

    Args:
        horizons: Scalar or (H,) times.
        censoring: A model of censoring to fit. Unlike `strata`, it raises if a group's follow-up
            ends too early, so prefer it for a metric over all the groups.
        censoring_log_hazard: (n,) the linear predictor of a Cox model for censoring. Each row
            then has its own G, from Breslow's baseline (one per stratum, with `strata`).

    Returns:
        (n, H) weights; (n, 1) for a scalar horizon. Past the last time, if that is censored, a
        fitted G is zero: the whole column is NaN, and so is a metric there.

    Examples:
        >>> print(horizon_ipcw(time=[1, 2, 3, 4], event=[1, 0, 1, 0], horizons=[1, 3]).T)
        [[1.  1.  1.  1. ]
         [1.  0.  1.5 1.5]]
    """
    gate = _read_for_weights(
        time, event, weights, where, strata, entry, curve, censoring_log_hazard
    )
    if censoring is not None and any(x is not None for x in (curve, strata, censoring_log_hazard)):
        raise ValueError("`censoring` cannot go with `curve`, `strata` or `censoring_log_hazard`.")
    gate = gate.at(horizons)
    active = gate.among_active(np.ones(gate.n, bool))
    if curve is None:
        name, score = "censoring_log_hazard", censoring_log_hazard
        weighting = fitted(gate, censoring, for_later_use=True)
        if score is not None:
            score = centred(gate, name, gate.column(name, score, least=True))
            weighting = FromLogHazard(score, active)
        return trimmed(Study(gate, HorizonIpcw(active), weighting).result(), slice(gate.n))
    cuts, points = gate.closed_cuts(), gate.horizons.reshape(-1)
    within, ends = (
        gate.rank[:, None] < cuts[None],
        cuts != gate.times.up_to("horizons", points, inclusive=True),
    )
    events = _one_over(read_curve(curve, "time", gate.time, False), active & gate.cohort.event)
    before, at = (read_curve(curve, "horizons", points, inclusive) for inclusive in (False, True))
    beyond = _one_over(xp.where(ends, before, at)[None], active[:, None] & ~within)
    result = xp.where(within, events[:, None], beyond)
    return gate.finish(jax.device_put(result))


def _read_for_weights(
    time: ArrayLike,
    event: ArrayLike,
    weights: ArrayLike | None,
    where: ArrayLike | None,
    strata: ArrayLike | None,
    entry: ArrayLike | None,
    curve: Curve | None,
    model: ArrayLike | None = None,
) -> Outcomes:
    if not isinstance(curve, Curve | None):
        raise ValueError(
            f"`curve` must come from `censoring_curve`, but is a {type(curve).__name__}."
        )
    if curve is not None and (strata is not None or model is not None):
        raise ValueError(
            "`curve` is one fitted G: it cannot go with `strata` or `censoring_log_hazard`."
        )
    if entry is not None and (curve is not None or model is not None):
        raise ValueError(
            "With `entry` the weights come from these rows' risk sets, so it cannot go with "
            "`curve` or `censoring_log_hazard`."
        )
    return read_outcomes(time, event, weights, where, strata=strata, entry=entry)


@exported
class WeightDiagnostics(NamedTuple):
    """Summaries of censoring weights: scalars for (n,) weights, and (H,) for (n, H).

    Attributes:
        largest: The largest weight.
        largest_share: Its share of the total.
        effective_n: The number of equal weights that would be as precise: the squared sum over
            the sum of squares.
        n: The number of rows with a positive weight.
        by_band: The same with a leading axis over bands of risk, lowest first; None without `risk`.
    """

    largest: Array
    largest_share: Array
    effective_n: Array
    n: Array
    by_band: "WeightDiagnostics | None" = None


def summary(ipcw: Array, weights: Array) -> WeightDiagnostics:
    if ipcw.ndim == 2:
        return jax.vmap(summary, (1, None))(ipcw, weights)
    largest = xp.where(weights > 0, ipcw, 0).max()
    relative = divide(xp.where(weights > 0, ipcw, 0), largest)
    total = (weights * relative).sum()
    return WeightDiagnostics(
        largest,
        defined(divide((xp.minimum(weights, 1) * relative).max(), total), total > 0),
        total * divide(total, (weights * relative**2).sum()),
        xp.where(ipcw > 0, weights, 0).sum(),
    )


class Diagnostics(Statistic[WeightDiagnostics]):
    compiled = True
    ipcw: Array = per_row()
    score: Ranking | None = per_row(padding.ranked_last)
    bands: int = static()

    def compute(self, cohort: Weighted) -> WeightDiagnostics:
        overall = summary(self.ipcw, cohort.counts)
        if self.score is None:
            return overall
        band = quantile_bins(self.score, cohort.weights, self.bands)
        in_band = jnp.where(band[None] == indices(self.bands)[:, None], cohort.counts[None], 0)
        return overall._replace(by_band=jax.vmap(summary, (None, 0))(self.ipcw, in_band))


@entry_point
def weight_diagnostics(
    ipcw: ArrayLike,
    *,
    risk: ArrayLike | None = None,
    bands: int = 5,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> WeightDiagnostics:
    """Shows when a few rows carry an estimate.

    Args:
        ipcw: (n,) or (n, H) censoring weights. For Uno's C, pass their squares, with
            `where=time < tau`.
        risk: (n,) scores. If given, each quantile band of them is summarised too.
        bands: The number of bands.
        weights: (n,) non-negative case weights, read as numbers of rows.
        where: (n,) false for rows to ignore, whatever they hold.

    Examples:
        >>> found = weight_diagnostics([1.0, 0.0, 1.0, 2.0])
        >>> print(f"{found.largest} {found.largest_share} {found.effective_n:.2f}")
        2.0 0.5 2.67
    """
    gate = Gate("ipcw", ipcw, weights, where)
    values = to_float(gate.column("ipcw", ipcw, wide=True))
    gate.forbid_rows((values < 0) | (values == np.inf), "`ipcw` must be finite and not negative.")
    score = None if risk is None else ranking(gate.column("risk", risk))
    return Study(gate, Diagnostics(values, score, positive_integer("bands", bands))).result()
