"""The results of some studies of one cohort, on the same resamples."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array
from jax.sharding import Mesh

from jaxsurv._core.statistic import Task
from jaxsurv._engine.batches import within_memory
from jaxsurv._engine.memory import identity
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._study.resampling import Design, checked_key
from jaxsurv._study.rounds import Schedule, batch_limit
from jaxsurv._study.study import Study

Tasks = list[Task[Any]]


def _round(tasks: Tasks, draws: Design, key: Array, numbers: Array, schedule: Schedule) -> Any:
    """Each task's result in each numbered resample, along a new first axis."""

    def on_one_device(shared: tuple[Tasks, Design, Array], numbers: Array) -> Any:
        (first, *others), draws, key = shared
        own = first.cohort.weights

        @jax.jit  # Traced once for both platforms.
        def results(weights: Array) -> list[Any]:
            cohort = first.weighted(weights)
            later = [
                x.result(cohort if x.censoring is None else x.weighted(weights)) for x in others
            ]
            return [first.result(cohort), *later]

        def batch(numbers: Array) -> Any:
            return jax.vmap(results)(own[None] * draws.counts(key, numbers, len(own)))

        return schedule.over_batches(batch, numbers, len(own))

    return schedule.over_mesh(on_one_device, (tasks, draws, key), numbers)


@functools.partial(jax.jit, static_argnames="schedule")
def _compiled_round(
    tasks: Tasks, draws: Design, key: Array, numbers: Array, schedule: Schedule
) -> Any:
    n = len(tasks[0].cohort.weights)
    held = n * min(len(numbers), batch_limit(tuning().accelerator, n, schedule.batch))
    one_round = within_memory(functools.partial(_round, schedule=schedule), *[held] * 4)
    return one_round(tasks, draws, key, numbers)


def resample(
    studies: Sequence[Study[Any]],
    draws: Design,
    key: Array,
    count: int,
    batch_size: int | None = None,
    progress: bool = False,
    mesh: Mesh | None = None,
) -> list[Any]:
    """Each study's results: on the data as given, then on `count` or more resamples.

    The data go through as a replicate, so that they need no compiling of their own.
    """
    batch_size = None if batch_size is None else positive_integer("batch_size", batch_size)
    first, words, tasks = studies[0], checked_key(key), [x.prepared for x in studies]
    effort, shared = sum(x.effort for x in tasks), identity(first.gate.cohort, first.weighting)
    for k, study in enumerate(studies[1:], 1):
        if identity(study.gate.cohort, study.weighting) == shared:  # One fit serves both.
            tasks[k] = tasks[k].replace(cohort=None, censoring=None)
    schedule = Schedule.of(count, first.size, effort, batch_size, mesh, (tasks, draws, words))
    function: Any = _compiled_round if first.shares_code else _round
    one_round = functools.partial(function, tasks, draws, words, schedule=schedule)
    # JAX's cache would keep a user's function alive, and with it their data.
    return schedule.run(one_round if first.shares_code else jax.jit(one_round), count, progress)
