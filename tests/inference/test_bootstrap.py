"""Resampling, bootstrap intervals and the correction for optimism."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

import jaxsurv as js
from tests import oracle
from tests.data import HORIZONS, assert_close, cohort


@pytest.fixture
def key():
    return jax.random.key(3)


def resampled(counts, *columns):
    return [np.repeat(x, np.asarray(counts, int), 0) for x in columns]


@pytest.mark.parametrize("n", [40, 300])
def test_a_replicate_is_the_metric_on_the_resampled_rows(key, n):
    d, counts = cohort(n), js.bootstrap_weights(key, n, 20)
    expected = [oracle.uno_c(*resampled(x, *d.rows)) for x in counts]
    assert_close(jax.vmap(lambda w: js.uno_c(*d.rows, weights=w))(counts), expected)
    found = js.bootstrap(js.uno_c, *d.rows, key=key, replicates=20, level=0.8)
    assert_close(
        [*found[:3], found.n_valid], [oracle.uno_c(*d.rows), expected, np.std(expected, ddof=1), 20]
    )
    low, high = np.quantile(expected, [0.1, 0.9])
    assert low - 0.8 * found.se < found.low <= low and high <= found.high < high + 0.8 * found.se


def test_replicates_share_a_tree_of_several_levels(key):
    d = cohort(17_000)
    found = js.bootstrap(js.harrell_c, *d.rows, key=key, replicates=17)
    counts = js.bootstrap_weights(key, 17_000, 17)[::8]
    assert_close(found.replicates[::8], [js.harrell_c(*d.rows, weights=x) for x in counts])


def test_paired_replicates_of_the_auc(key):
    d, counts = cohort(300), js.bootstrap_weights(key, 300, 20)
    rest = d.time, d.event, HORIZONS
    found = js.bootstrap_compare(
        js.cumulative_dynamic_auc, d.risk, d.other, *rest, key=key, replicates=20, weights=d.weights
    )
    live = js.bootstrap_weights(key, 300, 20, where=d.weights > 0)
    assert (live != counts).any()
    expected = [
        oracle.cumulative_dynamic_auc(d.other, *rest, weights=w)
        - oracle.cumulative_dynamic_auc(d.risk, *rest, weights=w)
        for w in np.asarray(live) * d.weights
    ]
    assert_close(found.replicates, expected)


def test_batches_and_progress_change_no_replicate(key, capsys):
    d = cohort(40)
    whole = js.bootstrap(js.uno_c, *d.rows, key=key, replicates=20)
    assert capsys.readouterr().err == ""
    parts = js.bootstrap(js.uno_c, *d.rows, key=key, replicates=20, batch_size=3, progress=True)
    assert_close(parts.replicates, whole.replicates)
    assert capsys.readouterr().err.endswith("20/20\n")


def test_counts_are_multinomial(key):
    counts = np.asarray(js.bootstrap_weights(key, 50, 4000))
    assert (counts.sum(1) == 50).all()
    assert np.abs(counts.mean(0) - 1).max() < 0.06
    assert np.abs(np.cov(counts.T) - (np.eye(50) - 1 / 50)).max() < 0.1


def test_clusters_are_drawn_whole_within_their_groups(key):
    cluster = np.random.default_rng(0).permutation(np.arange(50) % 10)
    group = np.where(cluster < 3, "a", "b")
    counts = np.asarray(js.bootstrap_weights(key, 50, 500, cluster=cluster, resample_within=group))
    by_cluster = counts[:, np.unique(cluster, return_index=True)[1]]
    assert (counts == by_cluster[:, cluster]).all()
    assert (by_cluster[:, :3].sum(1) == 3).all() and (by_cluster[:, 3:].sum(1) == 7).all()
    assert np.abs(by_cluster.mean(0) - 1).max() < 0.15 and by_cluster.std(0).min() > 0.7
    with pytest.raises(ValueError, match="within one group"):
        js.bootstrap_weights(key, 50, 500, cluster=cluster, resample_within=np.arange(50) < 9)


def test_undefined_replicates_are_left_out_and_counted(key):
    found = js.bootstrap(js.harrell_c, [3, 1, 2], [1, 2, 3], [1, 0, 0], key=key, replicates=50)
    assert 0 < found.n_valid == np.isfinite(found.replicates).sum() < 50
    assert (found.high, found.se) == (1, 0) and found.low < 0.2


def test_band_holds_at_all_horizons_at_once(key):
    found = js.bootstrap(js.cumulative_dynamic_auc, *cohort(100).rows, HORIZONS, key=key)
    low, high = map(np.asarray, found.band(0.9))
    replicates = np.asarray(found.replicates)
    inside = (replicates >= low) & (replicates <= high)
    assert abs(inside.all(1).mean() - 0.9) < 0.003 and (inside.mean(0) > 0.92).all()


def test_a_users_metric_need_not_be_differentiable(key):
    def highest(risk, time, event, weights):
        return jnp.where(weights > 0, risk, -jnp.inf).max()

    d = cohort(40)
    expected = [d.risk[x > 0].max() for x in np.asarray(js.bootstrap_weights(key, 40, 20))]
    assert_close(js.bootstrap(highest, *d.rows, key=key, replicates=20).replicates, expected)


def test_optimism_against_a_loop(key):
    d, noise = cohort(40), np.random.default_rng(0).normal(size=(40, 8))

    def fit(weights):
        return jnp.matmul(noise, jnp.matmul(weights * (10 - d.time), noise, precision="highest"))

    gaps = []
    for counts in js.bootstrap_weights(key, 40, 20):
        rows = np.asarray(fit(counts)), d.time, d.event
        gaps.append(oracle.harrell_c(*resampled(counts, *rows)) - oracle.harrell_c(*rows))
    apparent = oracle.harrell_c(fit(np.ones(40)), d.time, d.event)
    found = js.optimism(fit, js.harrell_c, d.time, d.event, key=key, replicates=20)
    assert_close(found, [apparent, np.mean(gaps), apparent - np.mean(gaps), 20])
    assert found.optimism > 0.03


def test_optimism_draws_the_same_resamples_for_a_fit_outside_jax(key):
    d, noise = cohort(40), np.random.default_rng(0).integers(-9, 9, (40, 3))
    options = {"key": key, "replicates": 9, "weights": d.weights, "cluster": np.arange(40) // 2}

    def in_jax(weights):
        return (noise * ((weights * (10 - d.time))[:, None] * noise).sum(0)[None]).sum(1)

    def in_numpy(weights):
        assert type(weights) is np.ndarray
        return in_jax(weights)

    found, expected = (
        js.optimism(fit, js.threshold_metrics, d.time, d.event, 9, [0, 99], **options)
        for fit in (in_numpy, in_jax)
    )
    assert_close(found, expected)
    assert found.ppv.optimism.shape == (2,)


@pytest.mark.filterwarnings("ignore::lifelines.exceptions.StatisticalWarning")
def test_optimism_of_a_lifelines_model(key):
    d = cohort(60, tied=False)
    table = pd.DataFrame({"a": d.risk, "b": d.other, "time": d.time, "event": d.event})

    def fit(weights):
        model = CoxPHFitter().fit(
            table.assign(w=weights).query("w > 0"), "time", "event", weights_col="w"
        )
        return model.predict_log_partial_hazard(table)

    gaps = []
    for counts in np.asarray(js.bootstrap_weights(key, 60, 4), int):
        model = CoxPHFitter().fit(table.iloc[np.repeat(np.arange(60), counts)], "time", "event")
        rows = model.predict_log_partial_hazard(table).to_numpy(), d.time, d.event
        gaps.append(oracle.harrell_c(*resampled(counts, *rows)) - oracle.harrell_c(*rows))
    found = js.optimism(fit, js.harrell_c, table.time, table.event, key=key, replicates=4)
    assert_close([found.optimism, found.n_valid], [np.mean(gaps), 4], 2e-3)


def test_a_fit_that_fails_on_some_resamples(key):
    d, counts = cohort(40), js.bootstrap_weights(key, 40, 9)

    def gives_nan(weights):
        return d.risk + (0 if weights[0] else np.nan)

    found = js.optimism(gives_nan, js.harrell_c, d.time, d.event, key=key, replicates=9)
    assert found.n_valid == (counts[:, 0] > 0).sum() < 9
    with pytest.raises(ZeroDivisionError):
        js.optimism(lambda w: d.risk * (1 / int(w[0])), js.harrell_c, d.time, d.event, key=key)


def test_an_interrupt_leaves_no_more_than_one_round_running(key, monkeypatch):
    module, sent = sys.modules["jaxsurv._study.rounds"], []
    one_round = module._compiled_round

    def interrupted(*args, **options):
        assert all(x.is_ready() for x in jax.tree.leaves(sent))
        if len(sent) == 2:
            raise KeyboardInterrupt
        sent.append(one_round(*args, **options))
        return sent[-1]

    monkeypatch.setattr(module, "_compiled_round", interrupted)
    with pytest.raises(KeyboardInterrupt):
        js.bootstrap(js.uno_c, *cohort(300).rows, key=key, replicates=1_000_000)
    assert len(sent[0][0]) < 20_000


def test_a_band_widens_for_few_clusters(key):
    rows, cluster = cohort(100).rows, np.arange(100) % 5
    found = js.bootstrap(js.cumulative_dynamic_auc, *rows, HORIZONS, key=key, cluster=cluster)
    (low, high), (plain_low, plain_high) = found.band(), js.Bootstrap(*found).band()
    assert (
        (low > 0).all()
        and (low < found.low).all()
        and (high > found.high).all()
        and (high < 1).all()
    )
    assert (high - low > 1.5 * (plain_high - plain_low)).all()


def test_each_of_two_models_keeps_its_own_censoring_weights(key):
    d = cohort(200, seed=3)
    models, outcome = (d.probability[:, 1], d.probability[::-1, 1]), (d.time, d.event, 9)
    found = js.bootstrap_compare(js.calibration_line, *models, *outcome, key=key, replicates=3)
    first, second = (js.calibration_line(x, *outcome).slope for x in models)
    assert_close(found.slope.value, second - first, 1e-4)
