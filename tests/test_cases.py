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
    auc = js.cumulative_dynamic_auc([2, 3, 1], [2, 4, 6], [1, 1, 0], [1, 3, 6])
    assert_close(auc, [np.nan, 0.5, np.nan])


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
