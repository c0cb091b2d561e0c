"""Censoring by group and by a Cox model, delayed entry, and strata at a horizon."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsurv as js
from tests import oracle
from tests.compiled.test_lowering import faults, lowered
from tests.data import HORIZONS, assert_close, cohort
from tests.oracle import censoring_models

d = cohort(200, seed=3)
X = np.column_stack([d.risk, d.other])
OUTCOME, ONE = (d.time, d.event, HORIZONS), np.zeros(200)
MODELS = {"groups": (d.strata, None), "cox": (None, X), "both": (d.strata, X)}


def model(name):
    return js.Censoring(strata=MODELS[name][0], covariates=MODELS[name][1])


def expected_weights(name, weights=d.weights):
    groups, covariates = MODELS[name]
    groups = ONE if groups is None else groups
    return censoring_models.modelled(*OUTCOME, weights, groups, covariates)


@pytest.mark.parametrize("name", MODELS)
def test_modelled_weights(name):
    options, grid = {"weights": d.weights, "cause": 1}, expected_weights(name)
    rows = d.probability, d.time, d.causes, HORIZONS
    found = js.brier_score(*rows, censoring=model(name), **options)
    assert_close(found, oracle.brier_score(*rows, ipcw=grid, **options))


def test_every_metric_takes_the_model():
    grid, options = expected_weights("groups"), {"weights": d.weights}
    grid *= (d.time[:, None] > HORIZONS) | (d.event > 0)[:, None]
    by_group = {"censoring": model("groups"), **options}
    live = d.weights > 0
    assert_close(js.horizon_ipcw(*OUTCOME, **by_group)[live], grid[live])
    for metric in js.cumulative_dynamic_auc, js.integrated_brier_score, js.calibration_ratio:
        rows = d.probability, *OUTCOME
        assert_close(metric(*rows, **by_group), metric(*rows, ipcw=grid, **options))
    for function in js.roc_curve, js.calibration_curve:
        rows = d.probability[:, 1], d.time, d.event, 9
        assert_close(function(*rows, **by_group), function(*rows, ipcw=grid[:, 1:2], **options))


def test_standard_errors_allow_for_the_fit(x64):
    direction = np.random.default_rng(0).normal(size=200)
    direction -= direction.mean()

    def expected(weights):
        grid = expected_weights("both", weights)
        return oracle.brier_score(d.probability, *OUTCOME, ipcw=grid, weights=weights)

    found = js.influence(js.brier_score, d.probability, *OUTCOME, censoring=model("both"))
    slope = oracle.derivative(expected, np.ones(200), direction)
    assert_close(direction @ np.asarray(found), slope, 1e-8)


def test_covariates_in_any_form():
    def brier(covariates):
        return js.brier_score(
            d.probability, *OUTCOME, censoring=js.Censoring(covariates=covariates)
        )

    expected = brier(np.column_stack([X, d.strata == 1, d.strata == 2, ONE, ONE]))
    date = pd.to_datetime(1.7e9 + 4 * d.risk, unit="s")
    for site in pd.Categorical(d.strata), d.strata.astype(str):
        table = pd.DataFrame({"site": site, "date": date, "small": 1e-30 * d.other, "all": True})
        assert_close(brier(table), expected, 1e-5)


@pytest.mark.parametrize("cause", [None, 1])
def test_uno_across_groups(cause):
    event, options = d.event if cause is None else d.causes, {"tau": 12, "cause": cause}

    def expected(weights):
        pairs = censoring_models.uno_across_groups(d.time, event, weights, d.strata, **options)
        return oracle.mean_and_gradient(pairs, d.risk)[0]

    def uno(weights, censoring):
        return js.uno_c(d.risk, d.time, event, censoring=censoring, weights=weights, **options)

    value, gradient = jax.jit(jax.value_and_grad(uno))(1 + d.weights, model("groups"))
    assert_close(value, expected(1 + d.weights))
    assert_close(
        np.asarray(gradient) @ d.other, oracle.derivative(expected, 1 + d.weights, d.other)
    )


def test_one_group_may_end_at_the_horizon():
    capped = (d.strata == 0) & (d.time > 9)
    time, event = np.where(capped, 9, d.time), d.event * ~capped
    found = js.calibration_ratio(ONE + 0.5, time, event, 9, censoring=model("groups"))
    risks = [
        (d.strata == k).mean() * (1 - oracle.curve(time, event, 9, d.strata == k)) for k in range(3)
    ]
    assert_close(found, sum(risks) / 0.5)


def test_weights_that_cannot_be_had_give_their_cause():
    capped = (d.strata == 0) & (d.time > 7)
    short = np.where(capped, 7, d.time), d.event * ~capped
    by_group = {"censoring": model("groups")}
    with pytest.raises(ValueError, match=r"ends too early in a group.* time 7"):
        js.brier_score(d.probability, *short, HORIZONS, **by_group)
    with pytest.raises(ValueError, match="Use an earlier `tau`"):
        js.estimate(js.uno_c, d.risk, *short, **by_group)
    traced = jax.jit(js.brier_score)
    assert np.isnan(traced(d.probability, *short, HORIZONS, **by_group)).tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="ends too early"):
        js.checked(traced)(d.probability, *short, HORIZONS, **by_group)
    separated = js.Censoring(covariates=np.column_stack([d.time, d.risk]))
    with pytest.raises(ValueError, match="no maximum"):
        js.brier_score(d.probability, *OUTCOME, censoring=separated)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censoring": d.strata}, "must be a `Censoring`"),
        ({"censoring": model("cox")}, "quadratic"),
        ({"censoring": model("groups"), "ipcw": ONE + 1}, "not both"),
        ({"censoring": model("cox"), "entry": d.entry}, "cannot go with `entry`"),
        ({"censoring": js.Censoring(strata=d.strata[1:])}, "`Censoring.strata` has shape"),
    ],
)
def test_bad_models_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        js.uno_c(*d.rows, **options)


def test_too_many_groups_for_pairs():
    big = cohort(1100)
    with pytest.raises(ValueError, match="limit is 1,000"):
        js.uno_c(*big.rows, censoring=js.Censoring(strata=np.arange(1100)))


LATE = {"entry": d.entry, "weights": d.weights}


def test_delayed_entry():
    events, grid = censoring_models.truncated(d.time, d.causes, d.entry, HORIZONS, d.weights)
    live, rows = d.weights > 0, (d.probability, d.time, d.causes, HORIZONS)
    assert_close(js.ipcw(d.time, d.event, **LATE)[live], events[live])
    assert_close(js.horizon_ipcw(*OUTCOME, **LATE)[live], grid[live])
    for name in "brier_score", "cumulative_dynamic_auc":
        expected = getattr(oracle, name)(*rows, ipcw=grid, weights=d.weights, cause=1)
        assert_close(getattr(js, name)(*rows, cause=1, **LATE), expected)

    mass = d.weights[:, None] * grid
    observed = 1 - oracle.curve(*OUTCOME, d.weights, entry=d.entry)
    mean = (mass * d.probability).sum(0) / mass.sum(0)
    assert_close(js.calibration_ratio(d.probability, *OUTCOME, **LATE), observed / mean)

    pairs = oracle.pair_weights(d.time, d.causes, ipcw=events, tau=12, cause=1, **LATE)
    found = js.uno_c(d.risk, d.time, d.causes, tau=12, cause=1, **LATE)
    assert_close(found, oracle.mean_and_gradient(pairs, d.risk)[0])


@pytest.mark.parametrize(
    "call",
    [
        lambda x, p, *y, **options: js.uno_c(x, *y, tau=12, **options),
        lambda x, p, *y, **options: js.cumulative_dynamic_auc(x, *y, HORIZONS, **options),
        lambda x, p, *y, **options: js.calibration_slope(x, *y, **options),
        lambda x, p, *y, strata, **options: js.brier_score(p, *y, HORIZONS, **options),
    ],
    ids=["uno", "auc", "slope", "brier"],
)
def test_start_stop_rows_give_their_subjects_value_and_standard_error(call):
    whole = cohort(130, seed=3)
    split = np.flatnonzero(whole.time > 4)  # Everyone at risk is cut at a horizon.
    subject = np.append(np.arange(130), split)
    entry = np.append(np.zeros(130), np.full(len(split), 4))
    time = np.append(np.minimum(whole.time, 4), whole.time[split])
    event = np.append(whole.event * (whole.time <= 4), whole.event[split])

    def value_and_se(rows, time, event, **options):
        def of(weights):
            columns = whole.risk[rows], whole.probability[rows], time, event
            return call(*columns, strata=whole.strata[rows], weights=weights[rows], **options).sum()

        value, influence = jax.jit(jax.value_and_grad(of))(np.ones(130))
        return value, influence.std()

    expected = value_and_se(np.arange(130), whole.time, whole.event)
    assert_close(value_and_se(subject, time, event, entry=entry), expected)


def test_an_empty_risk_set_is_named():
    def brier(entry, event, horizon=6):
        return js.brier_score([0.5] * 4, [2, 5, 7, 9], event, horizon, entry=entry)

    for entry, event in ([0, 3, 3, 3], [0, 1, 0, 0]), ([0, 2, 3, 3], [1, 1, 0, 0]):
        with pytest.raises(ValueError, match=r"risk set is empty.* time 2"):
            brier(entry, event)
    with pytest.raises(ValueError, match="every `entry` is after it"):
        brier([1, 1, 1, 1], [0, 1, 0, 0], 0.5)
    assert_close(brier([0, 2, 3, 3], [0, 1, 0, 0]), 0.25)


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(("wide", "temperature"), [(False, None), (True, None), (True, 0.5)])
def test_auc_within_strata(wide, temperature):
    rows = d.probability if wide else d.risk, d.time, d.causes, HORIZONS
    options = {"weights": d.weights, "cause": 1, "temperature": temperature}
    grid = expected_weights("groups")
    expected = censoring_models.auc_within(*rows, d.strata, ipcw=grid, **options)
    assert_close(js.cumulative_dynamic_auc(*rows, strata=d.strata, **options), expected)


def test_strata_with_no_pair():
    assert np.isnan(js.cumulative_dynamic_auc([2, 1], [1, 5], [1, 0], 3, strata=[0, 1]))


def test_cox_loss_up_to_tau():
    expected = oracle.cox_loss(d.risk, d.time, d.event * (d.time < 9))
    assert_close(js.cox_loss(*d.rows, tau=9), expected)


def test_other_pairs_take_entry():
    pairs = oracle.pair_weights(d.time, d.event, entry=d.entry)
    early = oracle.mean_and_gradient(pairs * (d.time <= 9)[:, None], d.risk)[0]
    assert_close(js.incident_dynamic_auc(*d.rows, [0, 9], entry=d.entry), early)
    wrong = [
        (pairs * oracle.credit(-d.risk)[0]).sum(),
        (pairs * (d.risk - d.risk[:, None] > 0.6)).sum(),
    ]
    assert_close(js.saturation(*d.rows, temperature=0.1, entry=d.entry), wrong[1] / wrong[0])


@pytest.mark.parametrize("name", ["groups", "both", "entry"])
def test_lowering_for_a_gpu_and_tracing_on_a_mesh(name):
    def step(risk, time, event, group, covariates, entry):
        if name == "groups":
            return js.estimate(js.uno_c, risk, time, event, censoring=js.Censoring(strata=group))
        model = js.Censoring(strata=group, covariates=covariates)
        options = {"censoring": model} if name == "both" else {"entry": entry, "strata": group}
        return js.estimate(js.cumulative_dynamic_auc, risk, time, event, HORIZONS, **options)

    rows = *d.rows, d.strata, X, d.entry
    assert faults(lowered(step, *rows))[0] <= (set() if name == "entry" else {"open loop"})

    mesh = jax.make_mesh((2,), ("rows",), axis_types=(jax.sharding.AxisType.Auto,))

    @jax.shard_map(mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P("rows"))
    def on_each(*shards):
        return step(*jax.lax.all_gather(shards, "rows", tiled=True)).se[None]

    assert jax.eval_shape(on_each, *rows).shape[0] == 2


def test_resamples_refit_the_model():
    key, rows = jax.random.key(0), (d.probability, *OUTCOME)
    found = js.bootstrap(js.brier_score, *rows, censoring=model("cox"), key=key, replicates=2)
    weights = np.asarray(js.bootstrap_weights(key, 200, 2)[1])
    expected = js.brier_score(*rows, censoring=model("cox"), weights=weights)
    assert_close(found.replicates[1], expected)


def test_entry_by_group():
    options = {"entry": d.entry, "weights": d.weights, "cause": 1}
    at_times, grid = censoring_models.truncated_by_group(
        d.time, d.event, d.entry, HORIZONS, d.weights, d.strata
    )
    rows = d.probability, d.time, d.causes, HORIZONS
    expected = oracle.brier_score(*rows, ipcw=grid, weights=d.weights, cause=1)
    assert_close(js.brier_score(*rows, censoring=model("groups"), **options), expected, 1e-5)

    outlasts = (d.time > d.time[:, None]) | ((d.time == d.time[:, None]) & (d.event == 0))
    partner = np.where(outlasts, at_times, np.diag(at_times)[None])
    pairs = oracle.pair_weights(d.time, d.causes, tau=12, **options)
    expected = oracle.mean_and_gradient(pairs * np.diag(at_times)[:, None] * partner, d.risk, None)
    found = js.uno_c(d.risk, d.time, d.causes, tau=12, censoring=model("groups"), **options)
    assert_close(found, expected[0], 1e-5)
