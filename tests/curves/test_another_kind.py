"""A kind of curves with no grid and no end needs only the abstract interface."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv._core.node import per_row
from jaxsurv._curves.predicted import AtOwnTimes, Risks
from jaxsurv._engine.tuning import tuned
from tests.data import HORIZONS, assert_close, cohort
from tests.oracle import curves as brute


class ExponentialRisks(Risks):
    rate: jax.Array = per_row()
    time: jax.Array = per_row()

    def comparison(self, kernel):
        def gaps(leads):
            rate, time = (x[:, None] for x in leads)
            if kernel is None:
                return (rate - self.rate[None]) * time
            return (jnp.exp(-self.rate[None] * time) - jnp.exp(-rate * time)) * kernel.scale

        return gaps, (self.rate, self.time)


class Exponential(js.PredictedCurves):
    _parameters: dict = per_row()

    @property
    def _rate(self):
        return self._parameters["base"] * jnp.exp(self._parameters["score"])

    def _at(self, name, times, *, survival=False):
        hazard = self._rate[:, None] * times[None]
        return jnp.exp(-hazard) if survival else -jnp.expm1(-hazard), np.ones((1, len(times)), bool)

    def _at_own(self, name, times):
        return AtOwnTimes(jnp.exp(-self._rate * times), np.ones(len(times), bool))

    def _risks(self, gate, *, exact):
        return ExponentialRisks(gate.column("curves", self._rate), gate.cohort.time), None

    def _median(self):
        return np.log(2) / self._rate

    def _area(self, tau):
        return -jnp.expm1(-self._rate * tau) / self._rate


d = cohort(60, tied=False)
CURVES, OUTCOMES = Exponential({"base": np.full(60, 0.1), "score": d.risk}), (d.time, d.event)


def read(time):
    return -np.expm1(-0.1 * np.exp(d.risk) * time)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_the_metrics_score_it(transform):
    matrix = np.stack([read(t) for t in HORIZONS], 1)
    for metric in js.brier_score, js.cumulative_dynamic_auc:
        found = transform(metric)(CURVES, *OUTCOMES, HORIZONS)
        assert_close(found, metric(matrix, *OUTCOMES, HORIZONS))
    found = transform(js.d_calibration)(CURVES, *OUTCOMES, entry=d.entry).histogram
    assert_close(found, brute.d_histogram(read, np.inf, *OUTCOMES, 10, entry=d.entry), 1e-5)
    with tuned(dense_curves=0):
        assert_close(transform(js.antolini_c)(CURVES, *OUTCOMES), brute.antolini_c(read, *OUTCOMES))


def test_it_is_a_loss():
    expected = 1 - brute.antolini_c(read, *OUTCOMES, 0.1, "sigmoid")
    assert_close(js.concordance_loss(CURVES, *OUTCOMES, temperature=0.1), expected)


def test_its_rows_and_its_end():
    assert_close(CURVES[d.event > 0].event_probability(1e3), read(1e3)[d.event > 0])
    assert_close(CURVES[0].survival(CURVES[0].median()), [[0.5]])
    assert CURVES._end() == CURVES._last_known(d.event > 0) == np.inf
    with pytest.raises(ValueError, match="needs curves on a grid"):
        js.d_calibration(CURVES, *OUTCOMES, discrete=True)


@pytest.mark.parametrize("step", [js.Accumulator.add, jax.jit(js.Accumulator.add)])
def test_an_accumulator_gathers_and_stores_it(step):
    rows = js.Accumulator(60)
    for part in slice(30), slice(30, 60):
        rows = pickle.loads(pickle.dumps(step(rows, CURVES[part], d.time[part], d.event[part])))
    assert_close(rows.compute(js.antolini_c), js.antolini_c(CURVES, *OUTCOMES))
