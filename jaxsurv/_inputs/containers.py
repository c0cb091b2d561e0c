"""From any usual container to a NumPy array at full precision, or else a JAX array."""

import datetime
import importlib
import math
import sys
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from jaxsurv._engine.arrays import Column, is_float, on_host, replicated, xp
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs.placement import sent_home

if TYPE_CHECKING:
    import narwhals

A = TypeVar("A")
ArrayLike: TypeAlias = jax.Array | npt.ArrayLike
_LONGEST = datetime.timedelta(days=10**8)  # NumPy's microseconds overflow soon after.
WHOLE_FLOATS = 2**53  # From here on, neighbouring integers may be one float.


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


def for_live_rows(padded: jax.Array, live: Column) -> jax.Array:
    """A result for each row, cut to the caller's rows, with NaN for those that play no part.

    If a program gave NaN for its padding too, `jax_debug_nans` would stop at valid input.
    """
    return jax.device_put(xp.where(live, fetch(padded)[: len(live)], np.nan))


def wide_sum(parts: Column, row: int, *, whole: bool) -> Column:
    """The sum of `parts[..., row, :]`, in 64 bits unless it is traced; as integers if `whole`."""
    parts = fetch(parts)[..., row, :]
    if on_host(parts):
        parts = parts.astype(np.int64 if whole and np.isfinite(parts).all() else np.float64)
    return parts.sum(-1)


def is_zoned(dtype: np.dtype) -> bool:
    """Whether these are dates in UTC that came with a time zone. NumPy has no type for them."""
    return bool(dtype.metadata and dtype.metadata.get("zoned"))


def zoned(dates: np.ndarray) -> np.ndarray:
    return dates.view(np.dtype(dates.dtype.str, metadata={"zoned": True}))


def kind_of(values: Column) -> str:
    """What a column holds. Joining two kinds would turn one into the other."""
    kinds = {"m": "durations", "M": "zoned dates" if is_zoned(values.dtype) else "dates"}
    return kinds.get(values.dtype.kind, "labels" if values.dtype.kind in "USTO" else "numbers")


def _is_a(given: object, library: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    module = sys.modules.get(library)
    return module is not None and isinstance(given, tuple(getattr(module, x) for x in classes))


def dimensions(given: Any) -> tuple[Any, ...]:
    """The names of the axes of an xarray DataArray. Anything else has none."""
    return given.dims if _is_a(given, "xarray", "DataArray") else ()


def coordinate(given: Any, name: object) -> Any:
    """A DataArray's labels along an axis, as a pandas Index, or None."""
    return given.coords[name].to_index() if name in given.coords else None


def row_index(given: Any) -> Any:
    """The rows' labels as a pandas Index, or None."""
    if _is_a(given, "xarray", "DataArray"):
        return coordinate(given, given.dims[0]) if given.dims else None
    index = getattr(given, "index", None)
    return index if hasattr(index, "equals") else None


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
    return float(item) if isinstance(item, Decimal) else item


def _label(item: Any) -> object:
    """`_scalar`, except that a number keeps digits which a float would lose."""
    if isinstance(item, Decimal) and item.is_finite():
        if item.copy_abs() >= WHOLE_FLOATS or Decimal(repr(float(item))) != item:
            return int(item) if item == int(item) else item
    elif isinstance(item, np.generic) and item.dtype.kind in "iu":
        return int(item)  # NumPy's own integers are compared with floats as floats.
    return _scalar(item)


def _distinct(items: list[Any], labels: bool) -> np.ndarray:
    """Distinct objects in one array. Labels stay objects where a NumPy type could merge them."""
    scalars: list[Any] = list(map(_label if labels else _scalar, items))
    if all(map(np.isscalar, scalars)):
        values = np.array(scalars)
        # Long Decimals are objects even if they fit 64 bits, as the next batch's may not.
        exact = labels and (values.dtype.kind == "f" or Decimal in map(type, items))
        if not (exact and any(type(x) is int and abs(x) >= WHOLE_FLOATS for x in scalars)):
            return values
    return np.fromiter((float(x) if isinstance(x, np.floating) else x for x in scalars), object)


def _filled(present: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """The present values in their places, with zeros between."""
    values = np.zeros((len(missing), *present.shape[1:]), present.dtype)
    values[~missing] = present
    return values


def _from_objects(name: str, objects: np.ndarray, labels: bool) -> tuple[np.ndarray, np.ndarray]:
    """Python objects as NumPy's own types. Other labels, such as tuples, stay objects."""
    codes: dict[object, int] = {}
    try:  # Each distinct object is looked at once.
        code = np.fromiter((codes.setdefault(x, len(codes)) for x in objects.flat), np.intp)
    except TypeError:  # A column of lists, as a table holds a matrix.
        rows = np.asarray(_convert(name, objects.tolist()))
        return rows, np.zeros(rows.shape, bool)
    missing = np.fromiter(map(_is_missing, codes), bool)
    items = [x for x, absent in zip(codes, missing, strict=True) if not absent]
    present = _distinct(items, labels)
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
    elif arrow and isinstance(given, arrow.RecordBatch):
        given = arrow.Table.from_batches([given])
    import narwhals  # Here, so that `import jaxsurv` does not wait for it.

    found = narwhals.from_native(given, allow_series=True, eager_only=True, pass_through=True)
    return found if isinstance(found, narwhals.Series | narwhals.DataFrame) else None


def _columns(given: Any) -> list[Any] | None:
    """A table's columns, each in its own container; or None if this is no table."""
    if _is_a(given, "pandas", "DataFrame"):  # Unlike narwhals, these two allow repeated names.
        return [column for _, column in given.items()]
    if _is_a(given, "pyarrow", "Table", "RecordBatch"):
        return list(given.columns)
    table: Any = in_narwhals(given) if hasattr(given, "columns") else None
    return None if table is None else [x.to_native() for x in table.iter_columns()]


def category_codes(given: Any) -> np.ndarray | None:
    """Each row's place among its column's categories, if those have an order of their own."""
    given = given.data if dimensions(given) else (_columns(given) or [given])[0]
    if _is_a(getattr(given, "dtype", None), "pandas", "ArrowDtype"):
        given = sys.modules["pyarrow"].array(given)
    if _is_a(given, "pyarrow", "Array", "ChunkedArray"):
        if not getattr(given.type, "ordered", False):
            return None
        arrow = sys.modules["pyarrow"]  # Each chunk has its own dictionary.
        known = arrow.chunked_array(
            [x.dictionary for x in getattr(given, "chunks", [given])], given.type.value_type
        )
        compute = importlib.import_module("pyarrow.compute")
        return np.asarray(compute.index_in(given.cast(known.type), known))
    if _is_a(getattr(given, "dtype", None), "polars", "Enum"):
        return given.to_physical().to_numpy()
    codes = getattr(getattr(given, "cat", given), "codes", None)
    return np.asarray(codes) if codes is not None and np.ndim(codes) == 1 else None


def _from_table(name: str, given: Any, labels: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Reads each column as it would be read alone. None leaves the whole table to NumPy."""
    if _is_a(given, "pandas", "DataFrame") and all(
        isinstance(x, np.dtype) and x.kind in "iuf" for x in given.dtypes
    ):
        return None
    parts: list[Any] = [read(name, x, labels=labels) for x in _columns(given) or ()]
    parts = [(x, np.zeros(x.shape, bool) if missing is None else missing) for x, missing in parts]
    if len(parts) == 1:  # A column of lists is a matrix already.
        values, missing = parts[0]
        return (values[:, None], missing[:, None]) if values.ndim == 1 else parts[0]
    if len({(kind_of(x), x.shape) for x, _ in parts}) != 1:
        return None
    values, missing = (np.stack(x).swapaxes(0, 1) for x in zip(*parts, strict=True))
    return zoned(values) if is_zoned(parts[0][0].dtype) else values, missing


def _from_series(
    name: str, series: "narwhals.Series[Any]", labels: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Nulls are taken out first. With them, integers would become floats, and codes values."""
    null = series.is_null().to_numpy().astype(bool)
    series = series.drop_nulls() if null.any() else series
    if series.dtype.is_decimal() or str(series.dtype).endswith("Int128"):  # NumPy has neither.
        values = np.fromiter(series.to_list(), object)
    else:
        values = series.to_numpy()
    if values.dtype == object:
        values, missing = _from_objects(name, values, labels)
    else:
        values = zoned(values) if getattr(series.dtype, "time_zone", None) else values
        missing = np.zeros(values.shape, bool)
    return (_filled(values, null), ~_filled(~missing, null)) if null.any() else (values, missing)


def _convert(name: str, given: Any) -> Column:
    for method in "detach", "cpu":  # A PyTorch tensor must leave its graph and device first.
        given = getattr(given, method)() if callable(getattr(type(given), method, None)) else given
    try:
        return np.asarray(given)
    except jax.errors.TracerArrayConversionError:  # A list of traced scalars.
        return jnp.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, TypeError) and hasattr(given, "__dlpack__"):  # NumPy lacks bfloat16.
            with jax.enable_x64(True):
                copy = given.clone() if hasattr(given, "clone") else given
                return np.array(jnp.from_dlpack(copy))
        raise ValueError(f"`{name}` cannot be read as an array: {error}") from error


def _has_long_floats(values: Any) -> bool:
    return on_host(values) and values.dtype == float and bool((abs(values) >= WHOLE_FLOATS).any())


def read(name: str, given: Any, *, labels: bool = False) -> tuple[Column, Column | None]:
    """Returns the values, and which of them the container marks as null or masked.

    With `labels`, a tuple in a list is one value and not a row of values, and numbers that are
    too long for NumPy stay Python objects.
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
    if _is_a(given, "xarray", "DataArray"):
        return read(name, given.data, labels=labels)
    is_table = hasattr(type(given), "columns")
    if is_table and (table := _from_table(name, given, labels)):
        return table
    listed = isinstance(given, list | tuple)
    if labels and listed and any(isinstance(x, tuple) for x in given):
        given = np.fromiter(given, object)
    dtype = getattr(given, "dtype", None)
    own_types = hasattr(given, "__len__") and not isinstance(dtype, np.dtype)
    series = in_narwhals(given) if own_types and not (listed or is_table) else None
    if series is not None:
        return _from_series(name, series, labels)  # type: ignore[arg-type]
    values, missing = _convert(name, given), None
    if values.dtype.kind in "US" and listed:
        values = np.asarray(given, object)  # Or a NaN among strings would become "nan".
    elif labels and listed and _has_long_floats(values):
        values = np.asarray(given, object)  # Long integers may have been rounded.
    if values.dtype == object:
        values, missing = _from_objects(name, np.asarray(values), labels)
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
