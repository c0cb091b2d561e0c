"""Whether a few censoring weights dominate."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.node import per_row, static
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine.arrays import to_float, xp
from jaxsurv._engine.bins import quantile_bins
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._engine.sort import Ranking, indices, ranking
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.placement import entry_point
from jaxsurv._study.study import Study


@exported
class WeightDiagnostics(NamedTuple):
    """Summaries of censoring weights: scalars for (n,) weights, and (H,) for (n, H).

    Attributes:
        largest: The largest weight.
        largest_share: Its share of the total.
        effective_n: The number of equal weights that would be as precise: the squared sum over
            the sum of squares.
        n: The number of rows with a positive weight.
        by_band: The same with a leading axis over bands of risk, lowest first; None without `risk`.
    """

    largest: Array
    largest_share: Array
    effective_n: Array
    n: Array
    by_band: "WeightDiagnostics | None" = None


def summary(ipcw: Array, weights: Array) -> WeightDiagnostics:
    if ipcw.ndim == 2:
        return jax.vmap(summary, (1, None))(ipcw, weights)
    largest = xp.where(weights > 0, ipcw, 0).max()
    relative = divide(xp.where(weights > 0, ipcw, 0), largest)
    total = (weights * relative).sum()
    return WeightDiagnostics(
        largest,
        defined(divide((xp.minimum(weights, 1) * relative).max(), total), total > 0),
        total * divide(total, (weights * relative**2).sum()),
        xp.where(ipcw > 0, weights, 0).sum(),
    )


class Diagnostics(Statistic[WeightDiagnostics]):
    compiled = True
    ipcw: Array = per_row()
    score: Ranking | None = per_row(padding.ranked_last)
    bands: int = static()

    def compute(self, cohort: Weighted) -> WeightDiagnostics:
        overall = summary(self.ipcw, cohort.counts)
        if self.score is None:
            return overall
        band = quantile_bins(self.score, cohort.weights, self.bands)
        in_band = jnp.where(band[None] == indices(self.bands)[:, None], cohort.counts[None], 0)
        return overall._replace(by_band=jax.vmap(summary, (None, 0))(self.ipcw, in_band))


@entry_point
def weight_diagnostics(
    ipcw: ArrayLike,
    *,
    risk: ArrayLike | None = None,
    bands: int = 5,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> WeightDiagnostics:
    """Shows when a few rows carry an estimate.

    Args:
        ipcw: (n,) or (n, H) censoring weights. For Uno's C, pass their squares, with
            `where=time < tau`.
        risk: (n,) scores. If given, each quantile band of them is summarised too.
        bands: The number of bands.
        weights: (n,) non-negative case weights, read as numbers of rows.
        where: (n,) false for rows to ignore, whatever they hold.

    Examples:
        >>> found = weight_diagnostics([1.0, 0.0, 1.0, 2.0])
        >>> print(f"{found.largest} {found.largest_share} {found.effective_n:.2f}")
        2.0 0.5 2.67
    """
    gate = Gate("ipcw", ipcw, weights, where)
    values = to_float(gate.column("ipcw", ipcw, wide=True))
    gate.forbid_rows((values < 0) | (values == np.inf), "`ipcw` must be finite and not negative.")
    score = None if risk is None else ranking(gate.column("risk", risk))
    return Study(gate, Diagnostics(values, score, positive_integer("bands", bands))).result()
