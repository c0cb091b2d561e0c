"""Where NumPy does an eager call's work, which then compiles nothing."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import Node
from jaxsurv._core.statistic import Statistic, Task
from jaxsurv._core.weighting import ByGroup, Weighting
from jaxsurv._engine import tuning as engine
from jaxsurv._engine.arrays import on_host
from jaxsurv._engine.kernels import Kernel
from jaxsurv._inputs.containers import fetch
from jaxsurv._inputs.placement import current_platform

P = ParamSpec("P")
T = TypeVar("T")
N = TypeVar("N", bound=Node)


def _needs_jax(part: object) -> bool:
    if isinstance(part, Node):
        return part.compiled or any(map(_needs_jax, vars(part).values()))
    return isinstance(part, Kernel)


def suits_numpy(task: Task[Any]) -> bool:
    """Whether it can compute the value, and the rows are few enough for that to pay."""
    n, cuts, limits = len(task.cohort.weights), task.cohort.cuts, engine.tuning()
    if not 0 < n <= limits.numpy_rows or n * getattr(cuts, "size", 1) > limits.numpy_elements:
        return False
    if cuts is None and isinstance(task.censoring, ByGroup):  # Pairs take a pass for each group.
        return False
    able = not (_needs_jax(task.statistic) or task.censoring.compiled)
    return able and on_host(*jax.tree.leaves(task))


@jax.jit
def _prepare(node: Any, *cohort: Cohort) -> Any:
    return node.prepare(*cohort)


def laid_out(node: N, size: int, *cohort: Cohort) -> N:
    """A cohort, statistic or weighting that is padded and prepared, by NumPy if it can be."""
    padded: Any = node.padded(size)
    if type(padded).prepare is Statistic.prepare:  # There is nothing to do.
        return padded
    able = isinstance(node, Weighting) or not node.compiled
    if able and size <= current_platform().host_rows and on_host(*jax.tree.leaves((node, cohort))):
        return padded.prepare(*cohort)
    return _prepare(padded, *cohort)


def light(function: Callable[P, T]) -> Callable[P, T]:
    """For work that is worth compiling only if it is large or traced. Its keywords are static."""
    parameters = inspect.signature(function).parameters.values()
    static = [x.name for x in parameters if x.kind == x.KEYWORD_ONLY]
    compiled = jax.jit(function, static_argnames=static)

    @functools.wraps(function)
    def routed(*args: P.args, **options: P.kwargs) -> T:
        fetched = jax.tree.map(fetch, args)
        arrays = jax.tree.leaves(fetched)
        if not on_host(*arrays) or max(map(np.size, arrays)) > engine.tuning().numpy_elements:
            return compiled(*fetched, **options)
        with engine.in_numpy():
            return function(*fetched, **options)

    return routed
