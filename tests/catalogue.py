"""One call of every public function that takes rows, for tests that must hold for them all.

A call reads its arguments from a dict. Results with one entry per row are summed, so that they can
be compared across row orders and padding.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxsurv as js
from tests.data import HORIZONS, cohort

COLUMNS = "risk", "other", "probability", "first_probability", "time", "event", "positive"


def clean(n=40, seed=1):
    data = cohort(n, seed)
    probability = np.ceil(64 * data.probability) / 64
    return {
        "risk": data.risk,
        "other": data.other,
        "probability": probability,
        "first_probability": probability[:, 0],
        "positive": 1 + data.weights,
        "time": data.time,
        "event": data.event,
        "horizons": HORIZONS,
        "horizon": HORIZONS[0],
        "tau": 12.0,
    }


def _plain(function, *names, **fixed):
    def call(d, **options):
        keywords = {key: d[x[1:]] if str(x)[0] == "@" else x for key, x in fixed.items()}
        return function(*(d[name] for name in names), **keywords, **options)

    return call


def _then(call, summary):
    return lambda d, **options: summary(call(d, **options))


def _counts(found):
    return found.concordant * 1.0, found.discordant * 1.0, found.tied_risk * 1.0, found.somers_d


def _squares(x):
    return (x**2).sum(0)


def _breslow(d, **options):
    baseline = js.breslow(d["risk"], d["time"], d["event"], **options)
    return baseline.event_probability([0.5], d["horizons"])


def _curve(function):
    return lambda d, **options: function(d["time"], d["event"], **options).at(d["horizons"])


def _bootstrap(function, *names):
    def call(d, **options):
        columns = [d[name] for name in names]
        return function(js.harrell_c, *columns, key=jax.random.key(0), replicates=5, **options)[:3]

    return call


def _optimism(d, **options):
    def fit(weights):
        return jnp.cos(jnp.arange(len(weights), dtype=weights.dtype)) * weights

    outcome = d["time"], d["event"]
    found = js.optimism(fit, js.harrell_c, *outcome, key=jax.random.key(0), replicates=5, **options)
    return found[:3]


def _evaluate(d, **options):
    outcome = d["time"], d["event"], d["horizons"]
    report = js.evaluate(d["risk"], *outcome, tau=d["tau"], **options)
    return [(row.value, row.se) for row in report.rows]


def _accumulate(d, **options):
    rows = js.Accumulator(60).add(d["risk"], d["time"], d["event"], **options)
    return rows.compute(js.harrell_c)


_ROWS = "risk", "time", "event"
_CHANCES = "probability", "time", "event", "horizons"
LOSSES = {
    "concordance_loss": _plain(js.concordance_loss, *_ROWS, tau="@tau"),
    "auc_loss": _plain(js.auc_loss, *_ROWS, "horizons"),
    "cox_loss": _plain(js.cox_loss, *_ROWS, ties="breslow"),
}
METRICS = {
    "harrell_c": _plain(js.harrell_c, *_ROWS, tau="@tau"),
    "uno_c": _plain(js.uno_c, *_ROWS, tau="@tau"),
    "antolini_c": _plain(js.antolini_c, *_CHANCES),
    "gonen_heller_c": _plain(js.gonen_heller_c, "risk"),
    "incident_dynamic_auc": _plain(js.incident_dynamic_auc, *_ROWS, "horizons"),
    "cumulative_dynamic_auc": _plain(js.cumulative_dynamic_auc, *_ROWS, "horizons"),
    "mean_auc": _plain(js.mean_auc, *_ROWS, "horizons"),
    "brier_score": _plain(js.brier_score, *_CHANCES),
    "integrated_brier_score": _plain(js.integrated_brier_score, *_CHANCES),
    "calibration_ratio": _plain(js.calibration_ratio, *_CHANCES),
    "calibration_slope": _plain(js.calibration_slope, *_ROWS),
    "saturation": _plain(js.saturation, *_ROWS, temperature=0.1),
    **LOSSES,
}
TRACEABLE = {
    **METRICS,
    "pair_counts": _then(_plain(js.pair_counts, *_ROWS), _counts),
    "roc_curve": _then(
        _plain(js.roc_curve, *_ROWS, "horizon"), lambda roc: jnp.trapezoid(roc.tpr, roc.fpr)
    ),
    "calibration_curve": _plain(
        js.calibration_curve, "first_probability", "time", "event", "horizon", bins=3
    ),
    "kaplan_meier": _curve(js.kaplan_meier),
    "censoring_curve": _curve(js.censoring_curve),
    "breslow": _breslow,
    "ipcw": _then(_plain(js.ipcw, "time", "event"), _squares),
    "horizon_ipcw": _then(_plain(js.horizon_ipcw, "time", "event", "horizons"), _squares),
    "weight_diagnostics": _plain(js.weight_diagnostics, "positive", risk="@risk", bands=2),
    "influence": _then(_plain(functools.partial(js.influence, js.uno_c), *_ROWS), _squares),
    "estimate": _plain(functools.partial(js.estimate, js.uno_c), *_ROWS),
    "compare": _plain(functools.partial(js.compare, js.uno_c), "other", *_ROWS),
    "bootstrap": _bootstrap(js.bootstrap, *_ROWS),
    "bootstrap_compare": _bootstrap(js.bootstrap_compare, "other", *_ROWS),
    "Accumulator": _accumulate,
}
# `optimism` compiles the caller's `fit` on every call, so the large tables leave it out.
CALLS = {**TRACEABLE, "evaluate": _evaluate}
EVERYTHING = {**CALLS, "optimism": _optimism}


def with_gradient(name):
    if name not in LOSSES:
        return TRACEABLE[name]
    return lambda d, **options: jax.value_and_grad(
        lambda risk: LOSSES[name]({**d, "risk": risk}, **options)
    )(d["risk"])


@functools.cache
def reads(name):
    """The arguments that a call uses."""
    seen = set()

    class Spy(dict):
        def __getitem__(self, key):
            seen.add(key)
            return super().__getitem__(key)

    EVERYTHING[name](Spy(clean()))
    return seen
