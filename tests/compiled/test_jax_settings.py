"""The usual settings of JAX change no result."""

import functools

import jax
import numpy as np
import pytest

import jaxsurv as js
from tests import oracle
from tests.catalogue import TRACEABLE, clean, with_gradient
from tests.data import assert_close, cohort
from tests.tunings import METHODS, using

D = clean()


@pytest.mark.on_card
@pytest.mark.parametrize(
    ("name", "n"), [("concordance_loss", 256), ("concordance_loss", 1100), ("uno_c", 1100)]
)
def test_reduced_precision_for_matrix_products(name, n):
    """`test_lowering` shows that every product states its precision. These are run as well."""
    expected = with_gradient(name)(clean(n))
    with jax.default_matmul_precision("BF16_BF16_F32"):
        assert_close(with_gradient(name)(clean(n)), expected, 1e-7)


@pytest.mark.parametrize("name", ["uno_c", "concordance_loss", "cox_loss", "roc_curve"])
def test_without_jit(name):
    expected = with_gradient(name)(D)
    with jax.disable_jit():
        assert_close(with_gradient(name)(D), expected, 1e-5)


def test_the_tree_without_jit():
    rows = cohort(20).rows
    with jax.disable_jit(), using("CPU, many rows"):
        assert_close(js.harrell_c(*rows), oracle.harrell_c(*rows))


@pytest.mark.parametrize("name", TRACEABLE)
def test_strict_dtype_promotion(name):
    whole = {key: np.int32(D[key]) for key in ("time", "horizons")}
    d, weights = {**clean(), **whole, "event": D["event"] > 0}, np.ones(40, np.int8)
    call = jax.jit(with_gradient(name))
    expected = call.eval_shape(d, weights=weights)
    with jax.numpy_dtype_promotion("strict"):
        assert call.eval_shape(d, weights=weights) == expected


@pytest.mark.parametrize("method", METHODS)
def test_derivative_rules_under_strict_dtype_promotion(method):
    d = cohort(200)

    def total(risk):
        losses = js.concordance_loss, js.cox_loss, functools.partial(js.auc_loss, horizons=9)
        return sum(loss(risk, d.time, d.event) for loss in losses)

    with jax.numpy_dtype_promotion("strict"), using(method):
        found = jax.eval_shape(jax.vmap(jax.grad(total)), d.risk[None])
    assert (found.shape, found.dtype) == ((1, 200), np.float32)


@pytest.mark.parametrize("kind", ["rbg", "unsafe_rbg"])
def test_replicates_from_other_keys_do_not_depend_on_the_batches(kind):
    rows, key = cohort(40).rows, jax.random.key(0, impl=kind)
    counts = js.bootstrap_weights(key, 40, 20)
    expected = jax.vmap(lambda w: js.harrell_c(*rows, weights=w))(counts)
    assert len(np.unique(counts, axis=0)) == 20
    for size in None, 3:
        found = js.bootstrap(js.harrell_c, *rows, key=key, replicates=20, batch_size=size)
        assert_close(found.replicates, expected)
    other = js.bootstrap_weights(jax.random.key(1, impl=kind), 40, 20)
    assert (other != counts).any()
