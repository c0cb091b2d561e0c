"""The discrete-time likelihoods, the log loss and the time error, beside pycox and SurvivalEVAL."""

import functools
import importlib

import jax
import numpy as np

import jaxsurv as js
from benchmarks.cohorts import HORIZONS, TAU, probability
from benchmarks.speed.jobs import ALL, Job, Peer, convention, if_installed, with_curves

IN_PYCOX = {js.hazard_loss: "nll_logistic_hazard", js.pmf_loss: "nll_pmf"}


def _grid(points):
    return np.linspace(0, 12, points + 1, dtype=np.float32)[1:].astype(float)


def _on_grid(points, d):
    """Logits and outcomes. The times are on the grid, where pycox's definition is ours."""
    grid, rng = _grid(points), np.random.default_rng(0)
    logits = rng.standard_normal((d.n, points), np.float32) - np.float32(np.log(points))
    return logits, grid[grid.searchsorted(d.time)], d.event


def _pycox(loss, points, d, *, step):
    """A step is given its labels, as they are made once. A single value has to make them."""
    torch, losses, labels = map(
        importlib.import_module,
        ("torch", "pycox.models.loss", "pycox.preprocessing.label_transforms"),
    )
    logits, *outcome = _on_grid(points, d)
    logits, function = torch.tensor(logits, requires_grad=step), getattr(losses, IN_PYCOX[loss])
    transform = labels.LabTransDiscreteTime(_grid(points)).transform

    def target():
        return tuple(map(torch.from_numpy, transform(*outcome)))

    def with_gradient(target):
        value = function(logits, *target)
        return value.item(), torch.autograd.grad(value, logits)[0].numpy()

    if step:
        return functools.partial(with_gradient, target())
    return lambda: function(logits, *target()).item()


def _likelihood(loss, points, sizes, *, step):
    call = functools.partial(loss, grid=_grid(points))
    peer = Peer("pycox", functools.partial(_pycox, loss, points, step=step), 1e-4)
    return Job(
        f"`{loss.__name__}`{' and gradient' * step}, {points:,} intervals",
        jax.value_and_grad(call) if step else call,
        if_installed("pycox", peer),
        sizes,
        functools.partial(_on_grid, points),
        eager=not step,
    )


def _pycox_nbll(d):
    """Its own functions with one shared G. `EvalSurv` would copy G for each row."""
    ipcw, utils = map(importlib.import_module, ("pycox.evaluation.ipcw", "pycox.utils"))
    survival = np.ascontiguousarray(1 - probability(d).T)

    def call():
        curve = utils.kaplan_meier(d.time, 1 - d.event)
        shared = np.broadcast_to(curve.to_numpy()[:, None], (len(curve), d.n))
        outcome = d.time, d.event, survival, shared
        return -ipcw.binomial_log_likelihood(HORIZONS, *outcome, HORIZONS, curve.index.to_numpy())

    return call


def _pycox_ipcw(d):
    ipcw = convention(events_leave_first=False, read_after=False)(d)
    return ipcw / ipcw.mean(0, dtype=float)


def _medians(d):
    return 8 * np.log(2) * np.exp(-d.risk), d.time, d.event


def _survivaleval(d):
    """Its IPCW-D averages over the events, so the rows that reach tau are given one there."""
    module = importlib.import_module("SurvivalEVAL.evaluations.prediction_error.mean_error")
    predicted, outcome = _medians(d)[0], (np.minimum(d.time, TAU), (d.event > 0) | (d.time >= TAU))
    options = {"method": "IPCW-D", "truncation_time": TAU}
    return lambda: module.mean_error(predicted, *outcome, *outcome, **options) * outcome[1].mean()


JOBS = {
    "hazard_step": _likelihood(js.hazard_loss, 20, (256, 10**5, 10**6), step=True),
    "pmf_step": _likelihood(js.pmf_loss, 20, (256, 10**5, 10**6), step=True),
    "hazard_step_fine": _likelihood(js.hazard_loss, 1000, (256, 10**4), step=True),
    "pmf_step_fine": _likelihood(js.pmf_loss, 1000, (256, 10**4), step=True),
    "hazard_loss": _likelihood(js.hazard_loss, 10, (10**3, 10**5, 10**6), step=False),
    "pmf_loss": _likelihood(js.pmf_loss, 10, (10**3, 10**5, 10**6), step=False),
    "log_loss": Job(
        "Log loss, 20 horizons",
        functools.partial(js.log_loss, horizons=HORIZONS),
        if_installed("pycox", Peer("pycox", _pycox_nbll, 1e-4, ipcw=_pycox_ipcw)),
        ALL[:4],
        with_curves,
    ),
    "time_error": Job(
        "Time error",
        functools.partial(js.time_error, tau=TAU),
        if_installed("SurvivalEVAL", Peer("SurvivalEVAL", _survivaleval)),
        ALL[:4],
        _medians,
    ),
}
