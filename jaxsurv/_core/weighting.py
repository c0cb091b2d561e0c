"""Where the inverse probability of censoring weights, 1 / G, come from."""

from typing import ClassVar, NamedTuple, Self, TypeVar

import jax
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.horizons import last_to_leave
from jaxsurv._core.node import Node, per_row, prepared, static
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.ratios import defined, poisoned
from jaxsurv._engine.sort import lookup, take

T = TypeVar("T")
UNCENSORED = "the inverse probability of staying uncensored, from "


class Ipcw(NamedTuple):
    """Censoring weights, under one set of case weights.

    Attributes:
        event: (n,) each event's 1 / G(time-); None if `horizon` has every row's weight.
        horizon: (H,) 1 / G(horizon), or (H, n) if rows differ in it; None without horizons.
        known: (H,) whether each horizon has the weights that it needs; without horizons, whether
            the pairs have. None if they always do.
        limit: The rank after which weights cannot be had.
        group: (n,) labels, if the two rows of a pair may have different curves G.
        cut_short: Whether `limit` is where a group's follow-up ends; None without groups.
    """

    event: Array | None
    horizon: Array | None
    known: Array | None = None
    limit: Array | None = None
    group: Array | None = None
    cut_short: Array | None = None

    def up_to(self, limit: Array, cohort: Cohort, weights: Array) -> "Ipcw":
        """Marked as unknown for whatever needs a weight past `limit`."""
        if cohort.cuts is not None:
            return self._replace(known=cohort.cuts.reshape(-1) <= limit, limit=limit)
        late = cohort.leads & (weights > 0) & (cohort.rank > limit)
        return self._replace(known=~late.any(), limit=limit)

    def also_needing(self, condition: Array) -> "Ipcw":
        """Unknown too at the horizons that do not meet this condition."""
        return self._replace(known=condition if self.known is None else self.known & condition)

    def where_known(self, result: T, *, by_horizon: bool) -> T:
        """`result`, with NaN wherever it rests on a weight that could not be had."""
        if (known := self.known) is None:
            return result
        if by_horizon and known.size > 1:  # One horizon's NaN must not reach the others.
            return jax.tree.map(lambda x: defined(x, known), result)
        return poisoned(result, known.all())


class Weighting(Node):
    """A source of censoring weights.

    Attributes:
        may_end: Whether they may be unknown from some time on, for a cause that an error can name.
    """

    may_end: ClassVar[bool] = False

    @property
    def effort(self) -> int:
        """What it adds to a statistic's."""
        return 0

    @property
    def method(self) -> str:
        """For a report: what completes "outcomes were weighted by". It is empty if nothing was."""
        return ""

    def prepare(self, cohort: Cohort) -> Self:
        """Does the work that needs no case weights."""
        return self

    def closed(self, cohort: Cohort, weights: Array) -> Cohort:
        """Makes controls of the rows censored at a horizon, if follow-up ends there.

        Nobody else is left to be one. It moves that horizon's cut to just before them.
        """
        if cohort.cuts is None or cohort.open_cuts is None:
            return cohort
        last, censored = last_to_leave(cohort.rank, cohort.event, weights)
        ends = censored & (last >= cohort.open_cuts) & self._weighs_last(cohort, weights)
        return cohort.replace(cuts=xp.where(ends, xp.minimum(last, cohort.cuts), cohort.cuts))

    def _weighs_last(self, cohort: Cohort, weights: Array) -> Array | bool:
        """Whether the last row to leave has a weight at each horizon."""
        return True

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        raise NotImplementedError


class ByGroup(Weighting):
    """Weights that are fitted within groups of rows.

    A group whose last row is censored has nobody to stand for its survivors after that, so the
    weights are unknown from then on.

    Attributes:
        for_later_use: Whether they are to be fixed. A metric that is given fixed weights cannot
            tell where one group's follow-up ends.
    """

    may_end = True
    group: Array | None = per_row()
    for_later_use: bool = static(False, kw_only=True)
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort.replace(stratum=self.group)))

    def first_end(self, weights: Array) -> Array:
        """The lowest rank at which a group's follow-up ends in censoring; n if none does."""
        return self.timeline.first(self.timeline.cut_short(self.timeline.sort(weights)))

    def limited(
        self, found: Ipcw, cohort: Cohort, weights: Array, limit: Array | None = None
    ) -> Ipcw:
        """Unknown past the first end of a group's follow-up, and past any other `limit`."""
        end = self.first_end(weights)
        limit = end if limit is None else xp.minimum(end, limit)
        return found._replace(cut_short=end == limit).up_to(limit, cohort, weights)

    def closed(self, cohort: Cohort, weights: Array) -> Cohort:
        """Moves the cut for all rows as soon as one group's follow-up ends at the horizon."""
        if self.for_later_use or cohort.cuts is None or cohort.open_cuts is None:
            return super().closed(cohort, weights)
        end = self.first_end(weights)
        return cohort.replace(
            cuts=xp.where(end >= cohort.open_cuts, xp.minimum(end, cohort.cuts), cohort.cuts)
        )


def _same_at_horizons(cohort: Cohort, weights: Array) -> Array | None:
    return None if cohort.cuts is None else xp.ones_like(cohort.cuts.reshape(-1), weights.dtype)


class Absent(Weighting):
    """Every outcome that was seen weighs the same, as in Harrell's C."""

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        return Ipcw(xp.ones_like(weights), _same_at_horizons(cohort, weights))


class Fitted(Weighting):
    """The Kaplan-Meier curve of censoring in the cohort itself, one per stratum.

    It is a function of the case weights, so standard errors and resamples allow for its fitting.
    """

    method = UNCENSORED + "the Kaplan-Meier curve of censoring in these rows"
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        timeline = self.timeline
        steps = timeline.log_steps(timeline.sort(weights), ~timeline.event)[0]
        log_curve = timeline.before(steps)
        events = timeline.unsort(xp.where(timeline.event, xp.exp(-log_curve), 0))
        if cohort.cuts is None:
            return Ipcw(events, None)
        if timeline.stratum is not None:
            by_row = timeline.at_cuts(log_curve + steps, cohort.cuts.reshape(-1))
            return Ipcw(events, timeline.unsort(xp.exp(-by_row)).T)
        log_curve = xp.append(log_curve, log_curve[-1] + steps[-1])
        return Ipcw(events, xp.exp(-lookup(log_curve, cohort.cuts.reshape(-1))))


class Fixed(Weighting):
    """Weights that the caller gave, treated as known.

    Attributes:
        values: (n,) or (n, H), with zero for any that is unusable.
        known: As in `Ipcw`.
    """

    method = "fixed weights, as given"
    values: Array = per_row()
    known: Array | None = None

    def _weighs_last(self, cohort: Cohort, weights: Array) -> Array | bool:
        if self.values.ndim == 1 or cohort.cuts is None:
            return True
        row = xp.where(weights > 0, cohort.rank, -1).argmax()
        return take(self.values, row).reshape(cohort.cuts.shape) > 0

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        if self.values.ndim == 2:
            return Ipcw(None, self.values.T, self.known)
        return Ipcw(self.values, _same_at_horizons(cohort, weights), self.known)
