"""Curves, censoring weights and their diagnostics."""

import jax
import numpy as np
import pytest
from hypothesis import given

import jaxsurv as js
from tests import oracle
from tests.data import HORIZONS, assert_close, cohort, tiny

TIMES = np.arange(-1, 5.5, 0.5)


def known(values, d, at):
    """NaN past follow-up, unless the curve has reached zero."""
    return np.where(
        (at <= d.time[d.weights > 0].max(initial=-9)) | (values < 1e-12), values, np.nan
    )


@pytest.mark.usefixtures("both_ways")
@given(tiny())
def test_curves_with_heavy_ties(d):
    for curve, options in [
        (js.kaplan_meier(d.time, d.event, weights=d.weights), {}),
        (js.kaplan_meier(d.time, d.event, weights=d.weights, entry=d.entry), {"entry": d.entry}),
        (js.censoring_curve(d.time, d.event, weights=d.weights), {"censoring": True}),
    ]:
        for read, before in (curve.at, False), (curve.before, True):
            expected = oracle.curve(d.time, d.event, TIMES, d.weights, before=before, **options)
            if d.weights.any():
                assert_close(read(TIMES), known(expected, d, TIMES))


@pytest.mark.usefixtures("both_ways")
@given(tiny())
def test_weights_with_heavy_ties(d):
    live = d.weights > 0
    found = js.ipcw(d.time, d.event, weights=d.weights, strata=d.strata)
    assert np.isfinite(found).all()
    assert_close(np.asarray(found)[live], oracle.ipcw(d.time, d.event, d.weights, d.strata)[live])
    found = js.horizon_ipcw(d.time, d.event, TIMES, weights=d.weights)
    expected = oracle.horizon_ipcw(d.time, d.event, TIMES, d.weights)
    last = d.time[live].max(initial=-1)
    expected[:, (last < TIMES) & (live & (d.time == last) & (d.event == 0)).any()] = np.nan
    assert_close(np.asarray(found)[live], expected[live])


def test_a_long_curve_falls_and_reaches_zero_exactly():
    d = cohort(20_000, tied=False)
    weights = np.random.default_rng(0).uniform(0.1, 3, 20_000)
    curve = js.kaplan_meier(d.time, np.ones(20_000), weights=weights)
    values = np.asarray(curve.at(np.sort(d.time)))
    assert (np.diff(values) <= 0).all() and values[-1] == 0 and values[-2] > 0
    assert_close(curve.at(HORIZONS), weights @ (d.time[:, None] > HORIZONS) / weights.sum())


def test_weights_from_another_cohorts_curve():
    train, d = cohort(60, 1), cohort(40, 2)
    time, curve = d.time.clip(0, 12), js.censoring_curve(train.time, train.event)
    early = d.event / oracle.curve(train.time, train.event, time, censoring=True, before=True)
    late = 1 / oracle.curve(train.time, train.event, HORIZONS, censoring=True)
    assert_close(js.ipcw(time, d.event, curve=curve), early)
    expected = np.where(time[:, None] > HORIZONS, late, early[:, None])
    assert_close(js.horizon_ipcw(time, d.event, HORIZONS, curve=curve), expected)


@pytest.mark.parametrize("modelled", [False, True])
def test_weights_within_strata_are_each_stratums_own(modelled):
    d = cohort(60)
    options = {"censoring_log_hazard": d.other if modelled else None}
    found = js.horizon_ipcw(d.time, d.event, HORIZONS, strata=d.strata, **options)
    parts = [
        js.horizon_ipcw(d.time, d.event, HORIZONS, where=d.strata == k, **options) for k in range(3)
    ]
    assert_close(found, sum(parts), 1e-5)


def test_modelled_censoring():
    d = cohort(60)
    score, options = d.other / 2, {"censoring": True}
    early = oracle.cumulative_hazard(score, d.time, d.event, d.time, before=True, **options)
    late = oracle.cumulative_hazard(score, d.time, d.event, HORIZONS, **options)
    beyond = d.time[:, None] > HORIZONS
    inverse = np.exp(np.where(beyond, late, early[:, None]) * np.exp(score)[:, None])
    found = js.horizon_ipcw(d.time, d.event, HORIZONS, censoring_log_hazard=score)
    assert_close(found, inverse * (beyond | (d.event == 1)[:, None]), 1e-5)


@pytest.mark.parametrize("shift", [0, 1000])
def test_breslow(shift):
    d = cohort(60)
    baseline = js.breslow(d.risk + shift, d.time, d.event, weights=d.weights)
    hazard = oracle.cumulative_hazard(*d.rows, HORIZONS, d.weights)
    expected = 1 - np.exp(-np.outer(np.exp(d.other), hazard))
    assert_close(baseline.event_probability(d.other + shift, HORIZONS), expected)
    assert np.isnan(baseline.event_probability([0.0], 99)).all()


def test_diagnostics():
    found = js.weight_diagnostics([1, 1, 0, 1, 2, 5], risk=[1, 2, 3, 4, 5, 6], bands=2)
    assert_close(found[:4], [5, 0.5, 100 / 32, 5])
    assert_close(found.by_band[:4], [[1, 5], [1 / 2, 5 / 8], [2, 64 / 30], [2, 3]])


class TestWeightsThatCannotBeHad:
    """The training curve ends at time 4, and the test rows go on to 8."""

    rows = np.array([4.0, 1, 3, 2]), np.array([1.0, 3, 6, 8]), np.array([1, 1, 1, 0])

    @pytest.fixture(params=[0, 1], ids=["reached zero", "unknown"])
    def curve(self, request):
        return js.censoring_curve([1, 2, 4], [1, 0, request.param])

    def test_concordance_names_a_tau(self, curve):
        ipcw = js.ipcw(*self.rows[1:], curve=curve)
        with pytest.raises(ValueError, match=r"`tau` up to 6\.0"):
            js.uno_c(*self.rows, ipcw=ipcw)
        traced = jax.jit(jax.vmap(lambda tau: js.uno_c(*self.rows, ipcw=ipcw, tau=tau)))
        assert_close(traced(np.array([6.0, 7])), [js.uno_c(*self.rows, ipcw=ipcw, tau=6), np.nan])

    @pytest.mark.parametrize("metric", [js.cumulative_dynamic_auc, js.brier_score])
    def test_horizons_are_lost_one_by_one(self, curve, metric):
        risk, time, event = self.rows
        rows = np.outer(risk, [0.1, 0.2]), time, event, [3, 7]
        ipcw = js.horizon_ipcw(time, event, [3, 7], curve=curve)
        with pytest.raises(ValueError, match=r"would work: \[3\]"):
            metric(*rows, ipcw=ipcw)
        found = jax.jit(lambda ipcw: metric(*rows, ipcw=ipcw))(ipcw)
        assert_close(found, [metric(risk / 10, time, event, 3, ipcw=ipcw[:, :1]), np.nan])
