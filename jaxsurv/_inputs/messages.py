"""The messages of checks on traced input, for callers who ask for them."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column

P = ParamSpec("P")
T = TypeVar("T")

# The thread that asks, or None. It is part of the key to `jit`'s cache, so a function that has run
# without messages is traced again with them.
_asking = jax.make_user_context(None)
_inboxes: dict[int, list[str] | None] = {}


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
