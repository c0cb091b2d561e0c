"""A perfect model is called perfect. `benchmarks/studies/perfect.py` is the whole study."""

import jax
import numpy as np
import pytest

import jaxsurv as js
from benchmarks.studies import perfect
from tests.data import assert_close

# Between them, these have every feature twice.
SAMPLE = [
    ("crossing", "censoring"),
    ("censoring", "entry"),
    ("case-cohort", "competing"),
    ("case-cohort", "discrete"),
    ("clusters", "crossing"),
    ("entry", "discrete"),
    ("clusters", "competing"),
]
DESIGNS = pytest.mark.parametrize("design", SAMPLE, ids=" + ".join)


@DESIGNS
def test_intervals_cover_and_nothing_is_rejected(design):
    studies = [perfect.simulate(design, 1000, seed) for seed in range(60)]
    found = np.array([perfect.intervals(design, x) for x in studies])
    (value, _, low, high), truth = np.moveaxis(found, 2, 0), np.array([[*perfect.TRUTH.values()]])
    assert (((low <= truth) & (truth <= high)).mean(0) > 0.85).all()
    assert (abs(np.median(value - truth, 0)) < 0.06).all()
    if "clusters" not in design:
        assert np.mean([perfect.d_calibration(x) < 0.05 for x in studies]) < 0.1
    assert sum(bool(perfect.false_notes(design, x)) for x in studies[:20]) <= 1


def test_a_large_cohort_leaves_no_bias():
    study = perfect.simulate(("crossing", "censoring"), 100_000, 0)
    rows = study.probability, *study.outcome, perfect.HORIZON
    assert abs(js.calibration_line(*rows).slope - 1) < 0.03
    assert (
        js.smooth_calibration(*rows).ici
        < 0.004
        < 0.015
        < js.smooth_calibration(*rows, method="cox").ici
    )


def test_entry_that_depends_on_the_score_is_noted_and_allowed_for():
    study = perfect.simulate((), 8000, 0)
    x, (time, event), p = study.x, study.outcome, study.probability
    entry = np.random.default_rng(0).uniform(0, 4, 8000) * (x > 0)
    late = {"entry": np.where(time > entry, entry, 0), "where": time > entry}
    whole, ignored, allowed = (
        js.evaluate(x, time, event, 5, tau=5, probabilities=p, **options)
        for options in ({}, late, late | {"censoring": js.Censoring(strata=x > 0)})
    )
    assert ignored.notes[0].startswith("Entry depends") and "strata=" in ignored.notes[0]
    assert all(note.startswith("A few") for note in allowed.notes)  # Few are at risk at first.
    errors = [
        {a.metric: abs(a.value - b.value) for a, b in zip(found.rows, whole.rows, strict=True)}
        for found in (ignored, allowed)
    ]
    assert errors[0]["auc"] > 0.05 and errors[0]["calibration_ratio"] > 0.05
    assert max(errors[1][name] for name in ("uno_c", "auc", "calibration_ratio")) < 0.025


@pytest.mark.parametrize("design", ["case-cohort", "clusters", "entry"])
def test_censoring_that_depends_on_the_score_is_noted(design):
    notes = perfect.false_notes((), perfect.simulate(("censoring", design), 4000, 0))
    assert [note.split()[0].strip(",") for note in notes] == ["Censoring"]


def test_discrete_times_are_seen_under_a_trace_too():
    study = perfect.simulate(("discrete",), 4000, 0)
    rows = js.PredictedCurves.from_survival(study.survival, study.grid), *study.outcome
    expected = js.d_calibration(*rows, discrete=True)
    assert_close([js.d_calibration(*rows), jax.jit(js.d_calibration)(*rows)], [expected] * 2, 1e-4)
    assert js.d_calibration(*rows, discrete=False).p_value < 1e-6 < 0.05 < expected.p_value


def test_propensity_weights_leave_the_log_rank_test_its_level():
    assert 0.02 < np.mean([perfect.weighted_logrank(400, k) < 0.05 for k in range(400)]) < 0.08


def test_the_end_of_a_study_does_not_bend_a_cox_model_of_censoring():
    study = perfect.simulate(("censoring",), 100_000, 0)  # Follow-up is capped at 10.
    rows, model = (study.probability, *study.outcome, 5), js.Censoring(covariates=study.x)
    assert abs(js.calibration_ratio(*rows, censoring=model) - 1) < 0.012


def test_follow_up_after_the_horizon_does_not_move_the_reports_slopes():
    study, rng = perfect.simulate((), 1000, 0), np.random.default_rng(1)
    (time, event), late = study.outcome, study.outcome[0] > 5
    options = {"probabilities": {"risks": study.probability}, "full": True, "replicates": 5}

    def slopes(time, event):
        report = js.evaluate({"risks": study.x, "score": study.x}, time, event, 5, **options)
        return [row[4:8] for row in report.rows if row.metric in ("calibration_slope", "ici")]

    redrawn = slopes(np.where(late, rng.uniform(6, 30, 1000), time), event | late)
    assert len(redrawn) == 3
    assert_close(redrawn, slopes(time, event), 1e-5)
