"""Whether NumPy does an eager call's work, which then compiles nothing."""

from typing import Any

import jax

from jaxsurv._core.node import Node
from jaxsurv._core.statistic import Task
from jaxsurv._core.weighting import ByGroup
from jaxsurv._engine.arrays import on_host
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.tuning import tuning


def _needs_jax(part: object) -> bool:
    if isinstance(part, Node):
        return part.compiled or any(map(_needs_jax, vars(part).values()))
    return isinstance(part, Kernel)


def in_numpy(task: Task[Any]) -> bool:
    """Whether it can compute the value, and the rows are few enough for that to pay."""
    n, cuts = len(task.cohort.weights), task.cohort.cuts
    elements = n if cuts is None else n * cuts.size
    if not 0 < n <= tuning().numpy_rows or elements > tuning().numpy_elements:
        return False
    across_groups = cuts is None and isinstance(task.censoring, ByGroup)  # A loop over them.
    return not (across_groups or _needs_jax(task.statistic) or task.censoring.compiled) and on_host(
        *jax.tree.leaves(task)
    )
