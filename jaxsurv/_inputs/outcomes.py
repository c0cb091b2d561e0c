"""Reading times and events into a `Cohort`."""

import functools
from types import EllipsisType

import numpy as np

from jaxsurv._core.weighting import Absent
from jaxsurv._engine.arrays import Column, namespace, widened
from jaxsurv._engine.sort import Ranking, in_order, ranking
from jaxsurv._inputs import mistakes, rounding
from jaxsurv._inputs.checks import SWAPPED
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.limits import Times
from jaxsurv._inputs.places import numbers


class CohortGate(Gate):
    """The gate for a call with times and events. A function that has no `cause` leaves it out.

    Attributes:
        time: (n,) the times, in the type that they were given in.
        entry: The same for the entries, if there are any.
        horizons: The same for the horizons, once they have been read.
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
        weights: ArrayLike | None,
        where: ArrayLike | None,
        *,
        strata: ArrayLike | None = None,
        entry: ArrayLike | None = None,
        cause: ArrayLike | EllipsisType | None = ...,
        tau: ArrayLike | None = None,
    ) -> None:
        super().__init__("time", time, weights, where)
        self.time = self.column("time", time, "time", least=True)
        self.cause: Column | EllipsisType | None = ... if cause is ... else None
        if cause is None or cause is ...:
            happened, case = self._event(event, takes_cause=cause is None), None
        else:
            happened, case = self._causes(event, cause)
        mistakes.signed_times(self, self.time, happened)
        by_time = self._sort(happened)
        self.cohort = self.cohort.replace(
            time=numbers(self.time),
            by_time=by_time,
            event=happened,
            case=case,
            stratum=self.labels("strata", strata),
        )
        if entry is not None:
            self.entry = self.column("entry", entry, "time")
            self.cohort = self.cohort.replace(entry=self._entry_cuts(inclusive=True))
        if tau is not None:
            cut = self.times.up_to("tau", self.option("tau", tau, "time"), inclusive=False)
            self.cohort = self.cohort.replace(tau=cut)

    @functools.cached_property
    def rank(self) -> Column:
        return self.cohort.rank

    def _entry_cuts(self, *, inclusive: bool) -> Column:
        cuts = self.times.up_to("entry", self.entry, inclusive=inclusive)
        if self.time.dtype == float:  # An entry of 0 is not rounded, so 1e-15 comes after it.
            exact = self.times._replace(slack=0.0).up_to("entry", np.zeros(()), inclusive=inclusive)
            cuts = namespace(cuts, exact, self.entry).where(self.entry == 0, exact, cuts)
        self.forbid_rows(cuts > self.rank, "`entry` must be before `time`.")
        return namespace(cuts, self.rank).minimum(cuts, self.rank)

    def read_open_entry(self) -> None:
        """Tells an entry at some row's exit from one after it, which only a few statistics need."""
        self.cohort = self.cohort.replace(open_entry=self._entry_cuts(inclusive=False))

    def _sort(self, event: Column) -> Ranking:
        """Ranks the times, once those that differ only by rounding are one."""
        by_time = ranking(self.time, last=~event)
        ascending = in_order(self.time, by_time.order)
        slack = rounding.slack_of(ascending)
        snapped = rounding.snapped(ascending, slack)
        if snapped is not None:
            by_time, ascending = rounding.reranked(by_time, ascending, snapped, event), snapped
        self.times = Times(self.time if snapped is None else snapped, ascending, slack)
        return by_time

    def _event(self, given: ArrayLike, *, takes_cause: bool) -> Column:
        causes = "give `cause=`" if takes_cause else "`event > 0` counts any cause as the event"
        advice = (
            "Recode 1/2 as `event == 2` and -1/1 as `event == 1`. "
            f"With competing risks, {causes}. {SWAPPED}"
        )
        return self.flag("event", given, "`event` must be 0 (censored) or 1.", advice)

    def _causes(self, given: ArrayLike, cause: ArrayLike) -> tuple[Column, Column]:
        codes, cause = widened(self.column("event", given)) * 1, self.option("cause", cause) * 1
        xp = namespace(codes, self.active)
        self.forbid((cause <= 0) | (cause % 1 != 0), "`cause` must be a positive whole number.")
        malformed = (codes < 0) | ~xp.isfinite(codes) | (codes != xp.floor(codes))
        self.forbid_rows(malformed, "`event` must be 0 (censored) or a whole cause code.", SWAPPED)
        mistakes.swapped_causes(self.time, codes)
        self.cause = cause
        return codes > 0, codes == cause

    def _points(self, name: str, given: ArrayLike, least: int) -> Column:
        points = self.option(name, given, "time", ndim=int(name != "horizon"))
        if points.size < least:
            raise ValueError(f"`{name}` needs {least} or more times, but has {points.size}.")
        return points

    def read_horizons(self, given: ArrayLike, name: str = "horizons", least: int = 1) -> None:
        """Gives the cohort its horizons. The singular name takes a scalar."""
        self.horizons = self._points(name, given, least)
        cuts, open_cuts = (
            self.times.up_to(name, self.horizons, inclusive=x) for x in (True, False)
        )
        self.cohort = self.cohort.replace(cuts=cuts, open_cuts=open_cuts)
        if self.cohort.entry is not None:
            points = self.horizons.reshape(-1)
            ranked = ranking(points)
            in_time = Times(points, in_order(points, ranked.order), self.times.slack)
            missed = in_time.up_to("entry", self.entry, inclusive=False)
            self.cohort = self.cohort.replace(entered=missed[:, None] <= ranked.rank[None])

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
