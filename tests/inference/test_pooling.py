"""Pooling, against its formulas. `benchmarks/studies/clinical_coverage.py` is the full study."""

import pickle
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxsurv as js
from jaxsurv._engine import student
from tests.data import HORIZONS, assert_close, cohort

VALUES, ERRORS = np.array([0.81, 0.97, 0.9, 0.95, 0.99, 0.86, 0.93, 0.96]), np.arange(3, 11) / 400
SIGNS = np.array([-1, 1])


def plain(values, errors):
    return [js.Estimate(x, s, x - 2 * s, x + 2 * s) for x, s in zip(values, errors, strict=True)]


def random_effects(y, se):
    """The mean, its standard error and interval, tau, I squared and the prediction interval."""
    k, w = len(y), se**-2.0
    q = w @ (y - np.average(y, weights=w)) ** 2
    between = max(q - k + 1, 0) / (w.sum() - w @ w / w.sum())
    w = 1 / (se**2 + between)
    mean = np.average(y, weights=w)
    error = (max(w @ (y - mean) ** 2 / (k - 1), 1) / w.sum()) ** 0.5
    ends = mean + SIGNS * stats.t.ppf(0.975, k - 1) * error
    new = mean + SIGNS * stats.t.ppf(0.975, k - 2) * (between + error**2) ** 0.5
    return mean, error, ends, between**0.5, max(1 - (k - 1) / q, 0), new


@pytest.mark.parametrize("complete_df", [None, 150])
def test_rubins_rules(complete_df):
    between = VALUES.var(ddof=1)
    total = (ERRORS**2).mean() + 9 / 8 * between
    share = 9 / 8 * between / total
    df = 7 / share**2
    if complete_df:
        df = 1 / (1 / df + 153 / (151 * 150 * (1 - share)))
    ends = VALUES.mean() + SIGNS * stats.t.ppf(0.95, df) * total**0.5
    found = js.pool(plain(VALUES, ERRORS), method="rubin", level=0.9, df=complete_df)
    assert_close(found, [VALUES.mean(), total**0.5, ends, df, between**0.5, share], 1e-5)


@pytest.mark.parametrize("errors", [ERRORS, 20 * ERRORS])
def test_random_effects(errors):
    mean, error, ends, *rest = random_effects(VALUES, errors)
    found = js.pool(plain(VALUES, errors), method="random_effects")
    assert_close(found, [mean, error, ends, 7, *rest], 1e-5)


def test_a_share_is_pooled_on_the_logit_scale():
    mean, _, ends, *_, new = random_effects(special.logit(VALUES), ERRORS / VALUES / (1 - VALUES))
    found = js.pool(plain(VALUES, ERRORS), method="random_effects", value_range=(0, 1))
    numbers = found.value, found.low, found.high, found.prediction_low, found.prediction_high
    assert_close(numbers, special.expit([mean, *ends, *new]), 1e-5)


@pytest.mark.parametrize("method", ["rubin", "random_effects"])
@pytest.mark.parametrize(
    ("metric", "limits"),
    [
        (js.brier_score, (0, 1)),
        (js.calibration_ratio, (0, np.inf)),
        (js.scaled_brier_score, (-np.inf, 1)),
    ],
)
def test_the_scale_is_that_of_the_estimates(method, metric, limits):
    centres = [cohort(60, seed) for seed in range(3)]
    parts = [js.estimate(metric, d.probability, d.time, d.event, HORIZONS) for d in centres]
    assert_close(js.pool(parts, method=method), js.pool(parts, method=method, value_range=limits))


def test_a_perfect_centre_does_not_take_all_the_weight():
    centres = [cohort(60, seed).rows for seed in range(3)]
    parts = [js.estimate(js.uno_c, *rows) for rows in centres]
    perfect = js.estimate(js.uno_c, -centres[0][1] + centres[0][2] / 2, *centres[0][1:])
    found = js.pool([*parts, perfect], method="random_effects")
    assert perfect.se == 0 and min(x.value for x in parts) < found.value < 0.9
    assert 0 < found.prediction_low < found.low < found.high < found.prediction_high < 1
    assert_close(js.pool([perfect] * 2, method="rubin")[:4], perfect)


def test_differences_get_a_p_value():
    parts = [js.Comparison(*x, 0.5) for x in plain(VALUES - 0.9, ERRORS)]
    found = js.pool(parts, method="random_effects")
    assert_close(found.p_value, 2 * stats.t.sf(abs(found.value) / found.se, 7), 1e-4)


@pytest.mark.parametrize("centres", [2, 3, 10])
def test_few_centres_are_covered_under_jit_and_vmap(centres):
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.5, 1.5, (4000, centres))
    found = jax.jit(jax.vmap(lambda *x: js.pool(plain(*x), method="random_effects")))(
        rng.normal(0, np.hypot(1, errors)), errors
    )
    assert ((found.low < 0) & (found.high > 0)).mean() > 0.94
    assert np.isnan(found.prediction_low).all() == (centres == 2)


def test_an_undefined_estimate_spoils_only_its_own_entry():
    values = np.stack([VALUES, np.where(VALUES > 0.98, np.nan, VALUES)], 1)
    found = js.pool(plain(values, np.stack([ERRORS] * 2, 1)), method="random_effects")
    alone = js.pool(plain(VALUES, ERRORS), method="random_effects")
    assert_close(found[:4], [[x, np.nan] for x in alone[:4]])


@pytest.mark.parametrize(
    ("estimates", "options", "pattern"),
    [
        (plain(VALUES, ERRORS)[:1], {}, "two or more"),
        (plain(VALUES, ERRORS)[0], {}, "two or more"),
        (list(VALUES), {}, "needs a `value`"),
        (plain([1, VALUES], [1, ERRORS]), {}, "one shape"),
        (plain(VALUES, -ERRORS), {}, "not be negative"),
        (plain(VALUES, ERRORS), {"method": "fixed"}, "`method` must be one of"),
        (plain(VALUES, ERRORS), {"value_range": (0, 0.9)}, "within `value_range`"),
        (plain(VALUES, ERRORS), {"df": 0}, "`df` must be positive"),
        (plain(VALUES, ERRORS), {"df": 9, "method": "random_effects"}, '"rubin" only'),
    ],
)
def test_bad_input_is_named(estimates, options, pattern):
    with pytest.raises(ValueError, match=pattern):
        js.pool(estimates, **{"method": "rubin", **options})


@pytest.mark.parametrize("df", [0.3, 1, 1.78, 2.5, 7.7, 29.9, 30.1, 1e4])
def test_t_at_any_degrees_of_freedom(df):
    for alpha in np.array([0.5, 0.05, 0.001]):
        t = stats.t.isf(alpha / 2, df)
        np.testing.assert_allclose(student.fractional_tails(t, np.float64(df)), alpha, 1e-9)
        np.testing.assert_allclose(student.fractional_quantile(alpha, np.float64(df)), t, 1e-9)


def test_fractional_degrees_of_freedom_under_jit_too():
    def pooled(values):
        return js.pool(plain(values, [0.015] * 2), method="rubin")

    for found in (function(np.array([0.7, 0.73])) for function in (pooled, jax.jit(pooled))):
        assert found.scale == "plain"
        assert_close(
            [found.df, (found.high - found.value) / found.se],
            [16 / 9, stats.t.isf(0.025, 16 / 9)],
            1e-5,
        )


def test_the_scale_does_not_come_from_the_shape_of_an_interval():
    time = np.arange(1, 11)
    auc = js.estimate(js.cumulative_dynamic_auc, [9, 8, 7, 5, 6, 4, 3, 2, 1, 0], time, time > 0, 4)
    rough = auc._replace(low=0.5, high=1.0)
    found = [js.pool([x] * 5, method="rubin") for x in (auc, rough)]
    assert found[0] == found[1] and found[0].scale == "logit" and found[0].high < 1
    assert js.pool([js.Estimate(*auc)] * 5, method="rubin").scale == "plain"
    assert js.pool([js.Estimate(*auc), auc], method="rubin").scale == "logit"


def test_rows_and_resampled_differences_carry_their_range():
    centres = [cohort(60, seed) for seed in range(3)]
    rows = [js.evaluate(*d.rows).rows[0] for d in centres]
    parts = [js.estimate(js.harrell_c, *d.rows) for d in centres]
    assert_close(*(js.pool(x, method="random_effects") for x in (rows, parts)), 1e-5)
    key = {"key": jax.random.key(0), "replicates": 20}
    gaps = [
        js.bootstrap_compare(js.harrell_c, k * d.risk, *d.rows, **key)
        for k, d in zip((1e-9, -1), centres, strict=False)
    ]
    found = js.pool(gaps, method="random_effects")
    assert (found.scale, found.low, found.high) == ("plain", -1, 1) and found.p_value > 0.05
    with pytest.raises(ValueError, match="of one metric"):
        js.pool([parts[0], gaps[0]], method="rubin")


def test_restricted_means_stay_under_their_own_tau():
    curves = [js.kaplan_meier(*cohort(30, seed).rows[1:]) for seed in range(2)]
    found = js.pool([x.restricted_mean([2, 9]) for x in curves], method="random_effects")
    alone = js.pool([x.restricted_mean(2) for x in curves], method="random_effects")
    assert_close([x[0] for x in found[:4]], alone[:4], 1e-5)
    assert 1.9 < alone.high < 2


def test_a_pickled_result_holds_its_range_and_no_private_name():
    found = js.pool(plain(VALUES, ERRORS), method="rubin", value_range=(0, 1))
    assert b"jaxsurv._" not in pickle.dumps(found)
    assert pickle.loads(pickle.dumps(found)).scale == "logit"
    format_1 = (Path(__file__).parents[1] / "reference" / "result_format_1.pickle").read_bytes()
    assert pickle.loads(format_1) == (0.7, 0.1, 0.5, 0.9)
    assert pickle.loads(format_1).value_range == (0, 1)
