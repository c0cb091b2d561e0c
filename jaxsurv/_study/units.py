"""The independent units of a sample, which are its clusters or else its rows."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.statistic import Basis
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.memory import remembered
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scans import changes, sum_before, widen
from jaxsurv._engine.sort import Ranking, permuted
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate

FEW = 10  # With fewer events than this, resamples say little about the spread.
Evidence = tuple[Array, Array, Array | None]  # The `events`, `step` and `clusters` of a `Spread`.


class Spread(NamedTuple):
    """A value, and what its uncertainty rests on.

    Attributes:
        events: How many independent events of equal weight would tell as much.
        step: How far the outcome of one such independent row can move the value.
        clusters: The effective number of clusters with events; None without clusters.
    """

    value: Array
    se: Array
    events: Array
    step: Array
    clusters: Array | None = None

    @property
    def units(self) -> Array:
        """What the standard error was found from, which sets its degrees of freedom."""
        return self.events if self.clusters is None else self.clusters


@remembered
def read_clusters(gate: Gate, cluster: ArrayLike | None, size: int) -> Ranking | None:
    clusters = gate.grouping("cluster", cluster)
    return clusters and jax.device_put(padding.ranked_last(clusters, size))


def by_unit(values: Array, cluster: Ranking | None) -> Array:
    """Each cluster's sum in one of its rows, and zeros in the others."""
    if cluster is None:
        return values
    sums = sum_before(permuted(values, cluster.order), cluster.start, reverse=True, inclusive=True)
    return xp.where(widen(changes(cluster.start), sums), sums, 0)


def without_rounding(se: Array, value: Array, units: Array | int) -> Array:
    """Zero if `se` is no more than the rounding error of terms that should have cancelled."""
    rounding = 4 * np.finfo(se.dtype).eps * xp.minimum(xp.abs(value), 1)
    return xp.where(se * units**0.5 < rounding, 0, se)


def effective(total: Array, squares: Array) -> Array:
    """How many equal units would be as precise, from sums of weights and of their squares."""
    return total * divide(total, squares)


def _count(weights: Array) -> Array:
    return effective(weights.sum(), (weights**2).sum())


def design_effect(cases: Array, controls: Array, cluster: Ranking) -> Array:
    """How many rows tell as much as one independent row, as a cluster's outcomes are alike.

    It is 1 unless they are more alike than chance would make them. If all the outcomes are the
    same there is no telling, and a whole cluster counts as one row.
    """
    weights = cases + controls
    clusters = _count(by_unit(weights, cluster))
    most = xp.maximum(divide(_count(weights), clusters), 1)
    residuals = cases - weights * divide(cases.sum(), weights.sum())
    apart, together = ((x**2).sum() for x in (residuals, by_unit(residuals, cluster)))
    effect = divide(together, apart)
    clear = effect > 1 + 3 * xp.sqrt(2 / xp.maximum(clusters, 1))  # By three standard errors.
    return xp.where(apart > 0, xp.where(clear, xp.minimum(effect, most), 1), most)


def evidence(basis: Basis, cluster: Ranking | None) -> Evidence:
    sides, clusters = (basis.cases, basis.controls), None
    events, rows = xp.minimum(*map(_count, sides)), _count(sides[0] + sides[1])
    if cluster is not None:
        effect = design_effect(*(basis.outcomes or sides), cluster)
        clusters = xp.minimum(*(_count(by_unit(x, cluster)) for x in sides))
        events, rows = xp.maximum(events / effect, clusters), rows / effect
    return events, basis.span / xp.maximum(xp.where(basis.of_pairs, events, rows), 1), clusters


def at_most(found: Spread, count: Array) -> Spread:
    """For a value that has shown itself to rest on `count` units, if those are few."""
    fewer = xp.where(count < FEW, xp.minimum(found.events, count), found.events)
    step = found.step * xp.maximum(divide(found.events, fewer), 1)
    clusters = None if found.clusters is None else xp.minimum(found.clusters, fewer)
    return found._replace(events=fewer, step=step, clusters=clusters)
