"""Which pairs of subjects can be compared, and what each weighs."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv._censoring.risk_sets import with_entries
from jaxsurv._censoring.weights import fit_inverse
from jaxsurv._engine import pairs
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Pairs, Scores
from jaxsurv._engine.ratios import bounded, rescaled
from jaxsurv._engine.sort import Ranking, ranking
from jaxsurv._inputs.job import Weighted
from jaxsurv._inputs.outcomes import Cohort


def _reranked(key: Array, rank: Array) -> tuple[Ranking, Ranking]:
    by_key = ranking(key)
    return by_key, ranking(rank, start=by_key.order)


def orders(cohort: Cohort, score: Ranking) -> tuple[Ranking, Ranking, Any]:
    """The engine's keys, scores and groups. With delayed entry each row stands twice."""
    if cohort.entry is None:
        return cohort.time, score, cohort.stratum
    stratum = None if cohort.stratum is None else jnp.tile(cohort.stratum, 2)
    return *_reranked(with_entries(cohort), jnp.tile(score.rank, 2)), stratum


def doubled(lead: Array, partner: Array) -> tuple[Array, Array]:
    """Weights for rows that stand twice: a row's entry takes back what its exit gives."""
    return jnp.pad(lead, (0, len(lead))), jnp.concatenate([partner, -partner])


class Comparable(NamedTuple):
    """The pairs in which one subject has an event and the other is known to outlast it."""

    layout: Pairs
    value: Any
    kernel: Kernel | None

    @classmethod
    def of(cls, cohort: Cohort, scores: Scores, kernel: Kernel | None) -> "Comparable":
        layout = pairs.arrange(*orders(cohort, scores.ranking), smooth=kernel is not None)
        value, copies = None, 1 if cohort.entry is None else 2
        if kernel is not None:
            value = jnp.tile(bounded(scores.value, summed=kernel.logistic), copies)
        return cls(layout, value, kernel)

    def sums(self, lead: Array, partner: Array) -> tuple[Array, Array]:
        """The credit earned, and the credit at stake, when a pair weighs lead_i * partner_j."""
        smooth = self.kernel is not None
        if self.layout.size > len(lead):
            # Weights that cancel can leave a rounding error where there is no pair. Counts cannot.
            present = doubled(lead, (partner > 0).astype(jnp.int32))[1]
            lead, partner = doubled(lead, partner)
            lead = jnp.where(pairs.partners(self.layout, present, smooth=smooth) > 0, lead, 0)
        earned = pairs.credit(self.layout, lead, partner, self.value, self.kernel)
        return earned, pairs.total(self.layout, lead, partner, smooth=smooth)


def leaders(cohort: Cohort, tau: Array | None) -> Array:
    return cohort.scored if tau is None else cohort.scored & (cohort.time.rank < tau)


def pair_weights(cohort: Cohort, tau: Array | None, ipcw: Array | None) -> Array:
    """What each row's pairs weigh before case weights: Harrell's 1, or Uno's `ipcw` squared."""
    return jnp.where(leaders(cohort, tau), 1.0 if ipcw is None else ipcw, 0) ** 2


def concordance_sums(
    cohort: Cohort, scores: Scores, kernel: Kernel | None, tau: Array | None, ipcw: Any, fit: bool
) -> Weighted[tuple[Array, Array]]:
    """From case weights to a concordance's numerator and denominator.

    Args:
        ipcw: Fixed censoring weights, or None.
        fit: Whether to fit them instead. With neither, pairs have Harrell's weights.
    """
    outlasting, leads = Comparable.of(cohort, scores, kernel), leaders(cohort, tau)
    inverse = fit_inverse(cohort) if fit else lambda _: (1.0 if ipcw is None else ipcw, None)
    if cohort.case is not None:
        # Whoever had another cause by then will never have this one: the same sum, back in time.
        time, score = _reranked(-2 * cohort.time.rank - cohort.case, scores.ranking.rank)
        competing = Comparable.of(cohort._replace(time=time), Scores(score, scores.value), kernel)

    def sums(weights: Array) -> tuple[Array, Array]:
        weights = rescaled(weights)
        g = inverse(weights)[0]
        lead = jnp.where(leads, g, 0)
        earned, total = outlasting.sums(weights * lead * lead, weights)
        if cohort.case is None:
            return earned, total
        more = competing.sums(
            weights * lead, weights * jnp.where(cohort.event & ~cohort.case, g, 0)
        )
        return earned + more[0], total + more[1]

    return sums
