"""What holds the layers together: imports, signatures and the `Statistic` contract."""

import ast
import functools
import inspect
import pydoc
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv._core.statistic import Statistic
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._study.study import Study
from tests.catalogue import METRICS
from tests.data import assert_close, cohort

LAYERS = (
    "_version _engine _core _inputs _study _curves _inference _nonparametric _censoring _metrics "
    "_accumulator _plots _report plot extend"
)


def test_imports_run_one_way():
    root, layers = Path(js.__file__).parent, LAYERS.split()
    for path in root.rglob("*.py"):
        if path != root / "__init__.py":
            own = layers.index(path.relative_to(root).parts[0].removesuffix(".py"))
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxsurv"):
                    assert layers.index(node.module.split(".")[1]) <= own, path


def _sources():
    root = Path(js.__file__).parent
    return {x.relative_to(root): ast.parse(x.read_text()) for x in root.rglob("*.py")}


def test_only_the_engine_and_the_readers_ask_what_kind_an_array_is():
    for path, tree in _sources().items():
        names = {x.name for x in ast.walk(tree) if isinstance(x, ast.alias)}
        if path.parts[0] not in ("_engine", "_inputs"):
            assert not names & {"on_host", "namespace"}, path
        if path.parts[0] == "_metrics":
            assert not names & {"fetch", "at_hand"}, path


def test_no_two_classes_or_shared_functions_have_one_name():
    kinds = ast.ClassDef, ast.FunctionDef
    defined = {
        (x.name, path)
        for path, tree in _sources().items()
        for x in tree.body
        if isinstance(x, kinds)
    }
    # A plot is named after what it draws.
    names = Counter(x for x, path in defined if x[0] != "_" and path.parts[0] != "_plots")
    assert not [name for name, count in names.items() if count > 1]


@pytest.mark.parametrize("name", METRICS)
def test_help_shows_what_a_metric_returns(name):
    function = getattr(js, name)
    assert inspect.signature(function).return_annotation is jax.Array
    assert "Study" not in pydoc.render_doc(function)


def test_a_wrapper_is_not_mistaken_for_the_metric_that_it_wraps():
    @functools.wraps(js.harrell_c)
    def doubled(*rows, **options):
        return 2 * js.harrell_c(*rows, **options)

    rows = cohort(40).rows
    assert_close(js.estimate(doubled, *rows).se, 2 * js.estimate(js.harrell_c, *rows).se)


def test_jit_cannot_confuse_two_statistics_with_the_same_fields():
    class Twin(FollowUp):
        pass

    assert jax.tree.structure(Twin()) != jax.tree.structure(FollowUp())


class FollowUp(Statistic[dict]):
    def compute(self, cohort):
        return {"total": (cohort.counts * cohort.time).sum(), "rows": cohort.counts.sum()}


@pytest.mark.parametrize("unit", [None, "D", "h"])
def test_a_statistic_reads_real_times_and_returns_a_pytree(unit):
    d = cohort(40)
    time = d.time if unit is None else np.int64(d.time).astype("m8[D]").astype(f"m8[{unit}]")
    found = Study(read_outcomes(time, d.event, 5 * d.weights, None), FollowUp()).result()
    assert_close(found, {"total": 5 * d.weights @ d.time, "rows": 5 * d.weights.sum()})
