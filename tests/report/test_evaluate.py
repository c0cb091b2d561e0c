"""What `evaluate` computes."""

import json
import pickle

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsurv as js
from tests.data import HORIZONS, assert_close
from tests.report.conftest import NAME, OUTCOME, d


def numbers(report, metric, model, versus=None):
    rows = [row for row in report.rows if (row.metric, *row[2:4]) == (metric, model, versus)]
    return np.transpose([row[4 : 9 if versus else 8] for row in rows])


def test_rows_are_those_of_estimate_and_compare(report):
    for name, metric, a, b, rest, options in [
        ("harrell_c", js.harrell_c, d.risk, d.other, OUTCOME[:2], {"tau": 15}),
        ("uno_c", js.uno_c, d.risk, d.other, OUTCOME[:2], {"tau": 15}),
        ("auc", js.cumulative_dynamic_auc, d.risk, d.other, OUTCOME, {}),
        ("brier", js.brier_score, d.probability, d.probability**2, OUTCOME, {}),
        ("calibration_ratio", js.calibration_ratio, d.probability, d.probability**2, OUTCOME, {}),
    ]:
        assert_close(numbers(report, name, NAME), js.estimate(metric, b, *rest, **options))
        if name == "calibration_ratio":
            assert not numbers(report, name, NAME, "cox").size
        else:
            assert_close(
                numbers(report, name, NAME, "cox"), js.compare(metric, a, b, *rest, **options)
            )
    null = np.tile(1 - js.kaplan_meier(d.time, d.event).at(HORIZONS), (200, 1))
    expected = js.compare(js.brier_score, null, d.probability, *OUTCOME)
    assert_close(numbers(report, "brier", "cox", "Kaplan-Meier"), expected, 1e-5)


def test_it_describes_the_cohort(report):
    assert (report.n, report.events, report.tau) == (200, d.event.sum(), 15)
    assert_close(report.censored_share, 1 - d.event.mean())
    expected = [(h, d.event[d.time <= h].sum(), (d.time > h).sum()) for h in HORIZONS]
    assert [part[:3] for part in report.support[1:]] == expected
    largest = js.ipcw(d.time, d.event)[d.time < 15].max()
    assert_close(report.support[0].largest_weight, largest**2)
    assert report.notes == []


def test_clusters_and_weights_reach_the_intervals():
    options = {
        "cluster": [f"site {k % 20}" for k in range(200)],
        "weights": d.weights,
        "level": 0.9,
    }
    found = js.evaluate(*d.rows, **options)
    assert_close(numbers(found, "uno_c", "model"), js.estimate(js.uno_c, *d.rows, **options))
    assert len(found.plot().axes) == 3


def test_it_warns_plainly():
    found = js.evaluate({"a": -d.risk}, d.time, d.event, [0, 9, 30], tau=15)
    assert "'a': the direction is probably reversed" in found.notes[0]
    assert found.notes[1:] == [
        "There is no case at horizon 0.",
        "There is no control at horizon 30.",
    ]
    json.dumps(found.to_dict(), allow_nan=False)
    late = (np.arange(200) < 20) | (np.arange(200) == 197)
    assert "dominate in Uno's C" in str(js.evaluate(-np.arange(200), np.arange(200), late))


def test_durations():
    days = [np.int64(x).astype("m8[D]") for x in (d.time, HORIZONS, 15)]
    found = js.evaluate(d.risk, days[0], d.event, days[1], tau=days[2])
    assert (
        "AUC at 9 days" in str(found)
        and json.loads(json.dumps(found.to_dict()))["tau"] == "15 days"
    )
    assert found.plot().axes[1].get_xlabel() == "Time (days)"


def test_errors_name_the_model():
    with pytest.raises(ValueError, match=r"Model 'b'.*falls as the horizon"):
        js.evaluate(
            {"a": d.risk, "b": d.risk}, *OUTCOME, tau=15, probabilities={"b": 1 - d.probability}
        )
    with pytest.raises(ValueError, match="names among"):
        js.evaluate({"a": d.risk}, *OUTCOME, probabilities={"b": d.probability})
    with pytest.raises(ValueError, match="cannot be traced"):
        jax.jit(js.evaluate)(*d.rows)


def test_curves_are_those_of_the_single_calls(report):
    for k, horizon in enumerate(HORIZONS):
        assert_close(report.roc[NAME][horizon], js.roc_curve(d.other, d.time, d.event, horizon))
        expected = js.calibration_curve(d.probability[:, k], d.time, d.event, horizon)
        assert_close(report.calibration["cox"][horizon], expected)
    assert_close(report.censoring.at(HORIZONS), js.censoring_curve(d.time, d.event).at(HORIZONS))


@pytest.mark.parametrize("cluster", [None, np.arange(200) % 23])
def test_standard_errors_of_the_bins(cluster):
    def observed(*rows, weights):
        return js.calibration_curve(*rows, bins=3, weights=weights).observed

    rows = d.probability[:, 0], d.time, d.event, 4
    found = js.evaluate(*rows, probabilities=rows[0], bins=3, cluster=cluster).observed["model"][4]
    assert_close(found[:2], js.estimate(observed, *rows, cluster=cluster)[:2])


def test_curves_read_later_are_of_the_input_as_it_was(report):
    columns = [x.copy() for x in (*d.rows, d.probability)]
    later = js.evaluate(*columns[:3], HORIZONS, tau=15, probabilities=columns[3])
    for x in columns:
        x[:] = 0
    with jax.enable_x64(True):
        later = pickle.loads(pickle.dumps(later))
    assert_close([later.roc, later.observed], [report.roc["cox"], report.observed["cox"]])
    assert later.roc["model"][9].tpr.dtype == np.float32 and later.rows[0].value > 0.5


def test_it_notes_a_late_tau_and_probabilities_that_run_against_their_score():
    found = js.evaluate(*d.rows, 9, tau=1500, probabilities=1 - d.probability[:, 1])
    assert "`tau` is past all follow-up" in found.notes[-2]
    assert "probabilities of 'model' fall as the score rises" in found.notes[-1]


def test_it_says_why_an_interval_is_left_out():
    found = js.evaluate(*d.rows, tau=15, cluster=np.zeros(200))
    assert "two or more clusters" in found.notes[0] and "n/a" in str(found)


def test_follow_up_may_be_capped_at_the_horizon(report):
    capped = np.minimum(d.time, 9), d.event * (d.time <= 9), 9
    found = js.evaluate(d.risk, *capped, probabilities=d.probability[:, 1])
    expected = js.estimate(js.brier_score, d.probability[:, 1], *capped)
    assert_close(numbers(found, "brier", "model"), expected)
    ratio = numbers(report, "calibration_ratio", "cox")[:, 1]
    assert_close(numbers(found, "calibration_ratio", "model")[:2], ratio[:2])
    assert_close(found.calibration["model"][9], report.calibration["cox"][9])


def test_nanoseconds_print_as_days():
    time, horizon = pd.to_timedelta(d.time, unit="D"), pd.Timedelta(days=9.5)
    found = js.evaluate(d.risk, time, d.event, horizon, tau=pd.Timedelta(hours=23))
    assert "AUC at 9.5 days" in str(found) and found.to_dict()["tau"] == "23 hours"
