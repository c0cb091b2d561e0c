"""Valid input that could be got wrong with no sign, and mistakes that only the data show."""

import datetime

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxsurv as js
from tests import oracle
from tests.data import HORIZONS, assert_close, cohort

d = cohort(200)
AGE = np.random.default_rng(0).uniform(20, 80, 200)
ROUNDED = (AGE + d.time / 10) - AGE


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(("weight", "score"), [(1e8, 0), (1, 1e8)])
def test_a_row_in_no_pair_has_no_effect(weight, score):
    def results(risk, time, event, **options):
        counts = js.pair_counts(risk, time, event, **options)
        loss = js.concordance_loss(risk, time, event, surrogate="logistic", **options)
        return js.harrell_c(risk, time, event, **options), counts.somers_d, loss

    rows = [np.append(x, y) for x, y in zip(d.rows, (score, 99, 1), strict=True)]
    found = results(*rows, entry=np.append(d.entry, 50), weights=np.append(d.weights, weight))
    assert_close(found, results(*d.rows, entry=d.entry, weights=d.weights))


@pytest.mark.parametrize("event", [0, 1])
@pytest.mark.parametrize(("time", "sign"), [(99, -1), (-5, 1)])
def test_a_harmless_far_score_leaves_the_slope(time, sign, event):
    weights = np.append(d.weights, 0.7)

    def slope(score):
        rows = [np.append(x, y) for x, y in zip(d.rows, (sign * score, time, event), strict=True)]
        return js.calibration_slope(*rows, weights=weights)

    assert_close([slope(1e4), slope(1e9), slope(1e30)], [slope(100)] * 3, 1e-5)


def test_rounded_times_meet_their_limits():
    assert len(np.unique(ROUNDED)) > len(np.unique(d.time))
    entry = (AGE + d.entry / 10) - AGE
    found = js.harrell_c(d.risk, ROUNDED, d.event, entry=entry, tau=1.2)
    assert_close(found, oracle.harrell_c(*d.rows, entry=d.entry, tau=12))
    found = js.cumulative_dynamic_auc(*d.rows[:1], np.int64(d.time), d.event, HORIZONS - 1e-13)
    assert_close(found, oracle.cumulative_dynamic_auc(*d.rows, HORIZONS))


def test_rounded_times_under_a_trace(x64):
    expected = oracle.cumulative_dynamic_auc(*d.rows, HORIZONS)
    assert_close(
        jax.jit(js.cumulative_dynamic_auc)(d.risk, ROUNDED, d.event, HORIZONS / 10), expected
    )
    found = jax.jit(lambda event: js.harrell_c(d.risk, ROUNDED, event))(d.event)
    assert_close(found, oracle.harrell_c(*d.rows))


@pytest.mark.parametrize("far", [np.inf, 1e15, 3e9])
def test_one_far_time_merges_no_others(far):
    time = np.append(1 + np.arange(50) * 1e-6, far)
    assert js.pair_counts(-time, time, np.ones(51)).tied_time == 0


def test_bins_do_not_bend_when_censoring_follows_the_score():
    rng = np.random.default_rng(0)
    hazard = np.exp(rng.normal(size=200_000))
    latent, censored = rng.exponential(1 / hazard, (2, 200_000))
    outcomes = np.minimum(latent, censored), latent <= censored
    within, marginal = (
        js.calibration_curve(-np.expm1(-hazard / 2), *outcomes, 0.5, ipcw=ipcw)
        for ipcw in (None, js.horizon_ipcw(*outcomes, 0.5))
    )
    # The last bin is so wide that censoring follows the score within it too.
    errors = [np.abs(x.observed - x.predicted)[:-1].max() for x in (within, marginal)]
    assert errors[0] < 0.01 and errors[1] > 0.02


def test_standard_errors_of_many_intervals_take_little_memory():
    edges, rows = np.linspace(0, 20, 366), cohort(1000, tied=False).rows
    call = jax.jit(lambda *rows: js.estimate(js.incident_dynamic_auc, *rows, edges))
    assert call.lower(*rows).compile().memory_analysis().temp_size_in_bytes < 1e8


@pytest.mark.parametrize(
    "container",
    [
        pl.Series,
        pa.array,
        lambda x: pa.array(x).dictionary_encode(),
        lambda x: pa.array(x).dictionary_encode(null_encoding="encode"),
        lambda x: pd.array(x, "Int64"),
        lambda x: pd.Series(x, dtype="Int64"),
        lambda x: pd.Series(x, dtype="Int64").astype("category"),
    ],
)
def test_a_null_merges_no_labels(container):
    labels = container([None, *(d.strata[1:] + 2**60).tolist()])
    where = np.arange(200) > 0
    found = js.harrell_c(*d.rows, strata=labels, where=where)
    assert found == js.harrell_c(*d.rows, strata=d.strata, where=where)


@pytest.mark.parametrize("far", [datetime.date(9999, 12, 31), np.datetime64("2500")])
def test_a_far_date_against_nanoseconds(far):
    dates = np.int64(d.time).astype("M8[D]")
    assert js.harrell_c(d.risk, dates.astype("M8[ns]"), d.event, tau=far) == js.harrell_c(*d.rows)
    noon = np.datetime64("1970-01-12T12", "ns")
    late = np.where(d.time == d.time.max(), np.datetime64(far, "D"), dates)
    assert js.harrell_c(d.risk, late, d.event, tau=noon) == js.harrell_c(*d.rows, tau=11.5)


def test_zoned_times_in_any_container():
    dates = pd.Series(pd.to_datetime(d.time, unit="D", utc=True)).dt.tz_convert("America/Lima")
    east = datetime.timezone(datetime.timedelta(hours=9))
    tau = datetime.datetime(1970, 1, 13, 9, tzinfo=east)
    for time in dates, dates.tolist(), pl.from_pandas(dates), pa.array(dates):
        assert js.harrell_c(d.risk, time, d.event, tau=tau) == js.harrell_c(*d.rows, tau=12)
        with pytest.raises(ValueError, match="time zone for the times but not for `tau`"):
            js.harrell_c(d.risk, time, d.event, tau=tau.replace(tzinfo=None))


class OnAnotherDevice:
    """Like a GPU tensor, it refuses the array protocol and offers DLPack."""

    def __init__(self, values):
        self.shape = values.shape
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__

    def __array__(self, *_, **__):
        raise TypeError("Copy it to the host first.")


def test_a_foreign_array_keeps_its_64_bits():
    assert js.harrell_c(d.risk, OnAnotherDevice(d.time + 1.7e9), d.event) == js.harrell_c(*d.rows)


@pytest.mark.on_card
def test_a_tensor_with_a_gradient_on_any_device():
    torch = pytest.importorskip("torch")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    risk = torch.tensor(d.risk, device=device, dtype=torch.bfloat16, requires_grad=True)
    time = torch.tensor(d.time + 1.7e9, device=device)
    assert js.harrell_c(risk, time, d.event) == js.harrell_c(*d.rows)


def test_censoring_coded_as_negative_time():
    time = np.array([2, -3, 4, -6, 5, 7, -8])
    with pytest.raises(ValueError, match=r"pass `abs\(time\)`"):
        js.harrell_c(np.arange(7), time, time > 0)
    assert np.isfinite(jax.jit(js.harrell_c)(np.arange(7), time, time > 0))


def test_survival_given_as_risk():
    rows = 1 - d.probability, d.time, d.event, HORIZONS
    with pytest.raises(ValueError, match=r"pass `1 - survival`. If these are risks, add 2"):
        js.cumulative_dynamic_auc(*rows)
    expected = oracle.cumulative_dynamic_auc(*rows)
    assert_close(js.cumulative_dynamic_auc(rows[0] + 2, *rows[1:]), expected)
    assert_close(jax.jit(js.cumulative_dynamic_auc)(*rows), expected)


def test_models_fitted_to_each_horizon_are_scored_as_they_are():
    probability = (d.probability + np.random.default_rng(0).normal(0, 0.3, (200, 3))).clip(0, 1)
    rows = probability, d.time, d.event, HORIZONS
    assert_close(js.brier_score(*rows), oracle.brier_score(*rows))


@pytest.mark.parametrize("columns", [None, list("abc"), HORIZONS, HORIZONS / 365.25])
def test_column_labels_that_are_no_cause_for_doubt(columns):
    rest = d.time, d.event, HORIZONS
    found = js.brier_score(pd.DataFrame(d.probability, columns=columns), *rest)
    assert_close(found, oracle.brier_score(d.probability, *rest))


@pytest.mark.parametrize("columns", [2 * HORIZONS, HORIZONS[::-1]])
def test_column_labels_at_other_times(columns):
    with pytest.raises(
        ValueError, match=r"would be scored at `horizons` 4, 9, 14. .*PredictedCurves"
    ):
        js.brier_score(pd.DataFrame(d.probability, columns=columns), d.time, d.event, HORIZONS)


@pytest.mark.parametrize("container", [pl.Series, lambda x: pd.Series(list(x))])
def test_a_column_of_lists_is_a_matrix(container):
    rest = d.time, d.event, HORIZONS
    assert_close(
        js.brier_score(container(d.probability), *rest), js.brier_score(d.probability, *rest)
    )
    with pytest.raises(ValueError, match=r"must have shape \(n,\)"):
        js.harrell_c(container(d.probability), *rest[:2])


def test_unos_weights_must_be_one_curve_in_each_stratum():
    by_site = js.ipcw(d.time, d.event, strata=d.strata)
    assert_close(
        js.uno_c(*d.rows, ipcw=by_site, strata=d.strata), js.uno_c(*d.rows, strata=d.strata)
    )
    for ipcw in by_site, js.censoring_curve(d.time, d.event).before(d.time):
        with pytest.raises(ValueError, match="one censoring curve"):
            js.uno_c(*d.rows, ipcw=ipcw)
    assert jnp.isfinite(jax.jit(js.uno_c)(*d.rows, ipcw=by_site))


def test_an_error_advises_only_what_the_function_takes():
    for metric, takes_cause in (js.harrell_c, False), (js.uno_c, True):
        with pytest.raises(ValueError, match="`event` must be 0") as caught:
            metric(d.risk, d.time, d.causes)
        assert ("`cause=`" in str(caught.value)) == takes_cause


def test_a_time_just_after_its_entry_is_after_it():
    time = np.where(d.time == 1, 1e-15, d.time)
    assert js.harrell_c(d.risk, time, d.event, entry=np.zeros(200)) == js.harrell_c(*d.rows)
    rows = d.probability, time, d.event, HORIZONS
    assert_close(js.brier_score(*rows, entry=np.zeros(200)), js.brier_score(*rows))
