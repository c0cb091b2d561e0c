"""One cohort, to which many statistics are put.

Each program here takes one statistic at one horizon. So more models or horizons compile nothing,
and the censoring curve, with its derivative, is compiled once for all the statistics.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import Node
from jaxsurv._core.padding import ranked_last, shared_size
from jaxsurv._core.statistic import Basis, Statistic, Weighted
from jaxsurv._core.weighting import Fitted, Ipcw
from jaxsurv._engine.arrays import Column, on_host, rounded, to_float
from jaxsurv._engine.sort import permuted, ranking
from jaxsurv._engine.tuning import in_numpy, tuning
from jaxsurv._inference.influence import Linear, linear
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.placement import lays_out_on_host
from jaxsurv._report.findings import Time

T = TypeVar("T")
N = TypeVar("N", bound=Node)


def plain_time(value: Column) -> Time:
    """A time as a Python number, or as it is if it has a unit."""
    scalar = np.asarray(value).flat[0]
    if scalar.dtype.kind in "mM":
        return scalar
    return int(scalar) if scalar.dtype.kind in "iu" else float(str(scalar))  # 0.1 stays 0.1.


class Fit(NamedTuple):
    """The weighted cohort at one horizon.

    Attributes:
        pull: From a gradient in the censoring weights to what it adds to that in the case weights.
    """

    cohort: Weighted
    pull: Callable[[Ipcw], tuple[Array]]


@jax.jit
def _prepare(node: N, *cohort: Cohort) -> N:
    return node.prepare(*cohort)  # type: ignore[attr-defined]


@jax.jit
def _fit(cohort: Cohort, censoring: Fitted) -> tuple[Ipcw, Callable[[Ipcw], tuple[Array]]]:
    return jax.vjp(lambda weights: censoring.weigh(cohort, weights), cohort.weights)


@jax.jit
def _value(statistic: Statistic[T], cohort: Weighted) -> T:
    return statistic.compute(cohort)


@jax.jit
def _gradient(
    statistic: Statistic[Array], cohort: Weighted
) -> tuple[Array, tuple[Array, Ipcw], Basis]:
    def scalar(weights: Array, ipcw: Ipcw) -> Array:
        return statistic.compute(cohort.replace(weights=weights, ipcw=ipcw)).reshape(())

    value, gradients = jax.value_and_grad(scalar, (0, 1))(cohort.weights, cohort.ipcw)
    basis = statistic.basis(
        cohort if statistic.by_horizon else cohort.replace(cuts=None), jnp.int32(0)
    )
    return value, gradients, basis._replace(span=jnp.asarray(basis.span, value.dtype))


@jax.jit
def _pulled(pull: Callable[[Ipcw], tuple[Array]], direct: Array, through_ipcw: Ipcw) -> Array:
    return direct + pull(through_ipcw)[0]


_linear = jax.jit(linear)


class Study:
    """A cohort that is sorted, padded and weighted once. Its rows are in the order of time.

    Attributes:
        fits: One for each horizon, or a single one if there is no horizon.
        clusters: The rows by cluster, or None.
    """

    def __init__(self, gate: CohortGate, cluster: ArrayLike | None, level: Array) -> None:
        self.gate, self.level, self.size = gate, level, shared_size(gate.n)
        labels = gate.labels("cluster", cluster)
        self.clusters = None if labels is None else ranking(self.in_time_order(labels))
        self._clusters = jax.device_put(self.clusters and ranked_last(self.clusters, self.size))
        cohort = self._prepared(
            gate.cohort.in_time_order().replace(cuts=None, open_cuts=None).padded(self.size)
        )
        self._cohort = cohort.replace(weights=to_float(cohort.weights))
        cohort, censoring = jax.device_put(self._cohort), self.prepare(Fitted())
        self.horizons: list[Time] = []
        cohorts = [cohort]
        if gate.cohort.open_cuts is not None:
            self.horizons = list(map(plain_time, np.ravel(gate.horizons)))
            cuts = np.stack([np.ravel(x) for x in (gate.closed_cuts(), gate.cohort.open_cuts)], 1)
            cohorts = [cohort.replace(cuts=x[:1], open_cuts=x[1:]) for x in cuts]
        self.fits = []
        for at_horizon in cohorts:
            ipcw, pull = _fit(at_horizon, censoring)
            self.fits.append(Fit(Weighted.of(at_horizon, cohort.weights, ipcw), pull))

    def in_time_order(self, column: Column) -> Column:
        """One of the gate's columns, in the study's order. On the host it keeps its precision."""
        order = self.gate.cohort.by_time.order
        return permuted(column, np.asarray(order) if on_host(column) else order)

    def _prepared(self, node: N, *cohort: Cohort) -> N:
        if on_host(*jax.tree.leaves((node, cohort))) and lays_out_on_host(self.size):
            return node.prepare(*cohort)  # type: ignore[attr-defined]
        return _prepare(node, *cohort)

    def prepare(self, node: N) -> N:
        """A statistic of the gate's rows, padded, prepared and on the device."""
        return jax.device_put(self._prepared(node.padded(self.size), self._cohort))

    def values(self, statistic: Statistic[T], fits: Sequence[Fit]) -> list[T]:
        """A statistic that needs no standard error, at some horizons."""
        statistic = self._prepared(statistic.padded(self.size), self._cohort)
        few = self.gate.n <= tuning().numpy_rows and on_host(*jax.tree.leaves(statistic))
        if few and statistic.runs_in_numpy(self._cohort):
            with in_numpy():
                return [rounded(statistic.compute(jax.device_get(fit.cohort))) for fit in fits]
        statistic = jax.device_put(statistic)
        return [_value(statistic, fit.cohort) for fit in fits]

    def linear(self, statistic: Statistic[Array], fit: Fit, *, ipcw: bool) -> Linear:
        """A scalar and its influence. With `ipcw`, that allows for fitting those weights."""
        cohort = fit.cohort
        if not ipcw:  # Weights of 1 in the same shapes share the weighted statistic's program.
            ones = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), cohort.ipcw)
            cohort = cohort.replace(ipcw=jax.device_put(ones))
        found, (gradient, through_ipcw), basis = _gradient(statistic, cohort)
        if ipcw:
            gradient = _pulled(fit.pull, gradient, through_ipcw)
        return _linear(found, gradient, basis, cohort.weights, self._clusters)
