"""Values from R's survival and riskRegression, stored by reference/make.R."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import jaxsurv as js
from tests.data import assert_close, pick

R = json.loads((Path(__file__).parents[1] / "reference" / "values.json").read_text())
d = SimpleNamespace(**{name: np.array(x) for name, x in R["data"].items()})
ROWS = d.x, d.time, d.event


@pytest.mark.parametrize(
    ("case", "names"),
    [("plain", ""), ("weighted", "weights strata"), ("entry", "entry"), ("cluster", "cluster")],
)
def test_harrell_and_its_standard_error(case, names):
    found, expected = js.estimate(js.harrell_c, *ROWS, **pick(d, names)), R["concordance"][case]
    assert_close(found[:2], [expected["value"], expected["se"]])


def test_counts():
    found, (*counts, tied_y, tied_xy) = js.pair_counts(*ROWS), R["concordance"]["counts"]
    assert [found.concordant, found.discordant, found.tied_risk] == counts
    assert found.tied_time == tied_y + tied_xy


def test_uno_with_the_weights_held_fixed_as_r_does():
    found = js.estimate(js.uno_c, *ROWS, tau=R["tau"], ipcw=js.ipcw(d.time, d.event))
    assert_close(found[:2], [R["concordance"]["uno"][key] for key in ("value", "se")])


def test_paired_concordance():
    found = js.compare(js.harrell_c, d.x, d.z, d.time, d.event)
    assert_close(found[:2], [R["concordance"]["difference"][key] for key in ("value", "se")])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_likelihood(ties):
    found = js.cox_loss(*ROWS, ties=ties, **pick(d, "weights strata entry"))
    assert_close(found, -R["cox"][ties] / (d.weights @ d.event))


def test_slope():
    found = js.estimate(js.calibration_slope, d.z, d.time, d.event, weights=d.weights)
    assert_close(found.value, R["cox"]["slope"])
    # R's score residuals share out Efron's mean weight; the exact derivative does not.
    np.testing.assert_allclose(found.se, R["cox"]["slope_se"], rtol=0.01)


@pytest.mark.parametrize(
    ("ties", "key"), [("breslow", "probability"), ("efron", "efron_probability")]
)
def test_breslow(ties, key):
    baseline = js.breslow(*ROWS, ties=ties, weights=d.weights)
    assert_close(baseline.event_probability([0.5], R["horizons"]), R["cox"][key])


def test_gonen_heller():
    assert_close(js.gonen_heller_c(R["cox"]["coefficient"] * d.x), R["cox"]["gonen_heller"])


def test_kaplan_meier():
    curve = js.kaplan_meier(d.time, d.event, **pick(d, "weights entry"))
    assert_close(curve.at(R["horizons"]), R["kaplan_meier"])


@pytest.mark.parametrize("kind", ["marginal", "competing"])
@pytest.mark.parametrize(
    ("name", "metric"), [("auc", js.cumulative_dynamic_auc), ("brier", js.brier_score)]
)
def test_score(kind, name, metric):
    event, cause = (d.event, None) if kind == "marginal" else (d.causes, 1)
    rest, expected = (d.time, event, R["horizons"]), R["scores"][kind][name]
    own = js.estimate(metric, R["p"], *rest, cause=cause)
    gap = js.compare(metric, R["p"], R["q"], *rest, cause=cause)
    assert_close([own.value, gap.value], [expected["value"], expected["gap"]])
    # riskRegression scales by n / (n - 1), and approximates the censoring term under ties.
    np.testing.assert_allclose([own.se, gap.se], [expected["se"], expected["gap_se"]], rtol=0.01)


@pytest.mark.parametrize("kind", ["marginal", "competing"])
def test_null_model_of_the_report(kind):
    event, cause = (d.event, None) if kind == "marginal" else (d.causes, 1)
    report = js.evaluate(d.x, d.time, event, R["horizons"], probabilities=R["p"], cause=cause)
    null = [row.value for row in report.rows if row.model != "model"]
    assert_close(null, R["scores"][kind]["brier"]["null"])


@pytest.mark.parametrize(("kind", "cause"), [("cox", None), ("cox_competing", 1)])
def test_a_cox_model_for_censoring(kind, cause):
    time = d.time + (1 - d.event) / 2 + np.arange(1, 241) / 1000
    rows = R["p"], time, d.causes if cause else d.event, R["horizons"]
    options = {"censoring": js.Censoring(covariates=np.column_stack([d.x, d.z])), "cause": cause}
    brier, expected = js.estimate(js.brier_score, *rows, **options), R["scores"][kind]
    assert_close(brier.value, expected["brier"])
    assert_close(js.cumulative_dynamic_auc(*rows, **options), expected["auc"])
    np.testing.assert_allclose(brier.se, expected["brier_se"], rtol=0.01)


def test_slope_with_strata_and_entry():
    found = js.calibration_slope(d.z, d.time, d.event, **pick(d, "strata entry"))
    assert_close(found, R["cox"]["stratified_slope"])
