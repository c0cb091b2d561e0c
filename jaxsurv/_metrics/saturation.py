"""Whether a temperature has left the sigmoid without a gradient."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import SHARE, Statistic, Weighted
from jaxsurv._engine.arrays import constant, xp
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Pairs
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.ipcw import pair_censoring
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.scores import risk_scores
from jaxsurv._metrics.comparable import comparable, pair_sums
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study

_FLAT = 6  # This many temperatures from a tie, the sigmoid's slope is 1% of its peak.


class Saturation(Statistic[Array]):
    """Each row is listed twice: once to lead pairs, with a head start, and once to follow.

    Attributes:
        layouts: Two, stacked: with a head start of `_FLAT` temperatures, and with none.
    """

    limits = SHARE
    score: Array = per_row()
    kernel: Kernel
    layouts: Pairs = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        by_time = ranking(xp.tile(cohort.rank, 2))
        twice = cohort.replace(
            by_time=by_time,
            stratum=None if cohort.stratum is None else xp.tile(cohort.stratum, 2),
            entry=None if cohort.entry is None else 2 * xp.tile(cohort.entry, 2),
        )
        most = np.finfo(self.score.dtype).max / 4
        score = xp.clip(constant(self.score), -most, most)

        def with_head_start(temperatures: int) -> Pairs:
            # Negated, so that a misordered pair is one that earns credit.
            ahead = score + temperatures / constant(self.kernel.scale)
            ranked = ranking(-xp.concatenate([ahead, score]), start=by_time.order)
            return comparable(twice, ranked, smooth=False)

        both = with_head_start(_FLAT), with_head_start(0)
        return self.replace(layouts=jax.tree.map(lambda *x: xp.stack(x), *both))

    def compute(self, cohort: Weighted) -> Array:
        n = len(cohort.weights)
        lead, partner = jnp.pad(cohort.lead_weights, (0, n)), jnp.pad(cohort.weights, (n, 0))
        return divide(*jax.vmap(lambda layout: pair_sums(layout, lead, partner)[0])(self.layouts))


@metric("Saturation", "saturation")
def saturation(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    ipcw: ArrayLike | None = None,
    tau: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The share of misordered pairs that the sigmoid surrogate has stopped pulling on.

    Those are the pairs wrong by more than 6 temperatures, where the slope is under 1% of its peak.
    A tie counts as half a misordered pair. The arguments are those of `concordance_loss`.

    Returns:
        A scalar in [0, 1]; 0 if no pair is misordered.

    Examples:
        >>> print(f"{saturation([0.0, 0.1, -9.0, 9.0], [1, 2, 4, 3], event=[1, 1, 0, 0]):.2f}")
        0.67
    """
    if temperature is None:
        raise ValueError("`temperature` must be finite and positive.")
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry, tau=tau)
    scores, kernel = risk_scores(gate, risk, temperature)
    return Study(gate, Saturation(scores.value, kernel), pair_censoring(gate, ipcw, fit=False))
