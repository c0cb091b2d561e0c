"""Loss values and derivatives against the oracle."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

import jaxsurv as js
from tests import oracle
from tests.data import (
    as_loss,
    assert_close,
    assert_matches,
    cohort,
    pick,
    relative_error,
    tiny,
)


@pytest.mark.parametrize("extra", ["entry", "cause"])
def test_concordance_loss_with(extra):
    d = cohort(200)
    event, options = d.event, {"entry": d.entry}
    if extra == "cause":
        event, options = d.causes, {"cause": 1, "ipcw": oracle.ipcw(d.time, d.event)}
    expected = oracle.mean_and_gradient(oracle.pair_weights(d.time, event, **options), d.risk, 1)
    found = jax.value_and_grad(js.concordance_loss)(d.risk, d.time, event, **options)
    assert_matches(found, as_loss(*expected, "sigmoid"))


@given(tiny())
def test_cox_loss_with_heavy_ties(d):
    for ties, names in ("efron", ""), ("efron", "weights strata entry"), ("breslow", "weights"):
        options = {**pick(d, names), "ties": ties}
        assert_close(js.cox_loss(*d.rows, **options), oracle.cox_loss(*d.rows, **options))


@pytest.mark.parametrize("n", [40, 1100])
@pytest.mark.parametrize(
    "loss",
    [
        js.concordance_loss,
        functools.partial(js.auc_loss, horizons=9.0, surrogate="logistic"),
        js.cox_loss,
    ],
    ids=["concordance", "auc", "cox"],
)
def test_forward_mode_and_hessian_vector_products(x64, loss, n):
    d = cohort(n)
    both = jax.value_and_grad(lambda risk: loss(risk, d.time, d.event))
    along = jax.jit(lambda risk: jax.jvp(both, (risk,), (jnp.asarray(d.other),)))
    (_, gradient), (slope, product) = along(d.risk)
    assert_close(slope, gradient @ d.other, 1e-11)
    assert (
        relative_error(product, oracle.derivative(lambda x: along(x)[0][1], d.risk, d.other)) < 1e-7
    )


@pytest.mark.parametrize("n", [40, 1100])
def test_gradient_in_the_temperature(n):
    d = cohort(n)
    found = jax.grad(lambda t: js.harrell_c(*d.rows, temperature=t))(0.5)
    assert_close(
        found, oracle.derivative(lambda t: oracle.harrell_c(*d.rows, temperature=t), 0.5, 1)
    )


@pytest.mark.parametrize("n", [40, 1100])
def test_infinite_scores_are_very_large_ones(n):
    d, step = cohort(n), jax.jit(jax.value_and_grad(js.concordance_loss))
    ends = np.sign(d.risk) * (np.abs(d.risk) > 1.5)
    value, gradient = step(np.where(ends, np.copysign(np.inf, ends), d.risk), d.time, d.event)
    pairs = oracle.pair_weights(d.time, d.event)
    expected = oracle.mean_and_gradient(pairs, np.where(ends, 1e4 * ends, d.risk), 1)
    assert_matches((value, gradient), as_loss(expected[0], expected[1] * (ends == 0), "sigmoid"))
