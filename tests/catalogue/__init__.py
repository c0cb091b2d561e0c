"""One call of every public function that takes rows, for tests that must hold for them all.

A call reads its arguments from a dict. Results with one entry per row are summed, so that they can
be compared across row orders and padding.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxsurv as js
from tests.catalogue import clinical, curves, discrete, nonparametric
from tests.catalogue.entry import plain, then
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
    report = js.evaluate(d["risk"], *outcome, tau=d["tau"], metrics={"added": js.uno_c}, **options)
    return [(row.value, row.se) for row in report.rows]


def _accumulate(d, **options):
    rows = js.Accumulator(60).add(d["risk"], d["time"], d["event"], **options)
    return rows.compute(js.harrell_c)


ENTRIES = curves.ENTRIES | discrete.ENTRIES | clinical.ENTRIES | nonparametric.ENTRIES


def having(trait):
    return {name for name, entry in ENTRIES.items() if getattr(entry, trait)}


def _of_kind(kind):
    return {name: entry.call for name, entry in ENTRIES.items() if entry.kind == kind}


_ROWS = "risk", "time", "event"
_CHANCES = "probability", "time", "event", "horizons"
LOSSES = {
    "concordance_loss": plain(js.concordance_loss, *_ROWS, tau="@tau"),
    "auc_loss": plain(js.auc_loss, *_ROWS, "horizons"),
    "cox_loss": plain(js.cox_loss, *_ROWS, ties="breslow"),
    **_of_kind("loss"),
}
METRICS = {
    "harrell_c": plain(js.harrell_c, *_ROWS, tau="@tau"),
    "uno_c": plain(js.uno_c, *_ROWS, tau="@tau"),
    "antolini_c": plain(js.antolini_c, *_CHANCES),
    "gonen_heller_c": plain(js.gonen_heller_c, "risk"),
    "incident_dynamic_auc": plain(js.incident_dynamic_auc, *_ROWS, "horizons"),
    "cumulative_dynamic_auc": plain(js.cumulative_dynamic_auc, *_ROWS, "horizons"),
    "mean_auc": plain(js.mean_auc, *_ROWS, "horizons"),
    "brier_score": plain(js.brier_score, *_CHANCES),
    "integrated_brier_score": plain(js.integrated_brier_score, *_CHANCES),
    "calibration_ratio": plain(js.calibration_ratio, *_CHANCES),
    "calibration_slope": plain(js.calibration_slope, *_ROWS),
    "saturation": plain(js.saturation, *_ROWS, temperature=0.1),
    **_of_kind("metric"),
    **LOSSES,
}
TRACEABLE = {
    **METRICS,
    "pair_counts": then(plain(js.pair_counts, *_ROWS), _counts),
    "roc_curve": then(
        plain(js.roc_curve, *_ROWS, "horizon"), lambda roc: jnp.trapezoid(roc.tpr, roc.fpr)
    ),
    "calibration_curve": plain(
        js.calibration_curve, "first_probability", "time", "event", "horizon", bins=3
    ),
    "kaplan_meier": _curve(js.kaplan_meier),
    "censoring_curve": _curve(js.censoring_curve),
    "breslow": _breslow,
    "ipcw": then(plain(js.ipcw, "time", "event"), _squares),
    "horizon_ipcw": then(plain(js.horizon_ipcw, "time", "event", "horizons"), _squares),
    "weight_diagnostics": plain(js.weight_diagnostics, "positive", risk="@risk", bands=2),
    "influence": then(plain(functools.partial(js.influence, js.uno_c), *_ROWS), _squares),
    "estimate": plain(functools.partial(js.estimate, js.uno_c), *_ROWS),
    "compare": plain(functools.partial(js.compare, js.uno_c), "other", *_ROWS),
    "bootstrap": _bootstrap(js.bootstrap, *_ROWS),
    "bootstrap_compare": _bootstrap(js.bootstrap_compare, "other", *_ROWS),
    "Accumulator": _accumulate,
    **_of_kind("other"),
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
