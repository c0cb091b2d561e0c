"""What a metric implements, and how it is evaluated under any case weights."""

from collections.abc import Callable
from typing import ClassVar, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.censoring import Censoring, Ipcw
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.horizons import Horizon, Horizons, Rows
from jaxsurv._core.node import Node, per_row, prepared
from jaxsurv._engine.arrays import float_type, rounded
from jaxsurv._engine.meshes import varying_alike
from jaxsurv._engine.ratios import poisoned
from jaxsurv._engine.tuning import in_numpy, tuning

T = TypeVar("T")


class Weighted(Cohort):
    """A cohort under one set of case weights, as floats near 1, and its censoring weights."""

    ipcw: Ipcw = prepared()

    @classmethod
    def of(cls, cohort: Cohort, weights: Array, ipcw: Ipcw) -> Self:
        return cls(**vars(cohort) | {"weights": weights, "ipcw": ipcw})

    @property
    def counts(self) -> Array:
        """The case weights as they were given, for a statistic that depends on their scale."""
        return self.weights if self.unit is None else self.weights * self.unit

    @property
    def event_ipcw(self) -> Array:
        """(n,) each event's censoring weight."""
        assert self.ipcw.event is not None
        return self.ipcw.event

    @property
    def horizons(self) -> Horizons:
        assert self.cuts is not None and self.ipcw.horizon is not None
        rows = Rows(self.rank, self.scored, self.competing, self.weights, self.ipcw.event)
        return Horizons(rows, Horizon(self.cuts.reshape(-1), self.ipcw.horizon))


class Statistic(Node, Generic[T]):
    """Predictions and options, and how to score them against a cohort. The result is any pytree.

    Attributes:
        by_horizon: Whether the result is (H,), one value per horizon.
    """

    by_horizon: ClassVar[bool] = False

    def runs_in_numpy(self, cohort: Cohort) -> bool:
        """Whether `compute` also works on NumPy arrays. Small eager calls then compile nothing."""
        return False

    def prepare(self, cohort: Cohort) -> Self:
        """Does what resamples and derivatives can share, such as sorting.

        The arrays may be NumPy's, so it uses the engine's functions on indices or `namespace`.
        """
        return self

    def compute(self, cohort: Weighted) -> T:
        """The result. Its derivative in the weights gives its standard error."""
        raise NotImplementedError


class Task(Node, Generic[T]):
    """Everything that one compiled call is given.

    Attributes:
        valid: Whether traced input passed its checks; None if no check was traced.
    """

    statistic: Statistic[T] = per_row(Node.padded)
    cohort: Cohort = per_row(Node.padded)
    censoring: Censoring = per_row(Node.padded)
    valid: Array | None = None

    def _prepared(self) -> Self:
        cohort = self.cohort.prepare()
        statistic, censoring = self.statistic.prepare(cohort), self.censoring.prepare(cohort)
        return type(self)(statistic, cohort, censoring, self.valid)

    def as_function(self) -> tuple[Callable[[Array], T], Array]:
        """The result as a function of the case weights, and the cohort's own."""
        task = varying_alike(self)
        if len(task.cohort.weights) > tuning().long_rows:
            # Or XLA would work through arrays that the caller closed over while it compiles.
            task = jax.tree.map(lambda x: lax.optimization_barrier(x) if jnp.ndim(x) else x, task)
        task = task._prepared()
        return task._at, jnp.asarray(task.cohort.weights, float_type())

    def run_in_numpy(self) -> T:
        """The result, worked out in float64 and rounded to JAX's precision."""
        with in_numpy():
            task = self._prepared()
            return rounded(task._at(task.cohort.weights.astype(float)))

    def _at(self, weights: Array) -> T:
        cohort, by_horizon = self.cohort, self.statistic.by_horizon
        result = self.statistic.compute(
            Weighted.of(cohort, weights, self.censoring.weigh(cohort, weights))
        )
        result = self.censoring.where_known(result, by_horizon=by_horizon)
        if by_horizon:
            result = jax.tree.map(lambda x, cuts: x.reshape(cuts.shape), result, cohort.cuts)
        return poisoned(result, self.valid)
