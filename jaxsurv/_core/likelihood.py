"""Cox's partial likelihood, which is both a loss and the basis of the calibration slope."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scaled import Scaled
from jaxsurv._engine.sort import indices


class AllPairs(NamedTuple):
    """The sums of a `Timeline`, from comparing every row with every other. It needs no sort."""

    rank: Array
    event: Array
    stratum: Array | None
    entry: Array | None

    @classmethod
    def of(cls, cohort: Cohort) -> "AllPairs":
        return cls(cohort.rank, cohort.event, cohort.stratum, cohort.entry)

    def sort(self, values: Array) -> Array:
        return values

    def _at_risk(self) -> Array:
        """Whether the row in each column is at risk when the row on each line leaves."""
        found = self.rank[None] >= self.rank[:, None]
        if self.stratum is not None:
            found &= self.stratum[None] == self.stratum[:, None]
        return found if self.entry is None else found & (self.entry[None] <= self.rank[:, None])

    def _tied(self) -> Array:
        return self._at_risk() & (self.rank[None] == self.rank[:, None])

    @jax.checkpoint  # Or a gradient would store every pair.
    def hazard_sums(self, log_hazard: Array, weights: Array) -> tuple[Array, Array, Array]:
        terms = Scaled.of(log_hazard[None], weights[None]).only(weights[None] > 0)
        top = terms.only(self._at_risk()).top.max(1)
        factors = jnp.where(self._at_risk(), terms.relative_to(top[:, None]), 0)
        return top, factors.sum(1), jnp.where(self._tied(), 0, factors).sum(1)

    @jax.checkpoint
    def tied_sums(self, values: Array) -> tuple[Array, Array]:
        row, tied = indices(len(values)), jnp.where(self._tied(), values[None], 0)
        earlier = jnp.where(row[None] < row[:, None], tied, 0)
        return earlier.sum(1, dtype=values.dtype), tied.sum(1, dtype=values.dtype)


RiskSets = Timeline | AllPairs


def efron_terms(sets: RiskSets, events: Array, counted: Array) -> tuple[Array, Array, Array]:
    """The k-th of d tied events has k / d of them taken out, and carries their mean weight.

    Returns:
        That weight, k and d.
    """
    gone, tied = (x.astype(events.dtype) for x in sets.tied_sums(counted.astype(jnp.int32)))
    tied = jnp.maximum(tied, 1)
    return jnp.where(counted, sets.tied_sums(events)[1] / tied, 0), gone, tied


def without_gone(at_risk: Array, untied: Array, gone: Array, tied: Array) -> Array:
    """Efron's risk set, from sums with and without the tied events."""
    return ((tied - gone) * at_risk + gone * untied) / tied


def hazard_steps(
    timeline: Timeline, log_hazard: Array, weights: Array, leaving: Array, *, efron: bool = False
) -> Scaled:
    """The steps of the baseline cumulative hazard of `leaving`."""
    sets, counted = timeline.with_ties(), leaving & (weights > 0)
    top, at_risk, untied = sets.hazard_sums(log_hazard, weights)
    if efron:
        weights, gone, tied = efron_terms(sets, jnp.where(counted, weights, 0), counted)
        at_risk = without_gone(at_risk, untied, gone, tied)
    return Scaled(-top, weights / jnp.where(counted, at_risk, 1)).only(counted)


def hazard_of(baseline: Scaled, log_hazard: Array) -> Array:
    """The cumulative hazard, capped where its effect is complete in any precision."""
    return baseline.factor * xp.exp(xp.minimum(baseline.top + log_hazard, 60))


def mean_loss(
    sets: RiskSets, weights: Array, *, efron: bool, tau: Array | None = None
) -> Callable[[Array], Array]:
    """From log-hazards to the negative log partial likelihood per unit of event weight.

    Rows are in the sets' order. Only events before the cut `tau` count.
    """
    counted = sets.event & (weights > 0) & (True if tau is None else sets.rank < tau)
    events = shares = jnp.where(counted, weights, 0)
    alone: Array | bool = True
    if efron:
        shares, gone, tied = efron_terms(sets, events, counted)
        alone = tied == 1

    def loss(log_hazard: Array) -> Array:
        top, at_risk, untied = sets.hazard_sums(log_hazard, weights)
        if efron:
            at_risk = without_gone(at_risk, untied, gone, tied)
        behind = jnp.where(counted, top - log_hazard, 0)
        terms = events * behind + shares * jnp.log(jnp.where(counted, at_risk, 1))
        # An event that holds its whole risk set adds a constant, however far out its score is.
        certain = counted & (behind == 0) & (at_risk == weights) & alone
        terms = jnp.where(certain, events * jnp.log(jnp.where(certain, weights, 1)), terms)
        return divide(terms.sum(), events.sum())

    return loss
