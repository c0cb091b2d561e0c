"""The log-rank test and the product-limit curves, one event time after another, in float64."""

import numpy as np
from scipy import stats


def _at_risk(time, entry, t):
    return (time >= t) & (True if entry is None else entry < t)


def _quadratic_form(excess, covariance):
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-9
    return ((excess @ vectors[:, kept]) ** 2 / values[kept]).sum(), kept.sum()


def logrank(group, time, event, *, strata=None, entry=None, weights=None, cluster=None):
    weights = np.ones(len(time)) if weights is None else weights
    robust = cluster is not None or len(set(weights[weights > 0])) > 1
    if (weights * event).any():  # A typical event is one row.
        weights = weights / np.average(weights, weights=weights * event)
    strata = np.zeros(len(time)) if strata is None else strata
    member = (group == np.unique(group)[:, None]) * weights
    excess, covariance = np.zeros(len(member)), np.zeros((len(member),) * 2)
    parts, happened = np.zeros(member.shape), (event > 0) & (weights > 0)
    for stratum, t in set(zip(strata[happened], time[happened], strict=True)):
        at_risk = member @ (_at_risk(time, entry, t) & (strata == stratum))
        events = member @ (happened & (time == t) & (strata == stratum))
        y, d = at_risk.sum(), events.sum()
        excess += events - d * at_risk / y
        residual = (happened & (time == t)) - _at_risk(time, entry, t) * d / y
        parts += (member - np.outer(at_risk / y, weights)) * residual * (strata == stratum)
        if y > d:
            spread = np.diag(at_risk / y) - np.outer(at_risk, at_risk) / y**2
            covariance += d * (y - d) / (y - min(d, 1)) * spread
    statistic, df = _quadratic_form(excess, covariance)
    if robust and df:
        parts = parts if cluster is None else parts @ (cluster[:, None] == np.unique(cluster))
        own, rank = _quadratic_form(excess, parts @ parts.T)
        eventless = (member @ happened == 0) & (excess < 0)
        statistic, df = (min(own, statistic), df) if eventless.any() else (own, min(df, rank))
    if not df:
        return np.nan, 0, np.nan
    return statistic, df, stats.chi2.sf(statistic, df)


def incidence(time, causes, cause, points, weights, entry=None, *, area=False):
    """By each point, or the area up to it. The weights may be complex."""
    survival, found = 1, np.zeros(len(points), weights.dtype)
    for t in np.unique(time[(causes > 0) & (weights.real > 0)]):
        at_risk = weights @ _at_risk(time, entry, t)
        jump = survival * (weights @ ((time == t) & (causes == cause))) / at_risk
        found += jump * (np.clip(points - max(t, 0), 0, None) if area else points >= t)
        survival *= 1 - weights @ ((time == t) & (causes > 0)) / at_risk
    return found


def with_se(function, weights, cluster=None):
    """The value of a function of the weights, and its jackknife by a complex step in each unit."""
    cluster = np.arange(len(weights)) if cluster is None else cluster
    steps = [function(weights * (1 + 1e-20j * (cluster == unit))) for unit in np.unique(cluster)]
    return function(weights * 1.0), np.linalg.norm(np.imag(steps) * 1e20, axis=0)
