"""Antolini's concordance, of risks that change over time."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import SHARE, Statistic, Weighted
from jaxsurv._engine.arrays import namespace
from jaxsurv._engine.derivatives import map_scalars
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.line import Line, by_method
from jaxsurv._engine.pairs import Pairs, Scores
from jaxsurv._engine.ratios import bounded, share
from jaxsurv._engine.sort import indices, ranking
from jaxsurv._inputs import predictions
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.ipcw import pair_censoring
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.plan import Plan, metric
from jaxsurv._metrics.comparable import comparable, pair_sums


def _against_later_columns(
    shared: tuple[tuple[Array, Array, Array], Kernel | None], item: tuple[Array, Line]
) -> Array:
    """The credit that one column's events earn against the rows that outlast the column."""
    (rows, kernel), (k, line) = shared, item
    column, lead, weights = line.align(rows)
    return line.credit(jnp.where(column == k, lead, 0), jnp.where(column > k, weights, 0), kernel)


def _pick(matrix: Array, column: Array) -> Array:
    """One entry from each row."""
    chosen = column[:, None] == np.arange(matrix.shape[1], dtype=np.int32)[None]
    return namespace(chosen, matrix).where(chosen, matrix, 0).sum(1, dtype=matrix.dtype)


class Antolini(Statistic[Array]):
    """Each row belongs to the column of scores that is in force at its time.

    Pairs within a column are one stratified concordance. Against a later column the order of time
    is known, which leaves an AUC.

    Attributes:
        scores: (n, H).
        grid: The cut at which each column comes into force.
    """

    limits = SHARE
    scores: Scores = per_row(padding.highest_scores)
    kernel: Kernel | None
    grid: Array
    column: Array = prepared()
    within: Pairs = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        column = (self.grid[None, 1:] <= cohort.rank[:, None]).sum(1, dtype=np.int32)
        own = ranking(_pick(self.scores.ranking.rank, column), start=cohort.by_time.order)
        within = comparable(cohort.replace(stratum=column), own, smooth=self.kernel is not None)
        return self.replace(column=column, within=within)

    def compute(self, cohort: Weighted) -> Array:
        scores, column, columns, own = self.scores, self.column, indices(len(self.grid)), None
        if scores.value is not None:
            finite = bounded(scores.value, summed=False)
            scores, own = scores._replace(value=finite), _pick(finite, column)
        lead, weights = cohort.lead_weights, cohort.weights

        def at_stake(k: Array) -> Array:
            return jnp.where(column == k, lead, 0).sum() * jnp.where(column > k, weights, 0).sum()

        def across(dense: bool) -> Array:
            shared, lines = ((column, lead, weights), self.kernel), Line.of_columns(scores, dense)
            return map_scalars(_against_later_columns, shared, (columns, lines))

        earned, total = pair_sums(self.within, lead, weights, own, self.kernel)
        earned += by_method(scores, across).sum()
        return share(earned, total + jax.vmap(at_stake)(columns).sum())


@metric
def antolini_c(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    grid: ArrayLike,
    *,
    tau: ArrayLike | None = None,
    ipcw: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Plan[Array]:
    """Concordance of predicted curves, each pair compared at the time of its event.

    Arguments not listed here are those of `harrell_c`.

    Args:
        risk: (n, H) risks on the grid, such as `1 - survival`. Both rows of a pair are read at the
            last grid point at or before the event, or at the first if there is none.
        grid: (H,) increasing times.
        ipcw: (n,) fixed weights from `ipcw`, for Uno's pair weights. By default pairs are
            unweighted, as published.

    Returns:
        A scalar in [0, 1], or NaN if no pair is comparable.

    Examples:
        >>> risk = [[0.5, 0.6], [0.2, 0.9], [0.3, 0.4]]
        >>> float(antolini_c(risk, time=[1, 2, 3], event=[1, 1, 0], grid=[1, 2]))
        1.0
    """
    gate = CohortGate(time, event, weights, where, tau=tau)
    points, cuts = gate.increasing("grid", grid, least=1, inclusive=False)
    values = predictions.by_time(gate, risk, points, "grid", shared=False)
    statistic = Antolini(*predictions.scores(gate, values, temperature), cuts)
    return Plan(gate, statistic, pair_censoring(gate, ipcw, fit=False))
