"""Cox's partial likelihood: as a loss, its maximum over a few covariates, and baseline hazards."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.newton import minimise, product, uncorrelated, with_derivative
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


class Efron(NamedTuple):
    """Efron's method: the k-th of d tied events has k / d of each of them out of its risk set.

    Attributes:
        shares: For each event, the mean weight of those d.
        gone: Its k, from 0.
        tied: Its d.
    """

    shares: Array
    gone: Array
    tied: Array

    @classmethod
    def of(cls, sets: RiskSets, events: Array, counted: Array) -> "Efron":
        gone, tied = (x.astype(events.dtype) for x in sets.tied_sums(counted.astype(jnp.int32)))
        tied = jnp.maximum(tied, 1)
        return cls(jnp.where(counted, sets.tied_sums(events)[1] / tied, 0), gone, tied)

    def risk_set(self, at_risk: Array, untied: Array) -> Array:
        """The sum over each event's risk set, from those with and without all the tied events."""
        return ((self.tied - self.gone) * at_risk + self.gone * untied) / self.tied


def hazard_steps(
    timeline: Timeline, log_hazard: Array, weights: Array, leaving: Array, *, efron: bool = False
) -> Scaled:
    """The steps of the baseline cumulative hazard of `leaving`."""
    sets, counted = timeline.with_ties(), leaving & (weights > 0)
    top, at_risk, untied = sets.hazard_sums(log_hazard, weights)
    if efron:
        ties = Efron.of(sets, jnp.where(counted, weights, 0), counted)
        weights, at_risk = ties.shares, ties.risk_set(at_risk, untied)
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
    events = jnp.where(counted, weights, 0)
    ties = Efron.of(sets, events, counted) if efron else None
    shares, alone = (ties.shares, ties.tied == 1) if ties else (events, True)

    def loss(log_hazard: Array) -> Array:
        top, at_risk, untied = sets.hazard_sums(log_hazard, weights)
        at_risk = ties.risk_set(at_risk, untied) if ties else at_risk
        behind = jnp.where(counted, top - log_hazard, 0)
        terms = events * behind + shares * jnp.log(jnp.where(counted, at_risk, 1))
        # An event with all the hazard of its risk set adds a constant. Written as one, it has a
        # derivative of exactly zero, where a very large score would magnify the rounding.
        certain = counted & (behind == 0) & (at_risk == weights) & alone
        terms = jnp.where(certain, events * jnp.log(jnp.where(certain, weights, 1)), terms)
        return divide(terms.sum(), events.sum())

    return loss


class CoxFit(NamedTuple):
    """A fitted Cox model.

    Attributes:
        linear: Each row's linear predictor.
        settled: Whether the likelihood has stopped rising.
        finite: Whether it has a maximum. If not, `linear` is far along the way to its limit.
    """

    linear: Array
    settled: Array
    finite: Array


def fit_cox(timeline: Timeline, covariates: Array, weights: Array, leaving: Array) -> CoxFit:
    """The model for the hazard of `leaving`.

    Rows are in the timeline's order, and `covariates` are (n, p). Ties are Efron's, and tied rows
    must all be `leaving` or all not. The predictor has a mean of zero, and a first derivative in
    the other arrays.
    """
    timeline, counted = timeline.with_ties(), leaving & (weights > 0)
    x, events = uncorrelated(covariates, weights), jnp.where(counted, weights, 0)
    events = divide(events, events.sum())
    efron = Efron.of(timeline, events, counted)
    # With less information than this per event, the data do not determine a coefficient.
    flat = float(jnp.finfo(x.dtype).eps) ** 0.6

    def over_risk_sets(values: Array) -> Array:
        if timeline.merged is None:
            after = timeline.remaining(values)
        else:  # Under delayed entry, `remaining` is only for weights, and these may be negative.
            after = timeline.remaining_scaled(Scaled(jnp.zeros_like(values), values)).factor
        return efron.risk_set(timeline.ties.first(after + values), timeline.ties.last(after))

    def moments(beta: Array) -> tuple[Array, Array, Array, Array]:
        """The linear predictor; each row's hazard; and its risk set's total and mean covariates."""
        linear = product(beta, x)
        linear -= lax.stop_gradient(linear.max())
        hazard = (weights * jnp.exp(linear))[None]
        sums = jax.vmap(over_risk_sets)(jnp.concatenate([hazard, hazard * x]))
        total = jnp.where(counted, sums[0], 1)
        return linear, hazard[0], total, sums[1:] / total[None]

    def gradient(mean: Array) -> Array:
        return (efron.shares[None] * mean - events[None] * x).sum(1)

    def expansion(beta: Array) -> tuple[Array, Array, Array]:
        (linear, hazard, total, mean), shares = moments(beta), efron.shares
        # Each row's expected events: the transpose sums over the risk sets that the row is in.
        expected = hazard * jax.vjp(over_risk_sets, hazard)[1](shares / total)[0]
        information = product(x * expected[None], x.T) - product(mean * shares[None], mean.T)
        return (shares * jnp.log(total) - events * linear).sum(), gradient(mean), information

    found, _ = minimise(expansion, jnp.zeros_like(x[:, 0] * events[0]), turns=60, flat=flat)
    step = -product(found.inverse, gradient(moments(found.beta)[3]))
    linear = product(with_derivative(found.beta + found.step, step), x)
    # Where the likelihood rises without end, the information in that direction fades.
    finite = ((found.sizes > flat) | (found.first_sizes <= 10 * flat)).all()
    return CoxFit(linear, abs(found.step).max() < 0.01, finite)
