"""What can be done faster, or only, with values that NumPy holds. Any array may be given."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev

from jaxsurv._engine.arrays import (
    Column,
    constant,
    float_type,
    namespace,
    on_host,
    positions,
    to_float,
    xp,
)
from jaxsurv._engine.sort import take

T = TypeVar("T")
_MOST_TERMS = 2048
_NEAR = 2**-7  # Shares this near to 0 or 1 are measured from there.


def surely(flags: Column) -> bool:
    """Whether all are known to be true, so that work can be skipped. A JAX array's never are."""
    return on_host(flags) and bool(np.all(flags))


def in_python(x: Column | float) -> Any:
    """A number, or a tuple of them; None for a JAX array."""
    if not on_host(x):
        return None
    return tuple(np.ravel(x).tolist()) if np.ndim(x) else np.asarray(x).item()


def owned(x: T, source: object = None, order: Literal["K", "F"] = "K") -> T:
    """`x`, safe from a caller who goes on to refill the array `source` that it came from."""
    return cast(T, np.array(x, order=order)) if x is not None and on_host(x, source) else x


def alike(arrays: T) -> T:
    """A pytree whose arrays are all JAX's, if any is."""
    return arrays if on_host(*jax.tree.leaves(arrays)) else jax.tree.map(jnp.asarray, arrays)


def widest_type(like: Column) -> np.dtype:
    """The most precise type to do arithmetic with `like` in."""
    return np.dtype(float) if on_host(like) else like.dtype


def candidates(flags: Column) -> Column:
    """The positions of the true flags; or all positions, where a shape cannot depend on values."""
    return np.flatnonzero(flags) if on_host(flags) else positions(flags)


def rows_of(values: Column, rows: Any) -> Column:
    """`values[rows]`, also for NumPy values and traced rows."""
    return namespace(values, rows).asarray(values)[rows]


def columns_of(values: Column, k: Column) -> Array:
    """Columns k of a matrix, or the nearest that it has. Consecutive ones need no copy."""
    inside = on_host(k) and k.size and k[0] >= 0 and k[-1] < values.shape[1]
    if inside and (np.diff(k) == 1).all():
        return cast(Array, values[:, k[0] : k[-1] + 1])
    return xp.take(values, k, axis=1, mode="clip")


def one_per_row(values: Column, k: Column) -> Array:
    """Column k[i] of each row i, or the nearest that it has."""
    k = xp.clip(k, 0, values.shape[1] - 1)
    if on_host(values, k) and values.flags.c_contiguous:  # type: ignore[union-attr]
        return take(values.reshape(-1), np.arange(len(values)) * values.shape[1] + k)
    return xp.take_along_axis(values, k[:, None], 1)[:, 0]


def precise_product(a: Column, b: Column) -> Array:
    """`a @ b`, which an accelerator would otherwise round to fewer digits."""
    return cast(Array, a @ b) if on_host(a, b) else jnp.matmul(a, b, precision="highest")


def interpolated(
    function: Callable[..., Array], x: Column, label: Column, labels: int, *shared: Any
) -> Array:
    """`function(x, label, *shared)`, which is not negative, and no rougher than exp(-exp(x)).

    For many rows it is called at a few x per label. A Chebyshev series through those matches it
    to within rounding.
    """
    if not on_host(x, label, *jax.tree.leaves(shared)) or not np.isfinite(x).all():
        return function(x, label, *shared)
    low, high = float(x.min(initial=0)) - 1, float(x.max(initial=0)) + 1
    terms = 1 << int(12 * (high - low) + 16).bit_length()
    if terms > _MOST_TERMS or 2 * terms * labels > len(x):
        return function(x, label, *shared)
    nodes, each = chebyshev.chebpts1(terms), np.arange(labels, dtype=np.int32)
    points = np.tile(low + (high - low) * (nodes + 1) / 2, labels)
    known = np.asarray(function(points, each.repeat(terms), *shared), float)
    series = known.reshape(-1, terms) @ chebyshev.chebvander(nodes, terms - 1) * (2 / terms)
    series[:, 0] /= 2
    found, scaled = np.empty(len(x)), 2 * (x.astype(float) - low) / (high - low) - 1
    for k in each:
        found[label == k] = chebyshev.chebval(scaled[label == k], series[k])
    return cast(Array, found.clip(0))


def _from_origins(held: dict[bool, Column], live: Column) -> list[Column]:
    """The work of `remeasured`. NumPy chooses the origins from a sample of the live rows."""
    given, xp = next(iter(held.values())), namespace(live)
    sample = {side: constant(x) for side, x in held.items()}
    if xp is np:
        rows = np.flatnonzero(live)[:: np.count_nonzero(live) // 512 + 1]
        sample = {side: x.take(rows, 0) for side, x in held.items()}
    ends = [sample[side] if side in held else 1 - sample[not side] for side in (False, True)]
    ends = ends if xp is np else [jnp.where(live[:, None], x, 1) for x in ends]
    # How near the rows come to 0 and to 1. If they are all close together, that is the origin.
    least = [x.min(0, keepdims=True) for x in ends]
    span = jnp.finfo(given.dtype).eps + abs(1 - least[0] - least[1])
    origin = [xp.where(span < x / 256, x, 0) for x in least]
    low, high = (xp.any((x > 0) & (x < _NEAR), 0, keepdims=True) for x in ends)
    # A row near 0 was so at all earlier times, and one near 1 stays there.
    low, high = low[:, ::-1].cumsum(1)[:, ::-1] > 0, high.cumsum(1) > 0
    other = ~low if True in held else high  # The columns to measure from 1.

    def measured(upper: Array) -> Column:
        shift = xp.where(upper, -origin[1], origin[0])
        if len(held) == 2:
            terms = xp.where(upper, -held[True], held[False]), shift
        else:
            terms = (1 - upper - shift, given) if True in held else (given, upper + shift)
        if xp is np:
            return np.subtract(*terms, out=np.empty(given.shape, float_type()), casting="unsafe")
        return to_float(terms[0]) - to_float(terms[1])

    both = low & high
    if xp is np and not both.any():
        return [measured(other)]
    return [measured(other & ~both), measured(other | both)]


_from_origins_on_device = jax.jit(_from_origins)


def remeasured(held: dict[bool, Column], live: Column, *, always: bool) -> list[Column]:
    """(n, K) working floats whose differences within a column are those of some rising shares.

    Floats are precise only near 0. So a column with rows near 1 is measured from 1, and one whose
    rows are all close together from one of them. If a column may have rows near both ends, a
    second matrix follows, which suits those near 1.

    Args:
        held: The shares under the key False, one minus them under True, or both.
        live: (n,) the rows that have a say in the choice of origins.
        always: Whether to choose origins even for one matrix that loses no digits as it is.
    """
    (flipped, given), *others = held.items()
    narrowed = on_host(given) and given.itemsize > float_type().itemsize
    if not len(given) or not (always or others or narrowed):
        return [to_float(-given if flipped else given)]
    if narrowed or on_host(given, live):  # Digits would be lost before traced weights are known.
        counted = live if on_host(live) and live.any() else np.ones(len(given), bool)
        return _from_origins(held, counted)
    return _from_origins_on_device(held, live)
