"""The curves in a report."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._censoring.curves import Curve, KaplanMeier, curve_of
from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import Node, per_row
from jaxsurv._core.statistic import SHARE, Statistic, Weighted
from jaxsurv._core.weighting import Fitted
from jaxsurv._engine.arrays import rounded
from jaxsurv._engine.bins import sums_by
from jaxsurv._engine.ratios import defined
from jaxsurv._engine.scans import changes, run_start
from jaxsurv._engine.sort import Ranking, grouped, ranking, take
from jaxsurv._inference.intervals import Estimate, Spread, interval
from jaxsurv._inference.units import by_unit, effective, without_rounding
from jaxsurv._metrics.calibration import Calibration, RiskByBin, RiskWithinBins
from jaxsurv._metrics.roc import Rates, Roc, roc_of, thresholds
from jaxsurv._report.findings import Time
from jaxsurv._report.sample import Sample
from jaxsurv._report.study import Study


def roc(sample: Sample, study: Study) -> dict[str, dict[Time, Roc]]:
    found: dict[str, dict[Time, Roc]] = {model: {} for model in sample.models.names}
    for model, curves in found.items():
        for k, horizon in enumerate(sample.horizons):
            values, (ranked, _) = sample.ranks_at(model, k)
            if k == 0 or model not in sample.ranked:
                threshold = thresholds(sample.gate, values, ranked)
            curves[horizon] = roc_of(threshold, *study.values(Rates(ranked), [study.fits[k]]))
    return found


def risks(sample: Sample) -> dict[str, dict[Time, np.ndarray]]:
    rows = slice(None) if sample.live.all() else sample.live
    return {
        model: dict(zip(sample.horizons, np.asarray(matrix)[rows].T, strict=True))
        for model, matrix in sample.models.probabilities.items()
    }


class _BinErrors(Statistic[tuple[Calibration, Spread]]):
    """A calibration curve, and the spread of its observed risks.

    Attributes:
        cells: The rows by bin and cluster, once prepared; None without clusters.
    """

    curve: RiskByBin = per_row(Node.padded)
    cells: Ranking | None = per_row(padding.ranked_last)

    def prepare(self, cohort: Cohort) -> Self:
        curve, cells = self.curve.prepare(cohort), None
        if self.cells is not None:
            order = grouped(self.cells.order, curve.bin)
            first = changes(take(curve.bin, order), take(self.cells.rank, order))
            cells = Ranking(order, run_start(first))
        return type(self)(curve, cells)

    def compute(self, cohort: Weighted) -> tuple[Calibration, Spread]:
        def total(weights: Array) -> tuple[Array, Calibration]:
            curve = self.curve.compute(cohort.replace(weights=weights))
            return jnp.nansum(curve.observed), curve

        # A row moves only its own bin, so one gradient serves them all.
        gradient, curve = jax.grad(total, has_aux=True)(cohort.weights)
        weights, at = cohort.weights, cohort.horizons
        label = self.curve.bin if self.cells is None else take(self.curve.bin, self.cells.order)

        def sums(values: Array) -> tuple[Array, Array]:
            """In each bin, of its units' totals and of their squares."""
            totals = by_unit(values, self.cells)
            return sums_by(label, totals, self.curve.bins), sums_by(
                label, totals**2, self.curve.bins
            )

        # A risk's variance follows from its size, so only the units set the degrees of freedom.
        units = effective(*sums(weights))
        seen = effective(*sums(jnp.where(jnp.add(*at.one().split(at.rows)) > 0, weights, 0)))
        se = jnp.sqrt(sums(jnp.where(weights > 0, weights * gradient, 0))[1])
        se = defined(
            without_rounding(se, curve.observed, units),
            (units > 1.001) & jnp.isfinite(curve.observed),
        )
        return curve, Spread(curve.observed, se, units, 1 / jnp.maximum(seen, 1))


def calibration(
    sample: Sample, study: Study, bins: int
) -> tuple[dict[str, dict[Time, Calibration]], dict[str, dict[Time, Estimate]]]:
    """Curves by model and horizon, and the intervals of their observed risks."""
    found, probabilities = {}, sample.models.probabilities
    kind = RiskWithinBins if type(sample.weighting) is Fitted else RiskByBin
    for model, matrix in probabilities.items():
        for horizon, fit, column in zip(sample.horizons, study.fits, matrix.T, strict=True):
            statistic = _BinErrors(kind(column, ranking(column), bins), study.clusters)
            (found[model, horizon],) = study.values(statistic, [fit])

    def estimate(spread: Spread) -> Estimate:
        return rounded(interval(jax.device_get(spread), SHARE, sample.level))

    return (
        {model: {h: found[model, h][0] for h in sample.horizons} for model in probabilities},
        {
            model: {h: estimate(found[model, h][1]) for h in sample.horizons}
            for model in probabilities
        },
    )


def censoring(sample: Sample, study: Study) -> Curve | None:
    """The whole cohort's curve G. With delayed entry, a row's end need not be a censoring."""
    if sample.cohort.entry is not None:
        return None
    return curve_of(sample.gate, *study.values(KaplanMeier(of_censoring=True), study.fits[:1]))
