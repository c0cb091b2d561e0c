"""One cohort, to which many statistics are put.

Each program here takes one statistic at one horizon. So more models, horizons or subgroups compile
nothing, and the censoring weights, with their derivative, are compiled once for all the statistics.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import Node
from jaxsurv._core.padding import ranked_last, shared_size
from jaxsurv._core.statistic import Basis, Statistic, Task, Weighted
from jaxsurv._core.weighting import Ipcw, Weighting
from jaxsurv._engine.arrays import on_host, rounded, to_float
from jaxsurv._engine.sort import Ranking
from jaxsurv._engine.tuning import in_numpy, tuning
from jaxsurv._inference.influence import Linear, linear, spread_of
from jaxsurv._inference.intervals import Estimate, interval
from jaxsurv._inputs.placement import lays_out_on_host

T = TypeVar("T")
N = TypeVar("N", bound=Node)
# The parts of an `Ipcw` that have a derivative.
Floats: TypeAlias = tuple[Array | None, Array | None]
Pull: TypeAlias = Callable[[Floats], tuple[Array]]


class Fit(NamedTuple):
    """The weighted cohort at one horizon.

    Attributes:
        pull: From a gradient in the censoring weights to what it adds to that in the case weights.
    """

    cohort: Weighted
    pull: Pull
    unweighted: Cohort


@jax.jit
def _prepare(node: N, *cohort: Cohort) -> N:
    return node.prepare(*cohort)  # type: ignore[attr-defined]


@jax.jit
def _fit(cohort: Cohort, weighting: Weighting) -> tuple[Array | None, Ipcw, Pull]:
    cohort = weighting.closed(cohort, cohort.weights)

    def weigh(weights: Array) -> tuple[Floats, Ipcw]:
        ipcw = weighting.weigh(cohort, weights)
        return ipcw[:2], Ipcw(None, None, *ipcw[2:])

    floats, pull, rest = jax.vjp(weigh, cohort.weights, has_aux=True)
    return cohort.cuts, Ipcw(*floats, *rest[2:]), pull


@jax.jit
def _value(statistic: Statistic[T], cohort: Weighted) -> T:
    return statistic.compute(cohort)


@jax.jit
def _gradient(
    statistic: Statistic[Array], cohort: Weighted
) -> tuple[Array, tuple[Array, Floats], Basis]:
    def scalar(weights: Array, floats: Floats) -> Array:
        ipcw = Ipcw(*floats, *cohort.ipcw[2:])
        return statistic.compute(cohort.replace(weights=weights, ipcw=ipcw)).reshape(())

    value, gradients = jax.value_and_grad(scalar, (0, 1))(cohort.weights, cohort.ipcw[:2])
    basis = statistic.basis(
        cohort if statistic.by_horizon else cohort.replace(cuts=None), jnp.int32(0)
    )
    return value, gradients, basis._replace(span=jnp.asarray(basis.span, value.dtype))


@jax.jit
def _pulled(pull: Pull, direct: Array, through_ipcw: Floats) -> Array:
    return direct + pull(through_ipcw)[0]


_linear = jax.jit(linear)


class OldStudy:
    """A cohort that is padded and weighted once. All rows here are in the order of time.

    Attributes:
        fits: One for each horizon, or a single one if there is no horizon.
        clusters: The rows by cluster, or None.
    """

    def __init__(self, cohort: Cohort, weighting: Weighting, clusters: Ranking | None) -> None:
        self.n, self.clusters = len(cohort.weights), clusters
        self.size = shared_size(self.n)
        self._clusters = jax.device_put(clusters and ranked_last(clusters, self.size))
        padded = cohort.padded(self.size)
        shared = self._prepared(padded.replace(cuts=None, open_cuts=None, entered=None))
        self._cohort = shared.replace(weights=to_float(shared.weights))
        self._weighting = weighting.padded(self.size)
        shared, weighting = jax.device_put(self._cohort), self.prepare(weighting)

        def at_horizon(k: int) -> Cohort:
            cuts, open_cuts = (np.ravel(x)[k : k + 1] for x in (cohort.cuts, cohort.open_cuts))  # type: ignore[arg-type]
            entered = None if padded.entered is None else padded.entered[:, k : k + 1]
            return shared.replace(cuts=cuts, open_cuts=open_cuts, entered=entered)

        self.fits = []
        for one in [shared] if cohort.cuts is None else map(at_horizon, range(cohort.cuts.size)):
            cuts, ipcw, pull = _fit(one, weighting)
            self.fits.append(Fit(Weighted.of(one.replace(cuts=cuts), one.weights, ipcw), pull, one))

    def _prepared(self, node: N, *cohort: Cohort) -> N:
        if on_host(*jax.tree.leaves((node, cohort))) and lays_out_on_host(self.size):
            return node.prepare(*cohort)  # type: ignore[attr-defined]
        return _prepare(node, *cohort)

    def prepare(self, node: N) -> N:
        """A statistic of these rows, padded, prepared and on the device."""
        return jax.device_put(self._prepared(node.padded(self.size), self._cohort))

    def values(self, statistic: Statistic[T], fits: Sequence[Fit]) -> list[T]:
        """A statistic that needs no standard error, at some horizons."""
        statistic = self._prepared(statistic.padded(self.size), self._cohort)
        few = self.n <= tuning().numpy_rows and on_host(*jax.tree.leaves(statistic))
        if few and not statistic.compiled:
            with in_numpy():
                return [rounded(statistic.compute(jax.device_get(fit.cohort))) for fit in fits]
        statistic = jax.device_put(statistic)
        return [_value(statistic, fit.cohort) for fit in fits]

    def estimate(self, statistic: Statistic[Array], fit: Fit, level: Array) -> Estimate:
        """A statistic with many values, as `estimate` gives it."""
        task: Task[Array] = Task(statistic.padded(self.size), fit.unweighted, self._weighting)
        found = jax.device_get(spread_of(task, self._clusters))
        return rounded(interval(found, statistic.limits, level))

    def linear(self, statistic: Statistic[Array], fit: Fit, *, ipcw: bool) -> Linear:
        """A scalar and its influence. With `ipcw`, that allows for fitting those weights."""
        cohort = fit.cohort
        if not ipcw:  # Weights of 1 in the same shapes share the weighted statistic's program.
            ones = jax.tree.map(
                lambda x: np.ones(x.shape, x.dtype), cohort.ipcw._replace(group=None)
            )
            cohort = cohort.replace(ipcw=jax.device_put(ones))
        found, (gradient, through_ipcw), basis = _gradient(statistic, cohort)
        if ipcw:
            gradient = _pulled(fit.pull, gradient, through_ipcw)
        return _linear(found, gradient, basis, cohort.weights, self._clusters)
