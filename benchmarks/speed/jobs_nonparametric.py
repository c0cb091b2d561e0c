"""Curves and tests that need no model, beside their peers."""

import importlib

import numpy as np
from lifelines import KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test
from survival import surv_analysis

import jaxsurv as js
from benchmarks.cohorts import HORIZONS, TAU
from benchmarks.speed.jobs import ALL, Job, Peer, if_installed


def _outcome(d):
    return d.time, d.event


def _read(times, values, start):
    """A step function at the horizons."""
    return np.append(start, values)[np.searchsorted(times, HORIZONS, "right")]


def _rust_curve(d, **options):
    return surv_analysis.survfitkm(d.time, d.event, timefix=False, **options)


def _rust_survival(d):
    def call():
        fit = _rust_curve(d, se_fit=False)
        return _read(fit.time, fit.surv, 1)

    return call


def _rust_interval(d):
    def call():
        fit = _rust_curve(d)
        survival, of_log = (_read(fit.time, *x) for x in [(fit.surv, 1), (fit.std_err, 0)])
        return survival, survival * of_log

    return call


def _rust_mean(d):
    def call():
        table = surv_analysis.survmean(_rust_curve(d), rmean=str(TAU))
        return table.rmean[0], table.se_rmean[0]

    return call


def _rust_incidence(d):
    def call():
        fit = surv_analysis.survfitaj(d.time, d.causes, ["1", "2"], timefix=False)
        return [_read(fit.time, np.asarray(x)[:, 1], 0) for x in (fit.pstate, fit.std_err)]

    return call


def _tausurv(name, *columns, **options):
    def prepare(d):
        function = getattr(importlib.import_module("tausurv.nonparametric"), name)
        return lambda: function(*(getattr(d, x) for x in columns), **options)(HORIZONS)

    return if_installed("tausurv", Peer("tausurv", prepare))


def _tausurv_interval(d):
    module = importlib.import_module("tausurv.nonparametric")
    rows, curves = (d.time, d.causes, 1), (module.aalen_johansen, module.aalen_johansen_variance)
    return lambda: (curves[0](*rows)(HORIZONS), curves[1](*rows)(HORIZONS) ** 0.5)


def _pycox(d):
    def call():
        curve = importlib.import_module("pycox.utils").kaplan_meier(d.time, d.event)
        return _read(curve.index, curve.to_numpy(), 1)

    return call


def _survival_eval(d):
    module = importlib.import_module(
        "SurvivalEVAL.nonparametric_estimator.single_event.kaplan_meier"
    )

    def call():
        fit = module.KaplanMeier(d.time, d.event)
        return _read(fit.survival_times, fit.survival_probabilities, 1)

    return call


def _lifelines(d):
    return lambda: KaplanMeierFitter().fit(d.time, d.event).predict(HORIZONS).to_numpy()


def _logrank(title, count):
    def group(d):
        return d.strata % count

    def rust(d):
        labels = group(d)
        return lambda: surv_analysis.survdiff(d.time, d.event, labels, timefix=False).pvalue

    def lifelines(d):
        return lambda: multivariate_logrank_test(d.time, group(d), d.event).p_value

    return Job(
        title,
        lambda *rows: js.logrank(*rows, max_groups=count).p_value,
        (Peer("survival", rust, 1e-3), Peer("lifelines", lifelines, 1e-3, most=10**5)),
        ALL[:4],
        lambda d: (group(d), d.time, d.event),
    )


JOBS = {
    "kaplan_meier": Job(
        "Kaplan-Meier",
        lambda *rows: js.kaplan_meier(*rows).at(HORIZONS),
        (
            Peer("survival", _rust_survival),
            Peer("lifelines", _lifelines, most=10**5),
            *_tausurv("kaplan_meier", "time", "event"),
            *if_installed("pycox", Peer("pycox", _pycox)),
            *if_installed("SurvivalEVAL", Peer("SurvivalEVAL", _survival_eval)),
        ),
        ALL[:4],
        _outcome,
    ),
    "kaplan_meier_se": Job(
        "Kaplan-Meier with SE",
        lambda *rows: js.kaplan_meier(*rows).interval(HORIZONS)[:2],
        (Peer("survival", _rust_interval),),
        ALL[:4],
        _outcome,
    ),
    "restricted_mean": Job(
        "Restricted mean with SE",
        lambda *rows: js.kaplan_meier(*rows).restricted_mean(TAU)[:2],
        (Peer("survival", _rust_mean),),
        ALL[:4],
        _outcome,
    ),
    "aalen_johansen": Job(
        "Aalen-Johansen",
        lambda *rows: js.aalen_johansen(*rows, cause=1).at(HORIZONS),
        _tausurv("aalen_johansen", "time", "causes", cause=1),
        ALL[:4],
        lambda d: (d.time, d.causes),
    ),
    "aalen_johansen_se": Job(
        "Aalen-Johansen with SE",
        lambda *rows: js.aalen_johansen(*rows, cause=1).interval(HORIZONS)[:2],
        (
            Peer("survival", _rust_incidence, most=10**4),
            *if_installed("tausurv", Peer("tausurv", _tausurv_interval)),
        ),
        ALL[:4],
        lambda d: (d.time, d.causes),
    ),
    "logrank": _logrank("Log-rank, 2 groups", 2),
    "logrank_10": _logrank("Log-rank, 10 groups", 10),
}
