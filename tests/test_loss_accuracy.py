"""Losses and gradients at extreme temperatures and scores, in optimised code."""

import functools

import jax
import numpy as np
import pytest

import jaxsurv as js
from tests import oracle
from tests.data import (
    HORIZONS,
    as_loss,
    assert_close,
    assert_matches,
    cohort,
    pick,
)

pytestmark = pytest.mark.optimised
TEMPERATURES = [0.001, 0.03, 1, 10]
SURROGATES = ["sigmoid", "logistic"]


@pytest.mark.parametrize("surrogate", SURROGATES)
@pytest.mark.parametrize(
    ("n", "names"), [(100, ""), (1024, "weights strata"), (1025, "weights strata"), (4200, "")]
)
def test_concordance_loss_at_any_temperature(n, names, surrogate):
    step = jax.jit(jax.value_and_grad(functools.partial(js.concordance_loss, surrogate=surrogate)))
    for tied in [False, True][: 1 + (n < 2000)]:
        d = cohort(n, tied=tied)
        options = {**pick(d, names), "tau": 15.0, "ipcw": oracle.ipcw(d.time, d.event)}
        pairs = oracle.pair_weights(d.time, d.event, **options)
        for temperature in TEMPERATURES[:: 1 if n < 2000 else 3]:
            expected = oracle.mean_and_gradient(pairs, d.risk, temperature, surrogate)
            found = step(*d.rows, temperature=float(temperature), **options)
            assert_matches(found, as_loss(*expected, surrogate))


@pytest.mark.parametrize("surrogate", SURROGATES)
@pytest.mark.parametrize(("n", "cause"), [(100, 1), (1100, None)])
def test_auc_loss_at_any_temperature(n, cause, surrogate):
    step = jax.jit(jax.value_and_grad(functools.partial(js.auc_loss, surrogate=surrogate)))
    for tied in False, True:
        d, horizons = cohort(n, tied=tied), np.append(HORIZONS, 0)  # The last has no case.
        rows = d.risk, d.time, d.causes if cause else d.event, horizons
        ipcw = oracle.horizon_ipcw(d.time, d.event, horizons)
        for temperature in TEMPERATURES:
            options = {"ipcw": ipcw, "cause": cause, "temperature": float(temperature)}
            values, gradients = oracle.auc_and_gradient(*rows, surrogate=surrogate, **options)
            expected = as_loss(values[:3].mean(), gradients[:3].mean(0), surrogate)
            assert_matches(step(*rows, **options), expected)


@pytest.mark.parametrize(("n", "names"), [(100, "entry"), (4200, "weights strata")])
def test_cox_gradient_whatever_the_range_of_scores(n, names):
    d, step = cohort(n), jax.jit(jax.value_and_grad(js.cox_loss))
    loss = functools.partial(oracle.cox_loss, time=d.time, event=d.event, **pick(d, names))
    for scale in 1, 200:
        value, gradient = step(scale * d.risk, d.time, d.event, **pick(d, names))
        expected = loss(scale * d.risk), oracle.derivative(loss, scale * d.risk, d.other)
        assert_close([value, np.asarray(gradient) @ d.other], expected, 1e-5)
