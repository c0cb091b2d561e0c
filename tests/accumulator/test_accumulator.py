"""Exact metrics over an evaluation loop."""

import copy
import dataclasses
import enum
import functools
import pickle
import shutil
import uuid
from decimal import Decimal
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsurv as js
from jaxsurv._accumulator import packing
from jaxsurv._inputs.containers import is_zoned
from tests import oracle
from tests.data import HORIZONS, assert_close, cohort
from tests.reference import checkpoints

d = cohort(50)
CURVES = js.PredictedCurves.from_incidence(d.probability, HORIZONS)


def batches(*columns):
    """Four batches of 16, the last filled up with rows that must not count."""
    filled = [np.concatenate([x, np.full((14, *x.shape[1:]), np.nan)]) for x in columns]
    return [x.reshape(4, 16, *x.shape[1:]) for x in (*filled, np.arange(64) < 50)]


def add(rows, batch):
    return rows.add(*batch[:3], where=batch[3])


def test_ragged_batches_keep_their_precision_and_columns():
    risk, time, site = 1 + 1e-12 * d.risk, d.time + 1.7e9, np.array(list("abc"))[d.strata]
    rows = js.Accumulator(50)
    for part in np.array_split(np.arange(50), [0, 16, 32, 48]):
        rows = rows.add(risk[part], time[part], d.event[part], strata=site[part].tolist())
    assert rows.count == 50
    expected = js.estimate(js.uno_c, *d.rows, strata=d.strata)
    assert_close(rows.compute(functools.partial(js.estimate, js.uno_c)), expected)


def test_adding_leaves_the_old_accumulator_and_copies_the_batch():
    risk = d.risk.copy()
    first = js.Accumulator(100).add(risk, d.time, d.event)
    risk[:] = d.other
    first.add(risk, d.time, d.event)
    assert first.compute(js.harrell_c) == js.harrell_c(*d.rows)


@pytest.mark.parametrize("adders", ["jjjj", "jeej", "ejje"])
def test_jitted_and_eager_steps_mix(adders):
    rows = js.Accumulator(50)
    for adder, *batch in zip(adders, *batches(*d.rows), strict=True):
        rows = (jax.jit(add) if adder == "j" else add)(rows, batch)
    assert_close(rows.compute(js.uno_c, tau=15), js.uno_c(*d.rows, tau=15))


def scanned(capacity, *columns):
    start = js.Accumulator(capacity).allocate(*(x[0] for x in columns[:3]))
    return jax.lax.scan(lambda rows, batch: (add(rows, batch), None), start, columns)[0]


def test_scan_with_a_column_per_horizon():
    columns = batches(d.probability, d.time, d.event)
    expected = js.brier_score(d.probability, d.time, d.event, HORIZONS)
    assert_close(scanned(60, *columns).compute(js.brier_score, HORIZONS), expected)
    whole = jax.jit(lambda *x: scanned(60, *x).compute(js.brier_score, HORIZONS))
    assert_close(whole(*columns), expected)


def test_overflow_is_never_silent():
    columns = batches(*d.rows)
    with pytest.raises(ValueError, match="`capacity`, 49"):
        js.Accumulator(49).add(*d.rows)
    with pytest.raises(ValueError, match="`capacity`, 49"):
        scanned(49, *columns).compute(js.harrell_c)
    assert np.isnan(jax.jit(lambda *x: scanned(49, *x).compute(js.harrell_c))(*columns))


def test_batches_that_do_not_match_are_refused():
    rows = js.Accumulator(9).add([1], [1], [1])
    with pytest.raises(ValueError, match="columns and row shapes"):
        rows.add([1], [1], [1], weights=[2])
    with pytest.raises(ValueError, match=r"`time` is float32.*int32"):
        jax.jit(lambda rows, time: rows.add([1], time, [1]))(rows, np.array([1.5]))
    with pytest.raises(ValueError, match="No batch"):
        js.Accumulator(9).compute(js.harrell_c)


def test_one_kind_of_time_throughout():
    dates = pd.to_datetime(d.time, unit="D", utc=True)
    rows = js.Accumulator(200).add(d.risk, dates, d.event).add(d.risk, dates, d.event)
    assert_close(
        rows.compute(js.harrell_c, tau=dates.max()), js.harrell_c(*d.rows, tau=d.time.max())
    )
    for time in d.time, dates - dates.min(), dates.tz_localize(None):
        with pytest.raises(ValueError, match="but held zoned dates"):
            rows.add(d.risk, time, d.event)


def test_copies_after_many_batches():
    rows = js.Accumulator(5000)
    for k in range(2000):
        rows = rows.add(*(x[k % 50 :][:1] for x in d.rows), strata=[("site", k % 2)])
    expected = js.harrell_c(*d.rows, strata=np.arange(50) % 2)
    for twin in copy.deepcopy(rows), pickle.loads(pickle.dumps(rows)):
        assert_close([twin.count, twin.compute(js.harrell_c)], [2000, expected])


def test_format_1_opens():
    """The file holds `Accumulator(5).add([3.0, 1, 2], [0, 1, 2], [1, 1, 0])`."""
    rows = pickle.loads(
        (Path(__file__).parents[1] / "reference/accumulator_format_1.pickle").read_bytes()
    )
    assert not rows.rolling and rows.__getstate__()["format"] == 3
    assert_close(rows.compute(js.harrell_c), 2 / 3)
    paths = [
        jax.tree_util.keystr(x, simple=True, separator=".")
        for x, _ in jax.tree.leaves_with_path(rows)
    ]
    assert paths == ["count", "columns_v1.event", "columns_v1.risk", "columns_v1.time"]


def test_format_2_opens():
    """The file holds two rolling accumulators of 2 rows, to which these rows were added."""
    path, outcome = (
        Path(__file__).parents[1] / "reference/accumulator_format_2.pickle",
        ([1, 2], [1, 1]),
    )
    table = js.PredictedCurves.from_survival([[0.5, 0.25], [0.75, 0.5]], [1, 2])
    cox = js.breslow([1.0, 0.0], *outcome).curves([1.0, 0.0])
    for rows, curves in zip(pickle.loads(path.read_bytes()), (table, cox), strict=True):
        assert rows.rolling and rows.__getstate__()["format"] == 3
        assert_close(rows.compute(js.brier_score, 1.5), js.brier_score(curves, *outcome, 1.5))


def test_an_orbax_checkpoint(tmp_path):
    orbax = pytest.importorskip("orbax.checkpoint", exc_type=ImportError)
    rows = d.risk, d.time + 1.7e9, d.event
    with orbax.StandardCheckpointer() as store:
        store.save(tmp_path / "step", {"seen": js.Accumulator(60).add(*rows)})
        store.wait_until_finished()
        found = store.restore(tmp_path / "step", {"seen": js.Accumulator(60).allocate(*rows)})
    assert found["seen"].compute(js.harrell_c) == js.harrell_c(*d.rows)


def test_orbax_opens_format_1_and_keeps_a_bank_of_curves(tmp_path):
    orbax = pytest.importorskip("orbax.checkpoint", exc_type=ImportError)
    columns = dict(zip(("risk", "time", "event"), d.rows, strict=True))
    saved = {"old": {"count": np.array(50, np.int32), "columns_v1": columns}}
    saved["bank"] = js.Accumulator(30, rolling=True).add(CURVES, d.time, d.event)
    empty = {
        "old": js.Accumulator(50).allocate(*d.rows),
        "bank": js.Accumulator(30, rolling=True).allocate(CURVES, d.time, d.event),
    }
    with orbax.StandardCheckpointer() as store:
        store.save(tmp_path / "step", saved)
        store.wait_until_finished()
        found = store.restore(tmp_path / "step", empty)
    assert found["old"].compute(js.harrell_c) == js.harrell_c(*d.rows)
    expected = js.antolini_c(CURVES[20:], d.time[20:], d.event[20:])
    for bank in found["bank"], pickle.loads(pickle.dumps(saved["bank"])):
        assert bank.rolling
        assert_close(bank.compute(js.antolini_c), expected)


Arm = enum.Enum("Arm", "A B C", module=__name__)


@dataclasses.dataclass(frozen=True)
class Site:
    number: int


def restored(path, template, saved=None):
    orbax = pytest.importorskip("orbax.checkpoint", exc_type=ImportError)
    with orbax.StandardCheckpointer() as store:
        if saved is not None:
            store.save(path, saved)
            store.wait_until_finished()
        return store.restore(path, template)


def assert_same_rows(found, expected):
    def held(risk, *outcome, **columns):
        return [*jax.tree.leaves(risk), *outcome, *(columns[name] for name in sorted(columns))]

    for ours, theirs in zip(found.compute(held), expected.compute(held), strict=True):
        assert ours.tolist() == theirs.tolist()
        assert is_zoned(ours.dtype) == is_zoned(theirs.dtype)


@pytest.mark.parametrize("capacity", [50, 20])
def test_a_checkpoint_of_more_than_numbers(tmp_path, capacity):
    days, codes = pd.to_timedelta(d.time, unit="D"), [0, *d.strata[1:].tolist()]
    labels = {
        "text": lambda k: "é" * (1 + 40 * k),
        "bytes": lambda k: b"x" * (1 + k),
        "tuples": lambda k: ("site", np.int64(k), pd.Timestamp(k)),
        "decimals": lambda k: Decimal(10**18 + k),
        "uuids": lambda k: uuid.UUID(int=k),
        "periods": lambda k: pd.Period("2020-01") + k,
        "intervals": lambda k: pd.Interval(k, k + 1),
        "enums": list(Arm).__getitem__,
        "classes": Site,
    }
    cases = {name: {"strata": list(map(label, codes))} for name, label in labels.items()}
    grid = HORIZONS.astype("m8[D]")
    cases |= {
        "strings": {"strata": np.array(cases["text"]["strata"], np.dtypes.StringDType())},
        "durations": {"time": days},
        "dates": {"time": pd.Timestamp("2020") + days},
        "zoned": {"time": pd.Timestamp("2020", tz="Asia/Tokyo") + days},
        "curves": {"risk": js.PredictedCurves.from_incidence(d.probability, grid), "time": days},
        "cox": {"risk": js.breslow(d.risk, days, d.event).curves(d.other), "time": days},
    }

    def batch(name, part):
        columns = {"risk": d.risk, "time": d.time, "event": d.event} | cases[name]
        return {key: x[part] for key, x in columns.items()}

    empty = js.Accumulator(capacity, rolling=capacity < 50)
    saved = {name: empty.add(**batch(name, slice(40))) for name in cases}
    template = {name: empty.allocate(**batch(name, slice(1))) for name in cases}
    for name, found in restored(tmp_path / "step", template, saved).items():
        assert_same_rows(pickle.loads(pickle.dumps(found)), saved[name])
        found, whole = found.add(**batch(name, slice(40, 50))), batch(name, slice(-capacity, None))
        assert_same_rows(found, empty.add(**whole))
        if name not in ("curves", "cox"):
            assert found.compute(js.harrell_c) == js.harrell_c(**whole)
        else:
            expected = js.brier_score(*whole.values(), grid[0])
            assert_close(found.compute(js.brier_score, grid[0]), expected)


@pytest.mark.parametrize(
    ("key", "names"),
    [("columns_v1", "numbers table cox"), ("packed_v1", "text objects dates durations")],
)
def test_stored_checkpoints_open(tmp_path, key, names):
    shutil.unpack_archive(Path(__file__).parents[1] / f"reference/orbax_{key}.zip", tmp_path)
    given = checkpoints.batches()
    template = {name: js.Accumulator(6).allocate(**given[name]) for name in names.split()}
    for name, found in restored(tmp_path / "step", template).items():
        expected = js.Accumulator(6).add(**given[name])
        if name == "cox":  # Its baseline is fitted again here, and rounding varies with JAX.
            assert_close(*(x.compute(js.brier_score, [1, 2, 3]) for x in (found, expected)))
        else:
            assert_same_rows(found, expected)


def test_text_passes_through_jit_but_is_not_traced():
    rows = js.Accumulator(50).add(*d.rows, strata=d.strata.astype(str))
    assert jax.jit(lambda x: x)(rows).compute(js.harrell_c) == rows.compute(js.harrell_c)
    with pytest.raises(ValueError, match=r"`strata` holds text.*outside `jit`"):
        jax.jit(lambda x: x.compute(js.harrell_c))(rows)


def test_a_checkpoint_holds_only_labels_that_are_values():
    with pytest.raises(ValueError, match="`strata` has labels that a checkpoint cannot hold"):
        jax.tree.leaves(js.Accumulator(1).add([1], [1], [1], strata=[object()]))
    header = b'["object", [1], false]'.ljust(128)
    with pytest.raises(ValueError, match=r"`builtins\.len` is not a type"):
        packing.unpack("strata", np.frombuffer(header + pickle.dumps([len]), np.uint8))


def test_curves_must_share_the_index_of_their_batch():
    curves = CURVES.replace(index=pd.RangeIndex(1, 51))
    with pytest.raises(ValueError, match="`risk` and `time` have different indexes"):
        js.Accumulator(50).add(curves, pd.Series(d.time), d.event)


@pytest.mark.parametrize("adders", ["eeee", "jjjj", "jeej"])
@pytest.mark.parametrize("capacity", [7, 20])
def test_a_rolling_one_keeps_the_newest_rows(capacity, adders):
    rows, seen = js.Accumulator(capacity, rolling=True), 0
    for adder, *batch in zip(adders, *batches(*d.rows), strict=True):
        rows, seen = (jax.jit(add) if adder == "j" else add)(rows, batch), seen + batch[3].sum()
        assert_close(rows.compute(lambda *x: x), [x[:seen][-capacity:] for x in d.rows])


def test_a_memory_bank_gives_a_batch_of_one_a_gradient():
    def step(bank, row):
        def loss(risk):
            filled = bank.add(risk, *row[1:])
            return filled.compute(js.concordance_loss), filled

        gradient, bank = jax.grad(loss, has_aux=True)(row[0])
        return bank, gradient

    rows = [x[:, None] * 1.0 for x in d.rows]
    start = js.Accumulator(8, rolling=True).allocate(*(x[0] for x in rows))
    found = jax.lax.scan(step, start, rows)[1][:, 0]
    windows = ([x[max(0, k - 7) : k + 1] for x in d.rows] for k in range(50))
    pulls = (oracle.mean_and_gradient(oracle.pair_weights(*x[1:]), x[0], 1.0)[1] for x in windows)
    assert_close(found, [-x[-1] for x in pulls])
    assert np.count_nonzero(found) > 30


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize("kind", ["matrix", "baseline"])
def test_batches_of_curves(kind, jitted):
    curves = CURVES if kind == "matrix" else js.breslow(*d.rows).curves(d.other)
    rows, step = js.Accumulator(50), jax.jit(js.Accumulator.add) if jitted else js.Accumulator.add
    for part in slice(25), slice(25, 50):
        rows = step(rows, curves[part], d.time[part], d.event[part])
    expected = js.brier_score(curves, d.time, d.event, HORIZONS)
    assert_close(rows.compute(js.brier_score, HORIZONS), expected)


def test_curves_on_another_grid_are_refused():
    rows = js.Accumulator(200).add(CURVES, d.time, d.event)
    other = js.PredictedCurves.from_incidence(d.probability, HORIZONS + 1)
    with pytest.raises(ValueError, match="share the earlier ones' grid"):
        rows.add(other, d.time, d.event)
    with pytest.raises(ValueError, match="another grid"):
        jax.jit(js.Accumulator.add)(rows, other, d.time, d.event).compute(js.antolini_c)
