"""Public metrics that return a named tuple."""

import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from jaxsurv._inputs.plan import Plan, metric

P = ParamSpec("P")
T = TypeVar("T")


def metric_returning(kind: type[T]) -> Callable[[Callable[P, Plan[T]]], Callable[P, T]]:
    """`metric`, for a plan whose result is a `kind` and not an array."""

    def decorate(planner: Callable[P, Plan[T]]) -> Callable[P, T]:
        public = metric(cast(Any, planner))
        public.__annotations__["return"] = kind
        vars(public)["__signature__"] = inspect.signature(public).replace(return_annotation=kind)
        return cast(Callable[P, T], public)

    return decorate
