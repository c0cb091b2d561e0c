"""Likelihoods of models that give a logit for each interval of a grid."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.node import Node, per_row, static
from jaxsurv._core.statistic import Basis, Limits, Statistic, Weighted
from jaxsurv._engine.ratios import bounded, divide
from jaxsurv._engine.sort import indices
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.intervals import GridGate, Position
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


@jax.custom_jvp
def _clipped(x: Array) -> Array:
    """Infinities made finite. The derivative stays 1, so it stores nothing and keeps pulling."""
    return bounded(x, summed=True)


_clipped.defjvps(lambda dx, *_: dx)


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    """Its derivative reads only `x`, which spares a gradient from storing the values."""
    small = jnp.exp(-abs(x))
    if x.dtype != jnp.float32:
        return jnp.maximum(x, 0) + jnp.log1p(small)
    # log(1 + t) is 2 atanh(t / (2 + t)). Its series makes a CPU's step a fifth faster or more.
    ratio, series = small / (2 + small), jnp.zeros_like(x)
    for power in range(13, 0, -2):
        series = series * ratio**2 + 2 / power
    return jnp.maximum(x, 0) + ratio * series


_softplus.defjvps(lambda dx, _, x: dx * jax.nn.sigmoid(x))


@jax.custom_jvp
def _pick(values: Array, column: Array) -> Array:
    """One entry from each row. Its derivative is a mask, which XLA fuses as it cannot a scatter."""
    return jnp.take_along_axis(values, column[:, None], 1, mode="clip")[:, 0]


@_pick.defjvp
def _pick_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    values, column = primals
    chosen = _column_numbers(values) == column[:, None]
    return _pick(values, column), jnp.where(chosen, tangents[0], 0).sum(1)


def _column_numbers(values: Array) -> Array:
    return indices(values.shape[1])[None]


class DiscreteLoss(Statistic[Array]):
    """The mean over rows of a negative log-likelihood.

    Attributes:
        logits: (n, K * C) for K intervals and C `causes`. A third axis would cost XLA a copy.
        cause: Each row's, from 1; or 0 if it is censored.
    """

    compiled = True
    logits: Array = per_row()
    causes: int = static()
    cause: Array = per_row()
    exit: Position = per_row(Node.padded)
    entry: Position | None = per_row(Node.padded)

    @property
    def limits(self) -> Limits:
        return (0 if self.entry is None else -math.inf), math.inf

    @property
    def intervals(self) -> int:
        return self.logits.shape[1] // self.causes

    @property
    def event(self) -> Array:
        """Whether a row has an event within the grid."""
        return (self.cause > 0) & (self.exit.interval < self.intervals)

    def costs(self) -> Array:
        raise NotImplementedError

    def compute(self, cohort: Weighted) -> Array:
        costs = _clipped(self.costs())  # So that a weight of 0 cancels any cost.
        return divide((cohort.weights * costs).sum(), cohort.weights.sum())

    def basis(self, cohort: Weighted, entry: Array) -> Basis:
        return Basis(jnp.where(self.event, cohort.weights, 0), cohort.weights, math.nan, False)


class HazardLoss(DiscreteLoss):
    def costs(self) -> Array:
        count, causes = self.intervals, self.causes
        flat = self.logits if causes == 1 else _clipped(self.logits)
        # The log-odds of an event of any cause in each interval, given none before it.
        odds = flat if causes == 1 else jax.nn.logsumexp(flat.reshape(-1, count, causes), 2)

        def within(position: Position) -> Array:
            """-log P(no event from the start of the position's interval up to it)."""
            own, some = _pick(odds, position.interval), position.left > 0
            survival = position.left + (1 - position.left) * jax.nn.sigmoid(-own)
            cost = jnp.where(some, -jnp.log(jnp.where(some, survival, 1)), _softplus(own))
            return jnp.where(position.interval < count, cost, 0)

        at_event = _softplus(-_pick(odds, self.exit.interval))
        if causes > 1:
            first = self.exit.interval * causes
            own = jnp.stack([_pick(flat, first + k) for k in range(causes)], 1)
            at_event -= _pick(jax.nn.log_softmax(own), self.cause - 1)
        costs = jnp.where(self.event, at_event, within(self.exit))
        survived = _column_numbers(odds) < self.exit.interval[:, None]
        if self.entry is not None:
            survived &= _column_numbers(odds) >= self.entry.interval[:, None]
            costs -= within(self.entry)
        return costs + jnp.where(survived, _softplus(odds), 0).sum(1)


def _log_mass(logits: Array, shares: Array) -> tuple[Array, Array]:
    """The log of each row's sum of `shares * exp(logits)`, plus 1 for "past the grid".

    It comes as the largest logit and a small remainder, which adding the two would round away.
    """
    counted = jnp.where(shares > 0, logits, -jnp.inf)
    top = _clipped(lax.stop_gradient(counted).max(1).clip(0))
    masses = shares * jnp.exp(_clipped(counted) - top[:, None])
    return top, jnp.log(masses.sum(1) + jnp.exp(-top))


class PmfLoss(DiscreteLoss):
    def costs(self) -> Array:
        flat, causes = self.logits, self.causes
        interval = _column_numbers(flat) // causes

        def after(position: Position) -> Array:
            """The share of each column's interval that lies after the position."""
            own = position.interval[:, None]
            return jnp.where(interval == own, position.left[:, None], interval > own)

        possible = jnp.ones_like(flat) if self.entry is None else after(self.entry)
        top, rest = _log_mass(flat, possible)
        later_top, later_rest = _log_mass(flat, after(self.exit))
        own = _clipped(_pick(flat, self.exit.interval * causes + self.cause - 1))
        return jnp.where(self.event, top - own + rest, top - later_top + (rest - later_rest))


def _plan(
    loss: type[DiscreteLoss],
    gate: GridGate,
    logits: ArrayLike,
    event: ArrayLike,
    entry: ArrayLike | None,
) -> Study[Array]:
    values, causes = gate.logits(logits)
    return Study(gate, loss(values, causes, gate.causes(event, causes), *gate.positions(entry)))


@metric("Hazard loss", "the hazard loss")
def hazard_loss(
    logits: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    grid: ArrayLike,
    *,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The negative log-likelihood per row of a model whose hazards are `sigmoid(logits)`.

    An event costs -log P(its interval). A censored row costs -log S(time), with S linear inside
    each interval, so pass the times as they are and do not round them to the grid. A row past the
    grid is censored at its end. `PredictedCurves.from_logits(logits, grid, kind="hazard")` gives
    the model's curves.

    Args:
        logits: (n, K), one for each interval. For competing risks, (n, K, C): an interval's hazards
            are then a softmax over its causes and a logit of 0 for no event.
        time: (n,) time of the event or of censoring, counted from 0.
        event: (n,) true where the event was seen; or 0 for censored and 1 to C for the causes.
        grid: (K,) increasing times. Interval k is `(grid[k - 1], grid[k]]`; the first starts at 0.
        entry: (n,) delayed entry. A row's likelihood is divided by S(entry).
        weights: (n,) non-negative case weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Returns:
        A scalar; 0 if no row counts.

    Examples:
        >>> print(f"{hazard_loss([[0, 0]], time=[1.5], event=[1], grid=[1, 2]):.3f}")
        1.386
    """
    return _plan(HazardLoss, GridGate(time, grid, weights, where), logits, event, entry)


@metric("PMF loss", "the PMF loss")
def pmf_loss(
    logits: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    grid: ArrayLike,
    *,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The same likelihood as `hazard_loss`, of a model that gives each interval's probability.

    The probabilities are one softmax over all of a row's logits and a last logit of 0, for "past
    the grid", as in DeepHit. `PredictedCurves.from_logits(logits, grid, kind="pmf")` gives the
    model's curves. The arguments are those of `hazard_loss`.

    Examples:
        >>> print(f"{pmf_loss([[0, 0]], time=[1.5], event=[0], grid=[1, 2]):.3f}")
        0.693
    """
    return _plan(PmfLoss, GridGate(time, grid, weights, where), logits, event, entry)
