"""Censoring weights that are fitted within tenths of a prediction, and so may depend on it."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import Node, per_row
from jaxsurv._core.statistic import FIT, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._core.truncation import Survivors, Truncated
from jaxsurv._core.weighting import Fitted, Ipcw, Weighting
from jaxsurv._engine.bins import quantile_bins, sums_by
from jaxsurv._engine.scans import segment_sums
from jaxsurv._engine.sort import Ranking, indices, take

BANDS = 10
_MOST_LOST = 0.2501  # A quarter, and a little for rounding.


def _highest(band: Array, values: Array) -> Array:
    """The highest of each band's values, or -1."""
    return jnp.where(band[None] == indices(BANDS)[:, None], values[None], -1).max(1)


def _merged(band: Array, sound: Array, hosts: Array) -> Array:
    """Each row's band, once every band that is not `sound` has joined the nearest of `hosts`."""
    own = indices(BANDS)
    distance = jnp.where(hosts[None], abs(own[:, None] - own[None]), BANDS)
    return take(jnp.where(sound, own, distance.argmin(1).astype(own.dtype)), band)


class WithinTenths(Weighting):
    """The weights at one horizon, from a curve G for each tenth of a score.

    A tenth in which nobody reaches the horizon joins the nearest one in which somebody does, unless
    it ends with an event and is mostly uncensored. So a small sample has fewer groups, by a rule
    that neither repeated rows nor the scale of the weights can change. The tenths follow the case
    weights, so a resample has its own.
    """

    compiled = True
    score: Ranking = per_row(padding.ranked_last)

    @property
    def effort(self) -> int:
        return FIT

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        assert cohort.cuts is not None
        band = quantile_bins(self.score, weights, BANDS)
        # Events and censorings never share a rank, so one maximum can carry both.
        last = _highest(band, jnp.where(weights > 0, 2 * cohort.rank + ~cohort.event, -1))
        reaches = (last >> 1 >= cohort.cuts.reshape(())) | (last == last.max())
        lost, total = (sums_by(band, x, BANDS) for x in (weights * ~cohort.event, weights))
        dies_out = (last & 1 == 0) & (lost <= _MOST_LOST * total)
        groups = cohort.replace(stratum=_merged(band, reaches | dies_out, reaches))
        return Fitted().prepare(groups).weigh(groups, weights)


class WithinTenthsFromEntry(WithinTenths):
    """The same under delayed entry, which may then depend on the score as well.

    The tenths are those of the population, under the weights of the whole cohort. Those weights
    also serve if a group's risk set is empty at some time, even after merging.
    """

    may_end = True
    whole: Truncated = per_row(Node.padded)

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(whole=self.whole.prepare(cohort))

    def weigh(self, cohort: Cohort, weights: Array) -> Ipcw:
        assert cohort.cuts is not None
        overall, cut = self.whole.weigh(cohort, weights), cohort.cuts.reshape(())
        at = Weighted.of(cohort, weights, overall).horizons
        population = at.one().population(at.rows)

        def fitted(label: Array) -> tuple[Survivors, Array]:
            """The groups' curves, and the rows that leave theirs unknown at the horizon."""
            curve = Survivors.of(Timeline.of(cohort.replace(stratum=label)), weights)
            timeline = curve.timeline
            stops = curve.breaks(self.whole.open_entry) | timeline.cut_short(curve.weights)
            return curve, timeline.unsort(
                stops & (timeline.rank < cut) | curve.unseen(cohort)[:, 0]
            )

        band = quantile_bins(self.score, population, BANDS)
        sound = _highest(band, fitted(band)[1].astype(jnp.int32)) < 1
        reaches = _highest(band, jnp.where(population > 0, cohort.rank, -1)) >= cut
        curve, unknown = fitted(_merged(band, sound, sound & reaches))
        timeline = curve.timeline
        own = curve.ipcw(cohort, segment_sums(timeline.sort(population), timeline.stratum))
        event, horizon = jax.tree.map(
            lambda x, y: jnp.where(unknown.any(), x, y),
            (overall.event, overall.horizon[:, None]),  # type: ignore[index]
            own[:2],
        )
        return overall._replace(event=event, horizon=horizon)
