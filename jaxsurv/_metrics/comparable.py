"""Which pairs of rows can be compared, and the sums over them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.statistic import POSITIVE, SHARE, Limits, Statistic, Weighted
from jaxsurv._core.timeline import with_entries
from jaxsurv._engine import pairs
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Pairs
from jaxsurv._engine.ratios import bounded
from jaxsurv._engine.sort import Ranking, ranking


class MeanCredit(Statistic[Array]):
    """The mean credit of some pairs, which is a share unless its `kernel` is the logistic loss."""

    @property
    def limits(self) -> Limits:
        kernel = getattr(self, "kernel", None)
        return POSITIVE if kernel and kernel.logistic else SHARE


class Side(NamedTuple):
    """The rows' weights in one kind of pair.

    Attributes:
        competing: Whether the partner had another cause by the lead's time, and did not outlast it.
    """

    lead: Array
    partner: Array
    competing: bool


def sides(cohort: Weighted) -> list[Side]:
    found = [Side(cohort.lead_weights, cohort.weights, competing=False)]
    if cohort.competing is not None:
        weights = cohort.weights * cohort.event_ipcw
        lead, partner = (xp.where(x, weights, 0) for x in (cohort.leads, cohort.competing))
        found.append(Side(lead, partner, competing=True))
    return found


def by_key_and_score(key: Array, rank: Array) -> tuple[Ranking, Ranking]:
    """Rankings by a new key, and by score with equal scores in the order of that key."""
    by_key = ranking(key)
    return by_key, ranking(rank, start=by_key.order)


def orders(cohort: Cohort, score: Ranking) -> tuple[Ranking, Ranking, Array | None]:
    """The engine's keys, scores and groups.

    With delayed entry each row is listed twice, once for its exit and once for its entry.
    """
    if cohort.entry is None:
        return cohort.by_time, score, cohort.stratum

    def twice(x: Array) -> Array:
        return xp.tile(x, 2)

    stratum = None if cohort.stratum is None else twice(cohort.stratum)
    return *by_key_and_score(with_entries(cohort), twice(score.rank)), stratum


def doubled(lead: Array, partner: Array) -> tuple[Array, Array]:
    """Weights for rows that are listed twice.

    Those at risk at a time are those who exit later, minus those who also enter later.
    """
    return xp.concatenate([lead, xp.zeros_like(lead)]), xp.concatenate([partner, -partner])


def doubled_in_pairs(layout: Pairs, lead: Array, partner: Array) -> tuple[Array, Array]:
    """`doubled`, with zero for rows that are in no pair.

    Their weights would cancel but for rounding, which can outweigh all the pairs. Counts are exact.
    """
    n = len(lead)
    led, leaders, _ = pairs.partners(
        layout, *doubled(*((x > 0).astype(np.int32) for x in (lead, partner)))
    )
    return doubled(xp.where(led[:n] > 0, lead, 0), xp.where(leaders[:n] > leaders[n:], partner, 0))


def comparable(cohort: Cohort, score: Ranking, *, smooth: bool) -> Pairs:
    """The pairs in which one row is known to outlast the other."""
    return pairs.arrange(*orders(cohort, score), smooth=smooth)


def pair_sums(
    layout: Pairs,
    lead: Array,
    partner: Array,
    value: Array | None = None,
    kernel: Kernel | None = None,
) -> tuple[Array, Array]:
    """The credit earned, and the credit at stake, when a pair weighs lead_i * partner_j."""
    copies = layout.size // len(lead)
    if kernel is not None and value is not None:
        value = jnp.tile(bounded(value, summed=kernel.logistic), copies)
    if copies > 1:
        lead, partner = doubled_in_pairs(layout, lead, partner)
    return pairs.credit(layout, lead, partner, value, kernel), pairs.total(layout, lead, partner)
