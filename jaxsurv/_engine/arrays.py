"""NumPy and JAX arrays side by side.

Code that uses only operators, `xp` and the engine's functions runs on either kind, and on NumPy
arrays it needs no compiling.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

T = TypeVar("T")
Column: TypeAlias = np.ndarray | jax.Array
A = TypeVar("A", bound=Column)
_PLAIN = {np.ndarray, np.float32, np.float64, int, float, type(None)}  # Quick to test for.


def on_host(*arrays: object) -> bool:
    """Whether none is a JAX array."""
    for x in arrays:  # noqa: SIM110  A generator would take longer than the test.
        if type(x) not in _PLAIN and isinstance(x, jax.Array):
            return False
    return True


def is_traced(*values: object) -> bool:
    """Whether a value is, or a caller's `jit` is at work, under which even a constant is."""
    leaves = jax.device_put(0), *jax.tree.leaves(values)
    return any(isinstance(x, jax.core.Tracer) for x in leaves)


def namespace(*arrays: object) -> ModuleType:
    """NumPy if it can work on all the arrays, else `jax.numpy`."""
    return np if on_host(*arrays) else jnp


class _Either:
    """`jax.numpy`, except that a function which is given no JAX array is NumPy's own."""

    def __getattr__(self, name: str) -> Callable[..., jax.Array]:
        in_numpy, in_jax = getattr(np, name), getattr(jnp, name)

        def function(*args: Any, **options: Any) -> jax.Array:
            # The first may hold arrays, as in `concatenate`.
            for x in (*args[0], *args) if type(args[0]) in (list, tuple) else args:
                if type(x) not in _PLAIN and isinstance(x, jax.Array):
                    return in_jax(*args, **options)
            return in_numpy(*args, **options)

        setattr(self, name, function)
        return function


xp = _Either()


def numpy_version(function: Callable[..., object]) -> Callable[..., Any]:
    """Tells a type checker that this function's NumPy arrays stand in for JAX ones."""
    return function


def positions(like: Column) -> jax.Array:
    """0, 1, 2 and so on, one for each row of `like`, in the same kind of array."""
    return namespace(like).arange(len(like), dtype=np.int32)


def float_type() -> np.dtype:
    return jax.dtypes.canonicalize_dtype(float)


def is_float(x: Column) -> bool:
    return bool(x.dtype.kind == "f" or jnp.issubdtype(x.dtype, jnp.floating))


def widened(x: A) -> A:
    """Floats of under 32 bits as float32."""
    return cast(A, x.astype(np.float32)) if x.dtype.itemsize < 4 and is_float(x) else x


def to_float(x: A) -> A:
    with np.errstate(over="ignore"):
        return cast(A, x.astype(float_type(), copy=False))


def rounded(result: T) -> T:
    """A pytree of NumPy results as JAX arrays."""
    return jax.device_put(jax.tree.map(lambda x: to_float(x) if is_float(x) else x, result))


def constant(x: A) -> A:
    """`x`, with no derivative."""
    return x if on_host(x) else jax.lax.stop_gradient(x)


def replicated(x: jax.Array) -> jax.Array:
    """Pairs span shards, so every device needs every row."""
    sharding = jax.typeof(x).sharding
    if any(sharding.spec):
        return jax.reshard(x, NamedSharding(sharding.mesh, PartitionSpec()))
    return x


def varying_alike(tree: T) -> T:
    """Inside `shard_map`, marks all arrays as differing by device if any does.

    Otherwise a gradient in one that the devices share would be summed over them.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree

    def axes(x: jax.Array) -> frozenset[str]:
        return jax.typeof(x).manual_axis_type.varying

    every = frozenset[str]().union(*map(axes, jax.tree.leaves(tree)))
    return jax.tree.map(lambda x: jax.lax.pcast(x, tuple(every - axes(x)), to="varying"), tree)
