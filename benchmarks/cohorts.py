"""Simulated cohorts for timing and accuracy."""

import functools
from types import SimpleNamespace

import numpy as np

HORIZONS = np.linspace(1.25, 10.75, 20)
TAU = 10.5


@functools.lru_cache(1)
def cohort(n, tied, seed=0):
    """About half are events. Tied times take a dozen values. Float32 holds every value exactly."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=n).astype(np.float32).astype(float)
    latent, censored = 8 * rng.exponential(np.exp(-risk)), rng.uniform(0, 12, n)
    time = np.minimum(latent, censored)
    time = np.ceil(time) if tied else time.astype(np.float32).astype(float)
    event = (latent <= censored).astype(np.int32)
    return SimpleNamespace(
        n=n,
        risk=risk,
        time=time,
        event=event,
        rows=(risk, time, event),
        other=risk + rng.normal(size=n),
        weights=rng.uniform(0.5, 2, n),
        strata=rng.integers(0, 20, n),
        entry=time * rng.uniform(-1, 0.9, n),
        causes=event * rng.integers(1, 3, n),
    )


def models(d, count):
    """(count, n) scores, from the true one to a noisy one."""
    return d.risk + np.linspace(0, 1, count)[:, None] * d.other


def probability(d, horizons=HORIZONS):
    """(n, H) true probabilities of the event, which float32 also holds exactly."""
    return -np.expm1(-np.outer(np.exp(d.risk), horizons / 8)).astype(np.float32).astype(float)


def even_grid(points):
    """It covers all follow-up, and starts at 0 as the peers' grids must."""
    return np.linspace(0, 12, points)
