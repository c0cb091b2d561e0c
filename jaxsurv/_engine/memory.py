"""Work that is done once for a group of calls, such as those that make up a report."""

import collections
import contextlib
import contextvars
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

P = ParamSpec("P")
T = TypeVar("T")
_Memory = collections.ChainMap[object, Any]
_memory = contextvars.ContextVar[_Memory | None]("memory", default=None)


@contextlib.contextmanager
def remembering(on: bool = True) -> Iterator[None]:
    """Within this block, `remembered` functions keep their results. It sees those of an outer one.

    No array may be changed meanwhile. Turn it off before starting a trace that calls those
    functions, as their results would outlive it.
    """
    outer, own = _memory.get(), dict[object, Any]()
    earlier = _memory.set(_Memory(own, *getattr(outer, "maps", ())) if on else None)
    try:
        yield
    finally:
        _memory.reset(earlier)
        own.clear()


def _flat(args: object) -> tuple[list[object], object]:
    return jax.tree.flatten(args, is_leaf=lambda x: type(x) is list)  # A list may be a column.


def identity(*args: object) -> object:
    """It is equal for arguments that are made of the same objects."""
    leaves, structure = _flat(args)
    return structure, *(x if type(x) in (int, str) else (id(x),) for x in leaves)


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """A pure function that, while `remembering`, runs once for the same positional arguments.

    Arrays are the same if they are one object, and a result is dropped with any of its arrays.
    Keywords are not compared, so they may do no more than word an error.
    """

    @functools.wraps(function)
    def once(*args: P.args, **wording: P.kwargs) -> T:
        if (memory := _memory.get()) is None:
            return function(*args, **wording)
        key = function, identity(*args)
        if key not in memory:
            # An id is unique only while its object lives.
            watched = [
                weakref.ref(x, lambda _: memory.pop(key, None))
                if isinstance(x, np.ndarray | jax.Array)
                else x
                for x in _flat(args)[0]
            ]
            memory[key] = function(*args, **wording), watched
        return memory[key][0]

    return once
