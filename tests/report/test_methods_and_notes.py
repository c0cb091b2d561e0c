"""A report says only what is true: in its methods, its notes and its plot of censoring."""

import importlib.metadata

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxsurv as js
from tests.data import assert_close, cohort

d = cohort(200, seed=3)
P = {"probabilities": d.probability[:, 1]}
FULL = {"full": True, "replicates": 5}


def sentence(report, words):
    (found,) = (x for x in report.estimator.split(". ") if words in x)
    return found


def test_the_methods_name_the_version_and_only_a_tau_that_was_given():
    plain = js.evaluate(*d.rows, **FULL).estimator
    assert f"jaxsurv {importlib.metadata.version('jaxsurv')}" in plain
    assert not any(word in plain for word in ("tau", "AUC", "Brier", "ICI", "Differences"))
    assert "before tau = 12 days" in js.evaluate(*d.rows, tau=12, time_unit="days").estimator


def test_the_methods_give_each_metric_its_own_weights_and_scale():
    report = js.evaluate(*d.rows, 9, **P, thresholds=0.2, **FULL)
    overall, tenths = (sentence(report, x) for x in ("in these rows", "within tenths"))
    assert "the AUC" in overall and "net benefit" not in overall + tenths
    assert "slope" in tenths and "ICI" in tenths and "slope" not in overall
    assert "own Kaplan-Meier curve" in sentence(report, "positives' risk")
    logit, log, plain = sentence(report, "Intervals have").split(";")
    assert "the AUC" in logit and "observed/expected" in log and "slope" in plain
    assert "slope" not in logit + log and "Cox" not in report.estimator

    cox = js.evaluate(*d.rows, 9, **P, **FULL, calibration="cox")
    assert all("Cox model" in sentence(cox, x) for x in ("slope of", "The ICI"))
    assert not any(x in sentence(cox, "outcomes were weighted") for x in ("slope", "ICI"))
    by_group = js.evaluate(*d.rows, 9, **P, thresholds=0.2, censoring=js.Censoring(strata=d.strata))
    assert "net benefit" in sentence(by_group, "in each group")


def test_notes_that_differ_only_in_the_model_are_one():
    x = np.random.default_rng(0).normal(size=(3, 2000))
    time, end = np.random.default_rng(1).exponential(np.exp(-x[0]), (2, 2000))
    models = {name: 0.1 * noise - x[0] for name, noise in zip("abc", x, strict=True)}
    notes = js.evaluate(models, np.minimum(time, end), time < end, tau=1).notes
    assert len(notes) == 2 and all("'a', 'b' and 'c'" in note for note in notes)


@pytest.mark.parametrize("keyword", ["censoring", "strata"])
def test_the_plot_shows_each_groups_curve(keyword):
    labels = np.array(list("xyz"))[d.strata]
    given = js.Censoring(strata=labels) if keyword == "censoring" else labels
    report = js.evaluate(*d.rows, tau=12, **{keyword: given})
    assert report.censoring is None and list(report.censoring_curves) == list("xyz")
    ax = next(x for x in report.plot().axes if x.get_title("left") == "Censoring")
    for label, line in zip("xyz", ax.get_lines(), strict=False):
        times, drawn = (x[1:] for x in line.get_data())
        assert_close(drawn, js.censoring_curve(d.time, d.event, where=labels == label).at(times))
    plt.close("all")


def test_a_cox_models_curves_are_those_of_its_weights():
    rows = [x[:199] for x in d.rows]  # An odd number, so that one row has the median score.
    model = js.Censoring(covariates=rows[0])
    curves = js.evaluate(*rows, 4, censoring=model).censoring_curves
    middle = (rows[0] == np.median(rows[0])) & (rows[1] > 4)
    weights = np.asarray(js.horizon_ipcw(*rows[1:], 4, censoring=model))[middle, 0]
    assert len(curves) == 3
    assert_close(curves["50th centile"].at(4), 1 / weights[0], 1e-5)


def test_start_stop_rows_refuse_a_model_of_censoring():
    late = np.flatnonzero(d.time > 4.5)
    subject = np.append(np.arange(200), late)
    time, event = np.append(np.minimum(d.time, 4.5), d.time[late]), d.event[subject]
    rows = d.risk[subject], time, event * (time != 4.5)
    options = {"entry": 4.5 * (np.arange(len(time)) >= 200), "tau": 12}
    assert not js.evaluate(*rows, **options, cluster=subject).notes
    with pytest.raises(ValueError, match="start-stop"):
        js.uno_c(*rows, **options, censoring=js.Censoring(strata=d.strata[subject]))
