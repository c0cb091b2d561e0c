"""Jobs on predicted curves, which cross, on grids of 10 to 1,000 points."""

import functools
import importlib

import numpy as np
import pandas as pd
from survival import validation

import jaxsurv as js
from benchmarks.cohorts import even_grid
from benchmarks.gpu.jobs_curves import ranking_step
from benchmarks.speed.jobs import ALL, Job, Peer, if_installed

Curves = js.PredictedCurves


def _survival(d, points):
    shape = np.exp((d.other - d.risk) / 4)[:, None]
    hazard = np.exp(d.risk)[:, None] * (even_grid(points) / 8) ** shape
    return np.exp(-hazard).astype(np.float32).astype(float)


def _matrix(points):
    return lambda d: (_survival(d, points), d.time, d.event)


def _from_matrix(function, points, interpolation, **options):
    """Making the curves is timed too."""

    def call(survival, *outcomes, **given):
        curves = Curves.from_survival(survival, even_grid(points), interpolation=interpolation)
        return function(curves, *outcomes, **options, **given)

    return call


def _tausurv(module, name, points, columns=slice(None)):
    def prepare(d):
        function = getattr(importlib.import_module(f"tausurv.metrics.{module}"), name)
        survival = _survival(d, points)[:, columns]
        return lambda: function(d.time, d.event, survival, even_grid(points)[columns])

    return prepare


def _pycox_concordance(points):
    def prepare(d):
        from pycox.evaluation import EvalSurv

        frame = pd.DataFrame(np.ascontiguousarray(_survival(d, points).T), even_grid(points))
        return functools.partial(EvalSurv(frame, d.time, d.event).concordance_td, "antolini")

    return prepare


def _survival_eval(points, method):
    def prepare(d):
        from SurvivalEVAL import SurvivalEvaluator

        arguments = _survival(d, points), even_grid(points), *(d.time, d.event) * 2
        return lambda: method(SurvivalEvaluator(*arguments))

    return prepare


def _antolini(points, interpolation, sizes, most=10**4, **options):
    """The peers read curves as steps. pycox gives tied risks no credit, so it is a yardstick."""
    tolerance = 1e-5 if interpolation == "step" else None
    tausurv = Peer("tausurv", _tausurv("concordance", "antolini", points), tolerance, most)
    pycox = Peer("pycox", _pycox_concordance(points), None, 10**4)
    return Job(
        f"Antolini, {interpolation} curves, {points:,} points",
        _from_matrix(js.antolini_c, points, interpolation),
        if_installed("pycox", pycox) + if_installed("tausurv", tausurv),
        sizes,
        _matrix(points),
        **options,
    )


def _d_calibration(points, interpolation, sizes, peers):
    def arguments(d):
        curves = Curves.from_survival(
            _survival(d, points), even_grid(points), interpolation=interpolation
        )
        return curves, d.time, d.event

    title = f"D-calibration, {interpolation} curves already made, {points:,} points"
    return Job(title, lambda *rows: js.d_calibration(*rows).p_value, peers, sizes, arguments)


def _integrated_brier(points, sizes):
    """At the grid's own times, short of the last, where the censoring curve has reached zero."""
    horizons = even_grid(points)[:-1]

    def rust(d):
        probability = np.ascontiguousarray(1 - _survival(d, points)[:, :-1].T)
        return lambda: validation.brier(d.time, d.event, horizons, probability).brier

    def ipcw(d):
        """tausurv keeps an event at risk of a censoring that ties with it."""
        curve = js.kaplan_meier(d.time, 1 - d.event)
        early = d.event / np.asarray(curve.before(d.time))
        return np.where(d.time[:, None] <= horizons, early[:, None], 1 / curve.at(horizons))

    tausurv = Peer("tausurv", _tausurv("brier", "integrated", points, slice(-1)), ipcw=ipcw)
    return Job(
        f"Integrated Brier from curves, {points:,} points",
        _from_matrix(js.integrated_brier_score, points, "linear", horizons=horizons),
        (Peer("survival", rust, None, 10**7 // points), *if_installed("tausurv", tausurv)),
        sizes,
        _matrix(points),
    )


def _logits(d, points):
    return np.random.default_rng(0).normal(size=(d.n, points)).astype(np.float32)


def _pycox_ranking(points):
    def prepare(d):
        import torch
        from pycox.models.data import pair_rank_mat
        from pycox.models.loss import rank_loss_deephit_single

        logits = torch.tensor(_logits(d, points), requires_grad=True)
        interval = np.searchsorted(even_grid(points + 1)[1:], d.time)
        outcomes = torch.tensor(interval), torch.tensor(d.event)

        def step():
            pairs = torch.from_numpy(pair_rank_mat(interval, d.event))
            loss = rank_loss_deephit_single(logits, *outcomes, pairs, 0.1)
            return torch.autograd.grad(loss, logits)[0].numpy()

        return step

    return prepare


def _ranking(points, sizes):
    return Job(
        f"Ranking loss from logits and gradient, {points:,} points",
        ranking_step(points),
        if_installed("pycox", Peer("pycox", _pycox_ranking(points), None)),
        sizes,
        lambda d: (_logits(d, points), d.time, d.event),
        eager=False,
    )


_SURVIVAL_EVAL = if_installed(
    "SurvivalEVAL",
    Peer("SurvivalEVAL", _survival_eval(20, lambda x: x.d_calibration()[0]), 1e-3, 10**4),
)
_TAUSURV = if_installed(
    "tausurv", Peer("tausurv", _tausurv("calibration", "distributional", 100), 1e-3)
)
JOBS = {
    "antolini_linear_10": _antolini(10, "linear", ALL[:3], most=10**5),
    "antolini_million": _antolini(10, "linear", ALL[3:4], jit=False),
    "antolini_step_100": _antolini(100, "step", ALL[:3]),
    "antolini_linear_1000": _antolini(1000, "linear", ALL[:3], jit=False),
    "d_calibration_linear": _d_calibration(20, "linear", ALL[:4], _SURVIVAL_EVAL),
    "d_calibration_step": _d_calibration(100, "step", ALL[:4], _TAUSURV),
    "integrated_brier_10": _integrated_brier(10, ALL[:4]),
    "integrated_brier_100": _integrated_brier(100, ALL[:3]),
    "ranking_20": _ranking(20, (256, 4000)),
    "ranking_200": _ranking(200, (256,)),
}
