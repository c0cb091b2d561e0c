"""Estimates of the observed risk at one horizon, when censoring may depend on the prediction."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.horizons import last_to_leave
from jaxsurv._core.node import Node, per_row
from jaxsurv._core.statistic import FIT, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._core.truncation import Survivors, Truncated
from jaxsurv._core.weighting import UNCENSORED, Fitted, Ipcw, Weighting
from jaxsurv._engine.arrays import Column
from jaxsurv._engine.ratios import divide, from_0_to_1
from jaxsurv._engine.runs import quantile_bins, sums_by
from jaxsurv._engine.scans import segment_sums
from jaxsurv._engine.sort import Ranking, indices, ranking, take
from jaxsurv._inputs.censoring import Censoring, horizon_censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import Outcomes

_BANDS = 10
_MOST_LOST = 0.2501  # "Mostly uncensored" allows a quarter, and a little for rounding.


def _members_by_band(band: Array) -> Array:
    """(bands, n) whether each row is in each band."""
    return band[None] == indices(_BANDS)[:, None]


def _merged(band: Array, sound: Array, hosts: Array) -> Array:
    """Each row's band, once every band that is not `sound` has joined the nearest of `hosts`."""
    own = indices(_BANDS)
    distance = jnp.where(hosts[None], abs(own[:, None] - own[None]), _BANDS)
    return take(jnp.where(sound, own, distance.argmin(1).astype(own.dtype)), band)


class WithinTenths(Weighting):
    """The weights at one horizon, from a curve G for each tenth of a score.

    A tenth in which nobody reaches the horizon joins the nearest one in which somebody does, unless
    it ends with an event and is mostly uncensored. So a small sample has fewer groups, by a rule
    that neither repeated rows nor the scale of the weights can change. The tenths follow the case
    weights, so a resample has its own.
    """

    compiled = True
    effort = FIT
    method = UNCENSORED + "the Kaplan-Meier curve of censoring within tenths of the prediction"
    score: Ranking = per_row(padding.ranked_last)

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        assert cohort.cuts is not None
        band = quantile_bins(self.score, weights, _BANDS)
        by_band = _members_by_band(band) & (weights > 0)[None]
        last, censored = last_to_leave(cohort.rank[None], cohort.event[None], by_band)
        reaches = (last >= cohort.cuts.reshape(())) | (last == last.max())
        lost, total = (sums_by(band, x, _BANDS) for x in (weights * ~cohort.event, weights))
        dies_out = ~censored & (lost <= _MOST_LOST * total)
        groups = cohort.replace(stratum=_merged(band, reaches | dies_out, reaches))
        return Fitted().prepare(groups).weigh(groups, weights)


class WithinTenthsFromEntry(WithinTenths):
    """The same under delayed entry, which may then depend on the score as well.

    The tenths are those of the population, under the weights of the whole cohort. Those weights
    also serve if a group's risk set is empty at some time, even after merging.
    """

    may_end = True
    method = f"{Truncated.method} within tenths of the prediction"
    whole: Truncated = per_row(Node.padded)

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(whole=self.whole.prepare(cohort))

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        assert cohort.cuts is not None
        overall, cut = self.whole.weigh(cohort, weights), cohort.cuts.reshape(())
        population = Weighted.of(cohort, weights, overall).horizons.population()

        def within(label: Array) -> tuple[Survivors, Array]:
            """The groups' curves, and the rows that leave theirs unknown at the horizon."""
            timeline = Timeline.of(cohort.replace(stratum=label))
            curve = Survivors.of(timeline, weights)
            stops = curve.breaks(self.whole.open_entry) | timeline.cut_short(curve.weights)
            unknown = stops & (timeline.rank < cut) | curve.unseen(cohort)[:, 0]
            return curve, timeline.unsort(unknown)

        band = quantile_bins(self.score, population, _BANDS)
        flags = within(band)[1], (population > 0) & (cohort.rank >= cut)
        unsound, reaches = ((_members_by_band(band) & x[None]).any(1) for x in flags)
        curve, unknown = within(_merged(band, ~unsound, ~unsound & reaches))
        sizes = segment_sums(curve.timeline.sort(population), curve.timeline.stratum)
        own = curve.ipcw(cohort, sizes)
        event, horizon = jax.tree.map(
            lambda x, y: jnp.where(unknown.any(), x, y),
            (overall.event, overall.horizon[:, None]),  # type: ignore[index]
            own[:2],
        )
        return overall._replace(event=event, horizon=horizon)


def observed_risk_weights(
    gate: Outcomes,
    ipcw: ArrayLike | None,
    censoring: Censoring | None,
    *,
    regressed_on: Column | None = None,
) -> Weighting | None:
    """The weights for a metric that sets observed risk against predictions at one horizon.

    Unless the user says what censoring depends on, it may depend on the prediction. A regression
    on that then has G fitted within its tenths. A metric of groups, such as bins, gets None, and
    gives each group its `own_risks`. Under delayed entry it has the whole cohort's weights.
    """
    found = horizon_censoring(gate, ipcw, censoring)
    if regressed_on is None:
        return None if isinstance(found, Fitted) and censoring is None else found
    if isinstance(found, Truncated):
        return WithinTenthsFromEntry(ranking(regressed_on), found)
    return WithinTenths(ranking(regressed_on)) if isinstance(found, Fitted) else found


class FollowUp(NamedTuple):
    """Outcomes at one horizon, along a timeline.

    Attributes:
        cases: The rows with the scored event by the horizon.
        early: Those that leave before it.
    """

    timeline: Timeline
    weights: Array
    cases: Array
    early: Array

    @classmethod
    def of(cls, cohort: Weighted, timeline: Timeline) -> "FollowUp":
        assert cohort.cuts is not None and cohort.open_cuts is not None
        cases = timeline.sort(cohort.scored) & (timeline.rank < cohort.cuts)
        return cls(timeline, timeline.sort(cohort.weights), cases, timeline.rank < cohort.open_cuts)

    def own_risks(self, by_group: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        """Each stratum's Kaplan-Meier risk, or with competing risks its Aalen-Johansen one.

        Returns:
            The risks; the strata's weights; and whether their follow-up is long enough to tell.
            They are in the shape of `by_group`, which sums a column within the strata.
        """
        # Each case also stands for its share of the rows that were censored before it.
        ipcw, ends = self.timeline.inverse_censoring(self.weights)
        cases, total = by_group(self.cases * self.weights * ipcw), by_group(self.weights)
        return from_0_to_1(divide(cases, total)), total, by_group((ends & self.early) * 1) == 0
