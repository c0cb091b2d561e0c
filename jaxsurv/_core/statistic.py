"""What a metric implements, and how it is evaluated under any case weights."""

import math
from typing import Any, Generic, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.horizons import Horizon, HorizonRows, Horizons
from jaxsurv._core.node import Node, per_row, prepared
from jaxsurv._core.weighting import Ipcw, Weighting
from jaxsurv._engine.arrays import float_type, rounded, varying_alike, xp
from jaxsurv._engine.ratios import poisoned
from jaxsurv._engine.tuning import in_numpy, tuning

T = TypeVar("T")
Range = tuple[float, float]
Limits = tuple[Any, ...]  # A range, or a named tuple with one in each field.
SHARE: Range = 0, 1
POSITIVE: Range = 0, math.inf
UNBOUNDED: Range = -math.inf, math.inf
FIT = 16  # The `effort` of fitting a model.


def ranges_in(limits: Limits) -> list[Range]:
    """A metric's one range, or those of its fields."""
    return jax.tree.leaves(limits, is_leaf=lambda x: type(x) is tuple)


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
    def lead_weights(self) -> Array:
        """What each row weighs as the earlier of a pair. Its 1 / G stands for both rows'."""
        return self.weights * xp.where(self.leads, self.event_ipcw, 0) ** 2

    @property
    def horizons(self) -> Horizons:
        assert self.cuts is not None and self.ipcw.horizon is not None
        columns = self.rank, self.scored, self.competing, self.weights, self.ipcw.event
        ipcw = self.ipcw.horizon
        if self.entered is not None:
            ipcw = xp.where(self.entered.T, ipcw.reshape(len(ipcw), -1), 0)
        rows = HorizonRows(*columns, self.entry, self.stratum)
        return Horizons(rows, Horizon(self.cuts.reshape(-1), ipcw))


class Basis(NamedTuple):
    """The rows that one value rests on. If they are few, its interval is wider.

    Attributes:
        cases: (n,) each row's weight as an event.
        controls: (n,) its weight as a row that events are set against.
        span: How far the value moves if every outcome changes; NaN if there is no telling.
        of_pairs: Whether the value is a mean over pairs, and not over rows.
        outcomes: The cohort's cases and controls, if those above do not tell outcomes apart.
    """

    cases: Array
    controls: Array
    span: Array | float
    of_pairs: bool = True
    outcomes: tuple[Array, Array] | None = None


class Statistic(Node, Generic[T]):
    """Predictions and options, and how to score them against a cohort. The result is any pytree.

    A subclass is a frozen dataclass. These attributes may be set on it, or be properties.

    Attributes:
        by_horizon: Whether the result is (H,), one value per horizon.
        limits: The range of its values, which intervals keep to. If its fields differ in that,
            it is a result with a range in each field.
        of_pairs: False for a mean over rows. One outcome moves that less than a mean over pairs, so
            its interval can be narrower where events are few.
        method: A sentence for the methods of a report.
        compiled: Whether it needs JAX's loops, transformations or `.at`. If not, and if it keeps
            to operators and `xp`, a small eager call answers at once.
        effort: Roughly its work for each row, in concordances. It keeps a bootstrap's batch short.
    """

    @property
    def by_horizon(self) -> bool:
        return False

    @property
    def limits(self) -> Limits:
        return UNBOUNDED

    @property
    def of_pairs(self) -> bool:
        return True

    @property
    def method(self) -> str:
        return ""

    @property
    def effort(self) -> int:
        return 1

    def prepare(self, cohort: Cohort) -> Self:
        """Does what resamples, derivatives and horizons can share, such as sorting."""
        return self

    def compute(self, cohort: Weighted) -> T:
        """The result. Its derivative in the weights gives its standard error."""
        raise NotImplementedError

    def result(self, cohort: Weighted) -> T:
        """`compute`, in the horizons' shape, and NaN where the censoring weights are unknown."""
        found = cohort.ipcw.where_known(self.compute(cohort), by_horizon=self.by_horizon)
        shape = getattr(cohort.cuts, "shape", ())
        return jax.tree.map(lambda x: x.reshape(shape), found) if self.by_horizon else found

    def basis(self, cohort: Weighted, index: Array) -> Basis:
        """What the value at one index of the flattened result rests on."""
        weights, widths = cohort.weights, (high - low for low, high in ranges_in(self.limits))
        span = max((x for x in widths if x < math.inf), default=math.nan)
        if cohort.cuts is None:
            return Basis(
                weights if cohort.event is None else cohort.lead_weights,
                weights,
                span,
                self.of_pairs,
            )
        cuts = cohort.cuts.reshape(-1)
        horizon = index % len(cuts) if self.by_horizon else cuts.argmax()
        cases, controls = cohort.horizons.split(horizon)
        return Basis(cases, controls if self.by_horizon else weights, span, self.of_pairs)


class Task(Node, Generic[T]):
    """Everything that one compiled call is given.

    Attributes:
        valid: Whether traced input passed its checks; None if no check was traced.
    """

    statistic: Statistic[T] = per_row(Node.padded)
    cohort: Cohort = per_row(Node.padded)
    censoring: Weighting = per_row(Node.padded)
    valid: Array | None = None

    @property
    def effort(self) -> int:
        horizons = 0 if self.cohort.cuts is None else self.cohort.cuts.size
        copies = 1 if self.cohort.entry is None else 2
        return (self.statistic.effort + self.censoring.effort) * (1 + horizons // 8) * copies

    def prepared(self) -> Self:
        cohort = self.cohort.prepare()
        statistic, censoring = self.statistic.prepare(cohort), self.censoring.prepare(cohort)
        return type(self)(statistic, cohort, censoring, self.valid)

    def traced(self) -> Self:
        """The task prepared for a compiled program, with weights that are floats."""
        task = varying_alike(self)
        if len(task.cohort.weights) > tuning().long_rows:
            # XLA would fold long arrays that the caller closed over into constants, which is slow.
            task = jax.tree.map(lambda x: lax.optimization_barrier(x) if jnp.ndim(x) else x, task)
        task = task.prepared()
        weights = jnp.asarray(task.cohort.weights, float_type())
        return task.replace(cohort=task.cohort.replace(weights=weights))

    def weighted(self, weights: Array) -> Weighted:
        cohort = self.censoring.closed(self.cohort, weights)
        return Weighted.of(cohort, weights, self.censoring.weigh(cohort, weights))

    def result(self, cohort: Weighted) -> T:
        return poisoned(self.statistic.result(cohort), self.valid)

    def at(self, weights: Array) -> T:
        """The result of a prepared task under any case weights."""
        return self.result(self.weighted(weights))

    def run_in_numpy(self) -> T:
        """The result, worked out in float64 and rounded to JAX's precision."""
        with in_numpy():
            task = self.prepared()
            return rounded(task.at(task.cohort.weights.astype(float)))


class Separable(Statistic[T]):
    """It has many values, as a curve over thresholds does, and each can be computed alone.

    Standard errors are then found for one at a time, so memory does not grow with their number.

    Attributes:
        parts: What sets the values apart: a pytree of arrays, each in the shape of the result.
    """

    parts: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return jax.tree.leaves(self.parts)[0].shape

    def lowest(self) -> Array | None:
        """Each value's own lower limit, if that is above the one in `limits`."""
        return None

    def only(self, index: Array) -> Self:
        """The statistic for one value, by its place in the flattened result."""
        return self.replace(parts=jax.tree.map(lambda x: x.reshape(-1)[index], self.parts))


class Distance(Statistic[T]):
    """A summary of the absolute gaps between estimated and predicted risks.

    It has no usable derivative in the weights, so only the bootstrap gives its interval. Noise
    adds to every gap, so that interval allows for an upward bias.
    """

    limits = SHARE
