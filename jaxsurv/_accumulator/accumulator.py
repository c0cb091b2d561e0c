"""The accumulator. Pairs span batches, so it keeps every row."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv._accumulator import formats
from jaxsurv._accumulator.formats import Columns, check_same_frame, put_together, taken_apart
from jaxsurv._accumulator.packing import needs_packing, pack, unpack
from jaxsurv._curves.predicted import PredictedCurves, Predictions
from jaxsurv._engine.arrays import Column, is_float
from jaxsurv._engine.scans import pad_to
from jaxsurv._inputs.checks import Checks, positive_integer
from jaxsurv._inputs.containers import ArrayLike, at_hand, fetch
from jaxsurv._inputs.gate import MAX_ROWS, Gate
from jaxsurv._inputs.joining import check_same_kind, joined, read_batch, stored_as
from jaxsurv._inputs.placement import Home, home_of, run_at

T = TypeVar("T")
# `capacity`, `rolling`, the keys of the pytree, and the structure of any frame.
_Layout = tuple[int, bool, tuple[str, ...], Any]


class _Chunk(NamedTuple):
    """A batch added eagerly, which keeps its precision and costs no copy of the others."""

    columns: Columns
    earlier: "_Chunk | None"
    home: Home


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

    __module__ = "jaxsurv"  # So that a pickle holds no private name.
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
        self._spare: list[Any] = []  # See `by_position`.

    def tree_flatten_with_keys(self) -> tuple[list[tuple[object, object]], _Layout]:
        """A checkpoint is keyed by these names, so each has a version."""
        columns, frame, packed = dict(self._buffers()), self._frame, dict(self._packed)
        for name in [name for name, x in columns.items() if needs_packing(x)]:
            packed[name] = pack(name, columns.pop(name))
        parts: dict[str, object] = {"count": self.count, "columns_v1": columns}
        structure = None
        if frame is not None:
            shared = {name: x for name, x in vars(frame).items() if needs_packing(x)}
            packed |= {f"risk_{name}": pack(name, x) for name, x in shared.items()}
            frame = frame.replace(**dict.fromkeys(shared))
            parts["frame_v1"], structure = formats.by_position(frame, self._spare)
        parts |= {"packed_v1": packed} if packed else {}
        keyed = [(jax.tree_util.DictKey(name), x) for name, x in parts.items()]
        return keyed, (self.capacity, self.rolling, tuple(parts), structure)  # type: ignore[return-value]

    def __getstate__(self) -> dict[str, Any]:
        """One set of rows on the host, however many batches they came in."""
        if self._packed:
            return self._opened().__getstate__()
        return {
            "format": formats.FORMAT,
            "capacity": self.capacity,
            "rolling": self.rolling,
            "count": np.asarray(self.count),
            "columns": {name: np.array(x) for name, x in self._rows().items()},
            "frame": formats.stored_frame(self._frame),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        frame = formats.restored_frame(state)
        Accumulator.__init__(self, state["capacity"], rolling=state.get("rolling", False))
        self.count, self._frame = state["count"], frame
        self._stored = _Chunk(state["columns"], None, None) if state["columns"] else {}

    @classmethod
    def tree_unflatten(cls, layout: _Layout, leaves: Any) -> "Accumulator":
        new, parts = cls(layout[0], rolling=layout[1]), dict(zip(layout[2], leaves, strict=True))
        new.count, new._stored = parts["count"], parts["columns_v1"]
        new._packed = parts.get("packed_v1", {})
        if "frame_v1" in parts:
            new._frame, new._spare = formats.from_positions(parts["frame_v1"], layout[3])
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
        if frame is not None:
            shared = [name for name in vars(frame) if f"risk_{name}" in self._packed]
            frame = frame.replace(**{name: columns.pop(f"risk_{name}") for name in shared})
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
        return {name: joined(name, [batch[name] for batch in batches]) for name in batches[0]}

    def _buffers(self) -> Columns:
        if not isinstance(self._stored, _Chunk):
            return self._stored
        return {
            name: joined(name, [x, np.zeros((self.capacity - len(x), *x.shape[1:]), x.dtype)])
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
        predicted, frame = taken_apart(risk)
        given = {**predicted, "time": time, "event": event, **columns}
        batch = {name: read_batch(gate, name, x) for name, x in given.items()}
        gate.check_index("risk", risk)  # The curves' index is not on their columns.
        held = self._stored.columns if isinstance(self._stored, _Chunk) else self._stored
        was, now = ({name: x.shape[1:] for name, x in c.items()} for c in (held, batch))
        if held and was != now:
            raise ValueError(f"This batch's columns and row shapes are {now}, but were {was}.")
        for name, earlier_rows in held.items():
            if gate.n and len(earlier_rows):
                check_same_kind(name, earlier_rows, batch[name])
        if held:
            check_same_frame(gate, self._frame, frame)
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
        unchanged = self._stored and not gate.live.any()
        return np.asarray(count, np.int32), self._stored if unchanged else chunk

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
            if self.rolling and all(map(is_float, parts)):  # A bank for training may round floats.
                parts = jnp.asarray(parts[0]), jnp.asarray(parts[1])
            dtype = jax.dtypes.canonicalize_dtype(parts[0].dtype)
            buffer, rows = (jnp.asarray(stored_as(name, x, dtype)) for x in parts)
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
        risk, columns = put_together(columns, self._frame)
        first = risk, columns.pop("time"), columns.pop("event")
        call = functools.partial(metric, *first, *args, **columns, **options)
        return checks.finish(run_at(self._home(), call))
