"""The independent units of a sample, which are its clusters or else its rows."""

import jax.numpy as jnp
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.statistic import Basis
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scans import changes, sum_before, widen
from jaxsurv._engine.sort import Ranking, permuted
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate


def read_clusters(gate: Gate, cluster: ArrayLike | None, size: int) -> Ranking | None:
    clusters = gate.grouping("cluster", cluster)
    return clusters and padding.ranked_last(clusters, size)


def by_unit(values: Array, cluster: Ranking | None) -> Array:
    """Each cluster's sum in one of its rows, and zeros in the others."""
    if cluster is None:
        return values
    sums = sum_before(permuted(values, cluster.order), cluster.start, reverse=True, inclusive=True)
    return jnp.where(widen(changes(cluster.start), sums), sums, 0)


def without_rounding(se: Array, value: Array, units: Array | int) -> Array:
    """Zero if `se` is no more than the rounding error of terms that should have cancelled."""
    rounding = 4 * jnp.finfo(se.dtype).eps * jnp.minimum(jnp.abs(value), 1)
    return jnp.where(se * units**0.5 < rounding, 0, se)


def effective(total: Array, squares: Array) -> Array:
    """How many equal units would be as precise, from sums of weights and of their squares."""
    return total * divide(total, squares)


def evidence(basis: Basis, cluster: Ranking | None) -> tuple[Array, Array]:
    """The `events` and `step` of a `Spread`."""
    sides = [by_unit(x, cluster) for x in (basis.cases, basis.controls)]
    cases, controls, rows = (
        effective(x.sum(), (x**2).sum()) for x in (*sides, sides[0] + sides[1])
    )
    events = jnp.minimum(cases, controls)
    return events, basis.span / jnp.maximum(jnp.where(basis.of_pairs, events, rows), 1)
