"""How a call is written down."""

from collections.abc import Callable
from typing import NamedTuple


class Entry(NamedTuple):
    """`call(d, **options)`, and what sets it apart from most.

    Attributes:
        kind: "metric" gives one array; "loss" is also differentiated in `d["risk"]`; or "other".
        from_origin: Whether it counts time from 0, so that dates and shifted times do not apply.
        in_time_units: Whether its result changes with the unit of time.
        by_value: Whether it reads the values of `d["risk"]`, and not only their order.
        by_one_row: Whether it has a value for one row, or with no event.
        repeats: Whether a weight of 2 is exactly a repeated row.
        loops: How many loops it has on an accelerator.
        iterates: Whether one of those runs until a fit converges.
    """

    call: Callable
    kind: str = "metric"
    from_origin: bool = False
    in_time_units: bool = False
    by_value: bool = False
    by_one_row: bool = False
    repeats: bool = True
    loops: int = 0
    iterates: bool = False


class Call:
    """`function` of some of a dict's entries. A name may also be a function of the dict."""

    def __init__(self, function, names, fixed, summary=lambda found: found):
        self.function, self.names, self.fixed, self.summary = function, names, fixed, summary

    def arguments(self, d, **options):
        keywords = {key: d[x[1:]] if str(x)[0] == "@" else x for key, x in self.fixed.items()}
        return [x(d, options) if callable(x) else d[x] for x in self.names], keywords | options

    def through(self, route, d, **options):
        """The result of `route`, such as `estimate`, on the function and its arguments."""
        args, keywords = self.arguments(d, **options)
        return route(self.function, *args, **keywords)

    def __call__(self, d, **options):
        args, keywords = self.arguments(d, **options)
        return self.summary(self.function(*args, **keywords))


def plain(function, *names, **fixed):
    return Call(function, names, fixed)


def then(call, summary):
    return Call(call.function, call.names, call.fixed, summary)
