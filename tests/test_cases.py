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
