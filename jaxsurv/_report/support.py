"""How many subjects a report rests on, and whether a few weights dominate."""

import jax
import numpy as np
from jax import Array

from jaxsurv._censoring.diagnostics import WeightDiagnostics, summary
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine.arrays import to_float
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.sort import grouped
from jaxsurv._inputs import route
from jaxsurv._inputs.censoring import fitted
from jaxsurv._report.findings import Support, plain_time
from jaxsurv._report.request import Request
from jaxsurv._study.study import Study


def _weights_at(request: Request, horizon: object | None) -> Study[None]:
    """A study of the censoring weights alone: at a horizon, or for None those of Uno's C."""
    gate = request.outcomes(for_pairs=horizon is None)
    gate = gate if horizon is None else gate.at(horizon)  # type: ignore[arg-type]
    return Study(gate, Statistic(), fitted(gate, request.censoring, pairs=horizon is None))


def weights_limit(request: Request) -> Array | None:
    """The rank in time after which the weights at horizons cannot be had."""
    horizon = (request.each_horizon or [request.time[0, ...]])[0] if len(request.time) else None
    return _weights_at(request, horizon).fit.cohort.ipcw.limit


@route.light
def _summary(cohort: Weighted) -> tuple[WeightDiagnostics, Array, Array]:
    """Of the censoring weights; then the number of cases, and the cohort's risk."""
    weights, unweighted = cohort.weights, cohort.replace(weights=to_float(cohort.weights > 0))
    if cohort.cuts is None:
        ipcw = cases = unweighted.lead_weights
    else:
        cases, controls = unweighted.horizons.one().split(unweighted.horizons.rows)
        ipcw = cases + controls
    risk = divide((weights * cases).sum(), (weights * ipcw).sum()).clip(0, 1)
    return summary(ipcw, weights > 0), (cases > 0).sum(), risk


def support(request: Request, horizon: object | None) -> tuple[Support, float]:
    """The rows behind those weights, and the cohort's risk. It raises if they cannot be had."""
    study = _weights_at(request, horizon)
    study.check_weights()
    weights, cases, risk = jax.device_get(_summary(study.fit.cohort))
    time, controls = (
        (None, None) if horizon is None else (plain_time(horizon), int(weights.n - cases))
    )
    return Support(time, int(cases), controls, *map(float, weights[:3])), float(risk)


def continuations(request: Request) -> np.ndarray | None:
    """(2, n) the rows that are not a subject's last, and those not its first; if start-stop.

    They are if some cluster has several rows, and no two of a cluster overlap in time.
    """
    if request.entry is None or request.cluster is None:
        return None
    gate, label = request.outcomes(), np.asarray(request.cluster)
    rows = np.asarray(grouped(gate.cohort.by_time.order, request.cluster))  # type: ignore[arg-type]
    rows = rows[np.asarray(gate.live)[rows]]
    rank, entry = (np.asarray(x)[rows] for x in (gate.rank, gate.cohort.entry))
    continued = label[rows][:-1] == label[rows][1:]
    if not continued.any() or (continued & (entry[1:] <= rank[:-1])).any():
        return None
    flags = np.zeros((2, gate.n), bool)
    flags[0, rows[:-1]], flags[1, rows[1:]] = continued, continued
    return flags
