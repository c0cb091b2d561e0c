"""The curves in a report. Each is by model and then by horizon."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxsurv._engine.arrays import rounded
from jaxsurv._engine.memory import remembering
from jaxsurv._inference.estimand import Estimand
from jaxsurv._inference.intervals import Estimate
from jaxsurv._inputs.placement import Deferred
from jaxsurv._metrics.calibration import calibration_curve
from jaxsurv._metrics.roc import roc_curve
from jaxsurv._report.findings import plain_time
from jaxsurv._report.items import smoother
from jaxsurv._report.request import Request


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
        return rounded(jax.tree.map(lambda x: x[0], found.tabulate([("",)], request.level)))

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
