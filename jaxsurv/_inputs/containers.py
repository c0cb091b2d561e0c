"""From any usual container to a NumPy array at full precision, or else a JAX array."""

import datetime
import math
import sys
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from jaxsurv._engine.arrays import Column, is_float, on_host
from jaxsurv._engine.meshes import replicated
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs.placement import sent_home

if TYPE_CHECKING:
    import narwhals

A = TypeVar("A")
ArrayLike: TypeAlias = jax.Array | npt.ArrayLike
_LONGEST = datetime.timedelta(days=10**8)  # NumPy's microseconds overflow soon after.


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


def is_zoned(dtype: np.dtype) -> bool:
    """Whether these are dates in UTC that came with a time zone. NumPy has no type for them."""
    return bool(dtype.metadata and dtype.metadata.get("zoned"))


def zoned(dates: np.ndarray) -> np.ndarray:
    return dates.view(np.dtype(dates.dtype.str, metadata={"zoned": True}))


def _is_missing(item: Any) -> bool:
    itself = item == item  # NaN and NaT differ from themselves; pandas' NA gives no answer.
    return item is None or not (isinstance(itself, bool | np.bool_) and itself)


def _scalar(item: Any) -> object:
    if isinstance(item, datetime.date | datetime.timedelta) and hasattr(item, "to_numpy"):
        return item.to_numpy()
    if isinstance(item, datetime.timedelta):
        return np.timedelta64(max(-_LONGEST, min(item, _LONGEST)))
    if isinstance(item, datetime.datetime):
        offset = np.timedelta64(item.utcoffset() or datetime.timedelta())
        return np.datetime64(item.replace(tzinfo=None)) - offset
    if isinstance(item, datetime.date):
        return np.datetime64(item)
    return float(item) if hasattr(item, "as_tuple") else item  # A Decimal.


def _filled(present: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """The present values in their places, with zeros between."""
    values = np.zeros((len(missing), *present.shape[1:]), present.dtype)
    values[~missing] = present
    return values


def _from_objects(name: str, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Python objects as NumPy's own types. Other labels, such as tuples, stay objects."""
    codes: dict[object, int] = {}
    try:  # Each distinct object is looked at once.
        code = np.fromiter((codes.setdefault(x, len(codes)) for x in objects.flat), np.intp)
    except TypeError:  # A column of lists, as a table holds a matrix.
        rows = np.asarray(_convert(name, objects.tolist()))
        return rows, np.zeros(rows.shape, bool)
    missing = np.fromiter(map(_is_missing, codes), bool)
    items = [x for x, absent in zip(codes, missing, strict=True) if not absent]
    scalars = list(map(_scalar, items))
    present = np.array(scalars) if all(map(np.isscalar, scalars)) else np.fromiter(scalars, object)
    zones = {getattr(x, "tzinfo", None) is not None for x in items}
    if len(zones) > 1:
        raise ValueError(f"`{name}` mixes dates that have a time zone with ones that have none.")
    values = _filled(zoned(present) if any(zones) else present, missing)
    return values[code].reshape(objects.shape), missing[code].reshape(objects.shape)


def in_narwhals(given: object) -> "narwhals.Series[Any] | narwhals.DataFrame[Any] | None":
    """A column or table of pandas, polars, Arrow and their like, behind one interface."""
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(given, pandas.Index | pandas.api.extensions.ExtensionArray):
        given = pandas.Series(given)
    elif arrow and isinstance(given, arrow.Array | arrow.ChunkedArray):
        given = arrow.chunked_array(getattr(given, "chunks", [given]), given.type)
        if arrow.types.is_dictionary(given.type):  # Its nulls may be among its values.
            given = given.cast(given.type.value_type)
    import narwhals  # Only those who pass such a container wait for it.

    found = narwhals.from_native(given, allow_series=True, eager_only=True, pass_through=True)
    return found if isinstance(found, narwhals.Series | narwhals.DataFrame) else None


def _from_series(name: str, series: "narwhals.Series[Any]") -> tuple[np.ndarray, np.ndarray]:
    """Nulls are taken out first. With them, integers would become floats, and codes values."""
    null = series.is_null().to_numpy().astype(bool)
    values = (series.drop_nulls() if null.any() else series).to_numpy()
    if values.dtype == object:
        values, missing = _from_objects(name, values)
    else:
        values = zoned(values) if getattr(series.dtype, "time_zone", None) else values
        missing = np.zeros(values.shape, bool)
    return (_filled(values, null), ~_filled(~missing, null)) if null.any() else (values, missing)


def _convert(name: str, given: Any) -> Column:
    for method in "detach", "cpu":  # A tensor knows best how to leave its graph and its device.
        given = getattr(given, method)() if callable(getattr(type(given), method, None)) else given
    try:
        return np.asarray(given)
    except jax.errors.TracerArrayConversionError:  # A list of traced scalars.
        return jnp.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, TypeError) and hasattr(given, "__dlpack__"):  # NumPy lacks bfloat16.
            with jax.enable_x64(True):
                return np.array(
                    jnp.from_dlpack(given.clone() if hasattr(given, "clone") else given)
                )
        raise ValueError(f"`{name}` cannot be read as an array: {error}") from error


def read(name: str, given: Any, *, labels: bool = False) -> tuple[Column, Column | None]:
    """Returns the values, and which of them the container marks as null or masked.

    With `labels`, a tuple in a list is one value and not a row of values.
    """
    if type(given) is np.ndarray and given.dtype != object:
        return given, None
    if isinstance(given, jax.Array):
        fetched = fetch(given)
        return (np.zeros(given.shape, given.dtype) if given.size == 0 else fetched), None
    if hasattr(type(given), "event_probability"):
        raise ValueError(
            f"`{name}` takes an array here, not curves. Read them first, with `event_probability`."
        )
    listed = isinstance(given, list | tuple)
    if labels and listed and any(isinstance(x, tuple) for x in given):
        given = np.fromiter(given, object)
    own_types = hasattr(given, "__len__") and not isinstance(
        getattr(given, "dtype", None), np.dtype
    )
    series = in_narwhals(given) if own_types and not listed else None
    if series is not None and len(series.shape) == 1:
        return _from_series(name, series)  # type: ignore[arg-type]
    values, missing = _convert(name, given), None
    if values.dtype.kind in "US" and listed:
        values = np.asarray(given, object)  # Or a NaN among strings would become "nan".
    if values.dtype == object:
        values, missing = _from_objects(name, np.asarray(values))
    if isinstance(given, np.ma.MaskedArray):
        missing = np.ma.getmaskarray(given) | (False if missing is None else missing)
    return values, missing


def read_all(name: str, given: Any, *, labels: bool = False) -> tuple[Column, Column | None]:
    """`read`, with NaN and NaT missing too. None stands for nothing missing."""
    values, missing = read(name, given, labels=labels)
    plain = missing is None and on_host(values) and values.dtype.char in "fd"
    if plain and not math.isnan(values.min(initial=0)):  # The usual case, in one pass.
        return values, None
    if is_float(values) or values.dtype.kind in "mM":
        undefined = values != values
        missing = undefined if missing is None else missing | undefined
    if missing is not None and on_host(missing) and not missing.any():
        missing = None
    return values, missing
