"""Text, objects, durations and dates as bytes, since JAX and Orbax hold only numbers.

Checkpoints keep these bytes under `packed_v1`, so another layout needs another key. A header of
JSON gives the dtype, the shape and whether dates are zoned. The array's memory follows, or for
objects a pickled list.
"""

import dataclasses
import datetime
import enum
import io
import json
import numbers
import operator
import pickle
import sys
import uuid
from typing import Any

import numpy as np

from jaxsurv._engine.arrays import Column
from jaxsurv._inputs.containers import at_hand, is_zoned, zoned

_HEADER = 128  # Bytes.
_VALUES = (
    numbers.Number,
    tuple,
    enum.Enum,
    uuid.UUID,
    datetime.date,
    datetime.timedelta,
    datetime.tzinfo,
)
# What NumPy's and pandas' scalars call when they are unpickled, by library.
_BUILDERS = {
    "numpy": ("scalar", "dtype"),
    "pandas": ("_unpickle_timestamp", "_timedelta_unpickle", "Interval", "Period"),
    "pytz": ("_p", "_UTC"),
}


class _Labels(pickle.Unpickler):
    """Builds only the usual kinds of label, and imports nothing."""

    def find_class(self, module: str, name: str) -> Any:
        if module not in sys.modules:
            raise pickle.UnpicklingError(f"import `{module}` first, as it defines `{name}`")
        found = operator.attrgetter(name)(sys.modules[module])
        plain = isinstance(found, type) and (
            issubclass(found, _VALUES) or (dataclasses.is_dataclass(found) and found.__hash__)
        )
        frequency = isinstance(found, type) and module == "pandas._libs.tslibs.offsets"
        if not (plain or frequency) and name not in _BUILDERS.get(module.partition(".")[0], ()):
            raise pickle.UnpicklingError(f"`{module}.{name}` is not a type of plain values")
        return found


def needs_packing(values: object) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "mMUSTO"


def pack(name: str, values: Column) -> np.ndarray:
    """Bytes of any length will do: Orbax restores a NumPy array at the size that it was saved."""
    if values.dtype.kind in "TO":
        try:
            dtype, body = "object", pickle.dumps(values.ravel().tolist(), protocol=4)
            _Labels(io.BytesIO(body)).load()  # Refuse now what could not be restored later.
        except (pickle.PickleError, AttributeError, TypeError) as error:
            raise ValueError(
                f"`{name}` has labels that a checkpoint cannot hold: {error}. Give them as text."
            ) from error
    else:
        dtype, body = values.dtype.str, values.tobytes()
    header = json.dumps([dtype, values.shape, is_zoned(values.dtype)])
    return np.frombuffer(header.encode().ljust(_HEADER) + body, np.uint8)


def unpack(name: str, packed: Column) -> np.ndarray:
    if not at_hand(packed):
        raise ValueError(
            f"`{name}` holds text, objects, durations or dates, which JAX cannot trace. Use this "
            "accumulator outside `jit`, or give it numbers."
        )
    data = np.asarray(packed, np.uint8).tobytes()
    (dtype, shape, has_zone), body = json.loads(data[:_HEADER]), data[_HEADER:]
    if dtype != "object":
        values = np.frombuffer(body, dtype).reshape(shape)
        return zoned(values) if has_zone else values
    try:
        return np.fromiter(_Labels(io.BytesIO(body)).load(), object).reshape(shape)
    except (pickle.PickleError, AttributeError) as error:
        raise ValueError(f"The labels of `{name}` cannot be restored: {error}.") from error
