"""Checks on values. A bad one raises, or where it is traced makes the result NaN."""

import contextlib
import functools
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import ParamSpec, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, is_float, on_host, to_float, xp
from jaxsurv._engine.ratios import poisoned
from jaxsurv._inputs.containers import ArrayLike, at_hand, fetch, read_all

P = ParamSpec("P")
T = TypeVar("T")

# The thread that asks, or None. It is part of the key to `jit`'s cache, so a function that has run
# without messages is traced again with them.
_asking = jax.make_user_context(None)
_inboxes: dict[int, list[str] | None] = {}
SWAPPED = "Are `time` and `event` swapped?"
_ROUNDING = 1e-5  # What float32 sums of probabilities may be out by.
_HALF_ROUNDING = 2**-5  # The same for bfloat16: four of its steps above 1.
_KINDS = {"number": "biuf", "time": "iufmM", "label": "biufmMUSTO"}


def wanted() -> bool:
    return _asking.value is not None


def reported(checks: Sequence[tuple[str, Column]]) -> Array:
    """Whether no check failed. When the program runs, the first that did sends its message."""
    thread, (messages, failures) = _asking.value, zip(*checks, strict=True)

    def send(failed: Array) -> np.ndarray | np.bool_:
        flags = np.asarray(failed)  # With a leading axis for each `vmap`.
        if flags.any():
            message, inbox = messages[np.nonzero(flags)[-1].min()], _inboxes.get(thread)
            if inbox is None:  # `checked` was itself traced, and has returned.
                raise ValueError(message)
            inbox.append(message)
        return ~flags.any(-1)

    failed = jnp.stack(failures)
    flag = jax.ShapeDtypeStruct((), bool)
    sent = jax.pure_callback(send, flag, failed, vmap_method="expand_dims")
    return sent & ~failed.any()


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, with the checks on traced input raising their messages instead of giving NaN.

    Wrap the outermost function, such as a jitted training step. It is compiled once more, with the
    messages, and each call waits for its result. The function itself is not changed or slowed.

    Raises:
        ValueError: A call of jaxsurv inside `function` had invalid input, in any `vmap` lane.

    Examples:
        >>> import jax, numpy as np
        >>> from jaxsurv import harrell_c
        >>> rows = np.array([2.0, 1.0]), np.array([1, 2]), np.array([2, 1])
        >>> checked(jax.jit(harrell_c))(*rows)
        Traceback (most recent call last):
        ValueError: `event` must be 0 (censored) or 1.
    """

    @functools.wraps(function, updated=())
    def with_messages(*args: P.args, **options: P.kwargs) -> T:
        thread, inbox = threading.get_ident(), list[str]()
        outer, _inboxes[thread] = _inboxes.get(thread), inbox
        try:
            with _asking(thread):
                return jax.block_until_ready(function(*args, **options))
        finally:
            _inboxes[thread] = outer
            if inbox:  # It also explains any error that the NaN went on to cause.
                raise ValueError(inbox[0])

    return with_messages


def _any(flags: Array) -> Array:
    if flags.ndim == 2:  # On the CPU, one long reduction would store the whole matrix first.
        flags = jax.lax.optimization_barrier(flags.any(1))
    return flags.any()


def check_kind(name: str, values: Column, kind: str) -> None:
    if values.dtype.kind not in _KINDS[kind] and not is_float(values):
        wanted = "numbers or durations" if kind == "time" else f"{kind}s"
        swapped = (name, values.dtype.kind) in (("event", "m"), ("event", "M"), ("time", "b"))
        message = f"`{name}` must hold {wanted}, but its dtype is {values.dtype}."
        raise ValueError(f"{message} {SWAPPED}" if swapped else message)


def positive_integer(name: str, value: int | Column, least: int = 1) -> int:
    """Checks an option that sets a shape, and so cannot be traced."""
    value = fetch(value)
    if (
        not on_host(value)
        or np.ndim(value)
        or np.asarray(value).dtype.kind not in "iu"
        or value < least
    ):
        raise ValueError(f"`{name}` must be a concrete integer of at least {least}, not {value!r}.")
    return int(value)


def past_0_or_1(values: Column) -> Column:
    """Which probabilities are out by more than rounding, in the type that they were computed in."""
    excess = xp.maximum(values - 1, -values)
    with np.errstate(over="ignore"):
        from_half = (values.astype(np.float16) == values) & (excess <= _HALF_ROUNDING)
    return (excess > _ROUNDING) & ~from_half


def one_of(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` must be one of {choices}, not {value!r}.")


@contextlib.contextmanager
def naming(what: str, kind: str = "Model") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{kind} {what!r}: {error}") from None


class Checks:
    """Collects what traced input must satisfy."""

    def __init__(self) -> None:
        self._failed: list[tuple[str, Array]] = []

    @property
    def valid(self) -> Array | None:
        """A traced boolean, or None while no check has been traced."""
        if not self._failed:
            return None
        if wanted():
            return reported([(text, _any(bad)) for text, bad in self._failed])
        by_shape: dict[tuple[int, ...], Array] = {}  # Each shape costs one reduction.
        for _, bad in self._failed:
            by_shape[bad.shape] = by_shape[bad.shape] | bad if bad.shape in by_shape else bad
        return ~functools.reduce(operator.or_, map(_any, by_shape.values()))

    def forbid(self, bad: Column | np.bool_, message: str, detail: Callable[[], str] = str) -> None:
        bad = fetch(bad)
        verdict = bad if on_host(bad) or not at_hand(bad) else fetch(bad.any())
        if not on_host(verdict):
            self._failed.append((message, cast(Array, bad)))
        elif np.count_nonzero(verdict):
            raise ValueError(f"{message} {detail()}".strip())

    def finish(self, result: T) -> T:
        """`result`, or NaN if a traced check fails."""
        return poisoned(result, self.valid)

    def option(
        self, name: str, given: ArrayLike, kind: str = "number", ndim: int | None = 0
    ) -> Column:
        """An argument that is not per row, with at most `ndim` axes."""
        values, missing = read_all(name, given)
        if missing is not None:
            self.forbid(missing, f"`{name}` must not be NaN or missing.")
        check_kind(name, values, kind)
        if ndim is not None and values.ndim > ndim:
            wanted = "a scalar or one-dimensional" if ndim else "a scalar"
            raise ValueError(f"`{name}` must be {wanted}, but has shape {values.shape}.")
        return values

    def level(self, given: ArrayLike) -> Array:
        level = to_float(self.option("level", given))
        self.forbid((level <= 0) | (level >= 1), "`level` must be between 0 and 1, such as 0.95.")
        return cast(Array, level)
