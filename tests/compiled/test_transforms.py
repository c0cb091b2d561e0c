"""Every public function under JAX's transformations."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurv as js
from tests.catalogue import COLUMNS, LOSSES, METRICS, TRACEABLE, clean, reads
from tests.data import assert_close, cohort

D = clean()
FAULTS = {"risk": np.nan, "time": np.nan, "event": 2, "probability": np.nan, "weights": -1}


def lanes(name):
    """Good input with padding that holds junk, then one copy for each way to spoil it."""
    good = {key: D[key] * np.float32(1) for key in D}
    for key in COLUMNS:
        good[key] = np.concatenate([good[key], np.full_like(good[key][:8], np.nan)])
    good |= {"weights": np.ones(48), "where": np.arange(48) < 40}
    found = [good]
    for key in FAULTS.keys() & (reads(name) | {"weights"}):
        found.append({**good, key: good[key].copy()})
        found[-1][key][5] = FAULTS[key]
    return found


def stacked(dicts):
    return jax.tree.map(lambda *x: np.stack(x), *dicts)


def traced(name):
    return lambda d: TRACEABLE[name](d, weights=d["weights"], where=d["where"])


@pytest.mark.parametrize("name", TRACEABLE)
def test_bad_values_are_nan_in_their_own_lane(name):
    found = jax.jit(jax.vmap(traced(name)))(stacked(lanes(name)))
    assert_close(jax.tree.map(lambda x: x[0], found), TRACEABLE[name](D), 1e-5)
    assert all(np.isnan(x[1:]).all() for x in jax.tree.leaves(found))


@pytest.mark.parametrize("name", LOSSES)
def test_gradients_are_nan_for_bad_values_and_zero_for_padding(name):
    def gradient(d):
        return jax.grad(lambda risk: traced(name)({**d, "risk": risk}))(d["risk"])

    found = jax.jit(jax.vmap(gradient))(stacked(lanes(name)))
    expected = jax.grad(lambda risk: LOSSES[name]({**D, "risk": risk}))(D["risk"])
    assert_close(found[0], [expected, np.zeros(8)])
    assert np.isnan(found[1:, :40]).all()


@pytest.mark.parametrize("name", TRACEABLE)
def test_valid_input_makes_no_nan_on_the_way(name):
    with jax.debug_nans(True):
        assert all(np.isfinite(x).all() for x in jax.tree.leaves(TRACEABLE[name](D)))


@pytest.mark.parametrize("name", METRICS)
def test_dtypes_follow_the_precision(name):
    for x64, dtype in (False, np.float32), (True, np.float64):
        with jax.enable_x64(x64):
            d = jax.tree.map(np.float32, clean(1100))
            assert jax.eval_shape(METRICS[name], d).dtype == dtype


class TestVariants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True, without_device=True)
    def test_uno(self):
        rows = [np.array(x) for x in ([4, 1, 2, 3], [1, 2, 2, 3], [1, 1, 0, 0])]
        assert_close(self.variant(js.uno_c)(*rows), 3 / 5)


def test_new_values_do_not_recompile():
    @jax.jit
    @chex.assert_max_traces(n=1)
    def both(d, temperature):
        options = {"temperature": temperature}
        return LOSSES["concordance_loss"](d, **options) + LOSSES["auc_loss"](d, **options)

    assert both(D, 1.0) != both({**clean(seed=2), "tau": 9.0, "horizons": D["horizons"] + 1}, 0.5)


def test_grad_of_vmap_inside_scan():
    d, temperatures = cohort(1100), np.array([1, 0.1], np.float32)
    models = np.stack([d.risk, d.other])

    def loss(risk, temperature):
        return js.concordance_loss(risk, d.time, d.event, temperature=temperature)

    def total(models):
        def step(so_far, temperature):
            return so_far + jax.vmap(loss, (0, None))(models, temperature).sum(), None

        return jax.lax.scan(step, 0.0, temperatures)[0]

    one = jax.jit(jax.grad(loss))
    expected = [sum(one(risk, t) for t in temperatures) for risk in models]
    assert_close(1000 * jax.jit(jax.grad(total))(models), 1000 * jnp.stack(expected))


def test_vmap_over_models_and_replicates_in_either_order():
    d, counts = cohort(300), js.bootstrap_weights(jax.random.key(0), 300, 16)
    models = np.stack([d.risk, d.other])

    def metric(risk, weights):
        return js.harrell_c(risk, d.time, d.event, weights=weights)

    expected = np.array([[metric(risk, weights) for weights in counts] for risk in models])
    assert_close(jax.vmap(jax.vmap(metric, (None, 0)), (0, None))(models, counts), expected)
    assert_close(jax.vmap(jax.vmap(metric, (0, None)), (None, 0))(models, counts), expected.T)


def test_closed_over_times_keep_their_precision():
    time = D["time"] + 1.7e9
    found = jax.jit(lambda risk: js.uno_c(risk, time, D["event"], tau=12 + 1.7e9))(D["risk"])
    assert_close(found, METRICS["uno_c"](D))


def test_traced_float64(x64):
    d = cohort(300, tied=False)
    found = jax.jit(jax.vmap(js.uno_c, (0, None, None)))(
        np.stack([1 + 1e-12 * d.other, d.other]), d.time + 1.7e9, d.event
    )
    assert_close(found, [js.uno_c(d.other, d.time, d.event)] * 2, 1e-14)
