"""Live comparisons with other Python libraries."""

import lifelines
import numpy as np
import pytest
import sklearn.metrics
from lifelines.utils import concordance_index
from sksurv import metrics
from sksurv.util import Surv

import jaxsurv as js
from tests.data import HORIZONS, assert_close, cohort


@pytest.mark.parametrize("tied", [False, True])
def test_harrell(tied):
    d = cohort(1000, tied=tied)
    c, *counts, _ = metrics.concordance_index_censored(d.event == 1, d.time, d.risk)
    found = js.pair_counts(*d.rows)
    assert [found.concordant, found.discordant, found.tied_risk] == counts
    assert_close([js.harrell_c(*d.rows)] * 2, [c, concordance_index(d.time, -d.risk, d.event)])


def test_scikit_survival_agrees_by_default_when_no_time_is_tied():
    d = cohort(1000, tied=False)
    y, outcome = Surv.from_arrays(d.event, d.time), (d.time, d.event, HORIZONS)
    assert_close(js.uno_c(*d.rows, tau=15), metrics.concordance_index_ipcw(y, y, d.risk, 15)[0])
    found = js.cumulative_dynamic_auc(d.risk, *outcome), js.mean_auc(d.risk, *outcome)
    assert_close(found, metrics.cumulative_dynamic_auc(y, y, d.risk, HORIZONS))
    args = y, y, 1 - d.probability, HORIZONS
    assert_close(js.brier_score(d.probability, *outcome), metrics.brier_score(*args)[1])
    found = js.integrated_brier_score(d.probability, *outcome)
    assert_close(found, metrics.integrated_brier_score(*args))


def test_binary_outcome_is_the_ordinary_auc():
    d = cohort(1000)
    expected = sklearn.metrics.roc_auc_score(d.event, d.risk)
    rows = d.risk, 2 - d.event, d.event
    assert_close([js.harrell_c(*rows), js.cumulative_dynamic_auc(*rows, 1)], [expected] * 2)


def test_kaplan_meier_with_entry():
    d = cohort(1000, tied=False)
    entry = np.maximum(d.entry, 0)
    expected = lifelines.KaplanMeierFitter().fit(d.time, d.event, entry=entry).predict(HORIZONS)
    assert_close(js.kaplan_meier(d.time, d.event, entry=entry).at(HORIZONS), expected.to_numpy())


def test_a_large_cohort_with_binary_outcomes():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=300_001).round(4)
    event = rng.random(len(risk)) < 1 / (1 + np.exp(-risk))
    expected = sklearn.metrics.roc_auc_score(event, risk)
    assert_close(js.harrell_c(risk, 2 - event, event), expected)
