"""What a report warns of, in plain words."""

import math
from collections.abc import Iterator

from jaxsurv._plots.axes import show
from jaxsurv._report.findings import Row, Support
from jaxsurv._report.sections import CONCORDANCES


def _dominated(part: Support) -> bool:
    """Whether the weights cost half the rows' precision, or one is both large and outsized."""
    rows = part.cases + (part.controls or 0)
    outsized = part.largest_share > max(0.1, 5 / max(rows, 1))
    return outsized or part.effective_n < rows / 2


def notes(rows: list[Row], support: list[Support]) -> Iterator[str]:
    concordances = [r for r in rows if r.metric in CONCORDANCES and r.versus is None]
    for model in dict.fromkeys(row.model for row in concordances if row.high < 0.5):
        yield (
            f"C is clearly under 0.5 for {model!r}: its direction is probably reversed. A higher "
            "risk must mean an earlier event, so negate predicted times or survival probabilities."
        )
    if any(math.isnan(row.value) for row in concordances):
        yield "No pair is comparable, so C is undefined."
    for part in support:
        where = "in Uno's C" if part.horizon is None else f"at horizon {show(part.horizon)}"
        if part.horizon is not None and not (part.cases and part.controls):
            yield f"There is no {'control' if part.cases else 'case'} {where}."
        elif _dominated(part):
            yield (
                f"A few censoring weights dominate {where}: the largest is "
                f"{part.largest_share:.0%} of the total and the effective n is "
                f"{part.effective_n:,.0f}. Use an earlier "
                f"{'`tau`' if part.horizon is None else 'horizon'}."
            )
