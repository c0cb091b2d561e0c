"""Metrics of whole curves, against all pairs and against other libraries."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats

import jaxsurv as js
from jaxsurv._engine.tuning import ACCELERATOR, CPU, tuned
from tests import oracle
from tests.compiled.test_lowering import faults, lowered
from tests.data import assert_close, cohort
from tests.oracle import curves as brute

Curves = js.PredictedCurves
STORED = json.loads((Path(__file__).parents[1] / "reference" / "curves.json").read_text())
d, tied, fit, GRID = cohort(200, tied=False), cohort(200), cohort(60, 3), np.array([2.0, 5, 9, 16])
SHAPES = np.random.default_rng(1).choice([0.5, 1, 2], (200, 1))
INCIDENCE = -np.expm1(-np.exp(tied.risk)[:, None] * (GRID / 12) ** SHAPES)
AT_SCALE = {"dense_curves": 0, "block_pairs": 0, "stratum_pairs": 0, "scan_elements": 64}


def options_of(rows):
    ipcw = oracle.ipcw(rows.time, rows.event)
    return {"cause": 1, "entry": rows.entry, "weights": rows.weights, "ipcw": ipcw, "tau": 14.5}


def curves_of(kind):
    """Curves that cross, of which many are equal; and their oracle."""
    if kind != "cox":
        curves = Curves.from_survival(1 - INCIDENCE, GRID, interpolation=kind)
        return curves, brute.reader(INCIDENCE, GRID, kind)
    baseline = js.breslow(*fit.rows, strata=fit.strata, entry=fit.entry)
    read = brute.cox_reader(fit.rows, tied.risk, fit.strata, tied.strata, entry=fit.entry)
    return baseline.curves(tied.risk, strata=tied.strata), read


@pytest.mark.parametrize(
    ("kind", "method"),
    [("linear", {}), ("step", {}), ("cox", {}), ("linear", AT_SCALE), ("cox", AT_SCALE)],
)
def test_antolini_of_curves(kind, method):
    curves, read = curves_of(kind)
    for rows in d, tied:
        outcomes, options = (rows.time, rows.causes), options_of(rows)
        if method and kind == "cox":  # It leaves the other options to the plain concordance.
            outcomes, options = (rows.time, rows.event), {"weights": rows.weights}
        with tuned(**method):
            found = js.antolini_c(curves, *outcomes, **options)
        assert_close(found, brute.antolini_c(read, *outcomes, **options))


@pytest.mark.parametrize("device", [{}, {"cpu": ACCELERATOR}], ids=["cpu", "accelerator"])
def test_influence_at_scale_is_that_of_all_pairs(device):
    rows = curves_of("step")[0], d.time, d.event
    expected = js.influence(js.antolini_c, *rows)
    with tuned(**AT_SCALE, **device):
        assert_close(js.influence(js.antolini_c, *rows), expected)


def test_a_bootstrap_at_scale_is_that_of_all_pairs():
    curves, read = curves_of("step")
    counts = np.asarray(js.bootstrap_weights(jax.random.key(0), 200, 16), float)
    with tuned(**AT_SCALE):
        found = js.bootstrap(
            js.antolini_c, curves, d.time, d.event, key=jax.random.key(0), replicates=16
        )
    expected = [brute.antolini_c(read, d.time, d.event, weights=x) for x in counts]
    assert_close(found.replicates, expected)


def test_many_linear_curves_that_all_turn_over_at_once():
    n, rng = 20_000, np.random.default_rng(0)
    time, grid, sizes = rng.uniform(0, 3, n), np.array([1.0, 2, 3]), np.array([-0.4, 0.1, -0.3])
    curves = Curves.from_incidence((grid + np.outer(time / 3, sizes)) / 4, grid)
    # A later time means a lower risk exactly where the interpolated size is negative.
    later, right = np.argsort(np.argsort(-time)), np.interp(time, [0, *grid], [0, *sizes]) < 0
    assert_close(js.antolini_c(curves, time, np.ones(n)), later @ right / later.sum(), 1e-4)


def test_many_curves_need_no_sync_on_a_gpu():
    def error(incidence, time, event):
        return js.estimate(js.antolini_c, Curves.from_incidence(incidence, GRID), time, event).se

    rows = cohort(20_000)
    assert not faults(lowered(error, np.zeros((20_000, 4)), rows.time, rows.event))[0]


@pytest.mark.parametrize("survival", [lambda x: 1 - 1e-12 * x, lambda x: 1e-30 * (1 - x)])
def test_survival_near_0_or_1_keeps_its_order(survival):
    incidence = np.round(INCIDENCE, 2)
    curves = Curves.from_survival(survival(incidence), GRID, interpolation="step")
    expected = brute.antolini_c(brute.reader(incidence, GRID, "step"), d.time, d.event)
    assert_close(js.antolini_c(curves, d.time, d.event), expected)


def test_an_array_takes_cause_and_entry():
    rows, options = (INCIDENCE, tied.time, tied.causes, GRID), options_of(tied)
    assert_close(js.antolini_c(*rows, **options), oracle.antolini_c(*rows, **options))


@pytest.mark.parametrize(("kind", "surrogate"), [("step", "logistic"), ("cox", "sigmoid")])
def test_the_loss_of_curves(kind, surrogate):
    (curves, read), options = curves_of(kind), options_of(d) | {"strata": d.strata}
    found = js.concordance_loss(
        curves, d.time, d.causes, temperature=0.1, surrogate=surrogate, **options
    )
    expected = brute.antolini_c(read, d.time, d.causes, 0.1, surrogate, **options)
    assert_close(found, 1 - expected if surrogate == "sigmoid" else expected)


@pytest.mark.parametrize(
    ("n", "surrogate", "device"), [(40, "logistic", ACCELERATOR), (600, "sigmoid", CPU)]
)
def test_the_gradient_in_the_logits(n, surrogate, device):
    """The larger batch goes in chunks. The first row is left out, and holds NaN."""
    rows, rng = cohort(n, tied=False), np.random.default_rng(0)
    logits, direction = rng.normal(size=(2, n, 4, 2))
    where, options = np.arange(n) > 0, {"temperature": 0.2, "surrogate": surrogate, "cause": 2}

    def expected(logits):
        mass = np.exp(logits[:, :, 1]) / (1 + np.exp(logits).sum((1, 2)))[:, None]
        read = brute.reader(mass.cumsum(1), GRID)
        value = brute.antolini_c(read, rows.time, rows.causes, weights=where, **options)
        return 1 - value if surrogate == "sigmoid" else value

    @jax.jit
    @jax.value_and_grad
    def step(logits):
        curves = Curves.from_logits(logits, GRID, kind="pmf", cause=2)
        return js.concordance_loss(curves, rows.time, rows.causes, where=where, **options)

    with tuned(cpu=device):
        value, gradient = step(np.where(where[:, None, None], logits, np.nan))
        spoiled = step(np.where(where[::-1, None, None], logits, np.nan))[1]
    slope = (expected(logits + 1e-5 * direction) - expected(logits - 1e-5 * direction)) / 2e-5
    assert_close([value, (gradient * direction).sum()], [expected(logits), slope])
    assert np.isnan(spoiled[1:]).all()


def test_a_batch_with_no_pair_has_no_loss():
    def loss(logits):
        return js.concordance_loss(Curves.from_logits(logits, GRID, kind="hazard"), [3.0], [1])

    assert_close(jax.jit(jax.value_and_grad(loss))(np.zeros((1, 4))), np.zeros(5))


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("kind", ["linear", "step", "cox"])
def test_d_calibration(kind):
    curves, read = curves_of(kind)
    ends = np.array([fit.time[fit.strata == k].max() for k in tied.strata]) if kind == "cox" else 16
    for options in {}, {"weights": tied.weights, "entry": tied.entry}:
        expected = brute.d_histogram(read, ends, tied.time, tied.event, 5, **options)
        found = js.d_calibration(curves, tied.time, tied.event, bins=5, discrete=False, **options)
        # Rao and Scott's design effect, from each row's own histogram.
        weights, entry = options.get("weights", np.ones(len(tied.time))), options.get("entry")
        alone = [
            brute.d_histogram(read, ends, tied.time, tied.event, 5, weights=x, entry=entry)
            for x in np.eye(len(weights))
        ]
        spread = weights * ((np.array(alone) - 1 / 5) ** 2).sum(1)
        statistic = stats.chisquare(expected)[0] / np.average(weights, weights=spread)
        assert_close(found, [expected, statistic, stats.chi2.sf(statistic, 4)], 1e-5)


def test_discrete_times_in_the_predicted_numbers_are_even():
    curves = Curves.from_survival([[0.75, 0.3]] * 3, [1, 2], interpolation="step")
    found = js.d_calibration(curves, [1, 2, 9], [1, 1, 1], weights=[25, 45, 30], discrete=True)
    assert_close(found, [np.full(10, 10), 0, 1], 1e-5)


def test_against_pycox_and_survival_eval():
    stored = {name: np.array(x) for name, x in STORED["curves"].items()}
    outcomes, given = (stored["time"], stored["event"]), (stored["survival"], stored["grid"])
    step, linear = Curves.from_survival(*given, interpolation="step"), Curves.from_survival(*given)
    assert_close(js.antolini_c(step, *outcomes), stored["pycox_step"])
    assert_close(js.antolini_c(linear, *outcomes), stored["survival_eval_linear"])
    found = js.d_calibration(linear, *outcomes)
    assert_close([found.histogram, found.p_value], [stored["histogram"], stored["p_value"]], 1e-5)


def test_a_baseline_with_strata_and_entry_against_r():
    stored = {name: np.array(x) for name, x in STORED["survfit"].items()}
    columns = {name: stored[name] for name in ("strata", "entry", "weights")}
    baseline = js.breslow(stored["score"], stored["time"], stored["event"], **columns)
    curves = baseline.curves(stored["new_score"], strata=stored["new_strata"])
    assert_close(curves.survival(stored["horizons"]), stored["survival"])
    assert_close(curves.median(), np.nan_to_num(stored["median"].astype(float), nan=np.inf))
    assert_close(curves.restricted_mean(9), stored["restricted_mean"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: js.antolini_c(INCIDENCE, d.time, d.event), "needs its `grid`"),
        (lambda c: js.antolini_c(c, d.time - 1, d.event), "start at time 0"),
        (lambda c: js.d_calibration(INCIDENCE, d.time, d.event), "must be `PredictedCurves`"),
        (lambda c: js.d_calibration(c, d.time, d.event, bins=1), "at least 2"),
        (lambda c: js.d_calibration(c, d.time, d.causes), "must be 0"),
        (lambda c: js.d_calibration(c.replace(cause=1), d.time, d.event), "of one cause"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(curves_of("linear")[0])
