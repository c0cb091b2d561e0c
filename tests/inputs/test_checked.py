"""`checked` raises what traced input would otherwise turn into NaN."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import jaxsurv as js
from tests.catalogue import TRACEABLE, clean
from tests.data import assert_close

D = clean()
ROWS = np.float32(D["risk"]), np.float32(D["time"]), np.int32(D["event"])
MISSING = np.where(np.arange(40) == 7, np.nan, ROWS[0]), *ROWS[1:]


@pytest.mark.parametrize("name", ["brier_score", "kaplan_meier", "bootstrap", "Accumulator"])
def test_it_raises_the_message(name):
    call = js.checked(jax.jit(TRACEABLE[name]))
    assert_close(call(D), TRACEABLE[name](D))
    with pytest.raises(ValueError, match=r"^`event` must be 0"):
        call({**D, "event": D["event"] + 1})


def test_a_step_that_has_run_gives_the_message_and_is_unchanged():
    step = jax.jit(jax.grad(js.concordance_loss))
    assert np.isnan(step(*MISSING)).all()
    with pytest.raises(ValueError, match=r"^`risk` has NaN"):
        js.checked(step)(*MISSING)
    assert np.isnan(step(*MISSING)).all()
    assert_close(js.checked(step)(*ROWS), step(*ROWS))


def in_scan(*rows):
    return jax.lax.scan(lambda _, x: (None, js.concordance_loss(*x)), None, rows)[1]


def in_shard_map(*rows):
    mesh = jax.make_mesh((2,), ("sets",), axis_types=(AxisType.Auto,), devices=jax.devices("cpu"))
    spread = jax.shard_map(in_scan, mesh=mesh, in_specs=P("sets"), out_specs=P("sets"))
    return jax.jit(spread)(*rows)


@pytest.mark.parametrize("over_sets", [jax.vmap(js.concordance_loss), in_scan, in_shard_map])
def test_one_bad_set_among_many(over_sets):
    with pytest.raises(ValueError, match=r"^`risk` has NaN"):
        js.checked(over_sets)(*map(np.stack, zip(ROWS, MISSING, strict=True)))


def test_inside_a_callers_jit():
    call = jax.jit(js.checked(js.concordance_loss))
    assert_close(call(*ROWS), js.concordance_loss(*ROWS))
    with pytest.raises(Exception, match="`risk` has NaN"):  # JAX chooses the type.
        jax.block_until_ready(call(*MISSING))


def test_without_it_a_metric_has_no_effect_and_can_be_stored():
    assert not jax.make_jaxpr(js.uno_c)(*ROWS).effects
    stored = jax.export.export(jax.jit(js.uno_c))(*ROWS).serialize()
    assert_close(jax.export.deserialize(stored).call(*ROWS), js.uno_c(*ROWS))
