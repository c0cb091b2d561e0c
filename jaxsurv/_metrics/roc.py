"""The ROC curve at a horizon."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.ratios import corrected, share
from jaxsurv._engine.runs import Runs
from jaxsurv._engine.scans import running_max, sum_before
from jaxsurv._engine.sort import Ranking, permuted
from jaxsurv._inputs import fixed_weights
from jaxsurv._inputs.arrays import ArrayLike, namespace, on_host, to_float
from jaxsurv._inputs.job import Job, Weighted, trimmed
from jaxsurv._inputs.order import in_order, ranking
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.traced import poisoned
from jaxsurv._metrics.horizons import weigh


class Roc(NamedTuple):
    """An ROC curve of n + 1 points, from (0, 0) to (1, 1). Tied scores repeat a point.

    Attributes:
        threshold: Falling from infinity. A subject is called positive when `risk >= threshold`.
            It is a NumPy float64 array if JAX's precision would round the scores.
        tpr: The share of cases called positive.
        fpr: The share of controls called positive.
    """

    threshold: Array
    tpr: Array
    fpr: Array


def _rates(
    cohort: Cohort, score: Ranking, ipcw: Any, *, cut: Array, known: Any
) -> Weighted[list[Array]]:
    ties = Runs.of(None, score.start)
    weighed = weigh(cohort, ipcw, cut)

    def rate(mass: Array) -> Array:
        called = sum_before(permuted(mass, score.order), reverse=True, inclusive=True)
        called = ties.first(corrected(called, running_max(called, reverse=True)))
        return share(jnp.pad(called[::-1], (1, 0)), called[0])

    def at(weights: Array) -> list[Array]:
        subjects, horizons = weighed(weights)
        masses = jax.tree.map(lambda x: x[0], horizons).split(subjects)
        return poisoned([rate(mass) for mass in masses], None if known is None else known[0])

    return at


@entry_point
def roc_curve(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Roc:
    """The curve whose area is `cumulative_dynamic_auc`, for (n,) scores and one horizon.

    `tpr` is NaN if there is no case, and `fpr` if there is no control.

    Examples:
        >>> roc = roc_curve([2, 3, 1], time=[2, 4, 6], event=[1, 1, 0], horizon=3)
        >>> print(roc.threshold, roc.tpr, roc.fpr)
        [inf  3.  2.  1.] [0. 0. 1. 1.] [0.  0.5 0.5 1. ]
    """
    gate = Outcomes(time, event, weights, where, cause=cause)
    point, cut = gate.horizons(horizon, "horizon")
    values = gate.column("risk", risk, least=True)
    score = ranking(values)
    fixed, known = fixed_weights.by_horizon(gate, ipcw, point, cut, paired=True)
    rates = Job(gate, _rates, gate.cohort, score, fixed, cut=cut, known=known).run()
    falling = in_order(values, score.order)[::-1]
    rounded = on_host(falling) and (to_float(falling) != falling).any()
    falling = falling.astype(np.float64) if rounded else to_float(falling)
    threshold = namespace(falling).pad(falling, (1, 0), constant_values=np.inf)
    if not rounded or gate.valid is not None:
        threshold = poisoned(jax.device_put(threshold), gate.valid)
    return Roc(threshold, *(trimmed(x, slice(-gate.n - 1, None)) for x in rates))
