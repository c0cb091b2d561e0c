"""Counts of concordant, discordant and tied pairs."""

import dataclasses
import functools
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared, static
from jaxsurv._core.results import export_node
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine import pairs, tree
from jaxsurv._engine.arrays import Column, float_type, xp
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import Ranking, ranking, take
from jaxsurv._inputs.containers import ArrayLike, wide_sum
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.scores import risk_scores
from jaxsurv._metrics.comparable import doubled, doubled_in_pairs, orders
from jaxsurv._study.study import Study

Count = np.int64 | np.float64 | Column


@functools.partial(jax.tree_util.register_dataclass, data_fields=["_parts"], meta_fields=["_whole"])
@dataclasses.dataclass(frozen=True, repr=False)
class PairCounts:
    """Numbers of pairs.

    Read outside `jit`, unweighted counts are exact 64-bit integers, whatever JAX's precision.
    Weighted counts, and counts read under a trace, are floats.
    """

    _parts: Array  # (4, 3) floats; each row adds up to one count.
    _whole: bool

    def _count(self, which: int) -> Count:
        return wide_sum(self._parts, which, whole=self._whole)

    @property
    def concordant(self) -> Count:
        """Comparable pairs in which the earlier event has the higher risk."""
        return self._count(0)

    @property
    def discordant(self) -> Count:
        """Comparable pairs in which it has the lower risk."""
        return self._count(1)

    @property
    def tied_risk(self) -> Count:
        """Comparable pairs with equal risks."""
        return self._count(2)

    @property
    def tied_time(self) -> Count:
        """Pairs of events at one time, each counted once. They are not comparable."""
        return self._count(3)

    @property
    def somers_d(self) -> Count:
        """2 C - 1, or NaN if no pair is comparable."""
        total = self.concordant + self.discordant + self.tied_risk
        return (self.concordant - self.discordant) / xp.where(total > 0, total, np.nan)

    def __repr__(self) -> str:
        names = "concordant", "discordant", "tied_risk", "tied_time"
        return f"PairCounts({', '.join(f'{name}={getattr(self, name)}' for name in names)})"


export_node(PairCounts)


def _total(values: Array) -> Array:
    """Three floats that add up to the sum; exactly so for non-negative int32 values."""
    if values.dtype != jnp.int32:
        return jnp.pad(values.sum()[None], (0, 2))

    # JAX may have no 64-bit integers, so the sum is kept in two words, with a carry.
    def add(x: tuple[Array, Array], y: tuple[Array, Array]) -> tuple[Array, Array]:
        low = x[0] + y[0]
        return low, x[1] + y[1] + (low < x[0]).astype(jnp.uint32)

    low, zero = values.astype(jnp.uint32), jnp.uint32(0)
    low, high = lax.reduce((low, jnp.zeros_like(low)), (zero, zero), add, (0,))
    parts = jnp.stack([low & 0xFFFF, low >> 16, high]).astype(float_type())
    return parts * np.array([1, 2**16, 2**32], float_type())


class Counts(Statistic[Array]):
    """The parts of `PairCounts`.

    Attributes:
        whole: Whether there are no case weights, so that pairs can be counted in integers.
    """

    compiled = True
    score: Ranking = per_row(padding.ranked_last)
    whole: bool = static()
    layout: pairs.Pairs = prepared()
    by_key: pairs.ByKey = prepared()
    rising: pairs.ByScore = prepared()
    falling: pairs.ByScore = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        key, score, group = orders(cohort, self.score)
        by_key = pairs.ByKey.of(key, group)
        rising, falling = (
            pairs.ByScore.of(by_key, x, group, smooth=False)
            for x in (score, ranking(-score.rank, start=key.order))
        )
        return self.replace(
            layout=pairs.Pairs.of_keys(key, group, by_key),
            by_key=by_key,
            rising=rising,
            falling=falling,
        )

    def compute(self, cohort: Weighted) -> Array:
        weights = cohort.counts.astype(jnp.int32) if self.whole else cohort.counts
        lead = jnp.where(cohort.leads, weights, 0)
        a, b, events = lead, weights, lead
        if cohort.entry is not None:
            a, b = doubled_in_pairs(self.layout, lead, weights)
            events = doubled(lead, weights)[0]

        def beaten(layout: pairs.ByScore) -> Array:
            assert layout.tree is not None
            lead, partner = take(a, layout.order), take(b, layout.order)
            return lead * tree.count_sums(layout.tree, lead, partner, False).leading

        rising, by_key = self.rising, self.by_key
        tied_risk = take(a, rising.order) * rising.ties.later(take(b, rising.order))
        events = take(events, by_key.order)
        tied_time = events * sum_before(events, by_key.runs.start)
        by_row = beaten(rising), beaten(self.falling), tied_risk, tied_time
        return jax.vmap(_total)(jnp.stack(by_row))


@entry_point
def pair_counts(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    tau: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> PairCounts:
    """The counts behind `harrell_c`, which takes the same arguments.

    With `weights`, a pair of rows counts as the product of their weights.

    Examples:
        >>> pair_counts([2, 2, 1], time=[1, 2, 3], event=[1, 1, 0])
        PairCounts(concordant=2, discordant=0, tied_risk=1, tied_time=0)
    """
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry, tau=tau)
    scores, _ = risk_scores(gate, risk)
    whole = weights is None
    return PairCounts(Study(gate, Counts(scores.ranking, whole)).result(), whole)
