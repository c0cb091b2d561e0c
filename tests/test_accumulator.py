"""Exact metrics over an evaluation loop."""

import functools

import jax
import numpy as np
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
