"""Many rows, and extreme temperatures and scores, in code that is compiled as it is for users."""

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


@pytest.mark.parametrize(
    ("n", "names", "surrogate"),
    [
        (100, "", "logistic"),
        (1024, "weights strata", "sigmoid"),
        *((1025, "weights strata", surrogate) for surrogate in SURROGATES),
        (4200, "", "sigmoid"),
    ],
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


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("names", ["", "weights strata", "weights strata entry"])
@pytest.mark.parametrize("temperature", [None, 0.3])
def test_harrell_in_the_tree(names, temperature, tied):
    d = cohort(1100, tied=tied)
    options = {**pick(d, names), "tau": 15, "temperature": temperature}
    assert_close(js.harrell_c(*d.rows, **options), oracle.harrell_c(*d.rows, **options))


@pytest.mark.parametrize("tied", [False, True])
def test_exact_tree_of_several_levels(tied):
    """Copies of each row leave C as it was with those weights, which the oracle can afford."""
    d = cohort(1500, tied=tied)
    copies = np.random.default_rng(0).integers(0, 25, 1500)
    many = np.random.default_rng(1).permutation(np.repeat(np.arange(1500), copies))
    found = js.uno_c(*(x[many] for x in d.rows), strata=d.strata[many], tau=15)
    assert_close(found, oracle.uno_c(*d.rows, weights=copies, strata=d.strata, tau=15))


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("n", [4608, 5003])
def test_brier_of_many_rows(n):
    d = cohort(n)
    rows, options = (d.probability, d.time, d.causes, HORIZONS), {"cause": 2}
    weights = np.stack([d.weights, d.weights[::-1]])
    expected = [oracle.brier_score(*rows, weights=w, **options) for w in weights]
    assert_close(jax.vmap(lambda w: js.brier_score(*rows, weights=w, **options))(weights), expected)
    options["ipcw"] = oracle.horizon_ipcw(d.time, d.event, HORIZONS)
    assert_close(js.brier_score(*rows, **options), oracle.brier_score(*rows, **options))


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("temperature", [None, 0.2])
@pytest.mark.parametrize("form", ["fitted", "by row", "by horizon"])
def test_auc_of_many_rows(form, temperature):
    d = cohort(1100)
    risk, event, options = d.risk, d.event, {"weights": d.weights, "temperature": temperature}
    if form == "by row":
        options["ipcw"] = oracle.ipcw(d.time, d.event)
    if form == "by horizon":
        risk, event = np.stack([d.risk, d.other, -d.risk], 1), d.causes
        options |= {"ipcw": oracle.horizon_ipcw(d.time, d.event, HORIZONS), "cause": 2}
    rows = risk, d.time, event, HORIZONS
    expected = oracle.cumulative_dynamic_auc(*rows, **options)
    assert_close(js.cumulative_dynamic_auc(*rows, **options), expected)


@pytest.mark.parametrize(("n", "count", "tied"), [(129, 1, True), (203, 70, True), (700, 9, False)])
def test_auc_at_many_horizons_for_many_weights(n, count, tied):
    d = cohort(n, tied=tied)
    horizons = np.random.default_rng(0).uniform(-1, 22, count)
    rows, weights = (d.risk, d.time, d.causes, horizons), np.stack([d.weights, d.weights[::-1]])
    expected = [oracle.cumulative_dynamic_auc(*rows, weights=w, cause=1) for w in weights]
    found = jax.vmap(lambda w: js.cumulative_dynamic_auc(*rows, weights=w, cause=1))(weights)
    assert_close(found, expected)
