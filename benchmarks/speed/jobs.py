"""What is timed: each job's call of jaxsurv, and the same job in its fastest peer."""

import functools
import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import fast_cindex
import jax
import numpy as np
import sksurv.metrics
import sksurv.util
from survival import core, validation

import jaxsurv as js
from benchmarks import by_hand
from benchmarks.cohorts import HORIZONS, TAU, models, probability

KEY = jax.random.key(0)
ALL = 10**3, 10**4, 10**5, 10**6, 10**7


class Peer(NamedTuple):
    """A library that does the same job.

    Attributes:
        prepare: From a cohort to the call to time.
        tolerance: How far its values may be from ours; None if it is only a yardstick.
        ipcw: From a cohort to its censoring weights, if tied times make them differ from ours.
    """

    name: str
    prepare: Callable
    tolerance: float | None = 1e-5
    most: int = ALL[-1]
    ipcw: Callable | None = None


class Job(NamedTuple):
    title: str
    call: Callable
    peers: tuple[Peer, ...] = ()
    sizes: tuple[int, ...] = ALL
    arguments: Callable = lambda d: d.rows
    eager: bool = True
    jit: bool = True


def _fast_cindex(d):
    return lambda: fast_cindex.cindex(d.time, -d.risk, d.event)


def _fast_bootstrap(d):
    return lambda: np.mean(fast_cindex.bootstrap_cindex(d.time, -d.risk, d.event, 1000))


def _rust(d, **options):
    def call():
        data = core.SurvivalData(d.time, d.event), core.CovariateMatrix(d.risk, d.n, 1)
        fit = core.concordancefit(*data, reverse=True, timefix=False, **options)
        return (fit.concordance[0], fit.var[0][0] ** 0.5) if fit.var else fit.concordance[0]

    return call


def _rust_auc(d):
    return lambda: validation.cumulative_dynamic_auc(d.time, d.event, d.risk, HORIZONS).auc


def _sksurv_brier(d):
    y, survival = sksurv.util.Surv.from_arrays(d.event, d.time), 1 - probability(d)
    return lambda: sksurv.metrics.brier_score(y, y, survival, HORIZONS)[1]


def _tausurv(module, name):
    def prepare(d):
        function = getattr(importlib.import_module(f"tausurv.metrics.{module}"), name)
        survival = 1 - probability(d)
        return lambda: function(d.time, d.event, survival, HORIZONS)

    return prepare


def convention(*, events_leave_first, read_after):
    """Weights under one rule for an event that ties with a censoring. Ours is (True, False)."""

    def ipcw(d):
        if events_leave_first:
            curve = js.censoring_curve(d.time, d.event)
        else:
            curve = js.kaplan_meier(d.time, 1 - d.event)
        own = np.asarray(curve.at(d.time) if read_after else curve.before(d.time))
        early = np.divide(d.event, own, out=np.zeros_like(own), where=own > 0)
        late = 1 / np.asarray(curve.at(HORIZONS))
        return np.where(d.time[:, None] <= HORIZONS, early[:, None], late)

    return ipcw


def _plain_jax(d):
    step = jax.jit(jax.value_and_grad(by_hand.concordance_loss))
    return functools.partial(step, *jax.device_put((d.risk, d.time, d.event > 0)))


def _torch(d):
    return by_hand.torch_step(*d.rows, "cuda" if jax.default_backend() == "gpu" else "cpu")


def if_installed(package, *peers):
    return peers if importlib.util.find_spec(package) else ()


def with_curves(d):
    return probability(d), d.time, d.event


def _and(*names):
    return lambda d: (*d.rows, *(getattr(d, name) for name in names))


def _bootstrap_mean(*rows):
    return js.bootstrap(js.harrell_c, *rows, key=KEY).replicates.mean()


LOSS = jax.value_and_grad(js.concordance_loss)
RUST_AUC = Peer("survival", _rust_auc, ipcw=convention(events_leave_first=False, read_after=True))
SKSURV_BRIER = Peer(
    "scikit-survival",
    _sksurv_brier,
    most=10**6,
    ipcw=convention(events_leave_first=True, read_after=True),
)
TAUSURV_BRIER = Peer(
    "tausurv",
    _tausurv("brier", "score"),
    ipcw=convention(events_leave_first=False, read_after=False),
)
WITH_PEERS = {
    "harrell": Job("Harrell", js.harrell_c, (Peer("fast-cindex", _fast_cindex),)),
    "uno": Job(
        "Uno",
        functools.partial(js.uno_c, tau=TAU),
        (Peer("survival", functools.partial(_rust, timewt="n/G2", ymax=TAU, std_err=False)),),
    ),
    "se": Job(
        "Harrell with SE",
        lambda *rows: js.estimate(js.harrell_c, *rows)[:2],
        (Peer("survival", _rust),),
    ),
    "auc": Job(
        "AUC, 20 horizons",
        functools.partial(js.cumulative_dynamic_auc, horizons=HORIZONS),
        (RUST_AUC,),
    ),
    "brier": Job(
        "Brier, 20 horizons",
        functools.partial(js.brier_score, horizons=HORIZONS),
        (SKSURV_BRIER, *if_installed("tausurv", TAUSURV_BRIER)),
        arguments=with_curves,
    ),
    "antolini": Job(
        "Antolini, 20 points",
        functools.partial(js.antolini_c, grid=HORIZONS),
        if_installed("tausurv", Peer("tausurv", _tausurv("concordance", "antolini"), most=10**5)),
        ALL[:4],
        with_curves,
    ),
    "bootstrap": Job(
        "1,000 replicates", _bootstrap_mean, (Peer("fast-cindex", _fast_bootstrap, 3e-3),), ALL[:3]
    ),
    "minibatch": Job(
        "Loss and gradient",
        LOSS,
        (Peer("n x n JAX", _plain_jax), *if_installed("torch", Peer("n x n PyTorch", _torch))),
        (64, 256, 1000, 4000),
        eager=False,
    ),
    "full": Job(
        "Full-batch loss and gradient",
        LOSS,
        (Peer("fast-cindex (exact C)", _fast_cindex, None),),
        ALL[1:4],
        eager=False,
    ),
}


def _alone(title, call, arguments=lambda d: d.rows, **options):
    return Job(title, call, (), **{"sizes": ALL[1:4], "arguments": arguments, **options})


def _models(count):
    return lambda d: (models(d, count), d.time, d.event)


def _two_models(d):
    chances = probability(d, HORIZONS[::8])
    return {"a": d.risk, "b": d.other}, d.time, d.event, {"a": chances, "b": chances**2}


def _report(risks, time, event, chances):
    return js.evaluate(risks, time, event, HORIZONS[::8], tau=TAU, probabilities=chances)


def _report_curves(*arguments):
    report = _report(*arguments)
    return report.roc, report.calibration


WITHOUT_PEERS = {
    "strata": _alone("Uno, 20 strata", lambda *x: js.uno_c(*x[:3], strata=x[3]), _and("strata")),
    "entry": _alone("Harrell, entry", lambda *x: js.harrell_c(*x[:3], entry=x[3]), _and("entry")),
    "cause": _alone(
        "Uno, competing risks",
        functools.partial(js.uno_c, cause=1),
        lambda d: (d.risk, d.time, d.causes),
    ),
    "counts": _alone("Pair counts", js.pair_counts),
    "cox": _alone("Cox loss and gradient", jax.value_and_grad(js.cox_loss), eager=False),
    "auc_loss": _alone(
        "Smooth AUC and gradient, 3 horizons",
        jax.value_and_grad(functools.partial(js.auc_loss, horizons=HORIZONS[::8])),
        sizes=ALL[:4],
        eager=False,
    ),
    "auc_se": _alone(
        "AUC with SE, 20 horizons",
        lambda *rows: js.estimate(js.cumulative_dynamic_auc, *rows, HORIZONS),
    ),
    "slope": _alone("Calibration slope", js.calibration_slope),
    "compare": _alone(
        "`compare` of Uno", functools.partial(js.compare, js.uno_c), lambda d: (d.other, *d.rows)
    ),
    "evaluate": _alone("`evaluate`, 2 models, 3 horizons", _report, _two_models, jit=False),
    "report_curves": _alone("The same, reading its curves", _report_curves, _two_models, jit=False),
    "models": _alone(
        "Harrell, vmap over 50 models",
        jax.vmap(js.harrell_c, (0, None, None)),
        _models(50),
        sizes=ALL[:3],
    ),
    "ensemble": _alone(
        "Loss and gradient, vmap over 8 models",
        jax.vmap(LOSS, (0, None, None)),
        _models(8),
        sizes=(256, 1000, 4000),
        eager=False,
    ),
    "auc_bootstrap": _alone(
        "AUC, 20 horizons, 1,000 replicates",
        lambda *rows: js.bootstrap(js.cumulative_dynamic_auc, *rows, HORIZONS, key=KEY).se,
        sizes=ALL[:2],
    ),
}
