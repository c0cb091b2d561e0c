"""Who was followed for how long, read and sorted once for any number of statistics."""

from typing import Self

import jax
import numpy as np
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.node import Node, per_row, prepared
from jaxsurv._engine.arrays import constant, positions, xp
from jaxsurv._engine.sort import Ranking, permuted


class Cohort(Node):
    """The rows of a call. For a statistic that reads no outcome, it has only their weights.

    Times are compared by rank, which is exact in any precision. A limit on time becomes a *cut*:
    the rows within the limit are those with `rank < cut`.

    Attributes:
        weights: Case weights, or booleans if there are none. Rows that play no part have 0.
        time: Times as floats, for arithmetic. Durations and dates are in days.
        by_time: The order in which rows leave. At one time, events leave before censorings.
        event: Whether a row has an event of any cause.
        case: Whether it has the cause being scored; None without competing risks.
        stratum: Codes below n, or None.
        entry: The cut at each row's entry, or None.
        entered: (n, H) whether `entry <= horizon`; None without both.
        tau: The cut for `time < tau`, or None.
        cuts: The cuts for `time <= horizon`, in the shape of the horizons, or None.
        open_cuts: The same for `time < horizon`.
        unit: What a weight of 1 stands for, once they have been rescaled; None for 1.
    """

    weights: Array = per_row()
    time: Array = per_row(default=None)
    by_time: Ranking = per_row(padding.ranked_last, default=None)
    event: Array = per_row(default=None)
    case: Array | None = per_row(default=None)
    stratum: Array | None = per_row(padding.own_number, default=None)
    entry: Array | None = per_row(padding.own_number, default=None)
    entered: Array | None = per_row(default=None)
    tau: Array | None = None
    cuts: Array | None = None
    open_cuts: Array | None = None
    unit: Array | None = prepared()

    def prepare(self) -> Self:
        """Finds the ranks, and brings the weights near 1 so that their products stay in range."""
        cohort = self
        if self.by_time is not None:
            cohort = cohort.replace(by_time=self.by_time._replace(known_rank=self.rank))
        if self.weights.dtype == bool:
            return cohort
        # The unit is a power of two, as dividing by one loses no digit.
        exponent = xp.frexp(constant(self.weights).max())[1] - 1
        unit = xp.ldexp(np.ones((), self.weights.dtype), exponent)
        return cohort.replace(weights=self.weights / unit, unit=xp.asarray(unit))

    def in_time_order(self) -> Self:
        """With the rows moved into the order in which they leave."""
        order, start, _ = self.by_time
        columns = {name: vars(self)[name] for name in self._pads if name != "by_time"}
        moved = jax.tree.map(lambda x: permuted(x, order), columns)
        return self.replace(by_time=Ranking(positions(order), start, start), **moved)

    @property
    def rank(self) -> Array:
        """For each row, how many rows left before it."""
        return self.by_time.rank

    @property
    def scored(self) -> Array:
        """The events that are scored."""
        return self.event if self.case is None else self.case

    @property
    def competing(self) -> Array | None:
        """The events of other causes; None without competing risks."""
        return None if self.case is None else self.event & ~self.case

    @property
    def leads(self) -> Array:
        """The scored events before `tau`, each of which leads pairs in a concordance."""
        return self.scored if self.tau is None else self.scored & (self.rank < self.tau)
