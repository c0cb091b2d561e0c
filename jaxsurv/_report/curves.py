"""The curves in a report, most of which are computed only if they are read."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsurv._core.censoring_models import Modelled
from jaxsurv._core.cohort import Cohort
from jaxsurv._curves.baseline import breslow
from jaxsurv._engine.arrays import rounded, to_float
from jaxsurv._engine.memory import remembering
from jaxsurv._inference.estimand import Estimand
from jaxsurv._inference.intervals import Estimate, interval
from jaxsurv._inputs.censoring import fitted
from jaxsurv._inputs.placement import Deferred
from jaxsurv._inputs.times import show
from jaxsurv._metrics.auc import roc_curve
from jaxsurv._metrics.calibration import calibration_curve
from jaxsurv._nonparametric.curve import Curve, censoring_curve
from jaxsurv._report.findings import Row, plain_time
from jaxsurv._report.items import smoother
from jaxsurv._report.request import Request

_MOST_GROUPS = 50
Curves = dict[str | None, Curve]
Named = list[tuple[Any, int]]  # Labels and their codes.


def _each(request: Request, models: dict[str, Any], function: Callable[..., Any]) -> Any:
    with remembering():
        return {
            model: {
                plain_time(horizon): function(x if x.ndim == 1 else x[:, k], horizon)
                for k, horizon in enumerate(request.each_horizon)
            }
            for model, x in models.items()
        }


def risks(request: Request) -> dict[str, Any]:
    live = np.asarray(request.outcomes().live)
    return _each(request, request.models.probabilities, lambda x, _: np.asarray(x)[live])


def deferred(request: Request) -> dict[str, Deferred[Any]]:
    """Those that are computed only if they are read."""
    models, chances = request.models, request.models.probabilities

    def observed(column: Any, horizon: Any) -> Estimate:
        options = request.options(calibration_curve) | {"bins": request.bins}
        rest, given = (request.time, request.event, horizon), {"": column}
        found = Estimand(
            calibration_curve, given, rest, options, request.cluster, None, "observed", True
        )
        return rounded(interval(jax.device_get(found.spread("")), found.limits, request.level))

    def calls(function: Callable[..., Any], given: dict[str, Any], **more: Any) -> Deferred[Any]:
        return Deferred(
            lambda: _each(request, given, lambda *x: request.call(function, *x, **more))
        )

    return {
        "roc": calls(roc_curve, models.ranking(chances)),
        "calibration": calls(calibration_curve, chances, bins=request.bins),
        "observed": Deferred(lambda: _each(request, chances, observed)),
        "smooth": calls(smoother(request), chances if request.full else {}),
    }


@jax.jit
def _scores(model: Modelled, cohort: Cohort) -> Array:
    model = model.prepare(cohort)
    return model.timeline.unsort(model.log_hazard(to_float(cohort.prepare().weights))[0])


def _members(rows: np.ndarray, codes: Any, named: Named) -> dict[str | None, np.ndarray]:
    """Those of some rows that are in each of the largest groups."""
    if codes is None:
        return {None: rows}
    codes = np.asarray(codes)[rows]
    sizes = np.bincount(codes, minlength=max((code for _, code in named), default=0) + 1)
    largest = sorted((code for _, code in named if sizes[code]), key=lambda code: -sizes[code])
    return {show(x): rows[codes == code] for x, code in named if code in largest[:_MOST_GROUPS]}


def _fitted(request: Request, codes: Any, named: Named) -> Curves:
    """A Kaplan-Meier curve for each group of rows, or a Cox model's at its typical scores."""
    gate, found = request.outcomes(), Curves()
    columns = (
        gate.time,
        gate.cohort.event,
        gate.cohort.weights,
        gate.rank,
        gate.cohort.by_time.order,
    )
    time, event, weights, rank, order = map(np.asarray, columns)
    groups = _members(order[weights[order] > 0], codes, named)
    if getattr(request.censoring, "covariates", None) is None:
        return {
            k: censoring_curve(time[x], event[x], weights=weights[x]) for k, x in groups.items()
        }
    scores = np.asarray(_scores(fitted(gate, request.censoring), gate.cohort))
    for name, rows in groups.items():
        # Ranks put events before the censorings that they tie with, as G does.
        baseline = breslow(scores[rows], rank[rows], ~event[rows], weights=weights[rows])
        times = np.asarray(gate.times.ascending)[rank[rows]]
        for centile in (10, 50, 90) if name is None else (50,):
            curve = baseline.curves(np.percentile(scores[rows], [centile]))
            after = np.pad(curve.survival(rank[rows])[0], (1, 0), constant_values=1)
            label = f"{centile}th centile" if name is None else f"{name}, median"
            found[label] = Curve(times, after, np.int32(len(rows)))  # type: ignore[arg-type]
    return found


def used_censoring(
    request: Request, named: Named, rows: list[Row]
) -> tuple[Curve | None, dict[str, Deferred[Curves]]]:
    """The curve G that all rows shared, if there was one, and if there were others, all of them.

    Args:
        named: The groups of the censoring model, or without one, the strata.
    """
    if request.entry is not None:  # Its weights need no G.
        return None, {}
    shared, codes = None, getattr(request.censoring, "strata", request.strata)
    pooled = codes is None or any(row.metric in ("brier", "integrated_brier") for row in rows)
    if request.censoring is None and pooled:
        event = request.event if request.cause is None else request.outcomes().cohort.event
        shared = censoring_curve(request.time, event, weights=request.weights, where=request.where)
        if codes is None:
            return shared, {}
    overall: Curves = {"All rows": shared} if shared else {}
    return shared, {"censoring": Deferred(lambda: overall | _fitted(request, codes, named))}
