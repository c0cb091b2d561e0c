"""D-calibration: whether events fall evenly along the predicted curves."""

from typing import NamedTuple, cast

import numpy as np
from jax import Array

from jaxsurv._core.node import per_row, static
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import POSITIVE, SHARE, Statistic, Weighted
from jaxsurv._curves.predicted import PredictedCurves, for_own_times
from jaxsurv._engine import chi_squared
from jaxsurv._engine.arrays import to_float, xp
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._engine.shortcuts import surely
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._study.metric import ranging
from jaxsurv._study.study import Study


@exported
class DCalibration(NamedTuple):
    """A test that each row's predicted survival at its own event is uniform from 0 to 1.

    Attributes:
        histogram: (bins,) numbers of rows, or their weights, from the highest survival down: early
            events come first.
        statistic: Pearson's, against equal bins. NaN if there is no row.
        p_value: On `bins - 1` degrees of freedom. A small one speaks against the curves.
    """

    histogram: Array
    statistic: Array
    p_value: Array


class Evenness(Statistic[DCalibration]):
    """Each row is spread evenly from `low` to `high`, which are survivals in units of bins."""

    low: Array = per_row()
    high: Array = per_row()
    bins: int = static()

    def compute(self, cohort: Weighted) -> DCalibration:
        weights, bins = cohort.weights, self.bins
        low, high, edge = self.low[None], self.high[None], np.arange(bins)[::-1, None]
        overlap = xp.clip(high - edge, 0, 1) - xp.clip(low - edge, 0, 1)
        at_point = xp.minimum(xp.floor(low), bins - 1) == edge
        shares = xp.where(high > low, divide(overlap, high - low), at_point)
        histogram = (shares * weights[None]).sum(1)
        # Rao and Scott's correction: by how much unequal weights add to the bins' variance.
        spread = weights * ((shares - 1 / bins) ** 2).sum(0)
        row, expected = divide((weights * spread).sum(), spread.sum()), weights.sum() / bins
        statistic = divide(((histogram - expected) ** 2).sum(), expected * row)
        p_value = chi_squared.upper_tail(statistic, bins - 1, bins - 1)
        tested = (defined(x, expected > 0) for x in (statistic, p_value))
        return DCalibration(histogram if cohort.unit is None else histogram * cohort.unit, *tested)


@ranging(DCalibration._make([POSITIVE, POSITIVE, SHARE]))
@entry_point
def d_calibration(
    curves: PredictedCurves,
    time: ArrayLike,
    event: ArrayLike,
    *,
    bins: int = 10,
    discrete: bool | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> DCalibration:
    """Haider's test of whole curves: a tenth of the events should fall in each tenth of them.

    An event counts in the bin of its predicted S(time). A censored row is spread evenly below
    S(time), and a row past the grid is censored at its end. Censoring makes the test conservative.
    It does not hold for the curves of one cause among several.

    Args:
        curves: One curve per row, of survival free of any event.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen.
        bins: The number of equal bins, at least 2.
        discrete: Whether times are recorded only at the grid's, as whole months are. An event is
            then spread over the fall of S in its interval. By default, if all are on the grid.
        entry: (n,) delayed entry. Each curve is then divided by its S(entry).
        weights: (n,) non-negative sampling weights. If a row stands for several, repeat it.
        where: (n,) false for rows to ignore, whatever they hold.

    Examples:
        >>> from jaxsurv import PredictedCurves
        >>> curves = PredictedCurves.from_survival([[0.8, 0.2], [0.8, 0.2]], grid=[1, 2])
        >>> print(d_calibration(curves, time=[1.9, 1], event=[1, 0], bins=2).histogram)
        [0.375 1.625]
    """
    if entry is None:  # No row is compared with another, so nothing is sorted.
        gate = Outcomes(time, event, where, ranked=False).weighted(weights)
    else:
        gate = read_outcomes(time, event, weights, where, entry=entry)
    curves, bins = for_own_times(gate, curves), positive_integer("bins", bins, 2)
    if curves.cause is not None:
        raise ValueError(
            "D-calibration does not hold for the curves of one cause. Make the curves with no "
            "`cause=`, and test them against `event > 0`."
        )

    def checked(survival: Array) -> Array:
        return cast(Array, gate.column("curves", survival).clip(0, 1))

    own = curves._at_own("time", gate.time)
    high, seen = checked(own.survival), gate.cohort.event & own.known
    low = xp.where(seen, high, 0)
    if own.on_grid and own.around:
        on_grid = own.on_grid(seen & gate.live) if discrete is None else np.array(bool(discrete))
        if not surely(~on_grid):
            (after, before), spread = map(checked, own.around()), seen & on_grid
            low, high = xp.where(spread, after, low), xp.where(spread, before, high)
    elif discrete:
        raise ValueError("`discrete=True` needs curves on a grid, and these have none.")
    if entry is not None:
        start = checked(curves._at_own("entry", gate.entry).survival)
        low, high = (divide(x, start).clip(0, 1) for x in (low, high))
    return Study(gate, Evenness(to_float(low * bins), to_float(high * bins), bins)).result()
