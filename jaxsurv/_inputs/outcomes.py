"""Times and events, reduced to ranks. Past this point no time is compared with anything."""

import functools
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxsurv._engine.sort import Ranking
from jaxsurv._inputs.arrays import ArrayLike, Column, namespace, widened
from jaxsurv._inputs.gate import SWAPPED, Gate
from jaxsurv._inputs.order import count_unsorted, rank_of, ranking


class Cohort(NamedTuple):
    """Outcomes by rank. A limit on time becomes a *cut*: the rows within it have `rank < cut`.

    Attributes:
        time: The order in which rows leave. At one time, events leave before censorings.
        event: Whether a row has an event of any cause.
        case: Whether it has the cause being scored; None without competing risks.
        stratum: Codes below n, or None.
        entry: The cut at each row's entry, or None.
    """

    time: Ranking
    event: Array
    case: Any = None
    stratum: Any = None
    entry: Any = None

    @property
    def scored(self) -> Array:
        """The events that are scored."""
        return self.event if self.case is None else self.case


class Outcomes(Gate):
    """The gate for a call with times and events."""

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
    ) -> None:
        super().__init__("time", time, weights, where)
        self.time = self.column("time", time, "time", least=True)
        happened, case = (self._event(event), None) if cause is None else self._causes(event, cause)
        order = ranking(self.time, last=~happened)
        self.cohort = Cohort(order, happened, case, self.labels("strata", strata))
        if entry is not None:
            entered = self.cut("entry", self.column("entry", entry, "time"), inclusive=True)
            self.forbid_rows(entered > self.rank, "`entry` must be before `time`.")
            self.cohort = self.cohort._replace(
                entry=namespace(entered, self.rank).minimum(entered, self.rank)
            )

    @functools.cached_property
    def rank(self) -> Column:
        return rank_of(self.cohort.time)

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
        if self.time.dtype.kind not in "mM" and self.n:
            # Whole times pass for codes, but no study has this many causes and so few times.
            digits = sum(self.among_active(self.time == k) for k in range(6))
            like_codes = (
                ~self.among_active(digits == 0).any() & self.among_active(self.time == 0).any()
            )
            with np.errstate(invalid="ignore"):
                bit = (xp.asarray(codes).astype(np.int32) % 31).astype(np.uint32)
            seen = xp.bitwise_or.reduce(self.among_active(codes > 5).astype(np.uint32) << bit)
            self.forbid(
                like_codes & (xp.bitwise_count(seen) > 5),
                f"`event` looks like times, and `time` like cause codes. {SWAPPED}",
            )
        return codes > 0, codes == cause

    def cut(self, name: str, limit: Column, *, inclusive: bool) -> Column:
        return count_unsorted(name, self.time, self.cohort.time.order, limit, inclusive)

    def tau(self, given: ArrayLike | None) -> Column:
        """The cut for `time < tau`, or None."""
        if given is None:
            return None
        return self.cut("tau", self.option("tau", given, "time"), inclusive=False)

    def _points(self, name: str, given: ArrayLike, least: int) -> Column:
        points = self.option(name, given, "time", ndim=int(name != "horizon"))
        if points.size < least:
            raise ValueError(f"`{name}` needs {least} or more times, but has {points.size}.")
        return points

    def horizons(
        self, given: ArrayLike, name: str = "horizons", least: int = 1
    ) -> tuple[Column, Column]:
        """The horizons, and the cuts for `time <= horizon`. The singular name takes a scalar."""
        horizons = self._points(name, given, least)
        return horizons, self.cut(name, horizons, inclusive=True)

    def increasing(self, name: str, given: ArrayLike, *, least: int, inclusive: bool) -> Column:
        """The cuts at some increasing points."""
        points = self._points(name, given, least).reshape(-1)
        self.forbid(points[1:] <= points[:-1], f"`{name}` must be increasing.")
        return self.cut(name, points, inclusive=inclusive)
