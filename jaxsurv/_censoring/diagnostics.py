"""Whether a few censoring weights dominate."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.bins import quantile_bins
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inputs.arrays import ArrayLike, to_float
from jaxsurv._inputs.gate import Gate, positive_integer
from jaxsurv._inputs.job import Job, Weighted
from jaxsurv._inputs.order import ranking
from jaxsurv._inputs.placement import entry_point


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


def _summary(ipcw: Array, weights: Array) -> WeightDiagnostics:
    if ipcw.ndim == 2:
        return jax.vmap(_summary, (1, None))(ipcw, weights)
    largest = jnp.where(weights > 0, ipcw, 0).max()
    relative = divide(jnp.where(weights > 0, ipcw, 0), largest)
    total = (weights * relative).sum()
    return WeightDiagnostics(
        largest,
        defined(divide((jnp.minimum(weights, 1) * relative).max(), total), total > 0),
        total * divide(total, (weights * relative**2).sum()),
        jnp.where(ipcw > 0, weights, 0).sum(),
    )


def _diagnose(ipcw: Array, score: Any, *, bands: Array) -> Weighted[WeightDiagnostics]:
    def at(weights: Array) -> WeightDiagnostics:
        overall = _summary(ipcw, weights)
        if score is None:
            return overall
        in_band = jnp.where(quantile_bins(score, weights, len(bands)), weights[None], 0)
        return overall._replace(by_band=jax.vmap(_summary, (None, 0))(ipcw, in_band))

    return at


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
    slots = np.zeros(positive_integer("bands", bands), bool)
    return Job(gate, _diagnose, values, score, bands=slots).run()
