"""The clinical metrics, beside dcurves, SurvivalEVAL and, if `Rscript` is on the path, R."""

import atexit
import functools
import importlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import jaxsurv as js
from benchmarks.cohorts import probability
from benchmarks.speed.jobs import ALL, KEY, Job, Peer, if_installed

HORIZON, THRESHOLDS = 5.5, np.arange(1, 100) / 100


def _rows(d):
    return probability(d, np.array([HORIZON]))[:, 0].clip(0, 1 - 2**-20), d.time, d.event


def _capped_rows(d):
    """dcurves gives no value where every positive row has left before the horizon."""
    p, *outcomes = _rows(d)
    return p.clip(0, 0.8125), *outcomes


def _dcurves(d):
    pandas, dcurves = map(importlib.import_module, ("pandas", "dcurves"))
    table = pandas.DataFrame(dict(zip(("p", "time", "event"), _capped_rows(d), strict=True)))

    def call():
        found = dcurves.dca(
            table, "event", ["p"], THRESHOLDS, time=HORIZON, time_to_outcome_col="time"
        )
        return found.net_benefit.to_numpy(float)[: len(THRESHOLDS) * 2]

    return call


def _decision_curves(p, time, event):
    """The model's, and that of treating everybody, as dcurves gives both."""
    return [js.net_benefit(x, time, event, HORIZON, THRESHOLDS) for x in (p, 0 * p + 1)]


def _survivaleval(d):
    name = "integrated_calibration_index"
    module = importlib.import_module(f"SurvivalEVAL.evaluations.calibration.single_time.{name}")
    rows = _rows(d)

    def call():
        found = getattr(module, name)(*rows, HORIZON)
        return [float(found[x]) for x in ("ICI", "E50", "E90")]

    return call


@functools.cache
def _session():
    """R is started once, and keeps the rows. So a timed call holds neither start-up nor reading."""
    script = Path(__file__).parent / "scripts" / "clinical.R"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    session = subprocess.Popen(["Rscript", script, str(HORIZON)], **pipes)
    atexit.register(session.communicate)
    return session


def _ask_r(line):
    print(line, file=_session().stdin, flush=True)
    if not (answer := _session().stdout.readline()):
        raise RuntimeError("R stopped. It needs survival, Hmisc, riskRegression and prodlim.")
    return np.array(answer.split(), float)


def _in_r(name, job, tolerance, most):
    def prepare(d):
        with tempfile.NamedTemporaryFile() as file:
            np.array(_rows(d), float).tofile(file.name)
            _ask_r(f"read {file.name}")
        return functools.partial(_ask_r, job)

    return (Peer(name, prepare, tolerance, most),) if shutil.which("Rscript") else ()


def _job(title, call, *peers, sizes=ALL[:4], rows=_rows):
    return Job(title, call, peers, sizes, rows)


JOBS = {
    "net_benefit": _job(
        "Decision curves, 99 thresholds",
        _decision_curves,
        *if_installed("dcurves", Peer("dcurves", _dcurves, 1e-3, most=10**5)),
        rows=_capped_rows,
    ),
    "scaled_brier": _job(
        "Scaled Brier",
        functools.partial(js.scaled_brier_score, horizons=HORIZON),
        *_in_r("riskRegression", "scaled_brier", 1e-5, 10**6),
    ),
    "cox_censoring": _job(
        "Brier, Cox model for censoring",
        lambda p, *rest: js.brier_score(p, *rest, HORIZON, censoring=js.Censoring(covariates=p)),
        *_in_r("riskRegression", "modelled_brier", 1e-5, 10**5),
    ),
    "group_censoring": _job(
        "Brier, censoring in 20 groups",
        lambda *x: js.brier_score(*x[:3], HORIZON, censoring=js.Censoring(strata=x[3])),
        rows=lambda d: (*_rows(d), d.strata),
    ),
    "group_uno": _job(
        "Uno, censoring in 20 groups",
        lambda *x: js.uno_c(*x[:3], tau=HORIZON, censoring=js.Censoring(strata=x[3])),
        rows=lambda d: (*d.rows, d.strata),
    ),
    "entry_brier": _job(
        "Brier, delayed entry",
        lambda *x: js.brier_score(*x[:3], HORIZON, entry=x[3]),
        rows=lambda d: (*_rows(d), d.entry),
    ),
    "ici": _job(
        "Smooth calibration, Cox",
        lambda *rows: js.smooth_calibration(*rows, HORIZON, whole_follow_up=True)[2:5],
        *if_installed("SurvivalEVAL", Peer("SurvivalEVAL", _survivaleval, 1e-4, 10**6)),
        *_in_r("R survival", "smooth", 1e-4, 10**5),
    ),
    "smooth": _job("Smooth calibration", lambda *rows: js.smooth_calibration(*rows, HORIZON)[2:5]),
    "line": _job(
        "Calibration line",
        functools.partial(js.calibration_line, horizon=HORIZON),
        *_in_r("R survival", "line", 2e-3, 10**6),
    ),
    "net_benefit_se": _job(
        "Decision curve with SE, 99 thresholds",
        lambda *rows: js.estimate(js.net_benefit, *rows, HORIZON, THRESHOLDS),
        sizes=ALL[1:4],
    ),
    "threshold_metrics": _job(
        "Threshold metrics, 99 thresholds",
        lambda *rows: js.threshold_metrics(*rows, HORIZON, THRESHOLDS),
        sizes=ALL[1:4],
    ),
    "threshold_metrics_se": _job(
        "The same with SE",
        lambda *rows: js.estimate(js.threshold_metrics, *rows, HORIZON, THRESHOLDS),
        sizes=ALL[1:4],
    ),
    "ici_bootstrap": _job(
        "ICI, 200 replicates",
        lambda *rows: js.bootstrap(js.smooth_calibration, *rows, HORIZON, key=KEY, replicates=200),
        sizes=ALL[:2],
    ),
}
