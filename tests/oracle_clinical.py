"""The clinical metrics from their definitions, in NumPy float64.

`event` holds 0 for censoring, 1 for the scored event and 2 for a competing one.
"""

import numpy as np
from scipy import optimize

from tests import oracle


def _weights(time, weights):
    return np.ones(len(time)) if weights is None else weights


def risk(time, event, horizon, w, entry=None):
    """Aalen and Johansen's estimate, one time after another."""
    found, free = 0, 1
    for s in np.unique(time[(event > 0) & (time <= horizon) & (w.real > 0)]):
        at_risk = w[(time >= s) & (True if entry is None else entry < s)].sum()
        found = found + free * w[(time == s) & (event == 1)].sum() / at_risk
        free = free * (1 - w[(time == s) & (event > 0)].sum() / at_risk)
    return found


def split(time, event, horizon, weights=None, ipcw=None):
    """Each row's weight as a case, and as a control."""
    w = _weights(time, weights)
    if ipcw is None:
        ipcw = oracle.horizon_ipcw(time, event, np.array([horizon]), w)
    case = (time <= horizon) & (event == 1)
    return w * ipcw[:, 0] * case, w * ipcw[:, 0] * ~case


def entry_ipcw(time, event, horizon, entry, weights=None):
    """(n, 1) how much of the population each row stands for under delayed entry."""
    w = _weights(time, weights)
    before = oracle.curve(time, event, time, w, before=True, entry=entry)
    at_risk = np.array([w[(entry < s) & (time >= s)].sum() for s in time])
    past = (time > horizon) & (entry <= horizon)
    controls = past * oracle.curve(time, event, horizon, w, entry=entry) / w[past].sum()
    return np.where((time <= horizon) & (event > 0), before / at_risk, controls)[:, None]


def scaled_brier_score(p, time, event, horizon, weights=None):
    cases, controls = split(time, event, horizon, weights)
    null = risk(time, event, horizon, _weights(time, weights))
    own, base = ((cases * (1 - x) ** 2 + controls * x**2).sum() for x in (p, null))
    return 1 - own / base


def net_benefit(p, time, event, horizon, thresholds, weights=None, ipcw=None, population=None):
    w, found = _weights(time, weights), []
    population = w if population is None else population
    for threshold in thresholds:
        positive = (p >= threshold) & (w > 0)
        if not positive.any():
            found.append(0)
            continue
        if ipcw is None:
            last = positive & (time == time[positive].max())
            unknown = time[last][0] < horizon and not event[last].all()
            f = np.nan if unknown else risk(time, event, horizon, w * positive)
        else:
            cases, controls = (x[positive].sum() for x in split(time, event, horizon, w, ipcw))
            f = cases / (cases + controls)
        share = population[positive].sum() / population.sum()
        found.append(share * (f - (1 - f) * threshold / (1 - threshold)))
    return np.array(found)


def threshold_metrics(score, time, event, horizon, thresholds, weights=None, ipcw=None):
    cases, controls = split(time, event, horizon, weights, ipcw)
    positive = score >= np.asarray(thresholds)[:, None]
    tp, fp, fn, tn = positive @ cases, positive @ controls, ~positive @ cases, ~positive @ controls
    with np.errstate(invalid="ignore"):
        return np.array([tp / (tp + fn), tn / (tn + fp), tp / (tp + fp), tn / (tn + fn)])


def responses(time, event, horizon, weights=None, ipcw=None):
    """Outcomes and their weights: pseudo-values, by complex steps; or given `ipcw`, 1 and 0."""
    w = _weights(time, weights)
    if ipcw is not None:
        cases, controls = split(time, event, horizon, w, ipcw)
        return 1.0 * (cases > 0), cases + controls
    slopes = [risk(time, event, horizon, w + 1e-30j * x).imag * 1e30 for x in np.eye(len(w))]
    return risk(time, event, horizon, w) + w.sum() * np.array(slopes), w


def _regression(design, offset, y, w):
    def equations(beta):
        hazard = np.exp(design @ beta + offset)
        return design.T @ (w * hazard * np.exp(-hazard) * (y + np.expm1(-hazard)))

    def residuals(beta):
        return w**0.5 * (y + np.expm1(-np.exp(design @ beta + offset)))

    near = optimize.least_squares(residuals, np.zeros(design.shape[1])).x
    return optimize.root(equations, near, tol=1e-14).x


def calibration_line(p, time, event, horizon, weights=None, ipcw=None):
    x, outcomes = np.log(-np.log1p(-p)), responses(time, event, horizon, weights, ipcw)
    design = np.stack([np.ones_like(x), x], 1)
    return np.array([_regression(design[:, :k], x, *outcomes)[-1] + k - 1 for k in (1, 2)])


def spline(p, shares=(0.1, 0.5, 0.9)):
    """Harrell's truncated cubics."""
    x = np.log(-np.log1p(-p))
    *inner, a, b = np.quantile(x, shares)

    def cube(knot):
        return np.maximum(x - knot, 0) ** 3

    terms = [cube(k) - (cube(a) * (b - k) - cube(b) * (a - k)) / (b - a) for k in inner]
    return np.stack([x, *terms], 1)


def smoothed_responses(p, time, event, horizon, ipcw=None):
    design = np.column_stack([np.ones(len(p)), spline(p)])
    beta = _regression(design, 0, *responses(time, event, horizon, ipcw=ipcw))
    return -np.expm1(-np.exp(design @ beta))


def summaries(p, observed):
    gaps = abs(observed - p)
    return [gaps.mean(), *np.quantile(gaps, [0.5, 0.9, 1])]
