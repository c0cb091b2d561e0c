"""The one evaluator. A metric's value, standard error, bootstrap and report all come from it."""

import functools
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.padding import shared_size, zeros
from jaxsurv._core.statistic import Statistic, Task, Weighted
from jaxsurv._core.weighting import Absent, Fitted, Weighting
from jaxsurv._engine.arrays import is_traced, to_float, varying_alike
from jaxsurv._engine.memory import remembered
from jaxsurv._engine.sort import Ranking
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs import route
from jaxsurv._inputs.censoring import check_known
from jaxsurv._inputs.checks import wanted
from jaxsurv._inputs.containers import at_hand, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._study.called import Called
from jaxsurv._study.linear import Fit, at_once, each_linear, each_value, fit_of, linearised
from jaxsurv._study.units import at_most, evidence

T = TypeVar("T")
_START = np.zeros((), np.int32)  # The cut of a horizon before all the rows.


@jax.jit
def _value(task: Task[T]) -> T:
    task = task.traced()
    return task.at(task.cohort.weights)


@jax.jit
def _evidence(statistic: Statistic[Any], fit: Fit, clusters: Ranking | None, results: Any) -> Any:
    result, rows = jax.tree.map(lambda x: x[0], results), len(fit.cohort.weights)
    return each_value(lambda k: evidence(statistic.basis(fit.cohort, k), clusters), result, rows)


@remembered
def _rows(cohort: Cohort, size: int) -> tuple[Cohort, Cohort]:
    """Padded and prepared: where that was done, and on the device."""
    found = route.laid_out(cohort, size)
    found = found.replace(weights=to_float(found.weights))
    return found, jax.device_put(found)


def _timeless(cohort: Cohort, tau: Array | None = None) -> Cohort:
    """With no horizons, which nothing that is prepared may depend on."""
    return cohort.replace(cuts=None, open_cuts=None, entered=None, tau=tau)


@remembered
def _prepared(node: Any, cohort: Cohort, size: int) -> Any:
    rows = _rows(_timeless(cohort), size)[0]
    return route.laid_out(node, size, rows.replace(tau=cohort.tau))


@remembered
def _ready(cohort: Cohort, weighting: Weighting, size: int) -> tuple[Cohort, Weighting]:
    """What no horizon or `tau` changes is prepared once for them all."""
    rows, entered = _timeless(cohort), cohort.entered
    limits = {name: vars(cohort)[name] for name in ("tau", "cuts", "open_cuts")}
    limits["entered"] = None if entered is None else zeros(entered, size)
    return _rows(rows, size)[1].replace(**limits), _prepared(weighting, rows, size)


_fit = remembered(fit_of)
_under_jit = remembered(is_traced)
_traced = jax.jit(Task.traced)


class Study(Generic[T]):
    """A statistic on checked rows, under their censoring weights. A metric's function returns one.

    Args:
        gate: The rows, from `read_outcomes`.
        statistic: The predictions, and how to score them.
        weighting: From `horizon_censoring` or `pair_censoring`. By default there are no weights.
    """

    def __init__(self, gate: Gate, statistic: Statistic[T], weighting: Weighting | None = None):
        self.gate, self.statistic, self.weighting = gate, statistic, weighting or Absent()
        self.shares_code = not isinstance(statistic, Called)
        self._task: Task[T] = Task(statistic, gate.cohort, self.weighting, gate.valid)
        if wanted():
            self.check_weights()
            self._task = self._task.replace(valid=gate.valid)

    @functools.cached_property
    def _at_hand(self) -> bool:
        return at_hand(*jax.tree.leaves(self._task))

    @functools.cached_property
    def size(self) -> int:
        """How many rows it is padded to: as other calls are, unless the caller compiles anyway."""
        n = self.gate.n
        if self.shares_code and (not n or self._at_hand):
            return shared_size(n)
        # Long loops vectorise only if they split evenly between threads.
        return n + -n % 32 * (self.shares_code and n > tuning().long_rows)

    @property
    def padded(self) -> Task[T]:
        task, gate = self._task, self.gate
        if gate.weights is None and gate.active is None and not self._at_hand:
            # XLA can simplify these, and need not be sent them.
            task = task.replace(cohort=task.cohort.replace(weights=jnp.ones(gate.n, bool)))
        return task.padded(self.size)

    @functools.cached_property
    def prepared(self) -> Task[T]:
        """With all the work done that needs no weights, for derivatives and resamples to share."""
        if not self.shares_code:
            return self.padded.traced()
        if not self._at_hand or _under_jit():
            return _traced(self.padded)
        cohort, weighting = _ready(self.gate.cohort, self.weighting, self.size)
        rows = _timeless(self.gate.cohort, self.gate.cohort.tau)
        return Task(_prepared(self.statistic, rows, self.size), cohort, weighting)

    @functools.cached_property
    def fit(self) -> Fit:
        task = self.prepared
        if not self.shares_code and jax.sharding.get_abstract_mesh().manual_axes:
            # The function keeps its data to itself, so only its result shows where they vary.
            weights = varying_alike((task.cohort.weights, task.at(task.cohort.weights)))[0]
            return fit_of(task.cohort.replace(weights=weights), task.censoring)
        cohort, plain = task.cohort, type(task.censoring) in (Absent, Fitted)
        if not (plain and cohort.cuts is cohort.stratum is None and cohort.by_time is not None):
            return _fit(cohort, task.censoring)
        # Pairs are weighed as if at a horizon, so that they need no programs of their own.
        found = _fit(cohort.replace(tau=None, cuts=_START, open_cuts=_START), task.censoring)
        return found._replace(cohort=Weighted.of(cohort, cohort.weights, found.cohort.ipcw))

    def value(self) -> T:
        """The result, with no word on why it may be NaN."""
        if not self.shares_code:
            return self.prepared.at(self.prepared.cohort.weights)
        return self._task.run_in_numpy() if route.suits_numpy(self._task) else _value(self.padded)

    def result(self) -> T:
        """What a call of the metric returns."""
        return self.explained(self.value())

    def linear(self, clusters: Ranking | None, field: str | None, *, staged: bool) -> Any:
        """The `Linear` of the result's `field`, or else of each that it has."""
        if self.shares_code and not staged:
            return at_once(self.padded, clusters, field)
        statistic = self.prepared.statistic
        if not isinstance(statistic, Called):
            return linearised(statistic, self.fit, clusters, field)
        found = linearised(statistic.replace(differentiated=True), self.fit, clusters, shared=False)
        needed = statistic.events_needed(self.fit.cohort)
        return each_linear(lambda x, k: x._replace(spread=at_most(x.spread, k)), found, needed)

    def evidence(self, clusters: Ranking | None, replicates: Any) -> Any:
        """What each field of the result rests on. Only the shapes of `replicates` are read."""
        statistic = self.prepared.statistic
        statistic = statistic if self.shares_code else statistic.replace(of_weights=None)
        return _evidence(statistic, self.fit._replace(pull=None), clusters, replicates)

    def check_weights(self) -> None:
        """Raises the cause, if censoring weights that are needed cannot be had."""
        gate = self.gate
        if self.weighting.may_end and gate.n and not (at_hand(gate.live) and not gate.live.any()):
            cohort = jax.tree.map(fetch, self.fit.cohort)
            check_known(gate, self.weighting, cohort, pairs=cohort.cuts is None)  # type: ignore[arg-type]

    def explained(self, result: Any) -> Any:
        """`result`. If it has a NaN, it is worth the time to `check_weights`."""
        leaves = jax.tree.leaves(result) if self.weighting.may_end else []
        if at_hand(*leaves) and any(np.isnan(x).any() for x in leaves):
            self.check_weights()
        return result


def trimmed(result: Array, rows: slice) -> Array:
    """`result[rows]`, on the host where possible: slicing on the device compiles for each size."""
    if len(range(len(result))[rows]) == len(result):
        return result
    return jax.device_put(fetch(result)[rows])
