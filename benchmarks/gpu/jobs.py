"""The jobs by which an accelerator is judged."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

import jaxsurv as js
from benchmarks import by_hand
from benchmarks.cohorts import HORIZONS, TAU, cohort, models, probability

_REPLACED = {
    "causes": lambda d: {"event": d.causes},
    "curves": lambda d: {"risk": probability(d)},
}


class GpuJob(NamedTuple):
    """A function of `(risk, time, event)` and the keywords that `columns` names.

    Attributes:
        launches: The most launches that it may take on an H100.
        by_hand: The same job in plain JAX.
        models: If given, the job is vmapped over this many scores.
    """

    title: str
    n: int
    function: Callable
    launches: float = np.inf
    by_hand: Callable | None = None
    columns: str = ""
    models: int = 0

    def arguments(self):
        d = cohort(self.n, False)
        found = {"risk": d.risk, "time": d.time, "event": d.event > 0}
        for name in self.columns.split():
            found |= _REPLACED[name](d) if name in _REPLACED else {name: getattr(d, name)}
        if self.models:
            found["risk"] = models(d, self.models)
        return found

    def call(self, arguments):
        keywords = dict(arguments)
        rows = [keywords.pop(name) for name in ("risk", "time", "event")]
        function = functools.partial(self.function, **keywords)
        return (jax.vmap(function, (0, None, None)) if self.models else function)(*rows)


def step(loss, **options):
    return jax.value_and_grad(functools.partial(loss, **options))


def _bootstrap_se(*rows):
    return js.bootstrap(js.harrell_c, *rows, key=jax.random.key(0)).se


def _at_horizons(function):
    return lambda *rows: function(*rows, HORIZONS)


def _brier_by_group(*rows, strata):
    return js.brier_score(*rows, HORIZONS, censoring=js.Censoring(strata=strata))


PAIRS, COX = step(js.concordance_loss), step(js.cox_loss)
AUC_STEP, _AUC = step(js.auc_loss, horizons=HORIZONS[::8]), _at_horizons(js.cumulative_dynamic_auc)
_ALL = "strata entry weights"
MAIN = [
    GpuJob("Concordance step", 256, PAIRS, 9, step(by_hand.concordance_loss)),
    GpuJob("Concordance step", 4096, PAIRS, 7, step(by_hand.concordance_loss)),
    GpuJob("Concordance step", 10**6, PAIRS, 200, step(by_hand.blocked_concordance_loss)),
    GpuJob(
        "AUC step, 3 horizons", 256, AUC_STEP, 11, step(by_hand.auc_loss, horizons=HORIZONS[::8])
    ),
    GpuJob("Cox step", 256, COX, 20, step(by_hand.cox_loss)),
    GpuJob("Cox step", 4096, COX, 20, step(by_hand.cox_loss)),
    GpuJob("Cox step, strata, entry, weights", 4096, COX, 30, columns=_ALL),
    GpuJob("Cox step", 10**6, COX, 150, step(by_hand.cox_loss)),
    GpuJob("Harrell", 10**7, js.harrell_c, 150),
    GpuJob("Uno with SE", 10**6, functools.partial(js.estimate, js.uno_c), 220),
    GpuJob("AUC, 20 horizons", 10**6, _AUC, 100, _at_horizons(by_hand.auc)),
    GpuJob("Harrell, 1,000 replicates", 10**5, _bootstrap_se, 500, by_hand.bootstrap_se),
    GpuJob(
        "200 models, AUC at 20 horizons", 8000, _AUC, by_hand=_at_horizons(by_hand.auc), models=200
    ),
    GpuJob("100 models, 1,000 replicates", 8000, _bootstrap_se, models=100),
]
OPTIONS = [
    GpuJob("Concordance step", 30_000, PAIRS),
    GpuJob("Concordance step, strata, entry, weights", 4096, PAIRS, columns=_ALL),
    GpuJob("Concordance step, strata, entry, weights", 10**6, PAIRS, columns=_ALL),
    GpuJob("Cox step, strata", 10**6, COX, columns="strata"),
    GpuJob("Cox step, entry", 10**6, COX, columns="entry"),
    GpuJob("AUC step, 3 horizons", 4096, AUC_STEP),
    GpuJob("AUC step, 3 horizons", 10**6, AUC_STEP),
    GpuJob("Uno, strata, weights", 10**6, js.uno_c, columns="strata weights"),
    GpuJob("Uno, competing risks", 10**6, functools.partial(js.uno_c, cause=1), columns="causes"),
    GpuJob("Harrell, entry", 10**6, js.harrell_c, columns="entry"),
    GpuJob("Brier, 20 horizons", 10**6, _at_horizons(js.brier_score), columns="curves"),
    GpuJob("Cox step, tau", 256, step(js.cox_loss, tau=TAU), 20),
    GpuJob("Brier, censoring by group", 10**6, _brier_by_group, columns="curves strata"),
    GpuJob(
        "AUC, entry",
        10**6,
        functools.partial(js.cumulative_dynamic_auc, horizons=HORIZONS),
        columns="entry",
    ),
    GpuJob("Antolini, 20 points", 10**6, _at_horizons(js.antolini_c), columns="curves"),
    GpuJob("200 models, Cox step", 8000, COX, models=200),
    GpuJob("200 models, AUC step", 8000, AUC_STEP, models=200),
    GpuJob("200 models, concordance step", 8000, PAIRS, models=200),
]
