"""Running a function over many replicates: in batches that fit memory, and rounds that end soon.

Work that has been sent to a device cannot be stopped. So an eager call waits for each round before
it sends the next, and Ctrl-C leaves little running.
"""

import functools
import operator
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsurv._core.statistic import Task
from jaxsurv._engine.arrays import is_traced, replicated
from jaxsurv._engine.batches import even_batch, in_batches, within_memory
from jaxsurv._engine.memory import identity
from jaxsurv._engine.tuning import Platform, by_platform, tuning
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.placement import current_platform
from jaxsurv._study.resampling import MAX_STORED, Design, checked_key
from jaxsurv._study.study import Study

S = TypeVar("S")
T = TypeVar("T")
_SECONDS = 0.6  # For a round. Shorter ones would lose much to claiming their memory anew.
_MOST_BATCHES = 64  # In a round.
_UNUSED = -2  # The number of a place in a round that is left empty.
Tasks = list[Task[Any]]


def batch_limit(platform: Platform, n: int, given: int | None, effort: int = 1) -> int:
    """The most replicates to hold at once. Each takes `effort` times the work of a concordance."""
    if given is not None:
        return min(given, MAX_STORED // n)
    fitting = platform.replicate_elements // (n * (effort if platform.serial else 1)) + 1
    most = min(fitting, max(64, platform.cached_elements // n))
    return most // 16 * 16 or most  # Whole vector registers.


def _filled_batch(count: int, most: int) -> int:
    """The size of the fewest equal batches, rounded up to whole vector registers."""
    size = even_batch(count, most)
    return min(size + -size % 16, most)


class Schedule(NamedTuple):
    """How replicates are run. It is fixed when compiling.

    Attributes:
        batch: The most replicates that a device holds at once; None to suit the device.
        batches: How many of those a round has room for; None if one round runs them all.
    """

    batch: int | None
    batches: int | None
    mesh: Mesh | None

    @classmethod
    def of(
        cls, count: int, n: int, effort: int, batch: int | None, mesh: Mesh | None, inputs: object
    ) -> "Schedule":
        """For `count` resamples of n rows, and the data as given."""
        share = -(-(count + 1) // (1 if mesh is None else mesh.size))
        most = batch_limit(current_platform(), n, batch, effort)
        if share <= most or is_traced(inputs):
            return cls(batch, None, mesh)
        size = _filled_batch(share, most)
        # Processes would time their rounds differently, so they take one batch at a time.
        alone = mesh is None or not mesh.is_multi_process
        return cls(size, min(-(-share // size), _MOST_BATCHES) if alone else 1, mesh)

    def over_batches(self, function: Callable[[Array], T], numbers: Array, n: int) -> T:
        """`function` of one device's numbers, with one batch of them in its memory at a time."""
        if self.batches is None:
            return by_platform(
                lambda platform: _filled_batch(len(numbers), batch_limit(platform, n, self.batch)),
                functools.partial(in_batches, function, numbers),
            )
        batches, function = numbers.reshape(self.batches, -1), jax.jit(function)
        shapes = jax.eval_shape(function, batches[0])
        empty = jax.tree.map(lambda x: jnp.zeros((len(batches), *x.shape), x.dtype), shapes)

        def add(k: Array, found: T) -> T:
            return jax.tree.map(lambda x, y: x.at[k].set(y), found, function(batches[k]))

        found = lax.fori_loop(0, (batches[:, 0] != _UNUSED).sum(), add, empty)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), found)

    def over_mesh(self, function: Callable[[S, Array], T], shared: S, numbers: Array) -> T:
        """`function(shared, numbers)`, with each device taking a share of the numbers."""
        if (mesh := self.mesh) is None:
            return function(shared, numbers)
        spec = PartitionSpec(mesh.axis_names)
        spread = jax.shard_map(
            function, mesh=mesh, in_specs=(PartitionSpec(), spec), out_specs=spec, check_vma=False
        )
        found = spread(shared, jax.device_put(numbers, NamedSharding(mesh, spec)))
        return jax.tree.map(replicated, found)

    def run(self, one_round: Callable[[np.ndarray], T], count: int, progress: bool) -> T:
        """`one_round` of the numbers -1 to `count` - 1 or more, joined along the first axis."""
        devices = 1 if self.mesh is None else self.mesh.size
        if self.batch is None or self.batches is None:
            found = one_round(np.arange(count + 1 + -(count + 1) % devices, dtype=np.int32) - 1)
            if progress and not is_traced(found):
                jax.block_until_ready(found)
                _show_progress(count, count)
            return found
        results, done, batches, step = [], -1, 1, devices * self.batch
        while done < count:
            batches = min(batches, self.batches, -((done - count) // step))
            numbers = np.full((devices, self.batches * self.batch), _UNUSED, np.int32)
            numbers[:, : batches * self.batch] = done + np.arange(batches * step).reshape(
                devices, -1
            )
            start, used = time.perf_counter(), numbers.ravel() != _UNUSED
            found = one_round(numbers.ravel())
            results.append(jax.tree.map(operator.itemgetter(used), jax.device_get(found)))
            done += batches * step  # The next round is sized by how long this one took.
            batches = max(1, round(batches * _SECONDS / max(time.perf_counter() - start, 1e-6)))
            if progress:
                _show_progress(min(done, count), count)
        return jax.tree.map(lambda *x: np.concatenate(x)[: count + 1], *results)


def _show_progress(done: int, count: int) -> None:
    line = f"\rbootstrap [{'#' * (25 * done // count):25}] {done}/{count}"
    print(line, end="\n" * (done == count), file=sys.stderr, flush=True)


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
    effort, shared = sum(x.effort for x in tasks), identity(first.gate.cohort, first.weighting)[0]
    for k, study in enumerate(studies[1:], 1):
        if identity(study.gate.cohort, study.weighting)[0] == shared:  # One fit serves both.
            tasks[k] = tasks[k].replace(cohort=None, censoring=None)
    schedule = Schedule.of(count, first.size, effort, batch_size, mesh, (tasks, draws, words))
    function: Any = _compiled_round if first.shares_code else _round
    one_round = functools.partial(function, tasks, draws, words, schedule=schedule)
    # JAX's cache would keep a user's function alive, and with it their data.
    return schedule.run(one_round if first.shares_code else jax.jit(one_round), count, progress)
