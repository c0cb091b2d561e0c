"""Concordance against the all-pairs oracle, on each side of every switch of method."""

import numpy as np
import pytest
from hypothesis import given

import jaxsurv as js
from tests import oracle
from tests.data import HORIZONS, assert_close, cohort, pick, tiny

SIZES = [50, 1100]


@pytest.mark.usefixtures("both_ways")
@given(tiny())
def test_harrell_with_heavy_ties(d):
    for names in "", "weights strata entry":
        options = {**pick(d, names), "tau": 3}
        assert_close(js.harrell_c(*d.rows, **options), oracle.harrell_c(*d.rows, **options))


@pytest.mark.usefixtures("both_ways")
@given(tiny())
def test_uno_with_heavy_ties(d):
    assert_close(js.uno_c(*d.rows), oracle.uno_c(*d.rows))
    rows, options = (d.risk, d.time, d.causes), {**pick(d, "weights strata"), "cause": 2, "tau": 3}
    assert_close(js.uno_c(*rows, **options), oracle.uno_c(*rows, **options))


@given(tiny())
def test_counts_with_heavy_ties(d):
    for options in {}, {**pick(d, "weights strata entry"), "tau": 3}:
        found = js.pair_counts(*d.rows, **options)
        counts = found.concordant, found.discordant, found.tied_risk, found.tied_time
        assert list(counts) == oracle.pair_counts(*d.rows, **options)


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(("n", "temperature"), [(50, 0.3), (1100, None), (1100, 0.3)])
def test_uno_with_competing_risks(n, temperature):
    d = cohort(n)
    options = {**pick(d, "weights strata"), "cause": 1, "tau": 15, "temperature": temperature}
    rows = d.risk, d.time, d.causes
    assert_close(js.uno_c(*rows, **options), oracle.uno_c(*rows, **options))


def test_fixed_weights_are_the_fitted_ones():
    d = cohort(50)
    fixed = js.ipcw(d.time, d.event, strata=d.strata)
    assert_close(js.uno_c(*d.rows, ipcw=fixed, strata=d.strata), js.uno_c(*d.rows, strata=d.strata))


@pytest.mark.parametrize(("n", "temperature"), [(50, None), (50, 0.1), (1100, None), (1100, 0.1)])
def test_antolini(n, temperature):
    d = cohort(n)
    curves = np.round(d.probability + np.random.default_rng(0).normal(0, 0.2, (n, 3)), 1)
    rows = curves, d.time, d.event, HORIZONS
    ipcw = oracle.ipcw(d.time, d.event)
    options = {"weights": d.weights, "tau": 17, "temperature": temperature, "ipcw": ipcw}
    assert_close(js.antolini_c(*rows, **options), oracle.antolini_c(*rows, **options))


def test_antolini_of_curves_that_never_cross_is_harrell():
    d = cohort(50)
    assert_close(js.antolini_c(d.probability, d.time, d.event, HORIZONS), js.harrell_c(*d.rows))


@pytest.mark.parametrize("n", SIZES)
def test_incident_dynamic_auc(n):
    d, edges = cohort(n), np.array([0, 3, 3.5, 9, 20])
    found = js.incident_dynamic_auc(*d.rows, edges, weights=d.weights)
    assert_close(found, oracle.incident_dynamic_auc(*d.rows, edges, d.weights))


@pytest.mark.parametrize("n", SIZES)
def test_gonen_heller(n):
    risk = cohort(n).risk
    assert_close(js.gonen_heller_c(risk), oracle.gonen_heller_c(risk))


@pytest.mark.parametrize("n", [50, 300])
def test_saturation(n):
    d = cohort(n)
    options = {**pick(d, "weights strata"), "tau": 15, "ipcw": oracle.ipcw(d.time, d.event)}
    pairs, gap = oracle.pair_weights(d.time, d.event, **options), d.risk - d.risk[:, None]
    expected = (pairs * (gap > 0.6)).sum() / (pairs * ((gap > 0) + (gap == 0) / 2)).sum()
    assert_close(js.saturation(*d.rows, temperature=0.1, **options), expected)


@pytest.mark.parametrize("n", SIZES)
def test_smooth_tends_to_exact(n):
    d = cohort(n)
    assert_close(js.harrell_c(*d.rows, tau=15, temperature=1e-6), js.harrell_c(*d.rows, tau=15))


def test_monotone_transforms_change_nothing():
    d = cohort(50, tied=False)
    for metric, *rest in [js.harrell_c], [js.uno_c], [js.cumulative_dynamic_auc, 9]:
        expected = metric(*d.rows, *rest)
        assert metric(np.exp(30 * d.risk), d.time, d.event, *rest) == expected
        assert_close(metric(-d.risk, d.time, d.event, *rest), 1 - expected)


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("temperature", [None, 0.05])
@pytest.mark.parametrize("n", SIZES)
def test_float64_accuracy(x64, n, temperature):
    d = cohort(n, tied=False)
    options = {"weights": d.weights / 3, "tau": 15, "temperature": temperature}
    assert_close(js.uno_c(*d.rows, **options), oracle.uno_c(*d.rows, **options), 1e-13)
