"""Weights under modelled censoring and delayed entry, from their definitions."""

import numpy as np

from tests import oracle


def cox_fit(x, time, event, weights, strata):
    """The linear predictor of a Cox model for censoring, by Newton's method with Efron's ties."""
    beta = np.zeros(x.shape[1])
    leaving = (event == 0) & (weights > 0)
    for _ in range(12):
        score, information, hazard = 0, 0, weights * np.exp(x @ beta)
        for label, s in set(zip(strata[leaving], time[leaving], strict=True)):
            tied = leaving & (strata == label) & (time == s)
            if not weights[(strata == label) & (time > s)].any():
                continue
            score = score + weights[tied] @ x[tied]
            for k in range(tied.sum()):
                v = hazard * (((strata == label) & (time > s)) + tied * (1 - k / tied.sum()))
                mean = v @ x / v.sum()
                score = score - weights[tied].mean() * mean
                spread = (x - mean).T * v @ (x - mean) / v.sum()
                information = information + weights[tied].mean() * spread
        beta = beta + np.linalg.solve(information, score)
    return x @ beta


def curves(time, event, at, weights, strata, covariates=None, *, before):
    """(n, len(at)) each row's own G."""
    found = np.ones((len(time), len(at)))
    score = None if covariates is None else cox_fit(covariates, time, event, weights, strata)
    options = {"censoring": True, "before": before}
    for label in np.unique(strata):
        rows = strata == label
        if score is None:
            found[rows] = oracle.curve(time, event, at, weights * rows, **options)
        else:
            hazard = oracle.cumulative_hazard(score, time, event, at, weights * rows, **options)
            found[rows] = np.exp(-np.outer(np.exp(score[rows]), hazard))
    return found


def modelled(time, event, horizons, *model):
    """(n, H) weights by horizon."""
    own = np.diag(curves(time, event, time, *model, before=True))[:, None]
    g = np.where(time[:, None] > horizons, curves(time, event, horizons, *model, before=False), own)
    return 1 / np.maximum(g, 1e-12)


def uno_across_groups(time, event, weights, groups, **options):
    """(n, n) pair weights, with each row's own G."""
    g = np.maximum(curves(time, event, time, weights, groups, before=True), 1e-12)
    outlasts = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    partner = np.where(outlasts, g.T, np.diag(g)[None])
    plain = oracle.pair_weights(time, event, weights=weights, **options)
    return plain / np.diag(g)[:, None] / partner


def truncated(time, event, entry, horizons, weights):
    """Each event's weight, and (n, H) weights by horizon."""

    def stands_for(at, *, before):
        followed = time[:, None] >= at if before else time[:, None] > at
        entered = entry[:, None] < at if before else entry[:, None] <= at
        at_risk = weights @ (followed & entered)
        survival = oracle.curve(time, event, at, weights, before=before, entry=entry)
        return weights.sum() * survival / np.where(at_risk > 0, at_risk, np.inf)

    events = (event > 0) * stands_for(time, before=True)
    controls = (entry[:, None] <= horizons) * stands_for(horizons, before=False)
    return events, np.where(time[:, None] > horizons, controls, events[:, None])


def auc_within(risk, time, event, horizons, strata, *, temperature=None, **options):
    cases, controls = oracle.cases_and_controls(time, event, horizons, **options)
    columns = np.broadcast_to(risk.reshape(len(risk), -1), cases.shape)
    same = strata[:, None] == strata
    return [
        oracle.mean_and_gradient(np.outer(a, b) * same, x, temperature)[0]
        for a, b, x in zip(cases.T, controls.T, columns.T, strict=True)
    ]


def truncated_by_group(time, event, entry, horizons, weights, groups):
    """(n, n) what each column's row stands for at each line's time; and (n, H) weights."""
    at_times, by_horizon, total = (
        np.zeros((len(time),) * 2),
        np.zeros((len(time), len(horizons))),
        0,
    )
    for rows in groups == np.unique(groups)[:, None]:
        own = weights * rows
        size = (own / oracle.curve(time, event, entry, own, entry=entry)).sum()
        total += size
        at_risk = own @ ((time[:, None] >= time) & (entry[:, None] < time))
        survival = oracle.curve(time, event, time, own, before=True, entry=entry)
        at_times[:, rows] = (size * survival / np.where(at_risk > 0, at_risk, np.inf))[:, None]
        by_horizon[rows] = truncated(time, event, entry, horizons, own)[1][rows] * size / own.sum()
    return at_times * weights.sum() / total, by_horizon * weights.sum() / total
