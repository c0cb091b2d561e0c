"""The clinical metrics against their definitions, and the values from reference/clinical.py."""

import json
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given

import jaxsurv as js
from benchmarks.studies import perfect
from tests import oracle
from tests.data import assert_close, relative_error, tiny
from tests.oracle import clinical

PEERS = json.loads((Path(__file__).parents[1] / "reference" / "clinical.json").read_text())
d = SimpleNamespace(**{name: np.array(x) for name, x in PEERS["data"].items()})
H, THRESHOLDS, R = PEERS["horizon"], PEERS["thresholds"], PEERS["R"]
ROWS, COMPETING = (d.p, d.time, d.event, H), (d.p, d.time, d.causes, H)
WEIGHTS, SOME = np.arange(200) % 4 / 2, np.array([0.35, 0.05, 0.5, 0.35])
ENTRY_IPCW = clinical.entry_ipcw(d.time, d.event, H, d.entry)
KEY = {"key": jax.random.key(0), "replicates": 15}


@pytest.mark.usefixtures("both_ways")
def test_decision_curves_match_dcurves():
    expected = {name: np.array(x, float) for name, x in PEERS["dcurves"].items()}
    assert np.isnan(expected["p"][-2]) and expected["p"][-1] == 0
    assert_close(js.net_benefit(*ROWS, THRESHOLDS), expected["p"])
    assert_close(js.net_benefit(np.ones(200), *ROWS[1:], THRESHOLDS), expected["all"])


@pytest.mark.parametrize(("name", "rows"), [("single", ROWS), ("competing", COMPETING)])
def test_values_match_r(name, rows):
    assert_close(js.scaled_brier_score(*rows, cause=1), R[name]["scaled_brier"])
    assert_close(js.net_benefit(*rows, THRESHOLDS[:4], cause=1), R[name]["net_benefit"])
    found = js.calibration_line(*rows, cause=1)
    assert_close(found, R[name]["line"], 1e-5)


@given(tiny())
def test_net_benefit_with_every_kind_of_tie(rows):
    outcomes, thresholds = (rows.risk / 4, rows.time, rows.causes, 2), [0.5, 0, 0.25, 0.8]
    found = js.net_benefit(*outcomes, thresholds, cause=1, weights=rows.weights)
    if np.isnan(js.brier_score(*outcomes, cause=1, weights=rows.weights)) or not rows.weights.any():
        assert np.isnan(found).all()
    else:
        assert_close(found, clinical.net_benefit(*outcomes, thresholds, rows.weights))


@pytest.mark.usefixtures("both_ways")
def test_weighted_thresholds_with_competing_risks():
    options = {"cause": 1, "weights": WEIGHTS}
    expected = clinical.threshold_metrics(*COMPETING, SOME, WEIGHTS)
    assert_close(js.threshold_metrics(*COMPETING, SOME, **options), expected)
    ipcw = oracle.horizon_ipcw(d.time, d.causes, np.array([H]), WEIGHTS)
    expected = clinical.net_benefit(*COMPETING, SOME, WEIGHTS, ipcw)
    assert_close(js.net_benefit(*COMPETING, SOME, ipcw=ipcw, **options), expected)
    expected = clinical.scaled_brier_score(*COMPETING, WEIGHTS)
    assert_close(js.scaled_brier_score(*COMPETING, **options), expected)


def test_censoring_by_the_decision_gives_the_default_net_benefit():
    found = js.net_benefit(*ROWS, 0.2, censoring=js.Censoring(strata=d.p >= 0.2))
    assert found.shape == ()
    assert_close(found, PEERS["dcurves"]["p"][1])


def test_delayed_entry():
    expected = clinical.net_benefit(*ROWS, SOME, ipcw=ENTRY_IPCW, population=ENTRY_IPCW[:, 0])
    assert_close(js.net_benefit(*ROWS, SOME, entry=d.entry), expected)
    found = js.smooth_calibration(*ROWS, entry=d.entry, method="cox")
    ici = np.average(abs(R["entry"] - d.p), weights=ENTRY_IPCW[:, 0])
    assert_close([found.observed, found.ici], [R["entry"], ici], 1e-5)


def test_delayed_entry_within_tenths():
    study = perfect.simulate(["entry"], 900, 0)
    kept = study.options["where"]
    p, time, event, entry = (
        x[kept] for x in (study.probability, *study.outcome, study.options["entry"])
    )
    ipcw = clinical.entry_tenths_ipcw(p, time, event, 3, entry)
    expected = clinical.calibration_line(p, time, event, 3, ipcw=ipcw)
    assert_close(js.calibration_line(p, time, event, 3, entry=entry), expected, 1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_tenths_that_are_followed_too_briefly_merge(seed):
    study = perfect.simulate(["censoring", "discrete" * (seed % 2)], 60, seed)
    rows = study.probability, *study.outcome, 5
    assert_close(js.calibration_line(*rows), clinical.calibration_line(*rows), 1e-4)


def test_thresholds_meet_predictions_in_their_own_precision():
    outcomes = [1, 9], [1, 0], 5
    assert js.net_benefit([0.3, 0.3 - 1e-12], *outcomes, 0.3) == 0.5
    assert js.net_benefit(np.float32([0.7, 0.1]), *outcomes, 0.7) == 0.5
    assert js.threshold_metrics([2**60 + 1, 2**60], *outcomes, 2**60 + 1) == (1, 1, 1, 1)


def test_the_ends_of_a_decision_curve():
    outcomes = [1, 9], [1, 0], 5
    assert_close(js.net_benefit([1, 0], *outcomes, [0, 1]), [0.5, 0.5])
    assert_close(js.net_benefit([1, 1], *outcomes, [0, 1]), [0.5, -np.inf])
    assert_close(js.threshold_metrics([1, 0], *outcomes, 2), [0, 1, np.nan, 0.5])


@pytest.mark.parametrize("knots", [3, 4, 7])
def test_smooth_calibration_matches_rms(knots):
    found, expected = (
        js.smooth_calibration(*ROWS, knots=knots, method="cox"),
        np.array(R["smooth"][str(knots)]),
    )
    assert_close(found, [d.p, expected, clinical.summaries(d.p, expected)], 2e-5)


def test_the_whole_follow_up_matches_rms_and_survivaleval(x64):
    found = js.smooth_calibration(*ROWS, whole_follow_up=True)
    assert_close(found.observed, R["whole_follow_up"], 1e-7)
    assert_close(found[2:], PEERS["SurvivalEVAL"], 1e-6)


def test_a_perfect_order_takes_the_cox_smoother_to_its_limit():
    """Each case holds all the hazard of its risk set, so the last has a cumulative hazard of 1."""
    rows = np.linspace(0.9, 0.1, 10), np.arange(1, 11), np.ones(10), 5
    found = js.smooth_calibration(*rows, method="cox").observed
    assert_close(found, [1] * 4 + [1 - np.exp(-1)] + [0] * 5, 2e-3)


def test_smooth_calibration_with_competing_risks():
    expected = clinical.smoothed_responses(*COMPETING)
    found = js.smooth_calibration(*COMPETING, cause=1)
    assert_close(found[1:], [expected, clinical.summaries(d.p, expected)], 1e-5)
    ipcw = oracle.horizon_ipcw(d.time, d.causes, np.array([H]))
    found = js.smooth_calibration(*COMPETING, cause=1, ipcw=ipcw)
    assert_close(found.observed, clinical.smoothed_responses(*COMPETING, ipcw), 1e-5)


@pytest.mark.parametrize(
    "levels", [[0.3] * 3, [0.2, 0.2, 0.6], [0.0, 0.0, 1.0], [0.0, 0.4, 1.0], [0.1, 0.4, 0.5]]
)
def test_few_distinct_predictions_get_their_groups_own_risks(levels):
    p = np.array(levels)[np.digitize(d.p, [0.6, 0.75])]
    risks = {x: clinical.risk(d.time, d.causes, H, 1.0 * (p == x)) for x in levels}
    found = js.smooth_calibration(p, *COMPETING[1:], cause=1)
    assert_close(found.observed, [risks[x] for x in p], 1e-5)
    assert len(np.unique(js.smooth_calibration(p, *ROWS[1:], method="cox").observed)) == len(
        set(levels)
    )


def test_a_stretch_with_no_event_has_no_risk():
    p = np.where((d.time > H) & (np.arange(200) < 60), 0.1, 0.5)
    found = js.smooth_calibration(p, *ROWS[1:])
    assert np.asarray(found.observed)[p == 0.1].max() < 1e-3 and 0 < found.ici < 0.1
    assert_close(js.smooth_calibration(d.p, d.time, 0 * d.event, H).ici, d.p.mean())
    assert np.isnan(js.calibration_line(d.p, d.time, 0 * d.event, H, cause=1)).all()


def test_certain_predictions_say_nothing_about_the_line():
    p = np.where(d.p < 0.05, 0, np.where(d.p > 0.8, 1, d.p))
    nearly = clinical.calibration_line(p.clip(1e-12, 1 - 1e-16), *ROWS[1:])
    assert_close(js.calibration_line(p, *ROWS[1:], cause=1), nearly, 1e-5)
    found = js.calibration_line(np.full(200, 0.3), *ROWS[1:], cause=1)
    observed = clinical.risk(d.time, d.event, H, np.ones(200))
    assert_close(found, [np.log(np.log1p(-observed) / np.log(0.7)), np.nan])


def test_rows_left_out_have_no_point_on_the_curve():
    found = js.smooth_calibration(*ROWS, where=WEIGHTS > 0)
    assert (np.isnan(found[:2]) == (WEIGHTS == 0)[None]).all()


def test_a_horizon_past_follow_up_is_undefined():
    rows = d.p, d.time, d.event * (d.time < 100), 500
    found = js.net_benefit(*rows, SOME), js.threshold_metrics(*rows, SOME)
    found += js.calibration_line(*rows, cause=1), js.smooth_calibration(*rows)[1:]
    assert all(np.isnan(x).all() for x in jax.tree.leaves((found, js.scaled_brier_score(*rows))))


@pytest.mark.parametrize(
    ("function", "options", "pattern"),
    [
        (js.net_benefit, {"thresholds": 23}, "between 0 and 1"),
        (js.net_benefit, {"thresholds": []}, "empty"),
        (js.net_benefit, {"thresholds": [[0.1]]}, "one-dimensional"),
        (js.threshold_metrics, {"thresholds": np.nan}, "must not be NaN"),
        (js.smooth_calibration, {"method": "loess"}, "`method` must be one of"),
        (js.smooth_calibration, {"method": "cox", "cause": 1}, "for the Cox model"),
        (js.smooth_calibration, {"knots": 2}, "`knots`"),
        (js.smooth_calibration, {"knots": 8}, "from 3 to 7"),
        (js.smooth_calibration, {"whole_follow_up": True, "cause": 1}, "for the Cox model"),
    ],
)
def test_bad_options_are_named(function, options, pattern):
    with pytest.raises(ValueError, match=pattern):
        function(*ROWS, **options)


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("scaled_brier_score", ()),
        ("net_benefit", (SOME,)),
        ("threshold_metrics", (SOME,)),
        ("calibration_line", ()),
    ],
)
def test_influence_is_the_oracles_derivative_in_the_weights(name, more):
    terms = js.influence(getattr(js, name), *COMPETING, *more, cause=1, weights=WEIGHTS)
    direction = np.random.default_rng(0).normal(size=200)

    def value(weights):
        if name != "calibration_line":
            return getattr(clinical, name)(*COMPETING, *more, weights=weights)
        tenths = clinical.merged_tenths(*COMPETING, WEIGHTS)  # They have no derivative.
        ipcw = clinical.grouped_ipcw(tenths, *COMPETING[1:], weights)
        return clinical.calibration_line(*COMPETING, weights, ipcw)

    found = np.array([direction @ np.asarray(x) for x in jax.tree.leaves(terms)])
    expected = oracle.derivative(value, WEIGHTS, WEIGHTS * direction)
    assert relative_error(found.ravel(), np.ravel(expected)) < 2e-5


def test_each_field_and_threshold_has_the_interval_that_it_has_alone():
    def npv(*rows, weights):
        return js.threshold_metrics(*rows, SOME[2], weights=weights).npv

    found = js.compare(js.threshold_metrics, d.p**2, *ROWS, SOME)
    assert isinstance(found, js.ThresholdMetrics) and found.ppv.low.shape == (4,)
    assert_close([x[2] for x in found.npv[:2]], js.compare(npv, d.p**2, *ROWS)[:2])


def test_no_positive_is_no_certainty():
    found = js.estimate(js.net_benefit, *ROWS, [0.2, 0.95])
    assert found.value[1] == found.se[1] == 0
    # Three or four rows in 200 could be positive, and each false one would cost 19.
    assert found.low[1] < -19 * 3 / 200 and 3 / 200 < found.high[1] < 0.1


def test_net_benefit_is_never_below_that_of_only_false_positives():
    found = js.estimate(js.net_benefit, *ROWS[:3], 1, [0, 0.01])
    assert_close(found.low, [0, -1 / 99])


def test_the_bootstrap_of_a_smooth_curve_keeps_only_its_summaries():
    found = js.bootstrap(js.smooth_calibration, *COMPETING, cause=1, **KEY)
    assert found.predicted is None and found.observed is None
    counts = np.asarray(js.bootstrap_weights(KEY["key"], 200, 15), int)[3]
    p, *outcomes = (np.repeat(x, counts) for x in COMPETING[:3])
    expected = clinical.summaries(p, clinical.smoothed_responses(p, *outcomes, H))
    assert_close([x.replicates[3] for x in found[2:]], expected, 1e-5)


def test_only_an_ici_that_noise_could_make_has_a_lower_limit_of_zero():
    recalibrated = js.smooth_calibration(*COMPETING, cause=1).observed
    good, bad = (
        js.bootstrap(js.smooth_calibration, p, *COMPETING[1:], cause=1, **KEY).ici
        for p in (recalibrated, d.p**0.25)
    )
    assert good.low == 0 < good.value < good.high and good.replicates.min() > 0
    assert 0.3 < bad.low < bad.value < bad.high


def test_estimate_sends_a_smooth_curve_to_the_bootstrap():
    def ici(*rows, weights):
        return js.smooth_calibration(*rows, weights=weights).ici

    for metric in js.smooth_calibration, ici:
        with pytest.raises(ValueError, match="Use `bootstrap`"):
            js.estimate(metric, *ROWS)


def test_arbitrary_clusters_leave_net_benefit_its_interval():
    study = perfect.simulate((), 4000, 0)
    rows = np.ones(4000), study.probability, *study.outcome, 5, [0.2, 0.99]
    alone, together = (
        js.compare(js.net_benefit, *rows, cluster=np.arange(4000) % k) for k in (4000, 20)
    )
    ratio = (together.high - together.low) / (alone.high - alone.low)
    assert (abs(np.log(ratio)) < 0.35).all()


def test_a_subjects_copies_add_no_precision():
    def found(copies):
        rows = (np.repeat(x, copies) for x in ROWS[:3])
        cluster = np.repeat(np.arange(200), copies)
        return js.estimate(js.net_benefit, *rows, H, [0.2, 0.95], cluster=cluster)

    assert_close(found(3), found(1), 1e-5)
