"""From any usual container to a NumPy array at full precision, or else a JAX array."""

import datetime
import math
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from jaxsurv._engine.arrays import Column, is_float, on_host
from jaxsurv._engine.meshes import replicated
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs.placement import sent_home

A = TypeVar("A")
ArrayLike: TypeAlias = jax.Array | npt.ArrayLike


def at_hand(*arrays: object) -> bool:
    """Whether this process can read all their values: none is traced, or partly on other hosts."""
    return not any(
        isinstance(x, jax.core.Tracer) or not (x.is_fully_addressable or x.is_fully_replicated)
        for x in arrays
        if isinstance(x, jax.Array)
    )


def fetch(x: A) -> A | Column:
    """A JAX array's values on the host, unless they cannot be had or are too many to copy."""
    if not isinstance(x, jax.Array):
        return x
    if not at_hand(x):
        return replicated(x)
    on_cpu = next(iter(x.devices())).platform == "cpu"
    if max(x.shape, default=0) <= (tuning().cpu if on_cpu else tuning().accelerator).host_rows:
        return np.asarray(x)
    return replicated(sent_home(x))


def _is_missing(item: Any) -> bool:
    itself = item == item  # NaN and NaT differ from themselves; pandas' NA gives no answer.
    return item is None or not (isinstance(itself, bool | np.bool_) and itself)


def _scalar(item: Any) -> Any:
    if isinstance(item, datetime.timedelta):
        return item.to_numpy() if hasattr(item, "to_numpy") else np.timedelta64(item)
    if isinstance(item, datetime.date):
        return item.to_numpy() if hasattr(item, "to_numpy") else np.datetime64(item)
    return float(item) if hasattr(item, "as_tuple") else item  # A Decimal.


def _from_objects(objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    missing = np.array([_is_missing(item) for item in objects.flat], bool).reshape(objects.shape)
    present = np.array([_scalar(item) for item in objects[~missing]])
    values = np.zeros(objects.shape, present.dtype)
    values[~missing] = present
    return values, missing


def _convert(name: str, given: Any) -> Column:
    try:
        return np.asarray(given)
    except jax.errors.TracerArrayConversionError:  # A list of traced scalars.
        return jnp.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, TypeError) and hasattr(given, "__dlpack__"):  # NumPy lacks bfloat16.
            return np.asarray(jnp.from_dlpack(given.clone() if hasattr(given, "clone") else given))
        raise ValueError(f"`{name}` cannot be read as an array: {error}") from error


def read(name: str, given: Any) -> tuple[Column, Column | None]:
    """Returns the values, and which of them the container marks as null or masked."""
    if type(given) is np.ndarray and given.dtype != object:
        return given, None
    if isinstance(given, jax.Array):
        fetched = fetch(given)
        return (np.zeros(given.shape, given.dtype) if given.size == 0 else fetched), None
    values, missing = _convert(name, given), None
    if values.dtype.kind in "US" and isinstance(given, list | tuple):
        values = np.asarray(given, object)  # Or a NaN among strings would become "nan".
    if values.dtype == object:
        values, missing = _from_objects(np.asarray(values))
    if isinstance(given, np.ma.MaskedArray):
        missing = np.ma.getmaskarray(given) | (False if missing is None else missing)
    return values, missing


def read_all(name: str, given: Any) -> tuple[Column, Column | None]:
    """`read`, with NaN and NaT missing too. None stands for nothing missing."""
    values, missing = read(name, given)
    plain = missing is None and on_host(values) and values.dtype.char in "fd"
    if plain and not math.isnan(values.min(initial=0)):  # The usual case, in one pass.
        return values, None
    if is_float(values) or values.dtype.kind in "mM":
        undefined = values != values
        missing = undefined if missing is None else missing | undefined
    if missing is not None and on_host(missing) and not missing.any():
        missing = None
    return values, missing
