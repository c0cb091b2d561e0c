"""Every method that the tuning can choose, run under `jit` on 200 rows, against the oracle."""

import functools

import jax
import numpy as np
import pytest

import jaxsurv as js
from tests import oracle
from tests.data import HORIZONS, as_loss, assert_close, assert_matches, cohort, pick
from tests.tunings import METHODS, using

COHORTS = [cohort(200, tied=tied) for tied in (True, False)]


@pytest.fixture(
    params=[pytest.param(x, marks=[pytest.mark.on_card] * ("CPU" not in x)) for x in METHODS],
    autouse=True,
)
def method(request):
    with using(request.param):
        yield request.param


def columns(d):
    return np.stack([d.risk, d.other, -d.risk], 1)


CASES = {
    "entry": lambda d: ("harrell_c", d.rows, pick(d, "weights strata entry")),
    "competing risks": lambda d: ("uno_c", (d.risk, d.time, d.causes), {"cause": 1, "tau": 15.0}),
    "antolini": lambda d: ("antolini_c", (columns(d), *d.rows[1:], HORIZONS), pick(d, "weights")),
    "auc": lambda d: ("cumulative_dynamic_auc", (*d.rows, HORIZONS), pick(d, "weights")),
    "auc by column": lambda d: ("cumulative_dynamic_auc", (columns(d), *d.rows[1:], HORIZONS), {}),
    "brier": lambda d: ("brier_score", (d.probability, *d.rows[1:], HORIZONS), pick(d, "weights")),
    "gonen-heller": lambda d: ("gonen_heller_c", (d.risk,), {}),
    "ipcw": lambda d: ("ipcw", d.rows[1:], pick(d, "strata")),
}


@pytest.mark.parametrize("case", CASES)
def test_values(case):
    for d in COHORTS:
        name, args, options = CASES[case](d)
        found = jax.jit(getattr(js, name))(*args, **options)
        assert_close(found, getattr(oracle, name)(*args, **options))


def test_counts():
    count = jax.jit(js.pair_counts)
    for d in COHORTS:
        found = count(*d.rows, strata=d.strata)
        counts = [found.concordant, found.discordant, found.tied_risk, found.tied_time]
        assert counts == oracle.pair_counts(*d.rows, strata=d.strata)


@pytest.mark.parametrize("surrogate", ["sigmoid", "logistic"])
def test_pairwise_losses_and_their_gradients(surrogate):
    pairwise, auc = (
        jax.jit(jax.value_and_grad(functools.partial(loss, surrogate=surrogate)))
        for loss in (js.concordance_loss, js.auc_loss)
    )

    for d, heat in zip(COHORTS, [0.03, 1.0], strict=True):
        options = pick(d, "weights strata")
        pairs = oracle.pair_weights(d.time, d.event, **options)
        expected = oracle.mean_and_gradient(pairs, d.risk, heat, surrogate)
        assert_matches(
            pairwise(*d.rows, temperature=heat, **options), as_loss(*expected, surrogate)
        )
        options = {"temperature": heat, "ipcw": oracle.ipcw(d.time, d.event)}
        expected = oracle.auc_and_gradient(*d.rows, HORIZONS, surrogate=surrogate, **options)
        means = (x.mean(0) for x in expected)
        assert_matches(auc(*d.rows, HORIZONS, **options), as_loss(*means, surrogate))


@pytest.mark.parametrize("names", ["weights strata", "entry"])
def test_cox_loss_and_its_gradient(names):
    step = jax.jit(jax.value_and_grad(js.cox_loss))
    for d, scale in zip(COHORTS, [1, 200], strict=True):
        loss = functools.partial(oracle.cox_loss, time=d.time, event=d.event, **pick(d, names))
        value, gradient = step(scale * d.risk, d.time, d.event, **pick(d, names))
        expected = loss(scale * d.risk), oracle.derivative(loss, scale * d.risk, d.other)
        assert_close([value, np.asarray(gradient) @ d.other], expected, 1e-5)


@pytest.mark.parametrize("case", ["competing risks", "auc"])
def test_influence(case):
    d = COHORTS[0]
    (name, args, options), weights = CASES[case](d), 1 + d.weights
    if case == "auc":
        args = *args[:3], HORIZONS[[1, 0, 1]]  # A repeated horizon is looked up twice.
    options = {key: x for key, x in options.items() if key != "weights"}
    influence = jax.jit(functools.partial(js.influence, getattr(js, name)))
    terms = np.asarray(influence(*args, weights=weights, **options))
    direction = d.other - d.other.mean()

    def value(weights):
        return getattr(oracle, name)(*args, weights=weights, **options)

    assert_close(direction @ terms, oracle.derivative(value, weights, weights * direction))


def test_replicates():
    d, key = COHORTS[0], jax.random.key(0)
    found = js.bootstrap(js.uno_c, *d.rows, key=key, replicates=20).replicates
    counts = np.asarray(js.bootstrap_weights(key, 200, 20))
    assert_close(found, [oracle.uno_c(*d.rows, weights=x) for x in counts])


def test_a_vmap_too_large_for_memory_goes_in_batches(method):
    d = COHORTS[0]
    models = d.risk + np.arange(5)[:, None] * d.other

    def both(risk):
        rest = d.time, d.event
        return js.cumulative_dynamic_auc(risk, *rest, HORIZONS), jax.grad(js.concordance_loss)(
            risk, *rest
        )

    with using(method, most_elements=1500):
        aucs, gradients = jax.jit(jax.vmap(both))(models)
    pairs = oracle.pair_weights(d.time, d.event)
    assert_close(aucs, [oracle.cumulative_dynamic_auc(x, *d.rows[1:], HORIZONS) for x in models])
    assert_close(gradients, [-oracle.mean_and_gradient(pairs, x, 1)[1] for x in models])


def test_cox_loss_of_many_cohorts_in_batches(method):
    cohorts = [cohort(200, seed) for seed in range(3)]
    with using(method, most_elements=20_000):
        step = jax.jit(jax.vmap(jax.value_and_grad(js.cox_loss)))
        found = step(*np.stack([d.rows for d in cohorts], 1))
    for d, value, gradient in zip(cohorts, *found, strict=True):
        loss = functools.partial(oracle.cox_loss, time=d.time, event=d.event)
        expected = loss(d.risk), oracle.derivative(loss, d.risk, d.other)
        assert_close([value, np.asarray(gradient) @ d.other], expected, 1e-5)


@pytest.mark.parametrize("loss", [js.concordance_loss, js.cox_loss], ids=["concordance", "cox"])
def test_reverse_mode_twice_in_float64(x64, loss):
    d = COHORTS[0]
    if loss is js.cox_loss:

        def slope(risk):
            return oracle.derivative(lambda x: oracle.cox_loss(x, *d.rows[1:]), risk, d.other, 1e-4)
    else:

        def slope(risk):
            return -oracle.mean_and_gradient(oracle.pair_weights(*d.rows[1:]), risk, 1)[1] @ d.other

    product = jax.jit(jax.grad(lambda x: jax.grad(loss)(x, *d.rows[1:]) @ d.other))(d.risk)
    assert_close(product @ d.weights, oracle.derivative(slope, d.risk, d.weights, 1e-4), 1e-6)
