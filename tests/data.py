"""Simulated cohorts, and a comparison of results."""

from types import SimpleNamespace

import jax
import numpy as np
from hypothesis import strategies as st

HORIZONS = np.array([4.0, 9.0, 14.0])


def cohort(n, seed=0, *, tied=True):
    """Times lie in (0, 20]. Tied ones are whole, and tied scores are multiples of 1/4."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=n).astype(np.float32).astype(float)
    latent, censored = 12 * rng.exponential(np.exp(-risk)), rng.uniform(0, 20, n)
    time, event = np.minimum(latent, censored), latent <= censored
    if tied:
        time, risk = np.ceil(time), np.round(4 * risk) / 4
    time = time.astype(np.float32).astype(float)
    return SimpleNamespace(
        risk=risk,
        time=time,
        event=event.astype(int),
        rows=(risk, time, event.astype(int)),
        other=np.round(4 * (risk + rng.normal(size=n))) / 4,
        causes=event * rng.integers(1, 3, n),
        weights=rng.integers(0, 5, n) / 2,
        strata=rng.integers(0, 3, n),
        entry=np.floor(time * rng.uniform(-0.5, 0.99, n)),
        probability=1 - np.exp(-np.outer(np.exp(risk), HORIZONS / 12)),
    )


@st.composite
def tiny(draw, most=12):
    """Few rows with few distinct values, so that every kind of tie and emptiness turns up."""
    fields = [st.integers(0, top) for top in (3, 4, 2, 3, 1, 3)]
    rows = draw(st.lists(st.tuples(*fields), min_size=1, max_size=most))
    risk, time, causes, weights, strata, wait = np.array(rows).T
    event = (causes > 0).astype(int)
    return SimpleNamespace(
        risk=risk * 1.0,
        time=time * 1.0,
        event=event,
        rows=(risk * 1.0, time * 1.0, event),
        causes=causes,
        weights=weights * 1.0,
        strata=strata,
        entry=time - 1.0 - wait,
    )


def pick(data, names):
    return {name: getattr(data, name) for name in names.split()}


def assert_close(got, expected, tolerance=2e-6):
    got, expected = (
        np.concatenate([np.ravel(x).astype(float) for x in jax.tree.leaves(tree)])
        for tree in (got, expected)
    )
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)


def relative_error(got, expected):
    return np.linalg.norm(np.asarray(got, float) - expected) / np.linalg.norm(expected)


def as_loss(value, gradient, surrogate):
    return (1 - value, -gradient) if surrogate == "sigmoid" else (value, gradient)


def assert_matches(found, expected):
    assert_close(found[0], expected[0], 1e-5)
    assert relative_error(found[1], expected[1]) < 2e-4
