"""Discrete-time likelihoods, and errors in probability and in time, from their definitions."""

import decimal

import numpy as np

from tests import oracle


def _masses(logits, kind):
    """One row's probabilities by interval and cause, and that of outlasting the grid."""
    odds = [[decimal.Decimal(x).exp() for x in interval] for interval in logits.tolist()]
    if kind == "pmf":
        total = 1 + sum(map(sum, odds))
        return [[x / total for x in interval] for interval in odds], 1 / total
    masses, survival = [], decimal.Decimal(1)
    for interval in odds:
        survival /= 1 + sum(interval)
        masses.append([x * survival for x in interval])
    return masses, survival


def _survival(masses, beyond, grid, time):
    """It falls linearly within each interval."""
    for interval, start, end in zip(masses, [0, *grid[:-1]], grid, strict=True):
        left = 0 if time >= end else 1 if time <= start else (end - time) / (end - start)
        beyond += sum(interval) * decimal.Decimal(float(left))
    return beyond


def discrete_loss(kind, logits, time, event, grid, *, entry=None, weights=None):
    """In plain probabilities, which as decimals neither overflow nor underflow."""
    costs = []
    for i, row in enumerate(np.atleast_3d(logits)):
        masses, beyond = _masses(row, kind)
        if event[i] and time[i] <= grid[-1]:
            chance = masses[np.sum(grid < time[i])][event[i] - 1]
        else:
            chance = _survival(masses, beyond, grid, time[i])
        if entry is not None:
            chance /= _survival(masses, beyond, grid, entry[i])
        costs.append(-float(chance.ln()))
    return np.average(costs, weights=weights)


def log_loss(probability, time, event, horizons, **options):
    cases, controls = oracle.cases_and_controls(time, event, horizons, **options)
    costs = cases * np.log(probability) + controls * np.log(1 - probability)
    return -costs.sum(0) / options.get("weights", np.ones(len(time))).sum()


def time_error(predicted, time, event, tau, power, *, weights, entry=None, cause=1):
    """Each fall of the Kaplan-Meier curve of min(T, tau) is shared among the rows that make it."""
    capped, seen, total = np.minimum(time, tau), (event > 0) | (time >= tau), 0
    error = np.abs(np.where(event == cause, capped, tau) - np.minimum(predicted, tau)) ** power
    for s in np.unique(capped[seen & (weights > 0)]):
        at_risk = (capped >= s) & (True if entry is None else entry < s)
        falls = at_risk & seen & (capped == s)
        before = oracle.curve(time, event, s, weights, before=True, entry=entry)
        total += before * (weights * error)[falls].sum() / weights[at_risk].sum()
    return total
