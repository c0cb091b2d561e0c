"""Reading times and events into a `Cohort`."""

import functools
from types import EllipsisType
from typing import Any, Self

import numpy as np

from jaxsurv._core.weighting import Absent
from jaxsurv._engine.arrays import Column, widened, xp
from jaxsurv._engine.memory import remembered
from jaxsurv._engine.sort import Ranking, in_order, ranking
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.checks import SWAPPED
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.places import numbers
from jaxsurv._inputs.times import resorted, slack_of, snapped


class Outcomes(Gate):
    """The checked times and events of a call, from `read_outcomes`. Nothing changes them.

    Attributes:
        time: (n,) the times, in the type that they were given in.
        entry: The same for the entries, if there are any.
        horizons: The same for the horizons, in what `at` returns.
        cause: The code to score, or None; or `...` if the function scores no single cause.
        times: The times again, sorted to be set against limits.
    """

    entry: Column
    horizons: Column
    times: Times

    def __init__(
        self,
        time: ArrayLike,
        event: ArrayLike,
        where: ArrayLike | None,
        cause: ArrayLike | None = None,
        *,
        takes_cause: bool = False,
        ranked: bool = True,
    ) -> None:
        """Without `ranked`, no row can be compared with another or with a limit on time."""
        super().__init__("time", time, None, where)
        self.time = self.column("time", time, "time", least=True)
        self.cause: Column | EllipsisType | None = ...
        if cause is None:
            happened, case = self._event(event, takes_cause), None
        else:
            self.cause = self.option("cause", cause) * 1
            happened, case = self._causes(event, self.cause)
        mistakes.signed_times(self, self.time, happened)
        by_time = self._sort(happened) if ranked else None
        self.cohort = self.cohort.replace(
            time=numbers(self.time), by_time=by_time, event=happened, case=case
        )

    @functools.cached_property
    def rank(self) -> Column:
        return self.cohort.rank if self._base is None else self._base.rank

    @functools.cached_property
    def open_entry(self) -> Column:
        """The cuts for `time < entry`, which tell an entry at some row's exit from one after it."""
        return self.base._entry_cuts(self.entry, False)

    def _sort(self, event: Column) -> Ranking:
        """Ranks the times, once those that differ only by rounding are one."""
        by_time = ranking(self.time, last=~event)
        ascending = in_order(self.time, by_time.order)
        slack = slack_of(ascending)
        moved = snapped(ascending, slack)
        if moved is not None:
            by_time, ascending = resorted(by_time, ascending, moved, event), moved
        self.times = Times(self.time if moved is None else moved, ascending, slack)
        return by_time

    def _event(self, given: ArrayLike, takes_cause: bool) -> Column:
        causes = "give `cause=`" if takes_cause else "`event > 0` counts any cause as the event"
        advice = (
            "Recode 1/2 as `event == 2` and -1/1 as `event == 1`. "
            f"With competing risks, {causes}. {SWAPPED}"
        )
        return self.flag("event", given, "`event` must be 0 (censored) or 1.", advice)

    def _causes(self, given: ArrayLike, cause: Column) -> tuple[Column, Column]:
        codes = widened(self.column("event", given)) * 1
        self.forbid((cause <= 0) | (cause % 1 != 0), "`cause` must be a positive whole number.")
        malformed = (codes < 0) | ~xp.isfinite(codes) | (codes != xp.floor(codes))
        self.forbid_rows(malformed, "`event` must be 0 (censored) or a whole cause code.", SWAPPED)
        mistakes.swapped_causes(self.time, codes)
        return codes > 0, codes == cause

    @remembered
    def _entries(self, given: ArrayLike) -> tuple[Column, Column]:
        entry = self.column("entry", given, "time")
        return entry, self._entry_cuts(entry, True)

    @remembered
    def _entry_cuts(self, entry: Column, inclusive: bool) -> Column:
        cuts = self.times.up_to("entry", entry, inclusive=inclusive)
        if self.time.dtype == float:  # An entry of 0 is not rounded, so 1e-15 comes after it.
            exact = self.times._replace(slack=0.0).up_to("entry", np.zeros(()), inclusive=inclusive)
            cuts = xp.where(entry == 0, exact, cuts)
        self.forbid_rows(cuts > self.rank, "`entry` must be before `time`.")
        return xp.minimum(cuts, self.rank)

    @remembered
    def _tau(self, given: ArrayLike) -> Column:
        return self.times.up_to("tau", self.option("tau", given, "time"), inclusive=False)

    @remembered
    def _horizons(self, given: ArrayLike, entry: Column | None, *, name: str) -> dict[str, Column]:
        points = self.option(name, given, "time", ndim=None)
        cuts, open_cuts = (self.times.up_to(name, points, inclusive=x) for x in (True, False))
        if entry is None:
            return {"cuts": cuts, "open_cuts": open_cuts}
        points = points.reshape(-1)
        ranked = ranking(points)
        in_time = Times(points, in_order(points, ranked.order), self.times.slack)
        entered = in_time.up_to("entry", entry, inclusive=False)[:, None] <= ranked.rank[None]
        return {"cuts": cuts, "open_cuts": open_cuts, "entered": entered}

    def _points(self, name: str, given: ArrayLike, least: int) -> Column:
        points = self.option(name, given, "time", ndim=int(name != "horizon"))
        if points.size < least:
            raise ValueError(f"`{name}` needs {least} or more times, but has {points.size}.")
        return points

    def at(self, horizons: ArrayLike, name: str = "horizons", least: int = 1) -> Self:
        """These outcomes at `least` or more horizons. The name "horizon" takes a scalar."""
        points, entry = self._points(name, horizons, least), getattr(self, "entry", None)
        cuts = self.base._horizons(horizons, entry, name=name)
        return self.replace(horizons=points).with_cohort(**cuts)

    def closed_cuts(self) -> Column:
        """(H,) the cuts at the horizons, as `Weighting.closed` leaves them."""
        cohort = Absent().closed(self.cohort, self.cohort.weights) if self.n else self.cohort
        assert cohort.cuts is not None
        return cohort.cuts.reshape(-1)

    def increasing(
        self, name: str, given: ArrayLike, *, least: int, inclusive: bool
    ) -> tuple[Column, Column]:
        """Some increasing points, and the cuts at them."""
        points = self._points(name, given, least).reshape(-1)
        self.forbid(points[1:] <= points[:-1], f"`{name}` must be increasing.")
        return points, self.times.up_to(name, points, inclusive=inclusive)


@remembered
def _sorted(*columns: Any, takes_cause: bool) -> Outcomes:
    return Outcomes(*columns, takes_cause=takes_cause)


def read_outcomes(
    time: ArrayLike,
    event: ArrayLike,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
    *,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | EllipsisType | None = ...,
    tau: ArrayLike | None = None,
) -> Outcomes:
    """Checks and sorts a metric's rows. A metric that has no `cause` leaves it out.

    The arguments mean what they do in `uno_c`. At horizons, go on with `.at(horizons)`.
    """
    base = _sorted(time, event, where, None if cause is ... else cause, takes_cause=cause is None)
    gate = base.weighted(weights).replace(cause=None if cause is None else base.cause)
    cohort = {"stratum": base.labels("strata", strata)}
    if entry is not None:
        gate.entry, cohort["entry"] = base._entries(entry)
    return gate.with_cohort(**cohort, tau=None if tau is None else base._tau(tau))
