"""A checked call, ready to run once or under many sets of case weights."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.tuning import tuning
from jaxsurv._inputs.arrays import Column, at_hand, fetch, float_type, on_host, varying_alike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.traced import poisoned

P = ParamSpec("P")
T = TypeVar("T")
_SKEW = 32  # Stacked arrays whose length is a multiple of a page compete for one cache line.
Weighted = Callable[[Array], T]


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["rows", "options", "weights", "valid"],
    meta_fields=["stage"],
)
@dataclasses.dataclass(frozen=True)
class Task(Generic[T]):
    """What goes to the device.

    Attributes:
        stage: Given `*rows` and `**options`, does the work that needs no weights, such as sorting,
            and returns the function of the case weights that does the rest.
        rows: Pytrees of arrays with one entry per row.
        weights: The call's own case weights, zero or false for rows that play no part.
    """

    stage: Callable[..., Weighted[T]]
    rows: tuple[Any, ...]
    options: dict[str, Any]
    weights: Column
    valid: Column

    def staged(self) -> tuple[Weighted[T], Array]:
        """The result as a function of the case weights, and the call's own."""
        rows, options, weights = varying_alike((self.rows, self.options, self.weights))
        if len(weights) > tuning().long_rows:
            # Or XLA would work through closed-over arrays while compiling.
            rows, weights = jax.tree.map(lax.optimization_barrier, (rows, weights))
        function = self.stage(*rows, **options)
        return lambda w: poisoned(function(w), self.valid), jnp.asarray(weights, float_type())


@jax.jit
def _run(task: Task[T]) -> T:
    function, weights = task.staged()
    return function(weights)


def _padded_size(n: int) -> int:
    """One of few sizes, so that a new number of rows seldom needs compiling."""
    if n <= 1024:
        return next(size for size in (64, 256, 1024) if n <= size)
    n += _SKEW
    if n <= 20_480:
        return (1280 << (-(-n // 1280) - 1).bit_length()) - _SKEW
    step = 1 << n.bit_length() - 4
    return -(-n // step) * step - _SKEW


def _extended(x: Column, size: int, fill: Column = 0) -> Column:
    n, shape = len(x), (size, *x.shape[1:])
    if n == size and not on_host(x):  # JAX may read a host array after its owner has refilled it.
        return x
    if x.dtype.kind == "i":
        fill = np.arange(n, size, dtype=x.dtype).reshape(-1, *(1,) * (x.ndim - 1))
    if not on_host(x):
        return jnp.concatenate([x, jnp.full((size - n, *shape[1:]), fill, x.dtype)])
    dtype = float_type() if x.dtype.kind == "f" else x.dtype
    if x.size < 1 << 15:
        longer = np.empty(shape, dtype)
    else:  # On the CPU, JAX uses an array in place if it starts at a multiple of 64 bytes.
        memory = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
        longer = np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)
    longer[:n], longer[n:] = x, fill
    return longer


def padded(rows: Any, size: int) -> Any:
    """Adds rows that rank last, each in its own group, with other floats and flags zero."""

    def pad(x: Column) -> Column:
        if not isinstance(x, Scores):
            return _extended(x, size)
        fixed = x.value if on_host(x.value) else lax.stop_gradient(x.value)
        value = _extended(x.value, size, fixed.max(initial=0))  # It must agree with the ranking.
        return Scores(padded(x.ranking, size), value)

    return jax.tree.map(pad, rows, is_leaf=lambda x: type(x) is Scores and x.value is not None)


def trimmed(result: Array, rows: slice) -> Array:
    """`result[rows]`, on the host where possible: slicing on the device compiles for each size."""
    if len(range(len(result))[rows]) == len(result):
        return result
    return jax.device_put(fetch(result)[rows])


class Job(Generic[T]):
    """A `Task`, with the gate that checked it."""

    def __init__(self, gate: Gate, stage: Callable[..., Weighted[T]], *rows: Any, **options: Any):
        weights = gate.live if gate.weights is None else gate.weights
        self.gate, self.task = gate, Task(stage, rows, options, weights, gate.valid)

    def padded(self) -> Task[T]:
        """The task at a size that is shared, or if the caller compiles it anyway, just round."""
        task, n, weights = self.task, self.gate.n, self.task.weights
        if not n or at_hand(*jax.tree.leaves((task.rows, task.weights))):
            size = _padded_size(n)
        else:  # Long loops vectorise only if they split evenly between threads.
            size = n + -n % 32 * (n > tuning().long_rows)
            if self.gate.weights is None and self.gate.active is None:
                weights = jnp.ones(n, bool)  # XLA can simplify these, and need not be sent them.
        rows, weights = padded((task.rows, weights), size)
        return Task(task.stage, rows, task.options, weights, task.valid)

    def unpadded(self) -> Task[T]:
        """The task at its own size, on copies of the caller's arrays."""
        return jax.tree.map(lambda x: x.copy() if type(x) is np.ndarray else x, self.task)

    def run(self) -> T:
        return self.gate.announce(_run(self.padded()))


_PREPARERS: dict[int, Callable[..., Job[Any]]] = {}


def metric(prepare: Callable[P, Job[T]]) -> Callable[P, T]:
    """Makes a public function of one that returns a `Job`, and lets inference find the job."""

    @entry_point
    @functools.wraps(prepare)
    def public(*args: P.args, **options: P.kwargs) -> T:
        return prepare(*args, **options).run()

    public.__annotations__ = {**prepare.__annotations__, "return": Array}
    _PREPARERS[id(public)] = prepare
    return public


def preparer(function: Callable[..., Any]) -> Callable[..., Job[Any]] | None:
    """What makes the job for one of the library's metrics; None for any other function."""
    if type(function) is not functools.partial:
        return _PREPARERS.get(id(function))
    inner = preparer(function.func)
    return inner and functools.partial(inner, *function.args, **function.keywords)
