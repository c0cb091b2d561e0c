"""What `evaluate` computes for curves, subgroups, censoring models and start-stop rows."""

import lifelines
import numpy as np
import pandas as pd
import pytest

import jaxsurv as js
from tests.data import HORIZONS, assert_close, cohort

d = cohort(200, seed=3)
OUTCOME = d.time, d.event, HORIZONS
CURVES = js.PredictedCurves.from_incidence(d.probability, HORIZONS)


def numbers(report, metric, model="model", versus=None):
    rows = [row for row in report.rows if (row.metric, *row[2:4]) == (metric, model, versus)]
    return np.transpose([row[4 : 9 if versus else 8] for row in rows])


@pytest.mark.parametrize(
    "options",
    [{"censoring": js.Censoring(strata=d.strata)}, {"entry": d.entry, "strata": d.strata}],
    ids=["groups", "entry"],
)
def test_options_reach_every_section(options):
    report = js.evaluate(d.risk, *OUTCOME, tau=12, probabilities=d.probability, **options)
    pooled = {key: x for key, x in options.items() if key != "strata"}
    for name, expected in {
        "uno_c": js.estimate(js.uno_c, *d.rows, tau=12, **options),
        "auc": js.estimate(js.cumulative_dynamic_auc, d.risk, *OUTCOME, **options),
        "scaled_brier": js.estimate(js.scaled_brier_score, d.probability, *OUTCOME, **pooled),
    }.items():
        assert_close(numbers(report, name), expected, 1e-5)
    expected = js.calibration_curve(d.probability[:, 1], d.time, d.event, 9, **pooled)
    assert_close(report.calibration["model"][9], expected)


def test_uno_is_left_out_with_its_reason():
    model = js.Censoring(covariates=d.risk)
    report = js.evaluate(d.risk, *OUTCOME, probabilities=d.probability, censoring=model)
    assert not numbers(report, "uno_c").size and "quadratic" in report.notes[0]
    expected = js.brier_score(d.probability, *OUTCOME, censoring=model)
    assert_close(numbers(report, "brier")[0], expected)
    assert "Cox model for censoring" in report.estimator
    with pytest.raises(ValueError, match="no maximum"):
        js.evaluate(d.risk, *OUTCOME, censoring=js.Censoring(covariates=d.time))


def test_it_tests_censoring_and_says_what_to_pass():
    rng = np.random.default_rng(0)
    limit = np.where((d.strata == 0) & (rng.random(200) < 0.6), 2, 99)
    time, event = np.minimum(d.time, limit), d.event * (d.time <= limit)
    report = js.evaluate(d.risk, time, event, 9, tau=9, by=d.strata)
    expected = js.logrank(d.strata, time + (1 - event) / 2, (event == 0) & (time < 9))
    assert_close(report.checks[-1][2:], expected, 1e-5)
    assert "`by`" in report.notes[0] and "Censoring(strata=" in report.notes[0]
    assert "Censoring(covariates=" in js.evaluate(d.strata == 0, time, event, 9, tau=9).notes[-1]
    told = js.evaluate(d.risk, time, event, 9, tau=9, censoring=js.Censoring(strata=d.strata))
    assert "Pass" not in str(told.notes)


@pytest.mark.parametrize("cluster", [None, np.arange(200) % 23])
def test_subgroups_and_their_contrasts(cluster):
    by = pd.Series(pd.Categorical.from_codes(d.strata, ["low", "mid", "high"]))
    report = js.evaluate(*d.rows, tau=12, by=by, cluster=cluster)
    assert list(report.groups) == ["low", "mid", "high"]
    alone = js.evaluate(*d.rows, tau=12, where=d.strata == 2, cluster=cluster)
    assert_close(numbers(report.groups["high"], "uno_c"), numbers(alone, "uno_c"), 1e-5)
    assert report.groups["high"].n == alone.n

    first, last = (js.influence(js.uno_c, *d.rows, tau=12, where=d.strata == k) for k in (0, 2))
    terms = last - first if cluster is None else np.bincount(cluster, last - first)
    gap = numbers(alone, "uno_c")[0, 0] - numbers(report.groups["low"], "uno_c")[0, 0]
    found = report.contrasts[-1]
    assert found[:5] == ("uno_c", None, "model", "high", "low")
    assert_close(found[5:7], [gap, np.linalg.norm(terms)])


def test_a_group_whose_weights_cannot_be_had_is_left_out_with_the_cause():
    model, few = js.Censoring(strata=d.strata), (d.time < 5) & (d.event == 0)
    report = js.evaluate(*d.rows, 9, tau=12, by=np.where(few, "few", "rest"), censoring=model)
    assert list(report.groups) == ["rest"] and "'few' is left out. Follow-up" in report.notes[-1]


def test_start_stop_rows_are_counted_as_subjects():
    whole = cohort(130, seed=3)
    split = np.flatnonzero(whole.time > 4)
    subject = np.append(np.arange(130), split)
    time = np.append(np.minimum(whole.time, 4), whole.time[split])
    event = np.append(whole.event * (whole.time <= 4), whole.event[split])
    rows, entry = (whole.risk[subject], time, event, 9), 4 * (np.arange(len(time)) >= 130)
    found = js.evaluate(*rows, tau=12, entry=entry, cluster=subject)
    expected = js.evaluate(*whole.rows, 9, tau=12)
    assert (found.n, found.censored_share) == (130, expected.censored_share)
    assert_close([x[1:3] for x in found.support[1:]], [x[1:3] for x in expected.support[1:]])
    assert_close([x[4:6] for x in found.rows], [x[4:6] for x in expected.rows])
    assert "start-stop" in js.evaluate(*rows, tau=12, entry=entry).notes[-1]


def test_curves_beside_a_score():
    worse = js.PredictedCurves.from_incidence(d.probability[::-1], HORIZONS)
    report = js.evaluate({"a": CURVES, "b": worse, "score": d.risk}, *OUTCOME)
    assert {row.model for row in report.rows if row.metric == "uno_c"} == {"score"}
    for name, metric, rest in [
        ("antolini_c", js.antolini_c, OUTCOME[:2]),
        ("integrated_brier", js.integrated_brier_score, OUTCOME),
        ("integrated_log_loss", js.integrated_log_loss, OUTCOME),
    ]:
        assert_close(numbers(report, name, "b", "a"), js.compare(metric, CURVES, worse, *rest))
    assert_close(numbers(report, "auc", "a")[0], js.cumulative_dynamic_auc(CURVES, *OUTCOME))
    assert_close(report.checks[0].p_value, js.d_calibration(CURVES, d.time, d.event).p_value)


def test_whole_times_do_not_make_true_curves_fail():
    rng, grid = np.random.default_rng(0), np.arange(1, 5)
    survival = np.exp(-np.outer(np.exp(d.risk), grid / 2))
    time = np.ceil(rng.exponential(2 * np.exp(-d.risk)))
    curves = js.PredictedCurves.from_survival(survival, grid)
    assert js.evaluate(curves, time, time > 0).checks[0].p_value > 0.05


def test_curves_alone_need_no_horizon():
    report = js.evaluate(CURVES, d.time, d.event)
    times = np.linspace(1, d.time[(d.event > 0) & (d.time <= 14)].max(), 21)
    expected = js.integrated_brier_score(CURVES, d.time, d.event, times)
    assert_close(numbers(report, "integrated_brier")[0], [expected])
    assert "21 times from 1 to" in report.estimator


def test_the_full_report():
    d = cohort(686)  # The guide's sizes, so that they share their compiled code.
    p, outcome, thresholds = d.probability[:, 1], (d.time, d.event, 9), np.arange(1, 71) / 100
    p = np.where(p > 0.99, 1, p)  # As a model's rounding may leave them.
    report = js.evaluate(p, *outcome, probabilities=p, thresholds=thresholds, full=True)
    slope = js.calibration_line(p, *outcome).slope
    assert_close(numbers(report, "calibration_slope")[0], [slope], 1e-5)
    cox = js.evaluate(p, *outcome, probabilities=p, full=True, calibration="cox")
    expected = (
        js.calibration_slope(*d.rows, where=p < 1),
        js.smooth_calibration(p, *outcome, method="cox").ici,
    )
    assert_close([numbers(cox, x)[0] for x in ("calibration_slope", "ici")], expected, 1e-5)
    assert_close(numbers(report, "ici")[0], [js.smooth_calibration(p, *outcome).ici], 1e-5)
    expected = js.compare(js.net_benefit, np.ones(686), p, *outcome, thresholds)
    assert_close(numbers(report, "net_benefit", versus="Treat all"), expected)
    assert [row.threshold for row in report.rows[-70:]] == thresholds.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thresholds": 0.2}, "`thresholds` need"),
        ({"by": np.full(200, np.nan)}, "`by` has NaN"),
        ({"probabilities": d.probability}, "need their `horizons`"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        js.evaluate(*d.rows, **options)


def test_stratified_curves_need_no_horizon():
    time, event, strata = np.arange(1, 7), [1, 1, 1, 0, 1, 1], [0, 1, 0, 0, 1, 1]
    score = np.linspace(1, -1, 6)
    curves = js.breslow(score, time, event, strata=strata).curves(score, strata=strata)
    expected = js.integrated_brier_score(curves, time, event, np.linspace(1, 3, 21))
    assert_close(numbers(js.evaluate(curves, time, event), "integrated_brier")[0], [expected])


def test_integrated_scores_end_where_a_groups_follow_up_does():
    short = (d.strata == 0) & (d.time > 7)
    outcome, model = (np.where(short, 7, d.time), d.event * ~short), js.Censoring(strata=d.strata)
    assert "from 1 to 6" in js.evaluate(CURVES, *outcome, censoring=model).estimator


@pytest.mark.parametrize("unit", [10, 3])
def test_the_type_of_time_does_not_move_an_integrated_score(unit):
    def score(time, grid):
        curves = js.PredictedCurves.from_survival([[0.7, 0.3], [0.8, 0.5], [0.9, 0.8]], grid)
        return numbers(js.evaluate(curves, time, [1, 1, 0]), "integrated_brier")[0]

    time, grid = np.array([1, 4, 5]), np.array([1, 4])
    expected = score(time * 1.0, grid * 1.0)
    assert_close(score(np.float32(time / unit), grid / unit), expected)
    assert_close(score(time / unit, np.float32(grid / unit)), expected)
    assert_close(score(time.astype("m8[D]"), grid.astype("m8[D]")), expected)


def test_a_stratified_model_from_lifelines_is_refused_until_it_is_aligned():
    table = pd.DataFrame({"x": d.risk, "time": d.time, "event": d.event, "site": d.strata})
    model = lifelines.CoxPHFitter().fit(table, "time", "event", strata="site")
    survival = model.predict_survival_function(table).T
    curves = js.PredictedCurves.from_survival(survival, survival.columns, interpolation="step")
    with pytest.raises(ValueError, match="different indexes"):
        js.evaluate(curves, table.time, table.event)
    assert js.antolini_c(curves[curves.index.argsort()], table.time, table.event) > 0.7
