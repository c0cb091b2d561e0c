"""What a call compiles, and what it shares with earlier ones."""

import contextlib
import logging

import jax
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv import extend
from tests.catalogue import EVERYTHING, clean
from tests.data import HORIZONS, assert_close, cohort

IN_NUMPY = (
    "harrell_c uno_c cumulative_dynamic_auc brier_score integrated_brier_score calibration_ratio "
    "kaplan_meier censoring_curve"
)


@pytest.fixture(autouse=True, scope="module")
def nothing_compiled_yet():
    jax.clear_caches()


@pytest.fixture
def compiling_nothing(caplog):
    @contextlib.contextmanager
    def watch():
        with jax.log_compiles(), caplog.at_level(logging.WARNING):
            yield
        assert not [x.message for x in caplog.records if "Compiling" in x.message]

    return watch


def test_the_check_sees_a_compilation(compiling_nothing):
    with pytest.raises(AssertionError), compiling_nothing():
        jax.jit(lambda x: x + 1)(1)


@pytest.mark.parametrize("name", IN_NUMPY.split())
def test_a_small_eager_call_compiles_nothing(name, compiling_nothing):
    with compiling_nothing():
        found = EVERYTHING[name](clean(5000))
    assert isinstance(found, jax.Array) and found.dtype == np.float32


def test_eager_calls_of_nearby_sizes_share_their_code(compiling_nothing):
    js.cox_loss(*cohort(1300).rows)
    with compiling_nothing():
        for n in 1301, 1777, 2500:
            js.cox_loss(*cohort(n).rows)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_bootstrap_at_a_new_size_compiles_nothing(grouped, compiling_nothing):
    key = jax.random.key(0)

    def design(n):
        return (
            {"cluster": np.arange(n) // 2, "resample_within": np.arange(n) < 8} if grouped else {}
        )

    def replicates(n):
        return js.bootstrap(
            js.uno_c, *cohort(n).rows, key=key, replicates=5, **design(n)
        ).replicates

    replicates(40)
    with compiling_nothing():
        found = replicates(57)
    counts = np.asarray(js.bootstrap_weights(key, 57, 5, **design(57)))
    assert_close(found, [js.uno_c(*cohort(57).rows, weights=x) for x in counts])


def test_more_models_horizons_or_subgroups_compile_nothing(compiling_nothing):
    d = cohort(60)

    def report(models, horizons, **options):
        risks = {k: d.risk + k * d.other for k in range(models)}
        chances = {k: d.probability[:, :horizons] ** (k + 1) for k in range(models)}
        outcomes = d.time, d.event, HORIZONS[:horizons]
        found = js.evaluate(risks, *outcomes, tau=15, probabilities=chances, **options)
        return found.to_dict(), found.roc

    report(2, 1)
    with compiling_nothing():
        report(5, 3)
        report(1, 2, where=d.strata > 0)


class Distance(extend.Statistic):
    by_horizon = True
    probability: jax.Array = extend.per_row()

    def compute(self, cohort):
        return cohort.horizons.mean(lambda case, p: extend.xp.abs(case - p), self.probability)


@extend.metric("Distance")
def distance(probability, time, event, horizons, **options):
    rows = extend.read_outcomes(time, event, **options).at(horizons)
    statistic = Distance(extend.probabilities(rows, probability))
    return extend.Study(rows, statistic, extend.horizon_censoring(rows, None))


def test_a_users_metric_compiles_no_more_than_ours(compiling_nothing, caplog):
    d = cohort(60)
    outcomes = d.time, d.event, HORIZONS
    js.evaluate(d.risk, *outcomes, probabilities=d.probability)
    js.estimate(distance, d.probability, *outcomes)
    with compiling_nothing():
        distance(d.probability, *outcomes)
        js.estimate(distance, d.probability[1:], d.time[1:], d.event[1:], HORIZONS)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        js.evaluate(d.risk, *outcomes, probabilities=d.probability, metrics=[distance])
    assert sum("Compiling" in x.message for x in caplog.records) == 1  # Its own gradient.
