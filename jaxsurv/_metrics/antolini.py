"""Antolini's concordance, of risks that change over time."""

import functools
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import SHARE, Statistic, Weighted
from jaxsurv._curves.predicted import PredictedCurves, Predictions
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.derivatives import map_scalars
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.line import Line, by_method
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.ratios import bounded, share
from jaxsurv._engine.sort import indices
from jaxsurv._inputs.censoring import pair_censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.scores import by_time, ranked
from jaxsurv._metrics.comparable import ByColumn
from jaxsurv._metrics.curve_pairs import CurvePairs, read_curves
from jaxsurv._metrics.many_curves import quicker
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


def _against_other_columns(
    shared: tuple[tuple[Array, ...], Kernel | None], item: tuple[Array, Line]
) -> Array:
    """The credit that one column's events earn against the rows of the other columns."""
    (rows, kernel), (k, line) = shared, item
    column, lead, partner, first, last = line.align(rows)
    met = (first <= k) & (k < last)
    return line.credit(jnp.where(column == k, lead, 0), jnp.where(met, partner, 0), kernel)


def _in_column(matrix: Array, column: Array) -> Array:
    """One entry from each row."""
    chosen = column[:, None] == np.arange(matrix.shape[1], dtype=np.int32)[None]
    return xp.where(chosen, matrix, 0).sum(1, dtype=matrix.dtype)


class Antolini(Statistic[Array]):
    """Of (n, H) scores. Unlike those of curves, their smooth credit takes n log n time too.

    Attributes:
        grid: The cut at which each column comes into force.
    """

    compiled = True
    limits = SHARE
    scores: Scores = per_row(padding.highest_scores)
    kernel: Kernel | None
    grid: Array
    columns: ByColumn = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        def column_at(rank: Array) -> Array:
            return (self.grid[None, 1:] <= rank[:, None]).sum(1, dtype=np.int32)

        score, smooth = (
            functools.partial(_in_column, self.scores.ranking.rank),
            self.kernel is not None,
        )
        return self.replace(columns=ByColumn.of(cohort, column_at, score, smooth=smooth))

    def compute(self, cohort: Weighted) -> Array:
        scores, value = self.scores, None
        if scores.value is not None:
            finite = bounded(scores.value, summed=False)
            scores, value = scores._replace(value=finite), functools.partial(_in_column, finite)

        def across(*rows: Array) -> Array:
            def along_lines(dense: bool) -> Array:
                shared = (self.columns.exit, *rows), self.kernel
                items = indices(len(self.grid)), Line.of_columns(scores, dense)
                return map_scalars(_against_other_columns, shared, items)

            return by_method(scores, along_lines).sum()

        return share(*self.columns.sums(cohort, across, value, self.kernel))


@metric("Antolini's C")
def antolini_c(
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    grid: ArrayLike | None = None,
    *,
    tau: ArrayLike | None = None,
    ipcw: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """Concordance of predicted curves, each pair compared at the time of its event.

    Rows are censored at the end of the curves' grid, so a later event leads no pair. Curves that
    meet at the event's time are tied.

    The result is exact for step curves and Cox curves, for up to 10,000 rows, for up to 1,024
    distinct event times, and for curves that never cross. Otherwise the events are cut into about a
    thousand blocks of time, each of which reads all the curves once. A pair that crosses within a
    block may then be misread, which has moved the result by under 1e-3 on curves built to defeat
    it. Arguments not listed here are those of `harrell_c`.

    Args:
        risk: `PredictedCurves`. Or (n, H) risks on `grid`, of which both rows of a pair are read at
            the last grid point at or before the event, or else the first. On a coarse grid that
            is far from the event's time, so prefer curves.
        grid: (H,) increasing times, for an array of risks only.
        ipcw: (n,) fixed weights from `ipcw`, for Uno's pair weights. By default pairs are
            unweighted, as published.
        cause: For competing risks, the code in `event` to score, which the curves are of. A subject
            who had another cause first counts as outlasting the case, as in `uno_c`.
        temperature: Smooths the credit. With curves, that takes time quadratic in n.

    Returns:
        A scalar in [0, 1], or NaN if no pair is comparable.

    Examples:
        >>> from jaxsurv import PredictedCurves
        >>> curves = PredictedCurves.from_incidence([[0.5, 0.6], [0.2, 0.9], [0.3, 0.4]], [1, 2])
        >>> float(antolini_c(curves, time=[1, 1.5, 3], event=[1, 1, 0]))
        1.0
    """
    gate = read_outcomes(time, event, weights, where, entry=entry, cause=cause, tau=tau)
    if isinstance(risk, PredictedCurves):
        if grid is not None:
            raise ValueError("`grid` goes with an array of risks, not curves: they have their own.")
        gate, risks, kernel = read_curves(gate, risk, temperature)
        statistic = (kernel is None and quicker(risks, gate.n)) or CurvePairs(risks, kernel)
    elif grid is None:
        raise ValueError("An array of risks needs its `grid`. Better, pass `PredictedCurves`.")
    else:
        points, cuts = gate.increasing("grid", grid, least=1, inclusive=False)
        values = by_time(gate, risk, points, "grid", shared=False)
        statistic = Antolini(*ranked(gate, values, temperature), cuts)
    return Study(gate, statistic, pair_censoring(gate, ipcw, fit=False))
