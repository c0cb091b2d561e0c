"""Gathering the batches of an evaluation loop. Pairs span batches, so every row is kept."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv._engine.arrays import Column, is_float, namespace, on_host, widened
from jaxsurv._engine.scans import pad_to
from jaxsurv._inputs.checks import Checks, positive_integer
from jaxsurv._inputs.containers import ArrayLike, at_hand, fetch, is_zoned, zoned
from jaxsurv._inputs.gate import MAX_ROWS, Gate
from jaxsurv._inputs.placement import Home, home_of, run_at

T = TypeVar("T")
Columns = dict[str, Column]
_FORMAT = 1  # Of what is pickled or checkpointed.
_LABELS = "strata", "cluster", "resample_within"


class _Chunk(NamedTuple):
    """A batch added eagerly, which keeps its precision and costs no copy of the others."""

    columns: Columns
    earlier: "_Chunk | None"
    home: Home


def _joined(parts: list[Column]) -> Column:
    """The parts end to end, on their device unless that would narrow one from the host."""
    wide = any(on_host(x) and x.dtype != jax.dtypes.canonicalize_dtype(x.dtype) for x in parts)
    joined = (np if wide else namespace(*parts)).concatenate(parts)
    return zoned(joined) if is_zoned(parts[0].dtype) else joined


def _kind(values: Column) -> str:
    """What a column holds. Joining two kinds would turn one into the other."""
    kinds = {"m": "durations", "M": "zoned dates" if is_zoned(values.dtype) else "dates"}
    return kinds.get(values.dtype.kind, "labels" if values.dtype.kind in "USTO" else "numbers")


def _read(gate: Gate, name: str, given: ArrayLike) -> Column:
    values, missing = gate.unchecked(name, given, wide=True, labels=name in _LABELS)
    if missing is None:
        return values
    if is_float(values):  # The metric knows whether it needs them.
        return namespace(values).where(missing, np.nan, widened(values))
    gate.forbid_rows(missing, f"`{name}` has missing values.", "Leave them out with `where=`.")
    return values


def _fitted(name: str, values: Column, dtype: np.dtype) -> Column:
    """`values` as `dtype`, if that changes none of them."""
    if on_host(values) and values.dtype.kind in "biuf":
        with np.errstate(over="ignore", invalid="ignore"):
            safe = np.array_equal(values.astype(dtype), values, equal_nan=True)
    else:
        safe = np.can_cast(values.dtype, dtype)
    if not safe:
        raise ValueError(
            f"`{name}` is {values.dtype} in this batch, which would change if stored as {dtype}. "
            "Convert it first, or add batches outside `jit`."
        )
    return values.astype(dtype)


@jax.tree_util.register_pytree_with_keys_class
class Accumulator:
    """Collects batches, so that a metric is exactly that of all their rows together.

    A mean of per-batch concordances is a different number. An accumulator is immutable and a
    pytree: pass it through `jit`, or carry it through `scan` once it is allocated. It can be
    pickled, or checkpointed with Orbax and restored into an allocated one. Both use format 1.

    Args:
        capacity: The most rows that it will hold. Going past it raises, or under a trace makes
            `compute` raise or give NaN.

    Examples:
        >>> from jaxsurv import harrell_c
        >>> rows = Accumulator(10).add([3.0, 1.0], [2, 4], [1, 0]).add([1.0, 2.0], [5, 7], [1, 1])
        >>> int(rows.count), float(rows.compute(harrell_c))
        (4, 0.75)
    """

    capacity: int
    count: Column
    """The number of rows added; above `capacity` after an overflow."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.count = positive_integer("capacity", capacity), np.zeros((), np.int32)
        if self.capacity > MAX_ROWS:
            raise ValueError(f"`capacity` is {self.capacity:,}; the limit is {MAX_ROWS:,}.")
        self._stored: Columns | _Chunk = {}

    def tree_flatten_with_keys(self) -> tuple[list[tuple[object, Column | Columns]], int]:
        key = jax.tree_util.DictKey
        return [
            (key("count"), self.count),
            (key(f"columns_v{_FORMAT}"), self._buffers()),
        ], self.capacity

    def __getstate__(self) -> dict[str, Any]:
        """One set of rows on the host, however many batches they came in."""
        count = np.asarray(self.count)
        columns = {name: np.array(x) for name, x in self._rows().items()}
        return {"format": _FORMAT, "capacity": self.capacity, "count": count, "columns": columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format", 0) != _FORMAT:
            raise ValueError(
                f"This accumulator is not in format {_FORMAT}, which this release reads."
            )
        self.capacity, self.count = state["capacity"], state["count"]
        self._stored = _Chunk(state["columns"], None, None) if state["columns"] else {}

    @classmethod
    def tree_unflatten(cls, capacity: int, leaves: Any) -> "Accumulator":
        new = cls(capacity)
        new.count, new._stored = leaves
        return new

    def _rows(self) -> Columns:
        """The rows so far, when they are not traced."""
        if not isinstance(self._stored, _Chunk):
            return {name: fetch(x)[: fetch(self.count)] for name, x in self._stored.items()}
        batches = []
        chunk: _Chunk | None = self._stored
        while chunk is not None:
            batches.append(chunk.columns)
            chunk = chunk.earlier
        batches = [batch for batch in batches[::-1] if len(batch["time"])] or batches[-1:]
        return {name: _joined([batch[name] for batch in batches]) for name in batches[0]}

    def _buffers(self) -> Columns:
        if not isinstance(self._stored, _Chunk):
            return self._stored
        return {
            name: _joined([x, np.zeros((self.capacity - len(x), *x.shape[1:]), x.dtype)])
            for name, x in self._rows().items()
        }

    def _concrete(self) -> bool:
        stored = () if isinstance(self._stored, _Chunk) else self._stored.values()
        return not any(isinstance(x, jax.core.Tracer) for x in (self.count, *stored))

    def _home(self) -> Home:
        return self._stored.home if isinstance(self._stored, _Chunk) else home_of([self._stored])

    def _check_room(self, checks: Checks, count: Column) -> None:
        checks.forbid(count > self.capacity, f"More rows than `capacity`, {self.capacity:,}.")

    def allocate(
        self, risk: ArrayLike, time: ArrayLike, event: ArrayLike, **columns: ArrayLike
    ) -> "Accumulator":
        """Fixes the columns' shapes and dtypes from an example batch, without adding its rows."""
        nothing = np.zeros(Gate("time", time, None, None).n, bool)
        return self.add(risk, time, event, where=nothing, **columns)

    def add(
        self,
        risk: ArrayLike,
        time: ArrayLike,
        event: ArrayLike,
        *,
        where: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> "Accumulator":
        """Returns an accumulator that also holds this batch.

        Args:
            risk: (b,) or (b, H): the metric's first argument.
            time: (b,) time of the event or of censoring.
            event: (b,) true where the event was seen, or cause codes.
            where: (b,) false for padding, which takes no room.
            **columns: Other per-row keywords of the metric, such as `weights`, `ipcw` or `strata`.
        """
        gate = Gate("time", time, None, where)
        given = {"risk": risk, "time": time, "event": event, **columns}
        batch = {name: widened(_read(gate, name, x)) for name, x in given.items()}
        held = self._stored.columns if isinstance(self._stored, _Chunk) else self._stored
        was, now = ({name: x.shape[1:] for name, x in c.items()} for c in (held, batch))
        if held and was != now:
            raise ValueError(f"This batch's columns and row shapes are {now}, but were {was}.")
        for name, earlier_rows in held.items():
            if gate.n and len(earlier_rows) and _kind(earlier_rows) != _kind(batch[name]):
                raise ValueError(
                    f"`{name}` holds {_kind(batch[name])} in this batch, "
                    f"but held {_kind(earlier_rows)}."
                )
        keep = gate.live
        if self._concrete() and at_hand(keep, *batch.values()):
            count: Column = np.asarray(fetch(self.count) + int(keep.sum()), np.int32)
            self._check_room(gate, count)
            earlier = self._stored if isinstance(self._stored, _Chunk) else None
            if held and earlier is None:
                earlier = _Chunk(self._rows(), None, None)
            kept = {name: x[keep] for name, x in batch.items()}
            if earlier is not None and not len(kept["time"]):
                return self
            chunk = _Chunk(kept, earlier, self._home() or home_of(given.values()))
            return self.tree_unflatten(self.capacity, (count, chunk))
        buffers = self._buffers() or {
            name: pad_to(jnp.asarray(x)[:0], self.capacity) for name, x in batch.items()
        }
        filled = self.count + jnp.cumsum(keep, dtype=jnp.int32)
        slots = jnp.where(keep, filled - 1, self.capacity)

        def written(name: str) -> jax.Array:
            dtype = jax.dtypes.canonicalize_dtype(buffers[name].dtype)
            buffer = jnp.asarray(_fitted(name, buffers[name], dtype))
            return buffer.at[slots].set(_fitted(name, batch[name], dtype), mode="drop")

        count = jnp.minimum(self.count + keep.sum(dtype=jnp.int32), self.capacity + 1)
        if (valid := gate.valid) is not None:
            count = jnp.where(valid, count, self.capacity + 1)
        stored = {name: written(name) for name in batch}
        return self.tree_unflatten(self.capacity, (count, stored))

    def compute(self, metric: Callable[..., T], *args: Any, **options: Any) -> T:
        """`metric(risk, time, event, *args, **columns, **options)` on all rows so far.

        `metric` may also be `evaluate`, or `functools.partial(estimate, uno_c)`.
        """
        if not self._stored:
            raise ValueError("No batch has been added. `add` returns a new accumulator: keep it.")
        checks = Checks()
        self._check_room(checks, self.count)
        if self._concrete():
            columns = self._rows()
        else:
            held = jnp.arange(self.capacity, dtype=jnp.int32) < self.count
            columns = {**self._buffers(), "where": held}
        first = [columns.pop(name) for name in ("risk", "time", "event")]
        call = functools.partial(metric, *first, *args, **columns, **options)
        return checks.finish(run_at(self._home(), call))
