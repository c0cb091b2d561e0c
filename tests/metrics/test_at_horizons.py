"""AUC, ROC, Brier score and calibration against the oracle."""

import numpy as np
import pytest
from hypothesis import given

import jaxsurv as js
from tests import oracle
from tests.data import HORIZONS, assert_close, cohort, tiny

POINTS = np.array([3.0, 0.0, 1.5, 3.0, 4.0])


@pytest.mark.usefixtures("both_ways")
@given(tiny())
def test_auc_with_heavy_ties(d):
    for event, cause in (d.event, None), (d.causes, 1):
        rows, options = (d.risk, d.time, event, POINTS), {"weights": d.weights, "cause": cause}
        expected = oracle.cumulative_dynamic_auc(*rows, **options)
        assert_close(js.cumulative_dynamic_auc(*rows, **options), expected)
        rows = *rows[:3], POINTS[:3]
        assert_close(js.mean_auc(*rows, **options), oracle.mean_auc(*rows, **options))


@pytest.mark.usefixtures("both_ways")
@given(tiny())
def test_brier_with_heavy_ties(d):
    probability = np.outer(d.risk, POINTS) / 12
    for event, cause in (d.event, None), (d.causes, 1):
        rows, options = (probability, d.time, event, POINTS), {"weights": d.weights, "cause": cause}
        assert_close(js.brier_score(*rows, **options), oracle.brier_score(*rows, **options))


@pytest.mark.parametrize("row", [0, 21_844, 21_845, 29_999])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([-0.1, 0, 0], "between"),
        ([0, 1, 1.1], "between"),
        ([0, 1, 1.01], "between"),
        ([0, np.nan, 1], "NaN"),
    ],
)
def test_one_bad_row_of_probabilities_among_many(row, bad, message):
    d = cohort(30_000)
    d.probability[row] = bad
    with pytest.raises(ValueError, match=f"{message}.* 1 of 30,000 rows, first in row {row}"):
        js.brier_score(d.probability, d.time, d.event, HORIZONS)


@pytest.mark.parametrize("shift", [-50, 0, 50])
def test_padding_to_a_shared_size_keeps_smooth_scores_in_order(shift):
    d = cohort(1100)
    rows = (d.risk + shift).astype(np.float32), d.time, d.event
    options = {"weights": d.weights, "temperature": 0.2}
    expected = oracle.cumulative_dynamic_auc(*rows, HORIZONS, **options)
    assert_close(js.cumulative_dynamic_auc(*rows, HORIZONS, **options), expected)


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("n", [50, 300])
def test_roc_points_and_area(n):
    d = cohort(n)
    rows, options = (d.risk, d.time, d.causes, 9.0), {"weights": d.weights, "cause": 1}
    roc = js.roc_curve(*rows, **options)
    masses = oracle.cases_and_controls(d.time, d.causes, np.array([9.0]), **options)
    called = d.risk >= np.asarray(roc.threshold)[:, None]
    assert roc.threshold.tolist() == [np.inf, *np.sort(d.risk)[::-1]]
    assert_close([roc.tpr, roc.fpr], [called @ mass / mass.sum() for mass in masses])
    assert_close(np.trapezoid(roc.tpr, roc.fpr), js.cumulative_dynamic_auc(*rows, **options))


@pytest.mark.usefixtures("both_ways")
def test_integrated_brier_score_in_any_order():
    d, horizons, order = cohort(50), np.array([2.0, 9.0, 12.0]), [2, 0, 1]
    expected = np.trapezoid(oracle.brier_score(d.probability, d.time, d.event, horizons), horizons)
    found = js.integrated_brier_score(d.probability[:, order], d.time, d.event, horizons[order])
    assert_close(found, expected / 10)


def test_results_keep_the_shape_of_the_horizons():
    d = cohort(50)
    for horizons in 9, [9]:
        assert js.cumulative_dynamic_auc(*d.rows, horizons).shape == np.shape(horizons)
        assert js.brier_score(d.probability[:, 1], *d.rows[1:], horizons).shape == np.shape(
            horizons
        )


def test_calibration_bins():
    d = cohort(60, tied=False)
    probability = d.probability[:, 1]
    curve = js.calibration_curve(probability, d.time, d.causes, 9, bins=3, cause=1)
    bins = np.argsort(probability).reshape(3, 20)

    def risk(rows, **options):
        outcomes = d.time[rows], d.causes[rows], np.array([9.0])
        cases, controls = oracle.cases_and_controls(*outcomes, cause=1, **options)
        return cases.sum() / (cases + controls).sum()

    assert_close(curve, [probability[bins].mean(1), [risk(rows) for rows in bins], [20, 20, 20]])
    ipcw = oracle.horizon_ipcw(d.time, d.event, np.array([9.0]))
    curve = js.calibration_curve(probability, d.time, d.causes, 9, bins=3, cause=1, ipcw=ipcw)
    assert_close(curve.observed, [risk(rows, ipcw=ipcw[rows]) for rows in bins])


def test_equal_predictions_share_a_bin():
    d = cohort(60)
    curve = js.calibration_curve(np.full(60, 0.3), d.time, d.causes, 9, bins=3, cause=1)
    assert sorted(curve.count.tolist()) == [0, 0, 60]


@pytest.mark.usefixtures("both_ways")
def test_calibration_ratio_is_kaplan_meier_over_the_mean_prediction():
    d = cohort(60)
    observed = 1 - oracle.curve(d.time, d.event, HORIZONS, d.weights)
    found = js.calibration_ratio(d.probability, d.time, d.event, HORIZONS, weights=d.weights)
    assert_close(found, observed / np.average(d.probability, 0, d.weights))


def test_slope_scales_inversely_with_the_scores():
    d = cohort(60)
    slope = js.calibration_slope(*d.rows)
    for scale in 1e-6, -3, 1e6:
        assert_close(js.calibration_slope(scale * d.risk + 5, d.time, d.event) * scale, slope, 1e-5)


def test_slope_without_a_finite_maximum():
    slopes = [
        js.calibration_slope(x, [1, 2, 3], [1, 1, 0]) for x in ([3, 2, 1], [1, 2, 3], [1] * 3)
    ]
    assert_close(slopes, [np.inf, -np.inf, np.nan])


@pytest.mark.usefixtures("both_ways")
def test_float64_accuracy(x64):
    d = cohort(1100, tied=False)
    for name, first, options in [
        ("cumulative_dynamic_auc", d.risk, {}),
        ("cumulative_dynamic_auc", d.risk, {"temperature": 0.3}),
        ("brier_score", d.probability, {}),
    ]:
        found, expected = (
            getattr(x, name)(first, d.time, d.event, HORIZONS, **options) for x in (js, oracle)
        )
        assert_close(found, expected, 1e-13)
