"""What the programs lowered for a GPU and a TPU may contain. They are not compiled."""

import itertools
import re

import jax
import numpy as np
import pytest

import jaxsurv as js
from tests.catalogue import ENTRIES, TRACEABLE, clean, having, with_gradient
from tests.data import cohort

# Each turn of a loop costs launches. A tree loops over its levels, and a smooth one over its terms.
TREES = "harrell_c uno_c antolini_c incident_dynamic_auc saturation influence estimate bootstrap"
TWO_LOOPS = "gonen_heller_c concordance_loss pair_counts compare bootstrap_compare"
LOOPS = {
    **dict.fromkeys([*TREES.split(), "calibration_slope"], 1),
    **dict.fromkeys(TWO_LOOPS.split(), 2),
    **{name: entry.loops for name, entry in ENTRIES.items()},
}
OPTIONS = {
    "harrell_c": "strata entry weights",
    "uno_c": "strata cause",
    "concordance_loss": "strata entry weights",
    "auc_loss": "cause weights",
    "cox_loss": "strata entry weights",
    "kaplan_meier": "entry",
    "horizon_ipcw": "strata",
    "estimate": "cluster",
    "bootstrap": "cluster",
}


def operations(module):
    """Every operation in a module, with those of a function repeated for each call of it."""
    functions = {
        x.name.value: x.operation for x in module.body.operations if hasattr(x, "entry_block")
    }

    def walk(operation):
        yield operation
        if operation.name == "func.call":
            yield from walk(functions[operation.attributes["callee"].value])
        for block in (block for region in operation.regions for block in region):
            for inner in block:
                yield from walk(inner.operation)

    return list(walk(functions["main"]))


def lowered(function, *args, platform="cuda"):
    shapes = jax.eval_shape(lambda *x: x, *args)
    return jax.jit(function).trace(*shapes).lower(lowering_platforms=(platform,))


def names_in(region):
    return {x.operation.name.removeprefix("stablehlo.") for x in region.blocks[0]} - {"return"}


def is_undecided(conditional):
    """A choice by platform leaves one branch, and may number it by a case that XLA folds away."""
    branches = conditional.regions
    return len(branches) > 1 and any(names_in(x) != {"constant"} for x in branches)


def has_known_length(loop):
    """A `scan` tests its counter against a constant, and nothing else."""
    return names_in(loop.regions[0]) <= {"constant", "compare"}


def adds_floats_in_any_order(scatter):
    adds = "add" in names_in(scatter.regions[0])
    unique = "unique_indices" in scatter.attributes and scatter.attributes["unique_indices"].value
    return adds and not unique and "f32" in str(scatter.results[0].type)


def faults(program):
    module = program.compiler_ir()
    found, loops = set(), 0
    for x in operations(module):
        if x.name in ("stablehlo.case", "stablehlo.if") and is_undecided(x):
            found.add("conditional")
        elif x.name == "stablehlo.while":
            loops += 1
            found |= set() if has_known_length(x) else {"open loop"}
        elif x.name == "stablehlo.scatter" and adds_floats_in_any_order(x):
            found.add("float scatter-add")
    text = program.as_text()
    products = re.findall(r"stablehlo\.dot_general.*", text)
    checks = {
        "callback": "callback" in text,
        "float64": re.search(r"[<x]f64>", text),
        "imprecise product": any("precision = [HIGHEST, HIGHEST]" not in x for x in products),
    }
    return found | {name for name, failed in checks.items() if failed}, loops


@pytest.mark.parametrize(
    ("fault", "function"),
    [
        ("conditional", lambda x: jax.lax.cond(x[0] > 0, jax.numpy.sin, jax.numpy.cos, x)),
        ("open loop", lambda x: jax.lax.while_loop(lambda x: x[0] < 9, lambda x: 2 * x, x)),
        ("float scatter-add", lambda x: x.at[x.astype(int)].add(x)),
        ("imprecise product", lambda x: x @ x),
    ],
)
def test_the_check_sees(fault, function):
    assert faults(lowered(function, np.ones(4)))[0] == {fault}


@pytest.mark.parametrize("name", TRACEABLE)
def test_no_sync_and_no_new_loop(name):
    allowed = {"open loop"} if name in {"calibration_slope", *having("iterates")} else set()
    call = with_gradient(name)
    for n, platform in itertools.product([50, 20_000], ["cuda", "tpu"]):
        found, loops = faults(lowered(call, clean(n), platform=platform))
        assert found == allowed
        assert loops <= LOOPS.get(name, 0)


@pytest.mark.parametrize("name", OPTIONS)
def test_options_add_no_sync(name):
    d = cohort(20_000)
    columns = {**vars(d), "cluster": d.strata, "cause": 1}
    options = {key: columns[key] for key in OPTIONS[name].split()}
    program = lowered(lambda d, options: with_gradient(name)(d, **options), clean(20_000), options)
    assert not faults(program)[0]


def test_the_method_follows_the_device_and_not_the_default_backend():
    def loops(platform):
        step = jax.value_and_grad(js.cox_loss)
        return faults(lowered(step, *cohort(256).rows, platform=platform))[1]

    assert loops("cpu") > 0 == loops("cuda")
