"""Cases and controls at a horizon, and what each weighs."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array

from jaxsurv._engine.arrays import xp
from jaxsurv._engine.derivatives import map_scalars, map_sums
from jaxsurv._engine.ratios import defined, divide, from_0_to_1


def last_to_leave(rank: Array, event: Array, weights: Array) -> tuple[Array, Array]:
    """The highest rank among the rows that count, or -1; and whether it is not an event's."""
    # Events and censorings never share a rank, so the lowest bit of the maximum can tell which.
    last = xp.where(weights > 0, 2 * rank + ~event, -1).max(-1)
    return last >> 1, last & 1 == 1


class HorizonRows(NamedTuple):
    """The columns that all horizons share. They are those of `Cohort` and `Ipcw`."""

    rank: Array
    case: Array
    competing: Array | None
    weights: Array
    ipcw: Array | None
    entry: Array | None = None
    stratum: Array | None = None


class Horizon(NamedTuple):
    """One horizon, or many stacked.

    Attributes:
        ipcw: 1 / G(horizon), or (n,) if rows differ in it. A row that has yet to enter has 0.
    """

    cut: Array
    ipcw: Array

    def split(self, rows: HorizonRows) -> tuple[Array, Array]:
        """Each row's weight as a case, and as a control."""
        within = rows.rank < self.cut
        at_event = rows.weights * (self.ipcw if rows.ipcw is None else rows.ipcw)
        other_cause = 0 if rows.competing is None else xp.where(rows.competing, at_event, 0)
        cases = xp.where(within, xp.where(rows.case, at_event, 0), 0)
        return cases, xp.where(within, other_cause, rows.weights * self.ipcw)

    def population(self, rows: HorizonRows) -> Array:
        """The weights under which a mean of predictions is the population's.

        With delayed entry the rows lack those who had the event too soon to enter.
        """
        if rows.entry is None:
            return rows.weights
        cases, controls = self.split(rows)
        return cases + controls


class Horizons(NamedTuple):
    """A weighted cohort at H horizons. Predictions are (n, H) probabilities, and results (H,)."""

    rows: HorizonRows
    stacked: Horizon

    def one(self, index: Array | int = 0) -> Horizon:
        return Horizon(self.stacked.cut[index], self.stacked.ipcw[index])

    def split(self, index: Array | int = 0) -> tuple[Array, Array]:
        """Each row's weight as a case, and as a control, at one horizon."""
        return self.one(index).split(self.rows)

    def population(self, index: Array | int = 0) -> Array:
        return self.one(index).population(self.rows)

    def split_all(self) -> tuple[Array, Array]:
        """Those of `split` at every horizon, as (H, n)."""
        cuts, ipcw = (x.reshape(len(x), -1) for x in self.stacked)
        return Horizon(cuts, ipcw).split(jax.tree.map(lambda x: x[None], self.rows))

    def _last(self) -> tuple[Array, Array]:
        rank, case, competing, weights = self.rows[:4]
        return last_to_leave(rank, case if competing is None else case | competing, weights)

    def mean(self, loss: Callable[[int, Array], Array], predicted: Array) -> Array:
        """The mean of an elementwise `loss(case, predicted)`, where `case` is 1 or 0.

        It is NaN unless it `has_mean`.
        """

        def term(rows: HorizonRows, item: tuple[Horizon, Array]) -> Array:
            (cases, controls), column = item[0].split(rows), from_0_to_1(item[1])
            return cases * loss(1, column) + controls * loss(0, column)

        sums = map_sums(term, self.rows, (self.stacked, predicted.T))
        return defined(divide(sums, self.rows.weights.sum()), self.has_mean())

    def each(self, function: Callable[..., Array], predicted: Array) -> Array:
        """The scalar `function(cases, controls, population, predicted)` at each horizon."""

        def scalar(rows: HorizonRows, item: tuple[Horizon, Array]) -> Array:
            return function(*item[0].split(rows), item[0].population(rows), from_0_to_1(item[1]))

        return map_scalars(scalar, self.rows, (self.stacked, predicted.T))

    def observable(self) -> Array:
        """Whether G is above zero: the last row to leave has an event, or leaves later."""
        last, censored = self._last()
        return ~censored | (last >= self.stacked.cut)

    def has_mean(self) -> Array:
        """Whether each horizon is `observable`. Fixed (n, H) weights need only some rows.

        Those may be a batch from a larger cohort, so their own last row says nothing of its G.
        """
        if self.rows.ipcw is not None:
            return self.observable()
        return xp.broadcast_to(self.rows.weights.any(), self.stacked.cut.shape)

    def paired(self) -> Array:
        """Whether there is both a case and a control."""
        rows, cuts = self.rows, self.stacked.cut
        if rows.ipcw is None or self.stacked.ipcw.ndim == 2:
            cases, controls = self.split_all()
            return (cases > 0).any(1) & (controls > 0).any(1)
        # With one weight for all controls, the first case and the last row settle every horizon.
        live, weighed = rows.weights > 0, rows.ipcw > 0

        def first(among: Array) -> Array:
            return xp.where(among & live & weighed, rows.rank, len(live)).min()

        controls = self._last()[0] >= cuts
        if rows.competing is not None:
            controls |= first(rows.competing) < cuts
        return (first(rows.case) < cuts) & controls
