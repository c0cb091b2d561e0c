"""Every estimator from its definition, in NumPy float64, one pair or one time at a time.

Nothing here shares code with the library.
"""

import numpy as np


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def credit(risk, temperature=None, surrogate="sigmoid"):
    """The (n, n) credit of row i against row j, and its derivative in risk_i."""
    risk = np.asarray(risk, float)
    if temperature is None:
        return (risk[:, None] > risk) + (risk[:, None] == risk) / 2, 0
    d = (risk[:, None] - risk) / temperature
    if surrogate == "logistic":
        return np.logaddexp(0, -d), -sigmoid(-d) / temperature
    return sigmoid(d), sigmoid(d) * sigmoid(-d) / temperature


def _ones(time, weights):
    return np.ones(len(time)) if weights is None else np.asarray(weights, float)


def _ratio(top, bottom):
    return top / bottom if bottom > 0 else np.nan


def curve(time, event, at, weights=None, *, censoring=False, before=False, entry=None):
    """A Kaplan-Meier curve of events or of censorings, carried on past the last time."""
    w, at, event = _ones(time, weights), np.asarray(at), np.asarray(event) > 0
    value = np.ones(at.shape)
    for s in np.unique(time[(event != censoring) & (w > 0)]):
        events = w[(time == s) & event].sum()
        at_risk = w[(time >= s) & (True if entry is None else entry < s)].sum()
        hazard = (
            w[(time == s) & ~event].sum() / (at_risk - events) if censoring else events / at_risk
        )
        value = value * np.where(s < at if before else s <= at, 1 - hazard, 1)
    return value


def _inverse(g):
    return np.where(g > 1e-12, 1 / np.maximum(g, 1e-12), 0)


def ipcw(time, event, weights=None, strata=None):
    strata = np.zeros(len(time)) if strata is None else strata
    result = np.zeros(len(time))
    for label in np.unique(strata):
        w = _ones(time, weights) * (strata == label)
        g = curve(time, event, time, w, censoring=True, before=True)
        result += (strata == label) * (event > 0) * _inverse(g)
    return result


def outlasting(time, event, horizons, weights=None):
    """(n, H) who is followed past each horizon, and (H,) whether follow-up ends there instead."""
    live, at = _ones(time, weights) > 0, (time[:, None] == horizons) & (event == 0)[:, None]
    ends = at[live].any(0) & ~(time[live, None] > horizons).any(0)
    return (time[:, None] > horizons) | (at & ends), ends


def horizon_ipcw(time, event, horizons, weights=None):
    past, ends = outlasting(time, event, horizons, weights)
    before, at = (
        curve(time, event, horizons, weights, censoring=True, before=x) for x in (True, False)
    )
    return np.where(past, _inverse(np.where(ends, before, at)), ipcw(time, event, weights)[:, None])


def pair_weights(
    time, event, *, weights=None, tau=None, strata=None, entry=None, ipcw=None, cause=None
):
    """The (n, n) weight of the pair that row i leads against row j."""
    w, g = _ones(time, weights), _ones(time, ipcw)
    leads = (event > 0 if cause is None else event == cause) & (True if tau is None else time < tau)
    outlasts = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = outlasts * g[:, None] ** 2
    if cause is not None:
        pairs = pairs + ((event > 0) & (event != cause) & (time <= time[:, None])) * np.outer(g, g)
    if strata is not None:
        pairs = pairs * (strata[:, None] == strata)
    if entry is not None:
        pairs = pairs * (entry < time[:, None])
    return pairs * np.outer(w * leads, w)


def mean_and_gradient(pairs, risk, temperature=None, surrogate="sigmoid"):
    value, slope = credit(risk, temperature, surrogate)
    pulls = pairs * slope / max(pairs.sum(), 1e-300)
    return _ratio((pairs * value).sum(), pairs.sum()), pulls.sum(1) - pulls.sum(0)


def harrell_c(risk, time, event, *, temperature=None, **options):
    return mean_and_gradient(pair_weights(time, event, **options), risk, temperature)[0]


def uno_c(risk, time, event, **options):
    if options.get("ipcw") is None:
        options["ipcw"] = ipcw(time, event, options.get("weights"), options.get("strata"))
    return harrell_c(risk, time, event, **options)


def pair_counts(risk, time, event, **options):
    pairs = pair_weights(time, event, **options)
    w = _ones(time, options.get("weights")) * (event > 0) * (time < options.get("tau", np.inf))
    strata = options.get("strata", np.zeros(len(time)))
    tied = np.triu((time[:, None] == time) & (strata[:, None] == strata), 1) * np.outer(w, w)
    compared = risk[:, None] > risk, risk[:, None] < risk, risk[:, None] == risk
    return [*((pairs * x).sum() for x in compared), tied.sum()]


def antolini_c(risk, time, event, grid, *, temperature=None, **options):
    pairs = pair_weights(time, event, **options)
    column = np.array([max(np.sum(grid <= t) - 1, 0) for t in time], int)
    credits = [
        credit(risk[:, k], temperature)[0] * (column == k)[:, None] for k in range(len(grid))
    ]
    return _ratio((pairs * sum(credits)).sum(), pairs.sum())


def incident_dynamic_auc(risk, time, event, edges, weights=None):
    pairs = pair_weights(time, event, weights=weights)
    leads = [(time > edges[k]) & (time <= edges[k + 1]) for k in range(len(edges) - 1)]
    return np.array([mean_and_gradient(pairs * x[:, None], risk)[0] for x in leads])


def gonen_heller_c(log_hazard):
    i, j = np.triu_indices(len(log_hazard), 1)
    return sigmoid(np.abs(log_hazard[i] - log_hazard[j])).mean()


def cases_and_controls(time, event, horizons, *, weights=None, ipcw=None, cause=None):
    """Two (n, H) arrays of weights."""
    within = ~outlasting(time, event, horizons, weights)[0]
    if ipcw is None:
        ipcw = horizon_ipcw(time, event, horizons, weights)
    elif ipcw.ndim == 1:
        ipcw = np.where(within, ipcw[:, None], 1)
    mass = _ones(time, weights)[:, None] * ipcw
    case = within & (event > 0 if cause is None else event == cause)[:, None]
    return mass * case, mass * (~within | (event > 0)[:, None]) * ~case


def auc_and_gradient(
    risk, time, event, horizons, *, temperature=None, surrogate="sigmoid", **options
):
    cases, controls = cases_and_controls(time, event, horizons, **options)
    columns = np.broadcast_to(risk.reshape(len(risk), -1), cases.shape)
    found = [
        mean_and_gradient(np.outer(a, b), x, temperature, surrogate)
        for a, b, x in zip(cases.T, controls.T, columns.T, strict=True)
    ]
    return tuple(map(np.array, zip(*found, strict=True)))


def cumulative_dynamic_auc(*args, **options):
    return auc_and_gradient(*args, **options)[0]


def mean_auc(risk, time, event, horizons, *, weights=None, cause=None):
    """With the rise in the Aalen-Johansen incidence."""
    w, scored = _ones(time, weights), event > 0 if cause is None else event == cause
    at_risk = np.array([w[time >= s].sum() for s in time])
    jumps = w * scored * curve(time, event, time, w, before=True) * _inverse(at_risk)
    order = np.argsort(horizons, kind="stable")
    rise = np.diff([jumps[time <= h].sum() for h in horizons[order]], prepend=0)
    auc = cumulative_dynamic_auc(risk, time, event, horizons, weights=weights, cause=cause)[order]
    return _ratio((rise * auc)[rise > 0].sum(), rise.sum())


def brier_score(probability, time, event, horizons, **options):
    cases, controls = cases_and_controls(time, event, horizons, **options)
    w = _ones(time, options.get("weights"))
    errors = (cases * (1 - probability) ** 2 + controls * probability**2).sum(0)
    known = curve(time, event, horizons, w, censoring=True) > 1e-12
    known |= outlasting(time, event, horizons, w)[1]
    return np.where(known, errors * _ratio(1, w.sum()), np.nan)


def cox_loss(log_hazard, time, event, *, ties="efron", weights=None, strata=None, entry=None):
    w, total = _ones(time, weights), 0.0
    strata = np.zeros(len(time)) if strata is None else strata
    events = (event > 0) & (w > 0)
    for label, s in set(zip(strata[events], time[events], strict=True)):
        at_risk = (strata == label) & (time >= s) & (w > 0) & (True if entry is None else entry < s)
        tied = (at_risk & events & (time == s))[at_risk]
        x, v = log_hazard[at_risk] - log_hazard[at_risk].max(), w[at_risk]
        d = tied.sum()
        for k in range(d):
            kept = 1 - tied * (k / d if ties == "efron" else 0)
            total += v[tied].mean() * np.log((v * kept * np.exp(x)).sum())
        total -= (v * x)[tied].sum()
    return total / w[events].sum() if events.any() else 0.0


def cumulative_hazard(log_hazard, time, event, at, weights=None, *, censoring=False, before=False):
    """Breslow's baseline, of events or of censorings."""
    w, at, event = _ones(time, weights), np.asarray(at), event > 0
    total = np.zeros(at.shape)
    for s in np.unique(time[(event != censoring) & (w > 0)]):
        leaving = (time == s) & (event != censoring)
        at_risk = (time > s) | leaving if censoring else time >= s
        step = w[leaving].sum() / (w * np.exp(log_hazard))[at_risk].sum()
        total += step * (s < at if before else s <= at)
    return total


def derivative(function, x, direction, step=1e-5):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)
