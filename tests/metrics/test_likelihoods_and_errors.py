"""The discrete-time likelihoods, the log loss and the error of predicted times."""

import functools
import json
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsurv as js
from benchmarks.studies import grid_recovery
from tests import oracle
from tests.compiled.test_lowering import faults, lowered
from tests.data import HORIZONS, assert_close, cohort, pick
from tests.oracle import censoring_models, discrete

PEERS = json.loads((Path(__file__).parents[1] / "reference" / "discrete.json").read_text())
p = SimpleNamespace(**{name: np.array(x) for name, x in PEERS["data"].items()})
d, GRID = cohort(40), np.array([2.0, 5, 9, 16])
LOGITS = np.random.default_rng(0).integers(-12, 6, (40, 4, 2)) / 4
ONE, PREDICTED = LOGITS[:, :, 0], 8 * np.exp(-d.risk)
LOSSES = {"hazard": js.hazard_loss, "pmf": js.pmf_loss}
KINDS = pytest.mark.parametrize("kind", LOSSES)


@functools.partial(jax.jit, static_argnums=0)
def step(kind, logits, time, event, grid, **options):
    return jax.value_and_grad(LOSSES[kind])(logits, time, event, grid, **options)


@KINDS
@pytest.mark.parametrize(("logits", "event"), [(ONE, d.event), (LOGITS, d.causes)], ids=["1", "2"])
class TestAgainstTheOracle:
    def test_value_and_gradient(self, kind, logits, event):
        direction = np.cos(np.arange(logits.size)).reshape(logits.shape)
        for grid in GRID, GRID - 2:  # The second starts with an interval of no width.
            time, options = d.time - (grid[0] == 0), pick(d, "weights entry")
            options["entry"] = options["entry"] - (grid[0] == 0)
            expected = functools.partial(
                discrete.discrete_loss, kind, time=time, event=event, grid=grid, **options
            )
            value, gradient = step(kind, logits, time, event, grid, **options)
            assert_close(value, expected(logits))
            assert_close(
                (gradient * direction).sum(), oracle.derivative(expected, logits, direction)
            )

    def test_extreme_logits(self, kind, logits, event):
        """Each row alone, and as it is, so that no large cost hides an error in a small one."""
        extreme = np.where(abs(logits) > 1, 10_000 * np.sign(logits), logits)
        for weights in np.eye(40):
            rows, options = (extreme, d.time, event, GRID), {"entry": d.entry, "weights": weights}
            value, gradient = step(kind, *rows, **options)
            one = [x[weights > 0] for x in (*rows[:3], d.entry)]
            assert_close(value, discrete.discrete_loss(kind, *one[:3], GRID, entry=one[3]))
            assert abs(gradient).max() <= 1 + 1e-6

    def test_infinite_logits_make_no_nan(self, kind, logits, event):
        infinite = np.where(abs(logits) > 1, np.copysign(np.inf, logits), logits)
        value, gradient = step(kind, infinite, d.time, event, GRID, **pick(d, "weights entry"))
        assert value > 1e6 and np.isfinite(gradient).all()

    def test_no_sync_on_an_accelerator(self, kind, logits, event):
        program = lowered(lambda *x: step(kind, *x, entry=d.entry), logits, d.time, event, GRID)
        assert faults(program) == (set(), 0)


@KINDS
def test_float64(kind, x64):
    expected = discrete.discrete_loss(kind, ONE, d.time, d.event, GRID)
    assert_close(LOSSES[kind](ONE, d.time, d.event, GRID), expected, 1e-14)


@KINDS
def test_on_the_grid_it_is_pycox(kind):
    assert_close(
        step(kind, p.logits, GRID[p.interval], p.event, GRID), [np.array(x) for x in PEERS[kind]]
    )


@KINDS
def test_it_is_the_likelihood_of_the_curves_from_the_same_logits(kind):
    curves = js.PredictedCurves.from_logits(ONE, GRID, kind=kind)
    mass = np.diff(curves.event_probability(GRID), prepend=0)[
        range(40), GRID[:-1].searchsorted(d.time)
    ]
    survival = np.diag(curves.survival(np.minimum(d.time, GRID[-1])))
    chance = np.where((d.event > 0) & (d.time <= GRID[-1]), mass, survival)
    assert_close(step(kind, ONE, d.time, d.event, GRID)[0], -np.log(chance).mean())


@KINDS
def test_true_hazards_are_recovered_unless_times_are_rounded(kind):
    def error(*rows):
        return abs(grid_recovery.fitted_hazards(kind, *rows) - grid_recovery.HAZARDS).max()

    time, event, entry = grid_recovery.cohort(60_000, delayed=True)
    assert error(time, event, entry) < 0.008
    assert error(np.ceil(time), event, entry) > 0.03
    assert error(time, event, entry // 1) > 0.03
    assert error(np.where(event, time, np.maximum(time // 1, entry + 0.001)), event, entry) > 0.03


def test_times_that_miss_the_grid_by_rounding_or_come_as_durations():
    expected = js.hazard_loss(ONE, d.time, d.event, GRID, entry=d.entry)
    tenths = js.hazard_loss(
        ONE, (d.time / 10 + 60.1) - 60.1, d.event, GRID / 10, entry=d.entry / 10
    )
    time, grid, entry = (pd.to_timedelta(x, unit="D") for x in (d.time, GRID, d.entry))
    durations = js.hazard_loss(ONE, time, d.event, grid.as_unit("s"), entry=entry)
    assert_close([tenths, durations], [expected] * 2)


def test_standard_error_of_a_likelihood():
    costs = [js.hazard_loss(ONE, d.time, d.event, GRID, weights=x) for x in np.eye(40)]
    found = js.estimate(js.hazard_loss, ONE, d.time, d.event, GRID)
    assert_close(found[:2], [np.mean(costs), np.std(costs) / 40**0.5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": ONE.T}, "transposed"),
        ({"logits": LOGITS.transpose(0, 2, 1)}, "one column per time in `grid`"),
        ({"logits": np.where(LOGITS == 1, np.nan, LOGITS)}, "`logits` has NaN"),
        ({"grid": GRID[::-1]}, "increasing"),
        ({"grid": GRID - 3}, "not negative"),
        ({"grid": np.int64(GRID).astype("m8[D]")}, "both as durations"),
        ({"event": d.causes}, r"need \(n, K, C\) logits"),
        ({"logits": LOGITS, "event": 3 * d.event}, "one of the 2 causes"),
        ({"time": d.time - 2}, "must not be negative"),
        ({"entry": d.time}, "before `time`"),
    ],
)
def test_bad_input_to_a_likelihood_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        js.pmf_loss(**{"logits": ONE, "time": d.time, "event": d.event, "grid": GRID} | change)


@pytest.mark.usefixtures("both_ways")
def test_log_loss():
    rows, options = (d.probability, d.time, d.causes, HORIZONS), {"weights": d.weights, "cause": 1}
    expected = discrete.log_loss(*rows, **options)
    assert_close(js.log_loss(*rows, **options), expected)
    assert_close(js.integrated_log_loss(*rows, **options), np.trapezoid(expected, HORIZONS) / 10)


def test_log_loss_with_entry_or_a_censoring_model():
    rows, sites = (d.probability, d.time, d.event, HORIZONS), np.arange(40) % 2
    for options, ipcw in [
        (
            {"entry": d.entry},
            censoring_models.truncated(*rows[1:3], d.entry, HORIZONS, np.ones(40))[1],
        ),
        (
            {"censoring": js.Censoring(strata=sites)},
            censoring_models.modelled(*rows[1:], np.ones(40), sites),
        ),
    ]:
        assert_close(js.log_loss(*rows, **options), discrete.log_loss(*rows, ipcw=ipcw))


def test_log_loss_is_pycox_nbll():
    assert_close(js.log_loss(1 - p.survival, p.time, p.event, GRID), PEERS["nbll"])


def test_certainty_costs_nothing_if_right_and_a_finite_amount_if_wrong():
    outcome = [1, 2, 5, 6], [1, 0, 0, 0], 3
    assert js.log_loss([1.0, 0, 0, 0], *outcome) == 0
    value, gradient = jax.value_and_grad(js.log_loss)(np.array([0.0, 1, 1, 1]), *outcome)
    assert_close([value, gradient], [-np.log(1e-7), np.zeros(4)])


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(("tau", "power"), [(9, 1), (12.5, 2), (d.time.max(), 0.5)])
def test_time_error(tau, power):
    assert ((d.time == 9) & (d.event == 0)).any()
    rows = np.where(PREDICTED > 16, np.inf, PREDICTED), d.time, d.causes
    for options in {"weights": d.weights + 1}, {"weights": d.weights + 1, "entry": d.entry}:
        found = js.time_error(*rows, tau=tau, power=power, cause=1, **options)
        assert_close(found, discrete.time_error(*rows, tau, power, **options))


def test_time_error_is_survivaleval_ipcw_d_times_the_share_that_it_averages_over():
    found = [js.time_error(p.predicted, p.time, p.event, tau=p.tau, power=x) for x in (1, 2)]
    assert_close(found, np.array(PEERS["ipcw_d"]) * ((p.event > 0) | (p.time >= p.tau)).mean())


def test_time_error_with_fixed_weights_or_a_censoring_model():
    def error(**options):
        return js.time_error(PREDICTED, d.time, d.event, tau=8.5, **options)

    sites = np.arange(40) % 2
    assert_close(error(ipcw=js.horizon_ipcw(d.time, d.event, 8.5)), error())
    by_site = [error(where=sites == k) for k in range(2)]
    assert_close(error(censoring=js.Censoring(strata=sites)), np.mean(by_site))


def test_time_error_of_rows_that_are_cut_in_two_at_tau():
    late, expected = d.time > 9, js.time_error(PREDICTED, d.time, d.event, tau=9)
    found = js.time_error(
        np.append(PREDICTED, PREDICTED[late]),
        np.append(np.minimum(d.time, 9), d.time[late]),
        np.append(d.event * ~late, d.event[late]),
        entry=np.append(np.zeros(40), np.full(late.sum(), 9)),
        tau=9,
    )
    assert_close(found, expected)


def test_time_error_in_durations_dates_and_unix_seconds():
    times = np.round(PREDICTED), d.time, np.array(9.0)
    days = [np.int64(x).astype("m8[D]") for x in times]
    dates = [np.datetime64("2020-01-01T00") + x for x in days]
    expected = js.time_error(*times[:2], d.event, tau=9)
    for predicted, time, tau in days, dates, [x + 1.7e9 for x in times], [times[0], *days[1:]]:
        assert_close(js.time_error(predicted, time, d.event, tau=tau), expected)
    for predicted, time, tau in [days[0], *times[1:]], [times[0], *dates[1:]]:
        with pytest.raises(ValueError, match="`predicted_time` is"):
            js.time_error(predicted, time, d.event, tau=tau)


def test_time_error_has_a_finite_gradient_at_exact_and_infinite_predictions():
    def error(predicted):
        return js.time_error(predicted, [1, 5, 9], [1, 1, 0], tau=6, power=0.5)

    assert_close(jax.grad(error)(np.array([1, 4, np.inf])), [0, -1 / 6, 0])


def test_time_error_past_follow_up_or_with_bad_options():
    rows = [2, 3], [1, 5], [1, 0]
    assert np.isnan(js.time_error(*rows, tau=6))
    for options, message in ({"tau": np.inf}, "finite"), ({"tau": 5, "power": 0}, "positive"):
        with pytest.raises(ValueError, match=message):
            js.time_error(*rows, **options)
