"""Influence, standard errors and paired tests."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxsurv as js
from tests import oracle
from tests.data import HORIZONS, assert_close, cohort, relative_error


def cases(d):
    curves = np.round(d.probability + d.other[:, None] / 9, 1)
    return {
        "harrell_c": (d.rows, {"entry": d.entry, "strata": d.strata}),
        "uno_c": ((d.risk, d.time, d.causes), {"cause": 1, "tau": 15}),
        "cumulative_dynamic_auc": ((*d.rows, HORIZONS), {}),
        "mean_auc": ((*d.rows, HORIZONS), {}),
        "brier_score": ((d.probability, d.time, d.event, HORIZONS), {}),
        "antolini_c": ((curves, d.time, d.event, HORIZONS), {}),
        "incident_dynamic_auc": ((*d.rows, HORIZONS), {}),
    }


@pytest.mark.parametrize("name", cases(cohort(1)))
def test_influence_is_the_oracles_derivative_in_the_weights(name):
    d = cohort(200)
    args, options = cases(d)[name]
    terms = np.asarray(js.influence(getattr(js, name), *args, weights=d.weights, **options))
    assert not terms[d.weights == 0].any()
    directions = np.random.default_rng(0).normal(size=(4, 200))

    def value(weights):
        return getattr(oracle, name)(*args, weights=weights, **options)

    expected = [oracle.derivative(value, d.weights, d.weights * x) for x in directions]
    assert relative_error(directions @ terms, np.array(expected)) < 1e-5


def test_influence_of_the_slope(x64):
    d = cohort(60)
    terms, direction = js.influence(js.calibration_slope, *d.rows), d.other - d.other.mean()

    def slope(weights):
        return js.calibration_slope(*d.rows, weights=weights)

    assert_close(terms @ direction, oracle.derivative(slope, np.ones(60), direction), 1e-7)


def test_intervals_tests_and_clusters_follow_from_the_influence():
    d = cohort(60)
    a, b = (js.influence(js.uno_c, x, d.time, d.event) for x in (d.risk, d.other))
    value, se = js.uno_c(*d.rows), np.linalg.norm(a)
    events = oracle.ipcw(d.time, d.event) ** 2
    count = round(events.sum() ** 2 / (events**2).sum())
    t, inflation = stats.t(count - 1), (count / (count - 1)) ** 0.5
    reach = t.ppf(0.95) * inflation * np.array([-1, 1])
    limits = special.expit(special.logit(value) + reach * se / (value * (1 - value)))
    assert_close(js.estimate(js.uno_c, *d.rows, level=0.9), [value, se, limits])

    gap, se = js.uno_c(d.other, d.time, d.event) - value, np.linalg.norm(b - a)
    found = js.compare(js.uno_c, d.risk, d.other, d.time, d.event, level=0.9)
    assert_close(found, [gap, se, gap + reach * se, 2 * t.sf(abs(gap) / se / inflation)])

    cluster = np.arange(60) % 7
    found = js.estimate(js.uno_c, *d.rows, cluster=cluster)
    assert_close(found.se, np.linalg.norm(np.bincount(cluster, a)))


def test_copies_of_a_row_in_one_cluster_add_no_precision():
    d = cohort(30)
    twice = [np.tile(x, 2) for x in d.rows]
    found = js.estimate(js.uno_c, *twice, cluster=np.tile(np.arange(30), 2))
    assert_close(found, js.estimate(js.uno_c, *d.rows))


def test_a_model_does_not_differ_from_itself():
    d = cohort(60)
    assert_close(js.compare(js.uno_c, d.risk, *d.rows), [0, 0, 0, 0, 1])


def test_one_cluster_has_no_standard_error():
    assert np.isnan(js.estimate(js.uno_c, *cohort(60).rows, cluster=np.zeros(60)).se)


def test_an_undefined_horizon_spoils_no_other():
    d = cohort(200)
    found = js.estimate(js.cumulative_dynamic_auc, *d.rows, [0.0, 9, 99], weights=d.weights)
    alone = js.estimate(js.cumulative_dynamic_auc, *d.rows, HORIZONS, weights=d.weights)
    assert_close(found, [[np.nan, x[1], np.nan] for x in alone])


def test_a_users_own_metric():
    def mean_risk(risk, time, event, weights):
        return jnp.average(risk, weights=weights)

    d = cohort(60)
    assert_close(js.estimate(mean_risk, *d.rows)[:2], [d.risk.mean(), d.risk.std() / 60**0.5])


def test_a_users_metric_built_on_ours():
    def somers_d(*rows, **options):
        return 2 * js.uno_c(*rows, **options) - 1

    d = cohort(60)
    where = d.strata > 0
    rows = np.where(where, d.risk, np.nan), d.time, d.event
    expected = js.estimate(functools.partial(js.uno_c, tau=12), *rows, where=where)
    assert_close(js.estimate(somers_d, *rows, tau=12, where=where).se, 2 * expected.se)


def test_vmap_over_models():
    d = cohort(60)
    found = jax.jit(jax.vmap(lambda x: js.estimate(js.uno_c, x, d.time, d.event).se))
    expected = [js.estimate(js.uno_c, x, d.time, d.event).se for x in (d.risk, d.other)]
    assert_close(found(np.stack([d.risk, d.other])), expected)


@pytest.mark.parametrize("clustered", [False, True])
def test_rounding_between_equal_models_is_not_a_difference(clustered):
    def rounded(risk, *rest, **options):
        """Off in the last digits, as if its terms were added in another order."""
        value = js.uno_c(risk, *rest, **options)
        return value + jax.lax.stop_gradient(value) * (risk.max() > 50) * 2.0**-22

    d = cohort(60)
    rows = d.risk, d.risk + 100, d.time, d.event
    options = {"cluster": np.arange(60) % 7} if clustered else {}
    assert rounded(*rows[1:]) != rounded(rows[0], *rows[2:])
    found = js.compare(rounded, *rows, **options)
    assert (found.value, found.p_value) == (0, 1)
    found = js.bootstrap_compare(rounded, *rows, key=jax.random.key(0), replicates=20, **options)
    assert found.low == found.high == 0
