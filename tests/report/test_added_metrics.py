"""`evaluate(metrics=)`, and metrics that are written with `jaxsurv.extend`."""

import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv import extend
from tests.data import HORIZONS, assert_close, cohort

d = cohort(200, seed=3)
OUTCOME = d.time, d.event, HORIZONS
RISKS, CHANCES = {"a": d.risk, "b": d.other}, {"a": d.probability, "b": d.probability**2}


class Squared(extend.Statistic):
    by_horizon, of_pairs, limits, method = True, False, (0, 1), "Errors were squared."
    probability: jax.Array = extend.per_row()

    def compute(self, cohort):
        return cohort.horizons.mean(lambda case, p: jnp.square(case - p), self.probability)


@extend.metric("Squared <error>")
def squared(probability, time, event, horizons, *, censoring=None, **options):
    rows = extend.read_outcomes(time, event, **options).at(horizons)
    statistic = Squared(extend.probabilities(rows, probability))
    return extend.Study(rows, statistic, extend.horizon_censoring(rows, None, censoring))


def report(*metrics, event=d.event, **options):
    given = metrics[0] if isinstance(metrics[0], dict) else metrics
    return js.evaluate(
        RISKS, d.time, event, HORIZONS, probabilities=CHANCES, metrics=given, **options
    )


def numbers(rows, name, **labels):
    chosen = [
        x for x in rows if x.metric == name and "Kaplan" not in str(x) and "Aalen" not in str(x)
    ]
    chosen = [x for x in chosen if all(getattr(x, k) == v for k, v in labels.items())]
    assert chosen
    return np.array([(x.value, x.se, x.low, x.high) for x in chosen]).T


@pytest.mark.parametrize(
    "options",
    [
        {"by": d.strata, "cluster": np.arange(200) % 23, "weights": d.weights},
        {"entry": d.entry, "where": d.strata > 0},
        {"cause": 1, "event": d.event * (1 + (d.strata == 2))},
        {"censoring": js.Censoring(strata=d.strata)},
    ],
    ids=["groups", "entry", "cause", "censoring"],
)
def test_a_users_brier_score_gets_the_rows_of_ours(options):
    found = report(squared, **options)
    for rows in (
        found.rows,
        *(x.rows for x in found.groups.values()),
        found.contrasts or found.rows,
    ):
        assert_close(numbers(rows, "squared"), numbers(rows, "brier"), 1e-5)
    assert "Errors were squared." in found.estimator
    assert "Squared &lt;error&gt; at 9" in found._repr_html_()


def test_it_is_a_metric_like_any_other():
    def calls(metric):
        rows = d.probability, *OUTCOME
        return [
            metric(*rows),
            jax.jit(jax.grad(lambda p: metric(p, *OUTCOME).sum()))(d.probability),
            js.compare(metric, d.probability**2, *rows),
            js.bootstrap(metric, *rows, key=jax.random.key(0), replicates=20)[:3],
        ]

    assert_close(jax.tree.leaves(calls(squared)[:2]), jax.tree.leaves(calls(js.brier_score)[:2]))
    for own, ours in zip(calls(squared)[2:], calls(js.brier_score)[2:], strict=True):
        assert_close(tuple(own), tuple(ours), 1e-5)
    with pytest.raises(ValueError, match="between 0 and 1"):
        squared(d.probability + 1, *OUTCOME)


def test_any_of_the_librarys_metrics_can_be_added():
    metrics = js.mean_auc, js.cox_loss, js.gonen_heller_c, js.threshold_metrics, js.harrell_c
    found = report(*metrics, js.log_loss, thresholds=[0.2, 0.4], tau=12)
    rows = found.rows
    for name, labels, expected in [
        ("mean_auc", {"versus": "a"}, js.compare(js.mean_auc, d.risk, d.other, *OUTCOME)),
        ("cox_loss", {"model": "a"}, js.estimate(js.cox_loss, *d.rows, tau=12)),
        ("log_loss", {"model": "a"}, js.estimate(js.log_loss, d.probability, *OUTCOME)),
        (
            "threshold_metrics.ppv",
            {"model": "a", "horizon": 9},
            js.estimate(js.threshold_metrics, *d.rows, 9, [0.2, 0.4]).ppv,
        ),
    ]:
        assert_close(numbers(rows, name, **labels), np.reshape(expected[:4], (4, -1)), 1e-5)
    assert_close(numbers(rows, "gonen_heller_c")[0, 0], js.gonen_heller_c(d.risk))
    assert numbers(rows, "harrell_c").shape == (4, 3)  # It had these already.
    assert "Mean AUC" in str(js.fold_table([found, found]))
    assert "Cox loss" in str(pickle.loads(pickle.dumps(report(js.cox_loss))))


def test_plain_and_partial_functions_go_under_their_names():
    def somers(risk, time, event, *, weights=None):
        return 2 * js.harrell_c(risk, time, event, weights=weights) - 1

    def halved(probability, time, event, horizons, **options):
        return js.brier_score(probability, time, event, horizons, **options) / 2

    rows = report(somers, halved).rows
    assert_close(numbers(rows, "somers")[1], 2 * numbers(rows, "harrell_c")[1], 1e-5)
    assert_close(2 * numbers(rows, "halved")[:2], numbers(rows, "brier")[:2], 1e-5)
    rows = report({"two": functools.partial(js.net_benefit, thresholds=[0.2, 0.4])}).rows
    assert [x.threshold for x in rows[-2:]] == [0.2, 0.4]
    rows = report({"early": functools.partial(js.uno_c, tau=5)}, tau=12).rows
    assert_close(
        numbers(rows, "early", model="a")[:, 0], js.estimate(js.uno_c, *d.rows, tau=5), 1e-5
    )


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        (js.cox_loss, {"cause": 1}, "must take this report's `cause`"),
        (lambda risk, time, event, weights: weights.sum(), {"entry": d.entry}, "`entry`"),
        (functools.partial(js.cox_loss, weights=d.weights), {"by": d.strata}, "`weights`"),
        (functools.partial(js.log_loss, horizons=[1, 2, 3]), {}, "this report's `horizons`"),
        (js.time_error, {}, "first parameter is `predicted_time`"),
        (js.threshold_metrics, {}, "needs `thresholds`"),
        (js.d_calibration, {}, "No model has the `curves`"),
        (js.calibration_curve, {}, "10 values"),
        (functools.partial(js.uno_c, tau=5), {}, "name is taken"),
        ("log_loss", {}, "must be functions"),
    ],
)
def test_a_metric_that_would_give_wrong_rows_is_refused(metric, options, message):
    with pytest.raises(ValueError, match=message):
        report(metric, **options)


def test_the_report_keeps_its_own_copy_of_the_rows():
    rows = [x.copy() for x in (*d.rows, d.probability)]
    found, expected = (js.evaluate(*rows[:3], HORIZONS, probabilities=rows[3]) for _ in range(2))
    expected = expected.roc, expected.calibration
    for column in rows:
        column[:] = column[::-1].copy()
    rows[1][:] = 1
    assert_close((found.roc, found.calibration), expected)
