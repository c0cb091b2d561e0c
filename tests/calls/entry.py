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


def plain(function, *names, **fixed):
    def call(d, **options):
        keywords = {key: d[x[1:]] if str(x)[0] == "@" else x for key, x in fixed.items()}
        return function(*(d[name] for name in names), **keywords, **options)

    return call


def then(call, summary):
    return lambda d, **options: summary(call(d, **options))
