"""Small cases with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurv as js
from tests.data import assert_close

pytestmark = pytest.mark.usefixtures("both_ways")
RISK = [2.1, 1.6, 1.8, 0.9, 1.8, 0.5]


@pytest.mark.parametrize(
    ("time", "event", "counts", "c"),
    [
        ([4, 7, 10, 15, 20, 24], [1, 0, 1, 1, 0, 0], (8, 1, 1), 0.85),
        ([4, 8, 10, 15, 20, 24], [1, 1, 1, 1, 0, 0], (10, 3, 1), 0.75),
    ],
)
def test_worked_example(time, event, counts, c):
    found = js.pair_counts(RISK, time, event)
    assert (found.concordant, found.discordant, found.tied_risk) == counts
    assert_close([js.harrell_c(RISK, time, event), found.somers_d], [c, 2 * c - 1])


def test_censoring_curve_reaches_zero_at_the_last_time():
    assert_close(js.uno_c([4, 1, 2, 3], [1, 2, 3, 3], [1, 0, 1, 0]), 4 / 7)


def test_horizons_at_the_ends_of_follow_up():
    auc = js.cumulative_dynamic_auc([2, 3, 1], [2, 4, 6], [1, 1, 0], [1, 3, 6, 7])
    assert_close(auc, [np.nan, 0.5, 1, np.nan])


def test_event_tied_with_a_censoring():
    risk, time, event = [4, 1, 2, 3], [1, 2, 2, 3], [1, 1, 0, 0]
    assert_close(js.uno_c(risk, time, event), 3 / 5)
    at_the_time = 1 / js.censoring_curve(time, event).at(time)
    assert_close(js.uno_c(risk, time, event, ipcw=at_the_time), 3 / 11)


def test_coarse_scores_and_direction():
    assert_close(js.harrell_c([2, 2, 1], [1, 2, 3], [1, 1, 0]), 5 / 6)
    assert_close(js.harrell_c([4, 2, 3, 1], [1, 2, 3, 4], [1, 1, 1, 0]), 5 / 6)


def test_cumulative_or_incident_cases():
    rows = [4, 1, 2, 3], [1, 2, 3, 4], [1, 1, 0, 0]
    assert js.cumulative_dynamic_auc(*rows, 2) == 0.5
    assert js.incident_dynamic_auc(*rows, [1, 2]).tolist() == [0]


@pytest.mark.parametrize(("risk", "time", "event"), [([1, -1], [2, 5], [0, 0]), ([0.3], [7], [1])])
@pytest.mark.parametrize(
    "loss",
    [
        js.concordance_loss,
        js.cox_loss,
        lambda *rows: js.concordance_loss(*rows, surrogate="logistic"),
        lambda *rows: js.auc_loss(*rows, [3, 8]),
    ],
)
def test_batch_with_nothing_to_compare(loss, risk, time, event):
    value, gradient = jax.value_and_grad(loss)(jnp.array(risk, float), time, event)
    assert value == 0 and not gradient.any()


def test_column_shaped_events():
    assert_close(js.cox_loss([0, 0], [1, 2], [[1], [0]]), np.log(2))


def test_more_pairs_than_int32_holds():
    time = np.arange(1, 70_001)
    found = js.pair_counts(-time, time, np.ones(70_000))
    assert (found.concordant, found.discordant, found.somers_d) == (2_449_965_000, 0, 1)
    assert_close(js.harrell_c(-time, time, np.ones(70_000)), 1)


def test_case_weights():
    assert_close(js.harrell_c([3, 1, 2], [1, 2, 3], [1, 1, 0], weights=[2, 1, 1]), 4 / 5)
    assert_close(js.harrell_c([3, 3, 1, 2], [1, 1, 2, 3], [1, 1, 1, 0]), 4 / 5)


def test_strata():
    rows = [2, 1, 4, 3], [1, 2, 3, 4], [1, 1, 1, 1]
    assert_close([js.harrell_c(*rows, strata=list("aabb")), js.harrell_c(*rows)], [1, 1 / 3])


def test_smooth_concordance():
    found = jax.value_and_grad(js.harrell_c)(
        jnp.array([np.log(3), 0]), [1, 2], [1, 0], temperature=1
    )
    assert_close(found, [3 / 4, 3 / 16, -3 / 16])


def test_times_equal_but_for_rounding():
    time = [60.3 - 60.1, 70.4 - 70.2, 50.5 - 50.3, 1]
    assert js.harrell_c([1, 4, 3, 2], time, [1, 1, 0, 0]) == 0.5


def test_a_curve_that_dips():
    probability = np.array([[0.6, 0.7], [0.2, 0.19], [0.3, 0.5], [0.1, 0.2]])

    def brier(probability):
        return js.brier_score(probability, [1, 2, 3, 4], [1, 0, 1, 0], [1.5, 3.5])

    assert_close([brier(probability), jax.jit(brier)(probability)], [[0.075, 0.13125]] * 2)
    assert_close(jax.grad(lambda x: brier(x)[1])(probability)[:, 1], [-0.15, 0, -0.375, 0.15])


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32])
def test_half_precision_a_step_above_one(dtype):
    probability = jnp.array([[0.5, 1.0078125], [0.25, 0.5], [0.125, 0.25]], dtype)
    for brier in js.brier_score, jax.jit(js.brier_score):
        found = brier(probability, *map(np.array, ([1, 2, 3], [1, 1, 0], [1, 2])))
        assert_close(found, [7 / 64, 5 / 48])


def test_follow_up_that_ends_at_the_horizon():
    time, event = [1, 2, 3, 5, 5, 5], [1, 0, 1, 0, 0, 0]
    rows = [0.8, 0.3, 0.4, 0.5, 0.2, 0.1], time, event, 5
    observed = 1 - js.kaplan_meier(time, event).at(5)
    curve = js.censoring_curve(time, event)
    for ipcw in None, js.horizon_ipcw(time, event, 5), js.horizon_ipcw(time, event, 5, curve=curve):
        metrics = js.brier_score, js.cumulative_dynamic_auc, js.calibration_ratio
        found = [metric(*rows, ipcw=ipcw) for metric in metrics]
        assert_close(found, [0.865 / 6, 22 / 27, observed / np.mean(rows[0])])
    assert np.isnan(js.calibration_ratio(*rows, ipcw=np.array([[1, 0, 1.25, 0, 0, 0]]).T))
    for ipcw in None, js.horizon_ipcw(time, event, 5.5):
        assert np.isnan(js.brier_score(*rows[:3], 5.5, ipcw=ipcw))


def test_weighted_log_rank():
    group, event = [1, 1, 0, 1, 1, 0, 1, 1, 0, 0, 0, 0], [1, 1, 1, 0, 1, 1, 0, 1, 1, 0, 1, 0]
    weights = np.array([2, 3, 1.5, 4, 2, 2.5, 1.5, 3, 2, 4, 1.5, 2])
    for scale in 1, 10:
        found = js.logrank(group, np.arange(1, 13), event, weights=scale * weights)
        assert round(float(found.p_value), 3) == 0.061  # R's robust score test.


def test_a_batch_with_fixed_weights():
    ipcw = js.horizon_ipcw([1, 2, 5, 6], [1, 0, 0, 1], 3)[:2]
    step = jax.value_and_grad(lambda p: js.brier_score(p, [1, 2], [1, 0], 3, ipcw=ipcw))
    assert_close(step(np.array([0.5, 0.5])), [0.125, -0.5, 0])


def test_a_curve_is_known_once_it_is_at_zero():
    survival = [[2 / 3, 1 / 3, 0], [0.9, 0.8, 0.7]]
    curves = js.PredictedCurves.from_survival(survival, [1, 2, 3], interpolation="step")
    assert_close([curves.survival(7), curves.restricted_mean(7)], [0, np.nan, 2, np.nan])
    assert js.brier_score(curves[:1], [2], [1], 7) == 0
    with pytest.raises(ValueError, match="past the end"):
        js.brier_score(curves, [2, 9], [1, 1], 7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [6, 24, 98])
def test_a_median_on_a_step(count, dtype):
    hazards, grid = 1 / np.arange(count, 0, -1, dtype)[None], np.arange(1, count + 1)
    assert (
        js.PredictedCurves.from_hazards(hazards, grid, interpolation="step").median() == count / 2
    )


def test_tiny_hazards_keep_their_order():
    curves = js.PredictedCurves.from_hazards(np.float32([[3e-9], [2e-9], [1e-9]]), [4])
    assert js.antolini_c(curves, [1, 2, 3], [1, 1, 0]) == 1


def test_a_group_that_is_never_censored():
    time, p = np.arange(1, 13), [0.8, 0.7, 0.4, 0.6, 0.5, 0.3, 0.2, 0.4, 0.1, 0.3, 0.2, 0.1]
    rows = p, time, ~np.isin(time, [8, 10])
    model = js.Censoring(covariates=[0, 1, 0, 1, 0, 0, 1, 1, 0, 1, 0, 0])
    found = [js.brier_score(*rows, horizon, censoring=model) for horizon in (5.5, 9.5)]
    assert_close(found, [0.11167, 0.2532], 1e-5)  # The second is R's.
    with pytest.raises(ValueError, match=r"nobody is left to stand for them.* time 10"):
        js.brier_score(*rows, 10.5, censoring=model)
