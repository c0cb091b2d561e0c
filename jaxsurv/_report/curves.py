"""The curves in a report."""

from collections.abc import Mapping
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._censoring.curves import Curve, KaplanMeier, curve_of
from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import Node, per_row
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine.arrays import Column
from jaxsurv._engine.bins import sums_by
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.ratios import defined
from jaxsurv._engine.scans import changes, run_start
from jaxsurv._engine.sort import Ranking, grouped, ranking, take
from jaxsurv._inference.influence import linear
from jaxsurv._inference.intervals import Estimate, wald
from jaxsurv._metrics.calibration import Calibration, RiskWithinBins
from jaxsurv._metrics.roc import Rates, Roc, roc_of, thresholds
from jaxsurv._report.findings import Time
from jaxsurv._report.study import Study


def roc(study: Study, risk: Column, scores: Scores) -> dict[Time, Roc]:
    if not study.horizons:
        return {}
    found = study.values(Rates(scores.ranking), study.fits)
    threshold = thresholds(study.gate, risk, scores.ranking)
    return {h: roc_of(threshold, x) for h, x in zip(study.horizons, found, strict=True)}


class _BinErrors(Statistic[tuple[Calibration, Array]]):
    """A calibration curve, and the standard errors of its observed risks.

    Attributes:
        cells: The rows by bin and cluster, once prepared; None without clusters.
    """

    curve: RiskWithinBins = per_row(Node.padded)
    cells: Ranking | None = per_row(padding.ranked_last)

    def prepare(self, cohort: Cohort) -> Self:
        curve, cells = self.curve.prepare(cohort), None
        if self.cells is not None:
            order = grouped(self.cells.order, curve.bin)
            first = changes(take(curve.bin, order), take(self.cells.rank, order))
            cells = Ranking(order, run_start(first))
        return type(self)(curve, cells)

    def compute(self, cohort: Weighted) -> tuple[Calibration, Array]:
        def total(weights: Array) -> tuple[Array, Calibration]:
            curve = self.curve.compute(cohort.replace(weights=weights))
            return jnp.nansum(curve.observed), curve

        # A row moves only its own bin, so one gradient serves them all.
        (value, curve), gradient = jax.value_and_grad(total, has_aux=True)(cohort.weights)
        part = linear(value, gradient, cohort.weights, self.cells)
        label = self.curve.bin if self.cells is None else take(self.curve.bin, self.cells.order)
        variance, units = (
            sums_by(label, x, self.curve.bins) for x in (part.terms**2, part.counted * 1)
        )
        return curve, defined(jnp.sqrt(variance), (units > 1) & jnp.isfinite(curve.observed))


def calibration(
    study: Study, probabilities: Mapping[str, Column], bins: int
) -> tuple[dict[str, dict[Time, Calibration]], dict[str, dict[Time, Estimate]]]:
    """Curves by model and horizon, and the intervals of their observed risks."""
    found = {}
    for model, matrix in probabilities.items():
        for horizon, fit, column in zip(study.horizons, study.fits, matrix.T, strict=True):
            statistic = _BinErrors(RiskWithinBins(column, ranking(column), bins), study.clusters)
            (found[model, horizon],) = study.values(statistic, [fit])

    def interval(curve: Calibration, se: Array) -> Estimate:
        ends = wald(np.asarray(curve.observed), np.asarray(se), study.level)
        return Estimate(curve.observed, se, *jax.device_put((ends.low, ends.high)))

    return (
        {model: {h: found[model, h][0] for h in study.horizons} for model in probabilities},
        {model: {h: interval(*found[model, h]) for h in study.horizons} for model in probabilities},
    )


def censoring(study: Study) -> Curve:
    return curve_of(study.gate, *study.values(KaplanMeier(of_censoring=True), study.fits[:1]))
