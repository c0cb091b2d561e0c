"""Bootstrap resamples as counts."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import padding
from jaxsurv._engine.arrays import Column, float_type, xp
from jaxsurv._engine.scans import changes, run_end, run_start, sum_before
from jaxsurv._engine.sort import IN_RANGE, grouped, indices, place, ranking, take
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.placement import entry_point

MAX_REPLICATES = 10_000_000
MAX_DRAWS = 10**12
MAX_STORED = 2_000_000_000


class Design(NamedTuple):
    """What is drawn. A unit is a cluster, or else a row; units are numbered group by group.

    Attributes:
        unit: Each row's unit, or None if that is the row's own number.
        first: For each draw, the first unit that it can pick.
        choices: For each draw, how many it can pick from.
        draws: How many draws are made.
    """

    unit: Array | None
    first: Array
    choices: Array
    draws: Array

    def counts(self, key: Array, numbers: Array, n: int) -> Array:
        """How often each row is in each numbered resample. Number -1 is the data as given."""
        key = _threefry(key)

        def picks(number: Array) -> Array:
            bits = jax.random.bits(jax.random.fold_in(key, number), (n,), jnp.uint32)
            drawn = self.first + _high_word(bits, self.choices.astype(jnp.uint32)).astype(jnp.int32)
            return jnp.where(number < 0, indices(n), drawn)

        cells = jax.vmap(picks)(numbers) + n * indices(len(numbers))[:, None]
        made = jnp.broadcast_to(indices(n) < self.draws, cells.shape).astype(jnp.int32)
        slots = jnp.zeros(cells.size, made.dtype).at[cells]
        counts = slots.add(made, **IN_RANGE).reshape(cells.shape).astype(float_type())
        return counts if self.unit is None else take(counts.T, self.unit).T


def _high_word(x: Array, y: Array) -> Array:
    """x * y // 2**32, which spreads random words over every integer below y."""
    (x1, x0), (y1, y0) = (x >> 16, x & 0xFFFF), (y >> 16, y & 0xFFFF)
    middle = x1 * y0 + (x0 * y0 >> 16)
    return x1 * y1 + (middle >> 16) + ((middle & 0xFFFF) + x0 * y1 >> 16)


@jax.jit
def _design(live: Array, cluster: Array | None, group: Array | None) -> Design:
    # Rows that play no part come last, so they change nothing about the other rows' draws.
    n = len(live)
    group = jnp.where(live, 0 if group is None else group, n).astype(jnp.int32)
    cluster = indices(n) if cluster is None else cluster
    order = grouped(grouped(None, cluster), group)
    group = take(group, order)
    unit = sum_before(changes(group, take(cluster, order)).astype(jnp.int32), inclusive=True) - 1
    of_unit = jnp.full(n, n, jnp.int32).at[unit].min(group)
    starts = changes(of_unit)
    first = run_start(starts)
    draws = (of_unit < n).sum(dtype=jnp.int32)
    return Design(place(unit, order), first, run_end(starts) + 1 - first, draws)


def _check_nested(gate: Gate, clusters: Column, groups: Column) -> None:
    by_cluster = ranking(xp.where(gate.live, clusters, -1))
    first_row = take(by_cluster.order, by_cluster.rank)
    message = "Each `cluster` must lie within one group of `resample_within`."
    gate.forbid_rows(gate.live & (take(groups, first_row) != groups), message)


def design(
    gate: Gate, cluster: ArrayLike | None, resample_within: ArrayLike | None, size: int
) -> Design:
    """The draws for the gate's rows, padded to `size`. The padding changes no resample."""
    if gate.n == 0:
        raise ValueError("There are no rows to resample.")
    clusters, groups = (
        gate.labels("cluster", cluster),
        gate.labels("resample_within", resample_within),
    )
    if all(x is None for x in (clusters, groups, gate.active, gate.weights)):
        return Design(None, np.int32(0), np.int32(gate.n), np.int32(gate.n))  # type: ignore[arg-type]
    if clusters is not None and groups is not None:
        _check_nested(gate, clusters, groups)
    labels = (None if x is None else padding.own_number(x, size) for x in (clusters, groups))
    return _design(padding.zeros(gate.live, size), *labels)


def checked_count(replicates: int, n: int, most: int = MAX_DRAWS) -> int:
    replicates = positive_integer("replicates", replicates)
    if replicates > MAX_REPLICATES or replicates * n > most:
        raise ValueError(
            f"`replicates` is {replicates:,} for {n:,} rows; the limit is {MAX_REPLICATES:,} "
            f"replicates, and {most:,} for replicates x rows."
        )
    return replicates


def checked_key(key: Array) -> Column:
    """The key's words. Resamples are drawn by Threefry, whatever kind of key was given."""
    if isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
        key = jax.random.key_data(key)
    if np.shape(key) not in ((2,), (4,)) or getattr(key, "dtype", None) != np.uint32:
        raise ValueError("`key` must be one JAX random key, such as `jax.random.key(0)`.")
    return fetch(key)


def _threefry(words: Array) -> Array:
    """Other generators give numbers that depend on how a `vmap` batches their keys."""
    key = jax.random.wrap_key_data(words[:2], impl="threefry2x32")
    return functools.reduce(jax.random.fold_in, words[2:], key)


@functools.partial(jax.jit, static_argnames="n")
def counts_of(draws: Design, key: Array, numbers: Array, n: int) -> Array:
    return draws.counts(key, numbers, n)


@entry_point
def bootstrap_weights(
    key: Array,
    n: int,
    replicates: int,
    *,
    cluster: ArrayLike | None = None,
    resample_within: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """How often each row appears in each bootstrap resample, to `vmap` over as `weights`.

    These are the resamples that `bootstrap` uses for the same key.

    Args:
        key: A JAX random key.
        n: The number of rows.
        replicates: The number of resamples.
        cluster: (n,) labels. Whole clusters are drawn, not rows.
        resample_within: (n,) labels. Each group keeps its number of rows, or of clusters.
        where: (n,) false for rows that are never drawn.

    Returns:
        (replicates, n) counts, as floats.

    Examples:
        >>> import jax
        >>> print(bootstrap_weights(jax.random.key(0), n=5, replicates=3).sum(1))
        [5. 5. 5.]
    """
    n = positive_integer("n", n)
    gate = Gate("n", np.broadcast_to(False, n), None, where)
    replicates = checked_count(replicates, n, MAX_STORED)
    draws = design(gate, cluster, resample_within, n)
    numbers = np.arange(replicates, dtype=np.int32)
    return gate.finish(counts_of(draws, checked_key(key), numbers, n))
