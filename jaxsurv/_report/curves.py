"""The curves in a report."""

import numpy as np
from jax import Array

from jaxsurv._core.node import Node, per_row
from jaxsurv._core.statistic import SHARE, Basis, Statistic, Weighted
from jaxsurv._core.weighting import Fitted
from jaxsurv._engine.sort import ranking
from jaxsurv._inference.intervals import Estimate
from jaxsurv._inputs.scores import thresholds
from jaxsurv._metrics.calibration import Calibration, RiskByBin, RiskWithinBins
from jaxsurv._metrics.roc import Rates, Roc, roc_of
from jaxsurv._report.findings import Time
from jaxsurv._report.sample import Sample
from jaxsurv._report.study import OldStudy


def roc(sample: Sample, study: OldStudy) -> dict[str, dict[Time, Roc]]:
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


class _Observed(Statistic[Array]):
    """One field of a calibration curve, which spares finding the errors of the others."""

    limits = SHARE
    curve: RiskByBin = per_row(Node.padded)

    def compute(self, cohort: Weighted) -> Array:
        return self.curve.compute(cohort).observed

    def basis(self, cohort: Weighted, entry: Array) -> Basis:
        return self.curve.basis(cohort, entry + self.curve.bins)


def calibration(
    sample: Sample, study: OldStudy, bins: int
) -> tuple[dict[str, dict[Time, Calibration]], dict[str, dict[Time, Estimate]]]:
    """Curves by model and horizon, and the intervals of their observed risks."""
    curves: dict[str, dict[Time, Calibration]] = {}
    intervals: dict[str, dict[Time, Estimate]] = {}
    kind = RiskWithinBins if type(sample.weighting) is Fitted else RiskByBin
    for model, matrix in sample.models.probabilities.items():
        for horizon, fit, column in zip(sample.horizons, study.fits, matrix.T, strict=True):
            curve = kind(column, ranking(column), bins)
            (curves.setdefault(model, {})[horizon],) = study.values(curve, [fit])
            found = study.estimate(_Observed(curve), fit, sample.level)
            intervals.setdefault(model, {})[horizon] = found
    return curves, intervals
