"""Cox's partial likelihood, which is both a loss and the basis of the calibration slope."""

import jax.numpy as jnp
from jax import Array

from jaxsurv._censoring.risk_sets import Timeline
from jaxsurv._engine.pairs import Runs
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scans import segment_total, sum_before
from jaxsurv._engine.sort import take


def mean_loss(
    timeline: Timeline, ties: Runs, log_hazard: Array, weights: Array, *, efron: bool
) -> Array:
    """The negative log partial likelihood per unit of event weight, for sorted rows."""
    counted = timeline.event & (weights > 0)
    events = jnp.where(counted, weights, 0)
    top, at_risk, untied = timeline.hazard_sums(log_hazard, weights, ties)
    shares = events
    if efron:
        # The k-th of d tied events has k / d of them taken out, and carries their mean weight.
        earlier = sum_before(counted.astype(jnp.int32))
        first = take(earlier, ties.start)
        tied = jnp.maximum(take(earlier + counted, ties.end) - first, 1).astype(weights.dtype)
        gone = (earlier - first).astype(weights.dtype)
        at_risk = ((tied - gone) * at_risk + gone * untied) / tied
        shares = jnp.where(counted, segment_total(events, ties.start) / tied, 0)
    terms = events * jnp.where(counted, top - log_hazard, 0) + shares * jnp.log(
        jnp.where(counted, at_risk, 1)
    )
    return divide(terms.sum(), events.sum())
