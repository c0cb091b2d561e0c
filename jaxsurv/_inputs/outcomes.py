"""Reading times and events into a `Cohort`."""

import functools

import numpy as np

from jaxsurv._engine.arrays import Column, namespace, on_host, widened
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs.checks import SWAPPED
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.times import as_numbers, count_unsorted


class CohortGate(Gate):
    """The gate for a call with times and events.

    Attributes:
        time: (n,) the times, in the type that they were given in.
        horizons: The same for the horizons, once they have been read.
        cuts: The cohort's cuts at them.
    """

    horizons: Column
    cuts: Column

    def __init__(
        self,
        time: ArrayLike,
        event: ArrayLike,
        weights: ArrayLike | None,
        where: ArrayLike | None,
        *,
        strata: ArrayLike | None = None,
        entry: ArrayLike | None = None,
        cause: ArrayLike | None = None,
        tau: ArrayLike | None = None,
    ) -> None:
        super().__init__("time", time, weights, where)
        self.time = self.column("time", time, "time", least=True)
        happened, case = (self._event(event), None) if cause is None else self._causes(event, cause)
        self.cohort = self.cohort.replace(
            time=as_numbers(self.time),
            by_time=ranking(self.time, last=~happened),
            event=happened,
            case=case,
            stratum=self.labels("strata", strata),
        )
        if entry is not None:
            entered = self.cut("entry", self.column("entry", entry, "time"), inclusive=True)
            self.forbid_rows(entered > self.rank, "`entry` must be before `time`.")
            entered = namespace(entered, self.rank).minimum(entered, self.rank)
            self.cohort = self.cohort.replace(entry=entered)
        if tau is not None:
            cut = self.cut("tau", self.option("tau", tau, "time"), inclusive=False)
            self.cohort = self.cohort.replace(tau=cut)

    @functools.cached_property
    def rank(self) -> Column:
        return self.cohort.rank

    def _event(self, given: ArrayLike) -> Column:
        advice = (
            "Recode 1/2 as `event == 2` and -1/1 as `event == 1`. For competing risks, metrics "
            f"take `cause=` and censoring functions take `event > 0`. {SWAPPED}"
        )
        return self.flag("event", given, "`event` must be 0 (censored) or 1.", advice)

    def _causes(self, given: ArrayLike, cause: ArrayLike) -> tuple[Column, Column]:
        codes, cause = widened(self.column("event", given)) * 1, self.option("cause", cause) * 1
        xp = namespace(codes, self.active)
        self.forbid((cause <= 0) | (cause % 1 != 0), "`cause` must be a positive whole number.")
        malformed = (codes < 0) | ~xp.isfinite(codes) | (codes != xp.floor(codes))
        self.forbid_rows(malformed, "`event` must be 0 (censored) or a whole cause code.", SWAPPED)
        if on_host(self.time, codes) and self.time.dtype.kind not in "mM":
            # Whole times pass for codes, but no study has this many causes and so few times.
            times = self.time  # Rows that play no part hold the least time, and code 0.
            like_codes = (
                times.size and times.min() == 0 and times.max() < 6 and not (times % 1).any()
            )
            if like_codes and len(np.unique(codes[codes > 5])) > 5:
                raise ValueError(
                    f"`event` looks like times, and `time` like cause codes. {SWAPPED}"
                )
        return codes > 0, codes == cause

    def cut(self, name: str, limit: Column, *, inclusive: bool) -> Column:
        """How many times are below each limit, or with `inclusive` at most it."""
        return count_unsorted(name, self.time, self.cohort.by_time.order, limit, inclusive)

    def _points(self, name: str, given: ArrayLike, least: int) -> Column:
        points = self.option(name, given, "time", ndim=int(name != "horizon"))
        if points.size < least:
            raise ValueError(f"`{name}` needs {least} or more times, but has {points.size}.")
        return points

    def read_horizons(self, given: ArrayLike, name: str = "horizons", least: int = 1) -> None:
        """Gives the cohort its horizons. The singular name takes a scalar."""
        self.horizons = self._points(name, given, least)
        self.cuts = self.cut(name, self.horizons, inclusive=True)
        self.cohort = self.cohort.replace(cuts=self.cuts)

    def increasing(self, name: str, given: ArrayLike, *, least: int, inclusive: bool) -> Column:
        """The cuts at some increasing points."""
        points = self._points(name, given, least).reshape(-1)
        self.forbid(points[1:] <= points[:-1], f"`{name}` must be increasing.")
        return self.cut(name, points, inclusive=inclusive)
