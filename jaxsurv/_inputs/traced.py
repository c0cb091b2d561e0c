"""What becomes of invalid input that cannot raise: NaN, and a message for `checkify`."""

import functools
import traceback
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import checkify

from jaxsurv._inputs.arrays import Column, is_float

T = TypeVar("T")


def poisoned(result: T, valid: Column) -> T:
    """NaN unless `valid`. It multiplies, as a selection would leave a plausible zero gradient."""
    if valid is None:
        return result
    return jax.tree.map(lambda x: x * jnp.where(valid, 1, jnp.nan) if is_float(x) else x, result)


def none_set(flags: Array) -> Array:
    if flags.ndim == 2:  # On the CPU, one long reduction would store the whole matrix first.
        flags = jax.lax.optimization_barrier(flags.any(1))
    return ~flags.any()


def _state(messages: tuple[str, ...], failed: list[Array]) -> None:
    for message, bad in zip(messages, failed, strict=True):
        checkify.debug_check(none_set(bad), message)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def announced(messages: tuple[str, ...], failed: list[Array], result: T) -> T:
    """`result`, with each message going to `checkify` if any of its flags is set."""
    _state(messages, failed)
    return result


@announced.defjvp
def _announced_jvp(messages: tuple[str, ...], primals: Any, tangents: Any) -> tuple[Any, Any]:
    # Even an unused check takes the caller's whole jitted function off JAX's fast dispatch, which
    # costs more than a minibatch loss does. So a training step gets checks only if asked for them.
    frames = (frame for frame, _ in traceback.walk_stack(None))
    if any(frame.f_globals.get("__name__") == checkify.checkify.__module__ for frame in frames):
        _state(messages, primals[0])
    return primals[1], tangents[1]
