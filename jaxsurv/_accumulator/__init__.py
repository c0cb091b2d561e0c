"""Gathering the batches of an evaluation loop. Pairs span batches, so every row is kept."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv._accumulator.packing import needs_packing, pack, unpack
from jaxsurv._curves.predicted import PredictedCurves, Predictions
from jaxsurv._engine.arrays import Column, is_float, namespace, on_host, to_float, widened, xp
from jaxsurv._engine.scans import pad_to
from jaxsurv._inputs.checks import Checks, positive_integer
from jaxsurv._inputs.containers import (
    WHOLE_FLOATS,
    ArrayLike,
    at_hand,
    fetch,
    is_zoned,
    kind_of,
    zoned,
)
from jaxsurv._inputs.gate import MAX_ROWS, Gate
from jaxsurv._inputs.placement import Home, home_of, run_at

T = TypeVar("T")
Columns = dict[str, Column]
_Layout = tuple[int, bool, tuple[str, ...]]  # `capacity`, `rolling` and the keys of the pytree.
# Of what is pickled. Format 2 adds `rolling` and `frame`, and is written only if they are needed.
_FORMATS = 1, 2
_LABELS = "strata", "cluster", "resample_within", "by"
_GRID = "risk_grid"  # The curves' grid, among the packed columns.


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


def _unmerged(parts: list[Column]) -> list[Column]:
    """Batches of labels, as objects if joining them would round long integers to floats."""
    kinds = {x.dtype.kind for x in parts}
    if len(kinds) > 1 and kinds <= set("biuf"):
        whole = (np.asarray(x, float) for x in parts if x.dtype.kind in "iu")
        if any((abs(x) >= WHOLE_FLOATS).any() for x in whole):
            return [np.asarray(x).astype(object) for x in parts]
    return parts


def _check_kinds(name: str, was: Column, now: Column) -> None:
    kinds = {kind_of(was), kind_of(now)}
    as_objects = name in _LABELS and "O" in (was.dtype.kind, now.dtype.kind)
    if len(kinds) > 1 and not (as_objects and "numbers" in kinds):  # Objects can hold numbers.
        raise ValueError(f"`{name}` holds {kind_of(now)} in this batch, but held {kind_of(was)}.")


def _read(gate: Gate, name: str, given: ArrayLike) -> Column:
    values, missing = gate.unchecked(name, given, wide=True, labels=name in _LABELS)
    if missing is None:
        return values
    if is_float(values):  # The metric knows whether it needs them.
        return xp.where(missing, np.nan, widened(values))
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


def _taken_apart(risk: Predictions) -> tuple[dict[str, ArrayLike], PredictedCurves | None]:
    """The columns of a prediction, and for curves their frame: all that the rows share."""
    if not isinstance(risk, PredictedCurves):
        return {"risk": risk}, None
    risk = risk._for_storage()
    columns = risk._columns()
    return {f"risk{name}": x for name, x in columns.items()}, risk.replace(**dict.fromkeys(columns))


def _put_together(columns: Columns, frame: PredictedCurves | None) -> Predictions:
    """Undoes `_taken_apart`, and takes the prediction out of `columns`."""
    if frame is None:
        return columns.pop("risk")
    names = [name for name in frame._pads if f"risk{name}" in columns]
    return frame.replace(**{name: columns.pop(f"risk{name}") for name in names})


def _check_frames(gate: Gate, was: PredictedCurves | None, now: PredictedCurves | None) -> None:
    message = "This batch's curves must share the earlier ones' grid, interpolation and baseline."
    kinds: list[object] = [jax.tree.structure(x) for x in (was, now)]
    if kinds[0] != kinds[1]:
        raise ValueError(message)
    for old, new in zip(*(map(fetch, jax.tree.leaves(x)) for x in (was, now)), strict=True):
        if old.shape != new.shape or kind_of(old) != kind_of(new):
            raise ValueError(message)
        if is_float(old) and is_float(new):  # One of them may have been narrowed by `jit`.
            old, new = to_float(old), to_float(new)
        gate.forbid(old != new, message)


@jax.tree_util.register_pytree_with_keys_class
class Accumulator:
    """Collects batches, so that a metric is exactly that of all their rows together.

    A mean of per-batch concordances is a different number. An accumulator is immutable and a
    pytree: pass it through `jit`, or carry it through `scan` once it is allocated. It can be
    pickled, or checkpointed with Orbax and restored into an allocated one.

    Args:
        capacity: The most rows that it will hold. Going past it raises, or under a trace makes
            `compute` raise or give NaN.
        rolling: Keeps the newest `capacity` rows instead, as a memory bank for a pairwise loss on
            tiny batches. Add a batch inside the loss, so that the gradient reaches its rows.

    Examples:
        >>> from jaxsurv import harrell_c
        >>> rows = Accumulator(10).add([3.0, 1.0], [2, 4], [1, 0]).add([1.0, 2.0], [5, 7], [1, 1])
        >>> int(rows.count), float(rows.compute(harrell_c))
        (4, 0.75)
        >>> bank = Accumulator(2, rolling=True).add([1.0, 3.0], [2, 4], [1, 1]).add([2.0], [5], [1])
        >>> int(bank.count), float(bank.compute(harrell_c))
        (2, 1.0)
    """

    capacity: int
    rolling: bool
    count: Column
    """The number of rows held; above `capacity` after an overflow."""

    def __init__(self, capacity: int, *, rolling: bool = False) -> None:
        self.capacity, self.count = positive_integer("capacity", capacity), np.zeros((), np.int32)
        if self.capacity > MAX_ROWS:
            raise ValueError(f"`capacity` is {self.capacity:,}; the limit is {MAX_ROWS:,}.")
        self.rolling = bool(rolling)
        self._stored: Columns | _Chunk = {}
        self._frame: PredictedCurves | None = None
        self._packed: Columns = {}  # What came as bytes from a pytree's leaves; see `_opened`.

    def tree_flatten_with_keys(self) -> tuple[list[tuple[object, object]], _Layout]:
        """A checkpoint is keyed by these names, so each has a version."""
        columns, frame, packed = dict(self._buffers()), self._frame, dict(self._packed)
        for name in [name for name, x in columns.items() if needs_packing(x)]:
            packed[name] = pack(name, columns.pop(name))
        if frame is not None and needs_packing(frame.grid):
            packed[_GRID], frame = pack("grid", frame.grid), frame.replace(grid=None)
        parts: dict[str, object] = {"count": self.count, "columns_v1": columns}
        parts |= {} if frame is None else {"frame_v1": frame}
        parts |= {"packed_v1": packed} if packed else {}
        keyed = [(jax.tree_util.DictKey(name), x) for name, x in parts.items()]
        return keyed, (self.capacity, self.rolling, tuple(parts))  # type: ignore[return-value]

    def __getstate__(self) -> dict[str, Any]:
        """One set of rows on the host, however many batches they came in."""
        if self._packed:
            return self._opened().__getstate__()
        count = np.asarray(self.count)
        columns = {name: np.array(x) for name, x in self._rows().items()}
        state = {"format": 1, "capacity": self.capacity, "count": count, "columns": columns}
        if self.rolling or self._frame is not None:
            state |= {"format": 2, "rolling": self.rolling, "frame": jax.device_get(self._frame)}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format", 0) not in _FORMATS:
            raise ValueError(f"This accumulator is not in a format that opens here: {_FORMATS}.")
        self.capacity, self.count = state["capacity"], state["count"]
        self.rolling, self._frame = state.get("rolling", False), state.get("frame")
        self._stored = _Chunk(state["columns"], None, None) if state["columns"] else {}
        self._packed = {}

    @classmethod
    def tree_unflatten(cls, layout: _Layout, leaves: Any) -> "Accumulator":
        new, parts = cls(layout[0], rolling=layout[1]), dict(zip(layout[2], leaves, strict=True))
        new.count, new._stored = parts["count"], parts["columns_v1"]
        new._frame, new._packed = parts.get("frame_v1"), parts.get("packed_v1", {})
        return new

    def _holding(
        self, count: Any, stored: Columns | _Chunk, frame: PredictedCurves | None = None
    ) -> "Accumulator":
        new = type(self)(self.capacity, rolling=self.rolling)
        new.count, new._stored, new._frame = count, stored, frame
        return new

    def _opened(self) -> "Accumulator":
        """With its bytes unpacked. `tree_unflatten` cannot do that: its leaves may be anything."""
        columns = self._buffers() | {name: unpack(name, x) for name, x in self._packed.items()}
        frame = self._frame
        if frame is not None and _GRID in columns:
            frame = frame.replace(grid=columns.pop(_GRID))
        return self._holding(self.count, columns, frame)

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
        parts = {name: [batch[name] for batch in batches] for name in batches[0]}
        return {name: _joined(_unmerged(x) if name in _LABELS else x) for name, x in parts.items()}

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

    def _check_sound(self, checks: Checks) -> None:
        """A traced step cannot raise, so it leaves the count above the capacity."""
        full = "" if self.rolling else f"more rows than `capacity`, {self.capacity:,}, or "
        message = f"There were {full}traced batches with an invalid `where` or another grid."
        checks.forbid(self.count > self.capacity, message)

    def allocate(
        self, risk: Predictions, time: ArrayLike, event: ArrayLike, **columns: ArrayLike
    ) -> "Accumulator":
        """Fixes the columns' shapes and dtypes from an example batch, without adding its rows."""
        nothing = np.zeros(Gate("time", time, None, None).n, bool)
        return self.add(risk, time, event, where=nothing, **columns)

    def add(
        self,
        risk: Predictions,
        time: ArrayLike,
        event: ArrayLike,
        *,
        where: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> "Accumulator":
        """Returns an accumulator that also holds this batch.

        Args:
            risk: (b,), (b, H) or `PredictedCurves` on one grid: the metric's first argument.
            time: (b,) time of the event or of censoring.
            event: (b,) true where the event was seen, or cause codes.
            where: (b,) false for padding, which takes no room.
            **columns: Other per-row keywords of the metric, such as `weights`, `ipcw` or `strata`.
        """
        if self._packed:
            return self._opened().add(risk, time, event, where=where, **columns)
        gate = Gate("time", time, None, where)
        predicted, frame = _taken_apart(risk)
        given = {**predicted, "time": time, "event": event, **columns}
        batch = {name: widened(_read(gate, name, x)) for name, x in given.items()}
        gate.check_index("risk", risk)  # The columns of curves do not carry it.
        held = self._stored.columns if isinstance(self._stored, _Chunk) else self._stored
        was, now = ({name: x.shape[1:] for name, x in c.items()} for c in (held, batch))
        if held and was != now:
            raise ValueError(f"This batch's columns and row shapes are {now}, but were {was}.")
        for name, earlier_rows in held.items():
            if gate.n and len(earlier_rows):
                _check_kinds(name, earlier_rows, batch[name])
        if held:
            _check_frames(gate, self._frame, frame)
            frame = self._frame
        if self._concrete() and at_hand(gate.live, gate.valid, *batch.values()):
            home = self._home() or home_of(given.values())
            return self._holding(*self._chained(gate, batch, home), frame)
        return self._holding(*self._written(gate, batch), frame)

    def _chained(self, gate: Gate, batch: Columns, home: Home) -> tuple[Column, Columns | _Chunk]:
        """The count and the rows after an eager step."""
        self._check_sound(gate)
        count = int(self.count) + int(gate.live.sum())
        earlier = self._stored if isinstance(self._stored, _Chunk) else None
        if self._stored and earlier is None:
            earlier = _Chunk(self._rows(), None, None)
        chunk = _Chunk({name: x[gate.live] for name, x in batch.items()}, earlier, home)
        if count > self.capacity:
            if not self.rolling:
                raise ValueError(f"More rows than `capacity`, {self.capacity:,}.")
            rows = self._holding(count, chunk)._rows()
            newest = {name: x[-self.capacity :].copy() for name, x in rows.items()}
            count, chunk = self.capacity, _Chunk(newest, None, home)
        return np.asarray(
            count, np.int32
        ), chunk if gate.live.any() or not self._stored else self._stored

    def _written(self, gate: Gate, batch: Columns) -> tuple[Column, Columns]:
        """The same after a traced step. The buffers hold the rows from the oldest on."""
        buffers = self._buffers() or {
            name: pad_to(jnp.asarray(x)[:0], self.capacity) for name, x in batch.items()
        }
        count = self.count + gate.live.sum(dtype=jnp.int32)
        dropped = jnp.maximum(count - self.capacity, 0) if self.rolling else 0
        slots = self.count + jnp.cumsum(gate.live, dtype=jnp.int32) - 1 - dropped
        slots = jnp.where(gate.live & (slots >= 0), slots, self.capacity)

        def written(name: str) -> jax.Array:
            parts = buffers[name], batch[name]
            if self.rolling and all(map(is_float, parts)):  # Training loses nothing by rounding.
                parts = jnp.asarray(parts[0]), jnp.asarray(parts[1])
            dtype = jax.dtypes.canonicalize_dtype(parts[0].dtype)
            buffer, rows = (jnp.asarray(_fitted(name, x, dtype)) for x in parts)
            buffer = jnp.roll(buffer, -dropped, 0) if self.rolling else buffer
            return buffer.at[slots].set(rows, mode="drop")

        sound, valid = self.count <= self.capacity, gate.valid
        sound = sound if valid is None else sound & valid
        count = jnp.where(sound, jnp.minimum(count - dropped, self.capacity + 1), self.capacity + 1)
        return count, {name: written(name) for name in batch}

    def compute(self, metric: Callable[..., T], *args: Any, **options: Any) -> T:
        """`metric(risk, time, event, *args, **columns, **options)` on all rows so far.

        `metric` may also be `evaluate`, or `functools.partial(estimate, uno_c)`.
        """
        if self._packed:
            return self._opened().compute(metric, *args, **options)
        if not self._stored:
            raise ValueError("No batch has been added. `add` returns a new accumulator: keep it.")
        checks = Checks()
        self._check_sound(checks)
        if self._concrete():
            columns = self._rows()
        else:
            held = jnp.arange(self.capacity, dtype=jnp.int32) < self.count
            columns = {**self._buffers(), "where": held}
        first = _put_together(columns, self._frame), columns.pop("time"), columns.pop("event")
        call = functools.partial(metric, *first, *args, **columns, **options)
        return checks.finish(run_at(self._home(), call))
