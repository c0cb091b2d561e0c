"""Sharded input, several devices, and lowering for accelerators."""

import re

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxsurv as js
from tests.catalogue import COLUMNS, LOSSES, TRACEABLE, clean
from tests.data import assert_close, cohort

DEVICES = jax.device_count()
KINDS = pytest.mark.parametrize(
    "kind", [AxisType.Explicit, AxisType.Auto], ids=["explicit", "auto"]
)


def mesh_of(kind):
    return jax.make_mesh((DEVICES,), ("rows",), axis_types=(kind,))


def sharded(d, mesh):
    rows = NamedSharding(mesh, P("rows"))
    return {key: jax.device_put(x, rows) if key in COLUMNS else x for key, x in d.items()}


def with_gradient(name):
    if name not in LOSSES:
        return TRACEABLE[name]
    return lambda d: jax.value_and_grad(lambda x: LOSSES[name]({**d, "risk": x}))(d["risk"])


@pytest.mark.parametrize("name", TRACEABLE)
def test_explicitly_sharded_input_is_accepted(name):
    mesh, call = mesh_of(AxisType.Explicit), with_gradient(name)
    d = clean(1200)
    expected = [x.shape for x in jax.tree.leaves(jax.eval_shape(call, d))]
    with jax.set_mesh(mesh):
        found = jax.jit(call).lower(sharded(d, mesh)).out_info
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


@pytest.mark.parametrize("name", TRACEABLE)
def test_lowers_for_accelerators(name, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")  # For its choice of method.
    export = jax.export.export(jax.jit(with_gradient(name)), platforms=["cuda", "tpu"])
    for n in [50, 20_000]:
        text = export(jax.tree.map(np.float32, clean(n))).mlir_module()
        assert "callback" not in text.split("module @")[1].split("\n#loc")[0]
        assert not re.search(r"[<x]f64>", text)
        products = re.findall(r"stablehlo\.dot_general.*", text)
        assert all("precision = [HIGHEST, HIGHEST]" in line for line in products)
