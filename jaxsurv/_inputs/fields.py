"""Public metrics that return a named tuple."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from jaxsurv._core.statistic import UNBOUNDED, Range
from jaxsurv._inputs.plan import Plan, metric

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])
_ranges: list[tuple[object, Any]] = []


def metric_returning(kind: type[T]) -> Callable[[Callable[P, Plan[T]]], Callable[P, T]]:
    """`metric`, for a plan whose result is a `kind` and not an array."""

    def decorate(planner: Callable[P, Plan[T]]) -> Callable[P, T]:
        public = metric(cast(Any, planner))
        public.__annotations__["return"] = kind
        vars(public)["__signature__"] = inspect.signature(public).replace(return_annotation=kind)
        return cast(Callable[P, T], public)

    return decorate


def ranging(kind: Any, *fields: Range) -> Callable[[F], F]:
    """Gives inference the range of each field, for a function that it calls and has no plan for."""

    def decorate(function: F) -> F:
        _ranges.append((function, kind(*fields)))
        return function

    return decorate


def ranges_of(function: object) -> Range:
    if type(function) is functools.partial:
        return ranges_of(function.func)
    return next((ranges for known, ranges in _ranges if known is function), UNBOUNDED)
