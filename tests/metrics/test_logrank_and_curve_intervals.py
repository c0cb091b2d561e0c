"""The log-rank test, and the intervals of Kaplan-Meier and Aalen-Johansen curves."""

import json
import pickle
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from scipy import stats

import jaxsurv as js
from jaxsurv._engine import chi_squared
from jaxsurv._engine.tuning import tuned
from tests.data import HORIZONS, assert_close, cohort, pick, tiny
from tests.metrics.test_against_r import d as stored
from tests.oracle import nonparametric as oracle

R = json.loads((Path(__file__).parents[1] / "reference" / "nonparametric.json").read_text())
GROUP = np.digitize(stored.z, [-1, 0, 1])


def stored_options(names):
    return pick(stored, names) | ({"entry": stored.entry.clip(0)} if "entry" in names else {})


@pytest.mark.parametrize(
    ("case", "names"), [("plain", ""), ("strata", "strata"), ("entry", "strata entry")]
)
def test_logrank_is_survdiff(case, names, x64):
    found = js.logrank(GROUP, stored.time, stored.event, **stored_options(names))
    np.testing.assert_allclose(found, R["logrank"][case], 1e-9)


@pytest.mark.usefixtures("both_ways")
def test_logrank_of_many_groups_with_any_labels():
    labels = [("site", int(k)) for k in stored.cluster]
    assert_close(js.logrank(labels, stored.time, stored.event), R["logrank"]["many"], 1e-5)


@pytest.mark.usefixtures("both_ways")
@given(tiny())
def test_logrank_with_every_kind_of_tie(d):
    for weights in (d.weights > 0) / 2, d.weights / 2:
        options = pick(d, "strata entry") | {"weights": weights}
        assert_close(js.logrank(*d.rows, **options), oracle.logrank(*d.rows, **options), 1e-5)


def test_traced_labels_need_room():
    d = cohort(60)
    test = jax.jit(lambda group: js.logrank(group, d.time, d.event, max_groups=3))
    assert_close(test(d.strata * -2.5), oracle.logrank(d.strata, d.time, d.event), 1e-5)
    assert np.isnan(test(np.arange(60.0) % 4)).all()
    with pytest.raises(ValueError, match="Cut scores into a few groups"):
        js.logrank(*cohort(2000, tied=False).rows)


def test_small_eager_calls_compile_nothing(caplog):
    d = cohort(3001)
    with jax.log_compiles():
        js.logrank(np.arange(3001) % 100, d.time, d.event, **pick(d, "strata entry weights"))
        for curve in curves(d, entry=d.entry).values():
            curve.interval(HORIZONS)
            curve.restricted_mean(9)
    assert not caplog.records


def test_chi_squared_tails():
    for df in 1, 2, 3, 8, 99:
        for x in 0.0, 0.3, 7.0, 120.0, 900.0:
            found = chi_squared.upper_tail(np.float64(x), df, 120)
            np.testing.assert_allclose(found, stats.chi2.sf(x, df), 1e-10)


def curves(d, **options):
    return {
        "kaplan_meier": js.kaplan_meier(d.time, d.event, **options),
        "aalen_johansen": js.aalen_johansen(d.time, d.causes, cause=1, **options),
    }


@pytest.mark.parametrize("case", R["kaplan_meier"])
def test_curves_are_survfit(case):
    for name, curve in curves(stored, **stored_options(case.removeprefix("plain"))).items():
        value, se, *mean = R[name][case].values()
        assert_close(curve.interval(R["times"])[:2], [value, se])
        assert_close(curve.restricted_mean(R["tau"])[:2], mean)


def test_plain_standard_errors_are_greenwoods(x64):
    curve = js.kaplan_meier(stored.time, stored.event)
    found = curve.interval(R["times"]).se, curve.restricted_mean(R["tau"]).se
    assert_close(found, list(R["greenwood"].values()), 1e-11)


@pytest.mark.usefixtures("both_ways")
@given(tiny())
def test_curves_with_every_kind_of_tie(d):
    points, live = np.array([0.5, 1, 2.5, 4, 9]), d.weights > 0
    for name, curve in curves(d, **pick(d, "weights entry")).items():
        causes = d.event if name == "kaplan_meier" else d.causes
        over = oracle.incidence(d.time, d.event, 1, points, d.weights, d.entry)[-1] > 1 - 1e-9
        known = (points <= d.time[live].max(initial=-1)) | over
        for area, found in enumerate([curve.interval(points), curve.restricted_mean(points)]):

            def function(weights, causes=causes, area=area):
                return oracle.incidence(d.time, causes, 1, points, weights, d.entry, area=area)

            value, se = oracle.with_se(function, d.weights)
            top = points if area else 1
            value = top - value if name == "kaplan_meier" else value
            assert_close(found.value, np.where(known, value, np.nan))
            usable = known & (live.sum() > 1)
            assert_close(found.se**2, np.where(usable, se**2, np.nan))
            inside = (found.low >= 0) & (found.low <= found.value) & (found.value <= found.high)
            assert ((inside & (found.low < found.high) & (found.high <= top)) == usable).all()


def test_splitting_a_person_into_rows_changes_no_standard_error():
    d = cohort(100, tied=False)
    time, entry = np.append(d.time / 2, d.time), np.append(0 * d.time, d.time / 2)
    split = js.aalen_johansen(
        time, np.append(0 * d.causes, d.causes), cause=1, entry=entry, cluster=np.arange(200) % 100
    )
    whole = curves(d)["aalen_johansen"]
    for method in "interval", "restricted_mean":
        assert_close(*(getattr(x, method)(HORIZONS)[:2] for x in (split, whole)))


def test_float32_holds_with_many_rows_and_delayed_entry():
    """The first and the last risk sets are tiny beside those between."""
    d = cohort(100_000, tied=False)
    options = {"entry": np.float32(d.time * (0.5 + d.strata / 5)), "weights": 0.1 + d.weights / 3}
    rare = np.arange(d.time.size) < 5

    def results():
        curve = js.aalen_johansen(d.time, d.causes * (d.time > 0.01), cause=1, **options)
        test = js.logrank(rare, d.time, d.event, **options)
        return np.concatenate([*curve.interval([0.02, 1, 19.9])[:2], test])

    with jax.enable_x64(True), tuned(numpy_rows=10**6, numpy_elements=10**6):
        expected = results()
    np.testing.assert_allclose(results(), expected, 1e-4)


def test_no_event_yet_gives_wilsons_interval():
    found = js.kaplan_meier(np.arange(1, 21), np.ones(20)).interval([0.5, 20])
    edge = stats.binomtest(0, 20).proportion_ci(method="wilsoncc").high
    assert_close(found, [[1, 0], [0, 0], [1 - edge, 0], [1, edge]])


def test_intervals_cover_in_small_samples():
    rng = np.random.default_rng(0)
    latent, censored = rng.exponential(size=(1000, 25)), rng.uniform(0, 3, (1000, 25))
    points = np.array([0.05, 0.5, 1.5])

    def estimates(time, event):
        curve = js.kaplan_meier(time, event)
        return curve.interval(points), curve.restricted_mean(points)

    found = jax.jit(jax.vmap(estimates))(np.minimum(latent, censored), latent <= censored)
    for x, truth in zip(jax.device_get(found), [np.exp(-points), -np.expm1(-points)], strict=True):
        covered = ((x.low <= truth) & (truth <= x.high)).sum(0) / np.isfinite(x.value).sum(0)
        assert covered.min() > 0.93


def test_a_curve_keeps_its_rows_as_they_were():
    d = cohort(40)
    event, weights = d.event > 0, np.float32(1 + d.weights)
    curve = js.kaplan_meier(d.time, event, weights=weights)
    expected = curve.interval(HORIZONS)
    event[:], weights[:] = False, 1
    assert_close(pickle.loads(pickle.dumps(curve)).interval(HORIZONS), expected)
    assert curve.interval(np.ones((2, 3))).low.shape == (2, 3) and not curve.interval([]).se.size


def test_misuse_is_named():
    d = cohort(40)
    survival, incidence = curves(d).values()
    with pytest.raises(ValueError, match="is a cumulative incidence"):
        js.ipcw(d.time, d.event, curve=incidence)
    with pytest.raises(ValueError, match="finite and positive"):
        survival.restricted_mean(0)
    with pytest.raises(ValueError, match="`level`"):
        survival.interval(3, level=95)
    dates = np.int64(d.time).astype("M8[D]")
    with pytest.raises(ValueError, match="not dates"):
        js.kaplan_meier(dates, d.event).restricted_mean(dates[0])


def test_clustered_logrank():
    d = cohort(200)
    options = pick(d, "strata entry weights") | {"cluster": np.arange(200) % 30}
    rows = np.arange(200) % 3, d.time, d.event
    assert_close(js.logrank(*rows, **options), oracle.logrank(*rows, **options), 1e-5)


@pytest.mark.parametrize("time", [[0, 1, 2.5, 4], [-2, 1, 2.5, 4], [0, 1, 2.5, np.inf]])
def test_a_curve_reads_many_times_as_it_does_a_few(time):
    curve = js.kaplan_meier(time, [1, 1, 1, 0])
    times = np.append(np.linspace(-3, 5, 1996), time).reshape(40, 50)
    np.testing.assert_array_equal(curve.at(times), [curve.at(row) for row in times])
