"""Exact metrics over an evaluation loop."""

import copy
import functools
import pickle

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsurv as js
from tests.data import HORIZONS, assert_close, cohort

d = cohort(50)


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
    columns = {"risk": np.array([3.0, 1, 2]), "time": np.arange(3), "event": np.array([1, 1, 0])}
    rows = js.Accumulator.__new__(js.Accumulator)
    rows.__setstate__({"format": 1, "capacity": 5, "count": np.int32(3), "columns": columns})
    assert_close(rows.compute(js.harrell_c), 2 / 3)
    paths = [
        jax.tree_util.keystr(x, simple=True, separator=".")
        for x, _ in jax.tree.leaves_with_path(rows)
    ]
    assert paths == ["count", "columns_v1.event", "columns_v1.risk", "columns_v1.time"]


def test_an_orbax_checkpoint(tmp_path):
    orbax = pytest.importorskip("orbax.checkpoint", exc_type=ImportError)
    rows = d.risk, d.time + 1.7e9, d.event
    with orbax.StandardCheckpointer() as store:
        store.save(tmp_path / "step", {"seen": js.Accumulator(60).add(*rows)})
        store.wait_until_finished()
        found = store.restore(tmp_path / "step", {"seen": js.Accumulator(60).allocate(*rows)})
    assert found["seen"].compute(js.harrell_c) == js.harrell_c(*d.rows)
