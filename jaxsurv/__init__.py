"""Exact and smooth survival metrics for JAX."""

from jaxsurv import plot
from jaxsurv._accumulator import Accumulator
from jaxsurv._censoring.curves import Baseline, Curve, breslow, censoring_curve, kaplan_meier
from jaxsurv._censoring.diagnostics import WeightDiagnostics, weight_diagnostics
from jaxsurv._censoring.weights import horizon_ipcw, ipcw
from jaxsurv._inference.bootstrap import Bootstrap, Optimism, bootstrap, bootstrap_compare, optimism
from jaxsurv._inference.influence import compare, estimate, influence
from jaxsurv._inference.intervals import Comparison, Estimate
from jaxsurv._inference.resampling import bootstrap_weights
from jaxsurv._inputs.curves import PredictedCurves
from jaxsurv._inputs.messages import checked
from jaxsurv._metrics.antolini import antolini_c
from jaxsurv._metrics.auc import cumulative_dynamic_auc, mean_auc
from jaxsurv._metrics.brier import brier_score, integrated_brier_score
from jaxsurv._metrics.calibration import Calibration, calibration_curve, calibration_ratio
from jaxsurv._metrics.concordance import harrell_c, incident_dynamic_auc, uno_c
from jaxsurv._metrics.counts import PairCounts, pair_counts
from jaxsurv._metrics.gonen_heller import gonen_heller_c
from jaxsurv._metrics.losses import auc_loss, concordance_loss, cox_loss
from jaxsurv._metrics.roc import Roc, roc_curve
from jaxsurv._metrics.saturation import saturation
from jaxsurv._metrics.slope import calibration_slope
from jaxsurv._report.evaluate import evaluate
from jaxsurv._report.report import Report

__all__ = [
    "Accumulator",
    "Baseline",
    "Bootstrap",
    "Calibration",
    "Comparison",
    "Curve",
    "Estimate",
    "Optimism",
    "PairCounts",
    "PredictedCurves",
    "Report",
    "Roc",
    "WeightDiagnostics",
    "antolini_c",
    "auc_loss",
    "bootstrap",
    "bootstrap_compare",
    "bootstrap_weights",
    "breslow",
    "brier_score",
    "calibration_curve",
    "calibration_ratio",
    "calibration_slope",
    "censoring_curve",
    "checked",
    "compare",
    "concordance_loss",
    "cox_loss",
    "cumulative_dynamic_auc",
    "estimate",
    "evaluate",
    "gonen_heller_c",
    "harrell_c",
    "horizon_ipcw",
    "incident_dynamic_auc",
    "influence",
    "integrated_brier_score",
    "ipcw",
    "kaplan_meier",
    "mean_auc",
    "optimism",
    "pair_counts",
    "plot",
    "roc_curve",
    "saturation",
    "uno_c",
    "weight_diagnostics",
]
