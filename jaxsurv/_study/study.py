"""From a checked call to its result."""

from typing import Any, Generic, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.padding import shared_size
from jaxsurv._core.statistic import Statistic, Task, Weighted
from jaxsurv._core.weighting import Absent, Weighting
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs import messages, route
from jaxsurv._inputs.censoring import check_known
from jaxsurv._inputs.containers import at_hand, fetch
from jaxsurv._inputs.gate import Gate

P = ParamSpec("P")
T = TypeVar("T")


class _Unknown(Statistic[Weighted]):
    def compute(self, cohort: Weighted) -> Weighted:
        return cohort.replace(weights=cohort.weights > 0, time=None, unit=None)


@jax.jit
def _run(task: Task[T]) -> T:
    task = task.traced()
    return task.at(task.cohort.weights)


class Study(Generic[T]):
    """A statistic on checked rows under their censoring weights, which is what a metric is."""

    def __init__(self, gate: Gate, statistic: Statistic[T], weighting: Weighting | None = None):
        self.gate, self.statistic, self.weighting = gate, statistic, weighting or Absent()
        if messages.wanted():
            self._explain()
        self.task: Task[T] = Task(statistic, gate.cohort, self.weighting, gate.valid)

    def _explain(self) -> None:
        gate = self.gate
        if self.weighting.may_end and gate.n and not (at_hand(gate.live) and not gate.live.any()):
            task: Any = Task(_Unknown(), gate.cohort, self.weighting).padded(shared_size(gate.n))
            cohort = jax.tree.map(fetch, _run(task))
            check_known(gate, self.weighting, cohort, pairs=cohort.cuts is None)  # type: ignore[arg-type]

    def explained(self, result: Any) -> Any:
        leaves = jax.tree.leaves(result) if self.weighting.may_end else []
        if at_hand(*leaves) and any(np.isnan(x).any() for x in leaves):
            self._explain()
        return result

    def shared_size(self) -> int:
        """A size that other calls share; or a round one, if the caller compiles anyway."""
        n = self.gate.n
        if not n or at_hand(*jax.tree.leaves(self.task)):
            return shared_size(n)
        # Long loops vectorise only if they split evenly between threads.
        return n + -n % 32 * (n > tuning().long_rows)

    def padded(self, size: int) -> Task[T]:
        task, gate = self.task, self.gate
        if gate.weights is None and gate.active is None and not at_hand(*jax.tree.leaves(task)):
            # XLA can simplify these, and need not be sent them.
            task = task.replace(cohort=task.cohort.replace(weights=jnp.ones(gate.n, bool)))
        return task.padded(size)

    def result(self) -> T:
        return self.explained(self.value())

    def value(self) -> T:
        """The result, with no word on why it may be NaN."""
        if route.in_numpy(self.task):
            return self.task.run_in_numpy()
        return _run(self.padded(self.shared_size()))


def trimmed(result: Array, rows: slice) -> Array:
    """`result[rows]`, on the host where possible: slicing on the device compiles for each size."""
    if len(range(len(result))[rows]) == len(result):
        return result
    return jax.device_put(fetch(result)[rows])
