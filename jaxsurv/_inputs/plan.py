"""From a checked call to its result."""

import functools
import inspect
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core.padding import shared_size
from jaxsurv._core.statistic import Statistic, Task
from jaxsurv._core.weighting import Absent, Weighting
from jaxsurv._engine.arrays import on_host
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs.containers import at_hand, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.placement import entry_point

P = ParamSpec("P")
T = TypeVar("T")


@jax.jit
def _run(task: Task[T]) -> T:
    task = task.traced()
    return task.at(task.cohort.weights)


class Plan(Generic[T]):
    """A statistic on a checked cohort, to be run once or handed to inference."""

    def __init__(self, gate: Gate, statistic: Statistic[T], censoring: Weighting | None = None):
        self.gate = gate
        self.task: Task[T] = Task(statistic, gate.cohort, censoring or Absent(), gate.valid)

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

    def runs_in_numpy(self) -> bool:
        task, n = self.task, self.gate.n
        horizons = 1 if task.cohort.cuts is None else task.cohort.cuts.size
        few = 0 < n <= tuning().numpy_rows and n * horizons <= tuning().numpy_elements
        able = few and task.statistic.runs_in_numpy(task.cohort) and task.censoring.runs_in_numpy()
        return able and on_host(*jax.tree.leaves(task))

    def run(self) -> T:
        return self.gate.explained(self.value())

    def value(self) -> T:
        """The result, with no word on why it may be NaN."""
        if self.runs_in_numpy():
            return self.task.run_in_numpy()
        return _run(self.padded(self.shared_size()))


def trimmed(result: Array, rows: slice) -> Array:
    """`result[rows]`, on the host where possible: slicing on the device compiles for each size."""
    if len(range(len(result))[rows]) == len(result):
        return result
    return jax.device_put(fetch(result)[rows])


def metric(planner: Callable[P, Plan[Array]]) -> Callable[P, Array]:
    """Turns a function that returns a `Plan` into the public one that returns its value.

    Inference asks for the plan instead, and so checks and sorts only once.
    """

    @entry_point
    @functools.wraps(planner)
    def public(*args: P.args, **options: P.kwargs) -> Array:
        return planner(*args, **options).run()

    del public.__wrapped__  # type: ignore[attr-defined]
    public.__annotations__ = planner.__annotations__ | {"return": Array}
    signature = inspect.signature(planner).replace(return_annotation=Array)
    vars(public).update(__signature__=signature, _planner=(public, planner))
    return public


def planner_of(function: Callable[..., object]) -> Callable[..., Plan[Array]] | None:
    """What makes the plan for a `metric`; None for any other function."""
    if type(function) is functools.partial:
        inner = planner_of(function.func)
        return inner and functools.partial(inner, *function.args, **function.keywords)
    owner, planner = getattr(function, "_planner", (None, None))
    return planner if owner is function else None  # `functools.wraps` copies attributes.
