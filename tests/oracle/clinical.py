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


def tenths(p, w):
    """Each row's tenth of the weight, by the midpoint of the rows that share its prediction."""
    middle = np.array([w[p < x].sum() + w[p == x].sum() / 2 for x in p])
    return np.minimum(10 * middle / w.sum() + 1e-9, 9).astype(int)


def _nearest(band, hosts):
    return min(hosts, key=lambda host: (abs(host - band), host))


def merged_tenths(p, time, event, horizon, w):
    """Each row's group, once the tenths that are followed too briefly have joined others."""
    band = tenths(p, w)
    live = {k: rows for k in range(10) if (rows := (band == k) & (w > 0)).any()}
    hosts = [k for k, rows in live.items() if time[rows].max() > horizon]
    for k, rows in live.items():
        ends_in_event = event[rows & (time == time[rows].max())].all()
        if not (ends_in_event and np.average(event[rows] == 0, weights=w[rows]) <= 0.25):
            band[rows] = _nearest(k, hosts)
    return band


def grouped_ipcw(group, time, event, horizon, w):
    """(n, 1) weights from a censoring curve in each group."""
    found = np.zeros((len(time), 1))
    for rows in (group == np.unique(group[w > 0])[:, None]) & (w > 0):
        found[rows] = oracle.horizon_ipcw(time[rows], event[rows], np.array([horizon]), w[rows])
    return found


def entry_tenths_ipcw(p, time, event, horizon, entry):
    """The same under delayed entry, for tenths whose risk sets are never empty on the way."""
    population = entry_ipcw(time, event, horizon, entry)[:, 0]
    band, found = tenths(p, population), np.zeros((len(p), 1))
    for rows in band == np.unique(band)[:, None]:
        own = entry_ipcw(time[rows], event[rows], horizon, entry[rows])
        found[rows] = own * population[rows].sum()
    return found


def responses(p, time, event, horizon, weights=None, ipcw=None):
    """Outcomes of 1 and 0, and their weights."""
    if ipcw is None:
        outcomes = time, event, horizon, _weights(time, weights)
        ipcw = grouped_ipcw(merged_tenths(p, *outcomes), *outcomes)
    cases, controls = split(time, event, horizon, weights, ipcw)
    return 1.0 * (cases > 0), cases + controls


def _regression(design, offset, y, w):
    def equations(beta):
        hazard = np.exp(design @ beta + offset)
        return design.T @ (w * hazard * np.exp(-hazard) * (y + np.expm1(-hazard)))

    def residuals(beta):
        return w**0.5 * (y + np.expm1(-np.exp(design @ beta + offset)))

    near = optimize.least_squares(residuals, np.zeros(design.shape[1])).x
    return optimize.root(equations, near, tol=1e-14).x


def calibration_line(p, time, event, horizon, weights=None, ipcw=None):
    x, outcomes = np.log(-np.log1p(-p)), responses(p, time, event, horizon, weights, ipcw)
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
    beta = _regression(design, 0, *responses(p, time, event, horizon, ipcw=ipcw))
    return -np.expm1(-np.exp(design @ beta))


def summaries(p, observed):
    gaps = abs(observed - p)
    return [gaps.mean(), *np.quantile(gaps, [0.5, 0.9, 1])]
