"""Work that is done once for a group of calls, such as those that make up a report."""

import contextlib
import contextvars
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax

from jaxsurv._engine.arrays import Column

P = ParamSpec("P")
T = TypeVar("T")
_scopes = contextvars.ContextVar[tuple[dict[object, Any], ...]]("scopes", default=())


@contextlib.contextmanager
def remembering(on: bool = True) -> Iterator[None]:
    """Within this block, `remembered` functions keep their results. It sees those of an outer one.

    No array may be changed meanwhile. Turn it off before starting a trace that calls those
    functions, as their results would outlive it.
    """
    own = dict[object, Any]()
    earlier = _scopes.set((own, *_scopes.get()) if on else ())
    try:
        yield
    finally:
        _scopes.reset(earlier)
        own.clear()


def identity(*args: object) -> tuple[object, list[object]]:
    """A key that is equal for arguments made of the same objects; and those objects."""
    # A list is likely to be a long column, and so counts as one object.
    leaves, structure = jax.tree.flatten([None if type(x) is list else x for x in args])
    leaves += [x for x in args if type(x) is list]
    return (structure, *[(x,) if type(x) in (str, int) else id(x) for x in leaves]), leaves


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """A pure function that, while `remembering`, runs once for the same positional arguments.

    Arrays are the same if they are one object, and a result is dropped with any of its arrays.
    Keywords are not compared, so they may do no more than word an error.
    """

    @functools.wraps(function)
    def once(*args: P.args, **wording: P.kwargs) -> T:
        if not (scopes := _scopes.get()):
            return function(*args, **wording)
        key, objects = identity(function, *args)
        for scope in scopes:
            if key in scope:
                return scope[key][0]
        # An id is unique only while its object lives, so each is either watched or held.
        watched = [
            weakref.ref(x, lambda _: scopes[0].pop(key, None)) if isinstance(x, Column) else x
            for x in objects
        ]
        scopes[0][key] = function(*args, **wording), watched
        return scopes[0][key][0]

    return once
