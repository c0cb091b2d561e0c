"""Metrics of predicted curves by brute force. A reader gives all rows' incidence at one time."""

import numpy as np

from tests import oracle


def reader(incidence, grid, interpolation="linear"):
    knots, values = np.append(0, grid), np.pad(incidence, [(0, 0), (1, 0)])

    def at(t):
        k = np.sum(grid <= t)
        if t > grid[-1]:
            return np.full(len(values), np.nan)
        if interpolation == "step" or t <= knots[k]:
            return values[:, k]
        share = (t - knots[k]) / (knots[k + 1] - knots[k])
        return values[:, k] + share * (values[:, k + 1] - values[:, k])

    return at


def cox_reader(fitted, new, strata=None, new_strata=None, weights=None, entry=None):
    """From Breslow's estimate on `fitted`, which is (log_hazard, time, event)."""
    score, time, event = fitted
    weights = np.ones(len(time)) if weights is None else weights
    entry = np.full(len(time), -np.inf) if entry is None else entry
    if strata is None:
        strata, new_strata = np.zeros(len(time)), np.zeros(len(new))
    at_risk = (time >= time[:, None]) & (entry < time[:, None]) & (strata == strata[:, None])
    jumps = weights * event / np.maximum(at_risk @ (weights * np.exp(score)), 1e-300)

    def at(t):
        hazard = np.full(len(new), np.nan)
        for label in np.unique(strata):
            if t <= time[(strata == label) & (weights > 0)].max(initial=-np.inf):
                hazard[new_strata == label] = jumps[(strata == label) & (time <= t)].sum()
        return -np.expm1(-hazard * np.exp(new))

    return at


def antolini_c(read, time, event, temperature=None, surrogate="sigmoid", **options):
    """The mean credit, or the logistic penalty. A pair counts if both its curves are known."""
    pairs = oracle.pair_weights(time, event, **options)
    risks = {t: read(t) for t in np.unique(time)}
    gaps = np.array([risks[t][i] - risks[t] for i, t in enumerate(time)])
    pairs, gaps = pairs * ~np.isnan(gaps), np.nan_to_num(gaps)
    if temperature is None:
        credit = (np.sign(gaps) + 1) / 2
    elif surrogate == "sigmoid":
        credit = 1 / (1 + np.exp(-gaps / temperature))
    else:
        credit = np.logaddexp(0, -gaps / temperature)
    return (pairs * credit).sum() / pairs.sum() if pairs.sum() else np.nan


def d_histogram(read, end, time, event, bins=10, weights=None, entry=None):
    """`end` is where each row's curve ends."""
    histogram, edges = np.zeros(bins), np.linspace(0, 1, bins + 1)
    for i, last in enumerate(np.broadcast_to(end, len(time))):
        survival = 1 - read(min(time[i], last))[i]
        survival /= 1 if entry is None else 1 - read(np.clip(entry[i], 0, last))[i]
        if event[i] and time[i] <= last:
            shares = np.arange(bins) == min(int(survival * bins), bins - 1)
        else:
            shares = np.diff(np.minimum(edges, survival)) / survival
        histogram += shares * (1 if weights is None else weights[i])
    return histogram[::-1]
