"""Sharded input, several devices, and where an eager call runs."""

import contextlib

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxsurv as js
from jaxsurv._engine.host_sort import host_sort
from tests.catalogue import COLUMNS, EVERYTHING, TRACEABLE, clean, with_gradient
from tests.data import assert_close, cohort, relative_error
from tests.tunings import staying_on_device

DEVICES = jax.device_count()
KINDS = pytest.mark.parametrize(
    "kind", [AxisType.Explicit, AxisType.Auto], ids=["explicit", "auto"]
)


def mesh_of(kind):
    return jax.make_mesh((DEVICES,), ("rows",), axis_types=(kind,))


def sharded(d, mesh):
    rows = NamedSharding(mesh, P("rows"))
    return {key: jax.device_put(x, rows) if key in COLUMNS else x for key, x in d.items()}


@pytest.mark.parametrize("name", TRACEABLE)
def test_explicitly_sharded_input_is_accepted(name):
    mesh, call = mesh_of(AxisType.Explicit), with_gradient(name)
    d = clean(1200)
    expected = [x.shape for x in jax.tree.leaves(jax.eval_shape(call, d))]
    with jax.set_mesh(mesh):
        found = jax.jit(call).trace(sharded(d, mesh)).out_info
    assert [x.shape for x in jax.tree.leaves(found)] == expected


@KINDS
@pytest.mark.parametrize("name", ["concordance_loss", "cox_loss", "brier_score", "estimate"])
def test_pairs_span_shards(name, kind):
    d, call = clean(1200), with_gradient(name)
    assert_close(jax.jit(call)(sharded(d, mesh_of(kind))), call(d))


@KINDS
def test_sharded_input_outside_jit(kind):
    d, mesh = clean(), mesh_of(kind)
    for call in map(with_gradient, ["uno_c", "concordance_loss"]):
        with jax.set_mesh(mesh):
            found = call(sharded(d, mesh))
        assert_close(found, call(d))


@pytest.mark.parametrize("n", [48, 1200])
def test_global_loss_inside_shard_map(n):
    mesh = mesh_of(AxisType.Explicit)

    @jax.shard_map(mesh=mesh, in_specs=P("rows"), out_specs=P())
    def loss(*shards):
        rows = jax.lax.all_gather(shards, "rows", tiled=True)
        return jax.lax.pmean(js.concordance_loss(*rows), "rows")

    rows = cohort(n).rows
    with jax.set_mesh(mesh):
        found = jax.jit(jax.value_and_grad(loss))(*jax.device_put(rows, P("rows")))
    assert_close(found, jax.value_and_grad(js.concordance_loss)(*rows))


@pytest.mark.parametrize("name", TRACEABLE)
def test_every_function_traces_inside_shard_map(name):
    mesh, call, d = mesh_of(AxisType.Auto), with_gradient(name), clean(4800)

    @jax.shard_map(mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    def on_each(shards):
        found = call({**d, **jax.lax.all_gather(shards, "rows", tiled=True)})
        return jax.tree.map(lambda x: x[None], found)

    found = jax.eval_shape(on_each, {key: d[key] for key in COLUMNS})
    assert {x.shape[0] for x in jax.tree.leaves(found)} == {DEVICES}


@pytest.mark.parametrize("own", [False, True], ids=["ours", "a user's"])
def test_standard_errors_inside_shard_map_are_not_summed_over_devices(own):
    rows, mesh = cohort(48).rows, mesh_of(AxisType.Auto)
    metric = (lambda *x, **weights: js.uno_c(*x, **weights)) if own else js.uno_c

    @jax.shard_map(mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    def se(*shards):
        return js.estimate(metric, *jax.lax.all_gather(shards, "rows", tiled=True)).se[None]

    assert_close(jax.jit(se)(*rows), [js.estimate(js.uno_c, *rows).se] * DEVICES)


def test_gradient_in_a_shared_temperature_inside_shard_map():
    rows, mesh = cohort(48).rows, mesh_of(AxisType.Auto)

    @jax.shard_map(mesh=mesh, in_specs=(P(), P("rows")), out_specs=P())
    def loss(temperature, shards):
        whole = jax.lax.all_gather(shards, "rows", tiled=True)
        return jax.lax.pmean(js.auc_loss(*whole, 9, temperature=temperature), "rows")

    expected = jax.grad(lambda temperature: js.auc_loss(*rows, 9, temperature=temperature))(0.5)
    assert_close(jax.jit(jax.grad(loss))(0.5, rows), expected)


def test_global_metric_inside_pmap():
    rows = cohort(240).rows
    metric = jax.pmap(lambda *x: js.uno_c(*jax.lax.all_gather(x, "rows", tiled=True)), "rows")
    assert_close(metric(*(x.reshape(DEVICES, -1) for x in rows)), [js.uno_c(*rows)] * DEVICES)


@KINDS
def test_replicates_spread_over_a_mesh_are_the_same(kind):
    rows, options = cohort(200).rows, {"key": jax.random.key(0), "replicates": 37}
    found = js.bootstrap(js.uno_c, *rows, mesh=mesh_of(kind), **options)
    assert_close(found, js.bootstrap(js.uno_c, *rows, **options))
    spread = jax.jit(lambda *x: js.bootstrap(js.uno_c, *x, mesh=mesh_of(kind), **options))
    assert_close(spread(*jax.device_put(rows, NamedSharding(mesh_of(kind), P("rows")))), found)


def on(place, d):
    return {key: jax.device_put(x, place) if key in COLUMNS else x for key, x in d.items()}


def devices_of(result):
    return {frozenset(x.devices()) for x in jax.tree.leaves(result) if isinstance(x, jax.Array)}


@pytest.mark.parametrize("name", ["uno_c", "kaplan_meier", "ipcw", "influence", "Accumulator"])
def test_an_eager_result_is_on_its_inputs_device(name):
    last, d = jax.devices()[-1], clean()
    found = EVERYTHING[name](on(last, d))
    assert devices_of(found) == {frozenset([last])}
    assert_close(found, EVERYTHING[name](d), 1e-5)


@pytest.mark.parametrize(("kind", "large"), [(AxisType.Auto, False), (AxisType.Explicit, True)])
def test_an_eager_result_is_on_its_inputs_mesh(kind, large):
    d, mesh = clean(), mesh_of(kind)
    for name in "uno_c", "ipcw", "bootstrap":
        with staying_on_device() if large else contextlib.nullcontext():
            found = TRACEABLE[name](sharded(d, mesh))
        assert devices_of(found) == {frozenset(jax.devices())}
        assert_close(found, TRACEABLE[name](d))


def test_large_arrays_on_different_devices_or_beside_a_mesh():
    d, first, last = clean(), jax.devices()[0], jax.devices()[-1]
    apart = {**on(first, d), "risk": jax.device_put(d["risk"], last)}
    with staying_on_device():
        found = TRACEABLE["uno_c"](apart)
        spread = TRACEABLE["bootstrap"](apart, mesh=mesh_of(AxisType.Auto))
    assert devices_of(found) == {frozenset([last])}
    assert_close([found, spread], [TRACEABLE[name](d) for name in ("uno_c", "bootstrap")])


@pytest.fixture
def no_host_sort(monkeypatch):
    def only_few(values, *rest):
        assert len(values) <= 8
        return host_sort(values, *rest)

    monkeypatch.setattr("jaxsurv._engine.sort.host_sort", only_few)


@pytest.mark.parametrize("name", EVERYTHING)
def test_large_arrays_stay_on_their_device(name, request):
    d, options = clean(), {"weights": np.arange(40.0) % 3, "where": np.arange(40) > 3}
    expected, last = EVERYTHING[name](d, **options), jax.devices()[-1]
    request.getfixturevalue("no_host_sort")
    with staying_on_device():
        found = EVERYTHING[name](on(last, d), **jax.device_put(options, last))
    assert_close(found, expected, 1e-5)
    if name not in ("evaluate", "pair_counts"):  # These give numbers on the host.
        assert devices_of(found) == {frozenset([last])}


@pytest.mark.parametrize(
    ("name", "column", "value", "message"),
    [
        ("harrell_c", "risk", np.nan, "`risk` has NaN.* 1 of 40 rows, first in row 5"),
        ("cox_loss", "event", 2, "`event` must be 0"),
        ("brier_score", "probability", 7, "between 0 and 1"),
        ("bootstrap", "time", np.nan, "`time` has NaN"),
    ],
)
def test_large_arrays_with_bad_values_still_raise(name, column, value, message):
    d = clean()
    d[column][5] = value
    with staying_on_device(), pytest.raises(ValueError, match=message):
        EVERYTHING[name](on(jax.devices()[0], d))


def test_large_weights_that_cannot_be_had_still_raise():
    d = on(jax.devices()[0], clean())
    ipcw = jax.numpy.ones((40, 3)).at[:, 2].set(np.inf)
    with staying_on_device(), pytest.raises(ValueError, match=r"would work: \[4\. 9\.\]"):
        EVERYTHING["brier_score"](d, ipcw=ipcw)


@pytest.mark.on_card
@pytest.mark.skipif(jax.default_backend() == "cpu", reason="It needs an accelerator.")
@pytest.mark.parametrize("name", ["uno_c", "concordance_loss", "cox_loss"])
def test_many_rows_on_the_default_device_agree_with_a_cpu(name):
    d, here, cpu = clean(40_000), jax.devices()[0], jax.devices("cpu")[-1]
    found, expected = (with_gradient(name)(on(device, d)) for device in (here, cpu))
    assert devices_of(found) == {frozenset([here])} and devices_of(expected) == {frozenset([cpu])}
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert relative_error(x, np.asarray(y)) < 2e-4


def test_a_second_eager_call_on_large_arrays_compiles_nothing(caplog):
    d = on(jax.devices()[0], clean())
    with staying_on_device():
        EVERYTHING["cumulative_dynamic_auc"](d)
        with jax.log_compiles():
            EVERYTHING["cumulative_dynamic_auc"](d)
    assert not caplog.records
