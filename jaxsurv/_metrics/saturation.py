"""Whether a temperature has left the sigmoid without a gradient."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.ratios import bounded, divide, rescaled
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs.arrays import ArrayLike
from jaxsurv._inputs.job import Job, Weighted, metric
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._metrics.comparable import Comparable, pair_weights
from jaxsurv._metrics.concordance import concordance_job

_FLAT = 6  # This many temperatures from a tie, the sigmoid's slope is 1% of its peak.


def _saturation(
    cohort: Cohort, scores: Scores, ipcw: Any, *, kernel: Kernel, tau: Any
) -> Weighted[Array]:
    # Each row stands twice: once to lead pairs, with a head start, and once to follow.
    time = ranking(jnp.tile(cohort.time.rank, 2))
    stratum = None if cohort.stratum is None else jnp.tile(cohort.stratum, 2)
    twice = Cohort(time, jnp.tile(cohort.event, 2), stratum=stratum)
    score = lax.stop_gradient(bounded(scores.value, summed=False))

    def with_head_start(margin: Array) -> Comparable:
        # Negated, so that a misordered pair is one that earns credit.
        ranked = ranking(-jnp.concatenate([score + margin, score]), start=time.order)
        return Comparable.of(twice, Scores(ranked), None)

    layouts = jax.vmap(with_head_start)(jnp.array([_FLAT, 0], score.dtype) / kernel.scale)
    pair_weight = pair_weights(cohort, tau, ipcw)

    def at(weights: Array) -> Array:
        weights, n = rescaled(weights), len(weights)
        lead, partner = jnp.pad(weights * pair_weight, (0, n)), jnp.pad(weights, (n, 0))
        return divide(*jax.vmap(lambda pairs: pairs.sums(lead, partner)[0])(layouts))

    return at


@metric
def saturation(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    ipcw: ArrayLike | None = None,
    tau: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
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
    gate = Outcomes(time, event, weights, where, strata=strata)
    return concordance_job(_saturation, gate, risk, tau, ipcw, temperature)
