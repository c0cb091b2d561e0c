"""Concordance in n log n time, for scores that are replaced by another column as time passes."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.statistic import Weighted
from jaxsurv._core.timeline import with_entries
from jaxsurv._engine import pairs
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.dense import add
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import ByKey, Pairs
from jaxsurv._engine.sort import Ranking, ranking
from jaxsurv._metrics.comparable import Side, doubled_in_pairs, sides

# From the leads' weights, the partners' weights, and the range of columns that each partner meets.
Across = Callable[[Array, Array, Array, Array], Array]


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
