"""`PredictedCurves`, against interpolation row by row."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special

import jaxsurv as js
from tests.data import HORIZONS, assert_close, cohort
from tests.oracle import curves as brute

d, GRID = cohort(40), np.array([2.0, 5, 9, 16])
INCIDENCE = -np.expm1(-np.outer(np.exp(d.risk), GRID / 12))
CURVES = js.PredictedCurves.from_incidence(INCIDENCE, GRID)
OUTCOMES = d.time, d.event


def read(times, interpolation="linear"):
    knots, values = np.append(0, GRID), np.pad(INCIDENCE, [(0, 0), (1, 0)])
    if interpolation == "step":
        return values[:, [np.sum(t >= GRID) for t in times]]
    return np.array([np.interp(times, knots, row) for row in values])


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("interpolation", ["linear", "step"])
def test_reading(interpolation, transform):
    times, fine = np.array([9, -1, 0, 1, 6.5, 16]), np.arange(16_001) / 1000

    def summaries(survival, grid):
        curves = js.PredictedCurves.from_survival(survival, grid, interpolation=interpolation)
        unknown = curves.survival(16.5), curves.restricted_mean(17)
        return curves.event_probability(times), curves.median(), curves.restricted_mean(7), unknown

    found, median, mean, unknown = transform(summaries)(1 - INCIDENCE, GRID)
    dense = read(fine, interpolation)
    assert_close(found, read(times, interpolation))
    assert_close(
        median, np.where(dense[:, -1] >= 0.5, fine[(dense >= 0.5).argmax(1)], np.inf), 1e-3
    )
    assert_close(mean, (1 - read(fine[:7000] + 0.0005, interpolation)).sum(1) / 1000)
    assert np.isnan(unknown).all()


def test_hazards_and_logits():
    hazards = (
        1 - (1 - INCIDENCE) / np.pad(1 - INCIDENCE, [(0, 0), (1, 0)], constant_values=1)[:, :-1]
    )
    mass = np.diff(INCIDENCE, prepend=0)
    assert_close(js.PredictedCurves.from_hazards(hazards, GRID).incidence, INCIDENCE)
    for kind, logits in (
        ("hazard", special.logit(hazards)),
        ("pmf", np.log(mass / (1 - INCIDENCE[:, -1:]))),
    ):
        assert_close(js.PredictedCurves.from_logits(logits, GRID, kind=kind).incidence, INCIDENCE)
        shared = logits[:, :, None] + np.log([0.25, 0.75])[None, None]
        second = js.PredictedCurves.from_logits(shared, GRID, kind=kind, cause=2)
        assert_close(second.incidence, 0.75 * INCIDENCE)


@pytest.mark.parametrize("name", ["cumulative_dynamic_auc", "brier_score", "calibration_ratio"])
def test_a_metric_reads_them_at_its_horizons(name):
    metric = getattr(js, name)
    expected = metric(read(HORIZONS), *OUTCOMES, HORIZONS)
    assert_close(metric(CURVES, *OUTCOMES, HORIZONS), expected)
    assert_close(jax.jit(metric)(CURVES, *OUTCOMES, HORIZONS), expected)


@pytest.mark.parametrize("function", [js.roc_curve, js.calibration_curve])
def test_at_one_horizon(function):
    assert_close(function(CURVES, *OUTCOMES, 7), function(read([7])[:, 0], *OUTCOMES, 7))


def test_in_a_report():
    found, expected = (
        js.evaluate(*d.rows, HORIZONS, probabilities=x).rows for x in (CURVES, read(HORIZONS))
    )
    found = [row for row in found if row.metric in {x.metric for x in expected}]
    assert_close([row[4:8] for row in found], [row[4:8] for row in expected])


def test_rows_durations_and_gradients():
    assert_close(CURVES[d.event > 0].survival(5), 1 - INCIDENCE[d.event > 0, 1])
    days = js.PredictedCurves.from_incidence(INCIDENCE, pd.to_timedelta(GRID, unit="D"))
    assert_close(days.event_probability(pd.Timedelta(hours=36)), read([1.5]))
    gradient = jax.grad(lambda curves: curves.event_probability(3).sum())(CURVES).incidence
    assert_close(gradient, np.tile([2 / 3, 1 / 3, 0, 0], (40, 1)))


@pytest.mark.parametrize(
    ("values", "grid", "message"),
    [
        (1 - INCIDENCE.T, GRID, "transposed"),
        (1 - INCIDENCE, GRID[::-1], "increasing"),
        (1 - INCIDENCE, GRID - 3, "not negative"),
        (INCIDENCE, GRID, "`from_incidence`"),
        (100 * (1 - INCIDENCE), GRID, "between 0 and 1"),
    ],
)
def test_bad_curves_are_named(values, grid, message):
    with pytest.raises(ValueError, match=message):
        js.PredictedCurves.from_survival(values, grid)


def test_what_cannot_be_read_is_refused():
    with pytest.raises(ValueError, match="past the end"):
        js.brier_score(CURVES, *OUTCOMES, 17)
    assert np.isnan(jax.jit(js.brier_score)(CURVES, *OUTCOMES, 17))
    with pytest.raises(ValueError, match="not curves"):
        js.antolini_c(CURVES, *OUTCOMES, GRID)


def test_small_survival_keeps_its_precision():
    given = js.PredictedCurves.from_survival(np.float32([[1e-10, 1e-20]]), [1, 2])
    logits = np.log([[1e10, 1e10]])
    for curves in given, js.PredictedCurves.from_logits(logits, [1, 2], kind="hazard"):
        assert_close(curves.survival([1, 2]) / np.array([[1e-10, 1e-20]]), [1, 1], 1e-5)


def test_refilling_a_buffer_changes_no_curves():
    buffer = 1 - INCIDENCE
    curves = js.PredictedCurves.from_survival(buffer, GRID)
    buffer[:] = 0
    assert_close(curves.incidence, INCIDENCE)


def test_many_times_at_and_beside_the_knots():
    times = np.concatenate([np.linspace(0, 16, 2000), GRID, GRID - 1e-6])
    curves = js.PredictedCurves.from_incidence(INCIDENCE, GRID, interpolation="step")
    assert_close(curves.event_probability(times), read(times, "step"))


FIT = cohort(60, 3)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("stratified", [False, True])
def test_curves_from_a_baseline(stratified, transform):
    strata, times = (FIT.strata, d.strata) if stratified else (None, None), np.arange(21.0)

    def summaries(score, fitted, new):
        options = {"strata": fitted, "entry": FIT.entry, "weights": FIT.weights}
        curves = js.breslow(*FIT.rows, **options).curves(score, strata=new)
        return curves.event_probability(times), curves.median(), curves[::2].restricted_mean(7.5)

    found, median, mean = transform(summaries)(d.risk, *strata)
    at = brute.cox_reader(FIT.rows, d.risk, *strata, FIT.weights, FIT.entry)
    expected = np.stack([at(t) for t in times], 1)
    assert_close(found, expected)
    assert_close(median, np.where(expected >= 0.5, times[None], np.inf).min(1))
    assert_close(mean, (1 - expected[::2, :8]) @ [1, 1, 1, 1, 1, 1, 1, 0.5])


def test_a_baseline_for_many_rows():
    rows, baseline = cohort(2000, tied=False), js.breslow(*FIT.rows, strata=FIT.strata)
    curves = baseline.curves(rows.risk, strata=rows.strata)
    assert sum(x.size for x in jax.tree.leaves(curves)) < 3 * 2000
    assert_close(curves.restricted_mean(8), curves.survival(np.arange(8)).sum(1), 1e-5)


@pytest.mark.parametrize(
    "labels",
    [
        lambda x: [f"site {k}" for k in x],
        lambda x: [("site", int(k)) for k in x],
        lambda x: x + 2**60,
        lambda x: 1 + x * 1e-12,
        lambda x: x.astype("M8[D]"),
    ],
)
def test_any_labels_for_a_baseline(labels):
    baseline, codes = (js.breslow(*FIT.rows, strata=f(FIT.strata)) for f in (labels, np.asarray))
    new = d.strata.clip(1)
    assert_close(
        baseline.event_probability(d.risk, 5, strata=labels(new)),
        codes.event_probability(d.risk, 5, strata=new),
    )
    for unseen in labels(new + 1), new + 7.5, new.astype(str):
        with pytest.raises(ValueError, match="label that the baseline was not fitted to"):
            baseline.curves(d.risk, strata=unseen)
    with pytest.raises(ValueError, match="Give `strata` both"):
        baseline.curves(d.risk)


@pytest.mark.parametrize("kind", ["hazard", "pmf"])
def test_logits_mean_what_they_do_to_the_likelihood(kind):
    logits, time = np.random.default_rng(0).normal(size=(40, 4, 2)), np.full(40, 7.0)
    first, second = (
        js.PredictedCurves.from_logits(logits, GRID, kind=kind, cause=k) for k in (1, 2)
    )
    loss = getattr(js, f"{kind}_loss")
    survival = first.survival(7) - second.event_probability(7)
    mass = second.incidence[:, 2] - second.incidence[:, 1]
    found = [loss(logits, time, np.full(40, cause), GRID) for cause in (0, 2)]
    assert_close(found, -np.log([survival, mass]).mean(1), 1e-5)
