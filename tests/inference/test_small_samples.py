"""Intervals and tests in small samples. `benchmarks/studies/small_samples.py` has more."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxsurv as js
from benchmarks.studies.small_samples import CORNERS, METRICS
from jaxsurv._engine import student
from tests.data import assert_close, cohort

d = cohort(60)
KEY = {"key": jax.random.key(0), "replicates": 200}
INFERENCE = pytest.mark.parametrize(
    "infer", [js.estimate, functools.partial(js.bootstrap, **KEY)], ids=["estimate", "bootstrap"]
)


@pytest.mark.parametrize(
    ("df", "tolerance"), [(1, 1e-9), (2, 1e-9), (3, 6e-3), (6, 1e-4), (1e6, 1e-9)]
)
def test_students_t(df, tolerance):
    for alpha in np.array([0.5, 0.05, 0.001]):
        t = stats.t.isf(alpha / 2, df)
        np.testing.assert_allclose(student.tails(t, np.float64(df)), alpha, tolerance)
        np.testing.assert_allclose(student.quantile(alpha, np.float64(df)), t, tolerance)


@pytest.mark.parametrize("title", ["60 rows, AUC 0.95", "About 3 events", "5 clusters of 40"])
def test_coverage_and_level(title):
    corner, rng, metric = CORNERS[title], np.random.default_rng(0), METRICS["AUC"]
    whole, _, time, event, _ = (x.ravel() for x in corner.simulate(rng, 3000))
    truth = metric(whole, time, event)

    def study(a, b, *outcomes):
        options = {"cluster": corner.cluster}
        found = js.estimate(metric, a, *outcomes, **options)
        return found.low, found.high, js.compare(metric, a, b, *outcomes, **options).p_value

    low, high, p = map(np.asarray, jax.jit(jax.vmap(study))(*corner.simulate(rng, 1000)[:4]))
    given = ~np.isnan(low)
    assert given.mean() > 0.9 and ((low >= 0) & (low < high) & (high <= 1))[given].all()
    assert ((low <= truth) & (truth <= high))[given].mean() > 0.91
    assert (p[~np.isnan(p)] < 0.05).mean() < 0.08


@INFERENCE
def test_limits_stay_in_range_and_apart(infer):
    time, event = np.arange(1, 11), [1, 1, 1, 0, 1, 1, 0, 1, 0, 0]
    for risk in [10, 9, 7, 8, 6, 5, 4, 2, 3, 1], -time, 0 * time:
        found = infer(js.harrell_c, risk, time, event)
        assert 0 <= found.low < found.high - 0.2 and found.low < found.value <= found.high <= 1


def test_no_event_gives_a_ratio_an_upper_limit():
    found = js.estimate(js.calibration_ratio, np.full(60, 0.05), d.time, d.event, 0.5)
    # An exact binomial limit is 6% of 60 rows, and so 1.2 times the prediction.
    assert found.value == found.low == 0 and 1.2 < found.high < 1.8


def test_an_empty_or_full_bin_has_an_interval():
    time = np.arange(200.0)
    bins = js.evaluate(-time, time, np.ones(200), 99.5, probabilities=1 - time / 200).observed
    found = bins["model"][99.5]
    assert found.value[0] == found.low[0] == 0 and found.high[0] > 1 - 0.025 ** (1 / 20)
    assert found.value[9] > 0.9999 and found.low[9] < 0.025 ** (1 / 20)


def test_lucky_models_are_not_certain_to_differ():
    time = np.arange(4.0)
    found = js.compare(js.harrell_c, 0 * time, -time, time, [1, 1, 0, 0])
    assert (found.value, found.se) == (0.5, 0) and found.low < 0 and found.p_value > 0.2


def test_one_event_says_nothing_about_a_difference():
    found = js.compare(js.harrell_c, d.risk, d.other, d.time, np.arange(60) == d.time.argmin())
    assert np.isfinite(found.value) and np.isnan(found[2:]).all()


@INFERENCE
def test_one_cluster_has_no_interval(infer):
    found = infer(js.harrell_c, *d.rows, cluster=np.zeros(60))
    assert np.isnan([found.se, found.low, found.high]).all()


def test_a_band_stays_in_range():
    found = js.bootstrap(js.cumulative_dynamic_auc, -d.time, d.time, d.event, [4, 9], **KEY)
    assert_close(found.band(), [found.low, [1, 1]])


def test_a_users_metric_names_its_range():
    def somers_d(*rows, weights):
        return 2 * js.harrell_c(*rows, weights=weights) - 1

    ours = js.estimate(js.harrell_c, *d.rows)
    found = js.estimate(somers_d, *d.rows, value_range=(-1, 1))
    assert_close(found[2:], [2 * ours.low - 1, 2 * ours.high - 1])
    with pytest.raises(ValueError, match="a lower and a higher"):
        js.estimate(somers_d, *d.rows, value_range=(1, 0))


@INFERENCE
def test_a_metric_that_ignores_its_weights_is_refused(infer):
    def forgetful(*rows, weights):
        return js.harrell_c(*rows)

    for call in functools.partial(infer, forgetful), jax.jit(functools.partial(infer, forgetful)):
        with pytest.raises(ValueError, match="does not use its `weights`"):
            call(*d.rows)


@pytest.mark.parametrize("container", [jnp.asarray, pd.Series])
def test_a_fit_that_ignores_its_weights_is_refused(container):
    with pytest.raises(ValueError, match="`fit` does not use"):
        js.optimism(lambda _: container(d.risk), js.harrell_c, d.time, d.event, **KEY)


def test_a_median_is_sent_to_the_bootstrap():
    def median(risk, time, event, weights):
        order = jnp.argsort(risk)
        return jnp.asarray(risk)[order][(weights[order].cumsum() >= weights.sum() / 2).argmax()]

    with pytest.raises(ValueError, match="Use `bootstrap`"):
        js.compare(median, d.other, *d.rows)
    found = js.bootstrap(median, *d.rows, **KEY)
    assert found.low < np.median(d.risk) < found.high


@INFERENCE
def test_a_users_metric_that_rests_on_few_events_has_a_wide_interval(infer):
    def early_auc(*rows, weights):
        return js.cumulative_dynamic_auc(*rows, horizon, weights=weights)

    many = cohort(200, tied=False)
    horizon = np.sort(many.time[many.event > 0])[2]
    own = infer(early_auc, *many.rows, value_range=(0, 1))
    ours = infer(js.cumulative_dynamic_auc, *many.rows, horizon)
    assert_close([own.low, own.high], [ours.low, ours.high], 0.05)


@pytest.mark.parametrize("seed", range(8))
def test_a_risk_that_is_1_but_for_rounding_has_a_wide_interval(seed):
    rng = np.random.default_rng(seed)
    time = np.append(np.arange(20.0), 100 + np.arange(180))
    event = (rng.random(200) < 0.7) | (time == 19)
    found = js.estimate(js.calibration_curve, 1 - time / 300, time, event, 50).observed
    assert found.value[9] > 0.9999 and found.low[9] < 0.85
