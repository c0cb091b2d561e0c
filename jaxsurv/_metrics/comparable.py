"""Which pairs of rows can be compared, and the sums over them."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.statistic import POSITIVE, SHARE, Limits, Statistic, Weighted
from jaxsurv._core.timeline import with_entries
from jaxsurv._engine import pairs
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.dense import add
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import ByKey, Pairs
from jaxsurv._engine.ratios import bounded
from jaxsurv._engine.sort import Ranking, ranking

# From the leads' weights, the partners' weights, and the range of columns that each partner meets.
Across = Callable[[Array, Array, Array, Array], Array]


class MeanCredit(Statistic[Array]):
    """The mean credit of some pairs, which is a share unless its `kernel` is the logistic loss."""

    @property
    def limits(self) -> Limits:
        kernel = getattr(self, "kernel", None)
        return POSITIVE if kernel and kernel.logistic else SHARE


class Side(NamedTuple):
    """The rows' weights in one kind of pair.

    Attributes:
        competing: Whether the partner had another cause by the lead's time, and did not outlast it.
    """

    lead: Array
    partner: Array
    competing: bool


def sides(cohort: Weighted) -> list[Side]:
    found = [Side(cohort.lead_weights, cohort.weights, competing=False)]
    if cohort.competing is not None:
        weights = cohort.weights * cohort.event_ipcw
        lead, partner = (xp.where(x, weights, 0) for x in (cohort.leads, cohort.competing))
        found.append(Side(lead, partner, competing=True))
    return found


def by_key_and_score(key: Array, rank: Array) -> tuple[Ranking, Ranking]:
    """Rankings by a new key, and by score with equal scores in the order of that key."""
    by_key = ranking(key)
    return by_key, ranking(rank, start=by_key.order)


def orders(cohort: Cohort, score: Ranking) -> tuple[Ranking, Ranking, Array | None]:
    """The engine's keys, scores and groups.

    With delayed entry each row is listed twice, once for its exit and once for its entry.
    """
    if cohort.entry is None:
        return cohort.by_time, score, cohort.stratum

    def twice(x: Array) -> Array:
        return xp.tile(x, 2)

    stratum = None if cohort.stratum is None else twice(cohort.stratum)
    return *by_key_and_score(with_entries(cohort), twice(score.rank)), stratum


def doubled(lead: Array, partner: Array) -> tuple[Array, Array]:
    """Weights for rows that are listed twice.

    Those at risk at a time are those who exit later, minus those who also enter later.
    """
    return xp.concatenate([lead, xp.zeros_like(lead)]), xp.concatenate([partner, -partner])


def doubled_in_pairs(layout: Pairs, lead: Array, partner: Array) -> tuple[Array, Array]:
    """`doubled`, with zero for rows that are in no pair.

    Their weights would cancel but for rounding, which can outweigh all the pairs. Counts are exact.
    """
    n = len(lead)
    counted = ((x > 0).astype(np.int32) for x in (lead, partner))
    led, leaders, _ = pairs.partners(layout, *doubled(*counted))
    return doubled(xp.where(led[:n] > 0, lead, 0), xp.where(leaders[:n] > leaders[n:], partner, 0))


def comparable(cohort: Cohort, score: Ranking, *, smooth: bool) -> Pairs:
    """The pairs in which one row is known to outlast the other."""
    return pairs.arrange(*orders(cohort, score), smooth=smooth)


def pair_sums(
    layout: Pairs,
    lead: Array,
    partner: Array,
    value: Array | None = None,
    kernel: Kernel | None = None,
) -> tuple[Array, Array]:
    """The credit earned, and the credit at stake, when a pair weighs lead_i * partner_j."""
    copies = layout.size // len(lead)
    if kernel is not None and value is not None:
        value = jnp.tile(bounded(value, summed=kernel.logistic), copies)
    if copies > 1:
        lead, partner = doubled_in_pairs(layout, lead, partner)
    return pairs.credit(layout, lead, partner, value, kernel), pairs.total(layout, lead, partner)


class ByColumn(NamedTuple):
    """Each row belongs to the column that is in force at its time.

    Pairs within a column are one stratified concordance. Against the rows of any other column the
    order of time is known, so only the scores are left to compare.

    Attributes:
        exit: (n,) each row's column.
        entry: (n,) the column in force at its entry, or None.
        competing: (n,) its column in pairs with a row that had another cause.
        within: For each of the cohort's `sides`, its pairs within columns, and all its pairs.
    """

    exit: Array
    entry: Array | None
    competing: Array
    within: list[tuple[Pairs, Pairs]]

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        column_at: Callable[[Array], Array],
        score: Callable[[Array], Array],
        *,
        smooth: bool,
        competing: Array | None = None,
    ) -> "ByColumn":
        """From the column in force at each rank, and each row's score in a column of its own."""

        def layouts(key: Ranking, *columns: Array) -> tuple[Pairs, Pairs]:
            ranked = ranking(xp.concatenate([score(x) for x in columns]), start=key.order)
            within = pairs.arrange(key, ranked, xp.concatenate(columns), smooth=smooth)
            return within, Pairs.of_keys(key, None, ByKey.of(key, None))

        own, entry = column_at(cohort.rank), None
        if cohort.entry is None:
            within = [layouts(cohort.by_time, own)]
        else:
            entry = column_at(cohort.entry)
            within = [layouts(ranking(with_entries(cohort)), own, entry)]
        competing = own if competing is None else competing
        if cohort.case is not None:  # The same kind of pairs, with time running backwards.
            within.append(layouts(ranking(-2 * cohort.rank - cohort.case), competing))
        return cls(own, entry, competing, within)

    def sums(
        self,
        cohort: Weighted,
        across: Across,
        value: Callable[[Array], Array] | None = None,
        kernel: Kernel | None = None,
    ) -> tuple[Array, Array]:
        """The credit earned, and the credit at stake. `value` is like `score`, for the kernel."""
        n = len(self.exit)

        def of_side(side: Side, layouts: tuple[Pairs, Pairs]) -> tuple[Array, Array]:
            (lead, partner, competing), (within, every) = side, layouts
            columns, met = [self.exit], (0 * self.exit, self.exit)
            if competing:
                columns = [self.competing]
                met = self.competing + 1, jnp.full_like(self.exit, jnp.iinfo(jnp.int32).max)
            elif self.entry is not None:
                columns, met = [self.exit, self.entry], (self.entry, self.exit)
                lead, partner = doubled_in_pairs(every, lead, partner)
            values = None if value is None else jnp.concatenate([value(x) for x in columns])
            earned = pairs.credit(within, lead, partner, values, kernel)
            return earned + across(lead[:n], partner[:n], *met), pairs.total(every, lead, partner)

        return add(*map(of_side, sides(cohort), self.within))
