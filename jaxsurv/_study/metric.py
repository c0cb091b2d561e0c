"""What makes a function a metric: it gives a `Study`, which inference and the report take up."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from jax import Array

from jaxsurv._core.statistic import UNBOUNDED, Limits
from jaxsurv._inputs.placement import entry_point
from jaxsurv._study.study import Study

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])


class About(NamedTuple):
    """What a metric's function knows of itself.

    Attributes:
        title: For a table; and `phrase`, for a sentence.
        study: It takes the metric's arguments. None for a function that can only be called.
        limits: The range of such a function's values.
    """

    name: str
    title: str
    phrase: str
    study: Callable[..., Study[Any]] | None = None
    limits: Limits = UNBOUNDED


def about(function: Callable[..., object]) -> About:
    """Of any function. One that is not marked is known only by its name."""
    if type(function) is functools.partial:
        inner = about(function.func)
        study = inner.study and functools.partial(inner.study, *function.args, **function.keywords)
        return inner._replace(study=study)
    owner, known = getattr(function, "_about", (None, None))
    name = getattr(function, "__name__", type(function).__name__)
    # `functools.wraps` copies the mark to a function that may compute something else.
    return known if known and owner is function else About(name, name, name)


def metric(
    title: str, phrase: str | None = None
) -> Callable[[Callable[P, Study[T]]], Callable[P, T]]:
    """Turns a function that returns a `Study` into the metric that returns its value.

    `estimate`, `bootstrap` and `evaluate` ask for the study instead, so they check and sort once.

    Args:
        title: The metric's name in a report's tables.
        phrase: Its name within a sentence, such as "the Brier score". By default it is the title.
    """

    def decorate(study: Callable[P, Study[T]]) -> Callable[P, T]:
        @entry_point
        @functools.wraps(study)
        def public(*args: P.args, **options: P.kwargs) -> T:
            return study(*args, **options).result()

        del public.__wrapped__  # type: ignore[attr-defined]
        kind = (*typing.get_args(study.__annotations__.get("return")), Array)[0]
        public.__annotations__ = study.__annotations__ | {"return": kind}
        signature = inspect.signature(study).replace(return_annotation=kind)
        known = About(study.__name__, title, phrase or title, study)
        vars(public).update(__signature__=signature, _about=(public, known))
        return public

    return decorate


def ranging(limits: Limits) -> Callable[[F], F]:
    """Gives inference the range of each field, for a function that has no `Study`."""

    def decorate(function: F) -> F:
        vars(function)["_about"] = function, about(function)._replace(limits=limits)
        return function

    return decorate
