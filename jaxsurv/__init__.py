"""Exact and smooth survival metrics for JAX."""

from jaxsurv import extend, plot
from jaxsurv._accumulator import Accumulator
from jaxsurv._censoring.weights import WeightDiagnostics, horizon_ipcw, ipcw, weight_diagnostics
from jaxsurv._curves.baseline import Baseline, breslow
from jaxsurv._curves.predicted import PredictedCurves
from jaxsurv._inference.bootstrap import Bootstrap, bootstrap, bootstrap_compare
from jaxsurv._inference.estimate import compare, estimate, influence
from jaxsurv._inference.intervals import Comparison, Estimate
from jaxsurv._inference.optimism import Optimism, optimism
from jaxsurv._inference.pooling import Pooled, pool
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.checks import checked
from jaxsurv._metrics.antolini import antolini_c
from jaxsurv._metrics.auc import Roc, cumulative_dynamic_auc, mean_auc, roc_curve
from jaxsurv._metrics.brier import (
    brier_score,
    integrated_brier_score,
    integrated_log_loss,
    log_loss,
    scaled_brier_score,
)
from jaxsurv._metrics.calibration import Calibration, calibration_curve, calibration_ratio
from jaxsurv._metrics.calibration_line import CalibrationLine, calibration_line, calibration_slope
from jaxsurv._metrics.concordance import gonen_heller_c, harrell_c, incident_dynamic_auc, uno_c
from jaxsurv._metrics.counts import PairCounts, pair_counts
from jaxsurv._metrics.d_calibration import DCalibration, d_calibration
from jaxsurv._metrics.decisions import ThresholdMetrics, net_benefit, threshold_metrics
from jaxsurv._metrics.discrete import hazard_loss, pmf_loss
from jaxsurv._metrics.logrank import LogRank, logrank
from jaxsurv._metrics.losses import auc_loss, concordance_loss, cox_loss, saturation
from jaxsurv._metrics.smooth_calibration import SmoothCalibration, smooth_calibration
from jaxsurv._metrics.time_error import time_error
from jaxsurv._nonparametric.curve import Curve, censoring_curve
from jaxsurv._nonparametric.outcome_curve import OutcomeCurve, aalen_johansen, kaplan_meier
from jaxsurv._report.evaluate import evaluate
from jaxsurv._report.findings import Check, Contrast, Row, Support
from jaxsurv._report.folds import FoldTable, fold_table
from jaxsurv._report.report import Report
from jaxsurv._study.resampling import bootstrap_weights
from jaxsurv._version import __version__ as __version__

__all__ = [
    "Accumulator",
    "Baseline",
    "Bootstrap",
    "Calibration",
    "CalibrationLine",
    "Censoring",
    "Check",
    "Comparison",
    "Contrast",
    "Curve",
    "DCalibration",
    "Estimate",
    "FoldTable",
    "LogRank",
    "Optimism",
    "OutcomeCurve",
    "PairCounts",
    "Pooled",
    "PredictedCurves",
    "Report",
    "Roc",
    "Row",
    "SmoothCalibration",
    "Support",
    "ThresholdMetrics",
    "WeightDiagnostics",
    "aalen_johansen",
    "antolini_c",
    "auc_loss",
    "bootstrap",
    "bootstrap_compare",
    "bootstrap_weights",
    "breslow",
    "brier_score",
    "calibration_curve",
    "calibration_line",
    "calibration_ratio",
    "calibration_slope",
    "censoring_curve",
    "checked",
    "compare",
    "concordance_loss",
    "cox_loss",
    "cumulative_dynamic_auc",
    "d_calibration",
    "estimate",
    "evaluate",
    "extend",
    "fold_table",
    "gonen_heller_c",
    "harrell_c",
    "hazard_loss",
    "horizon_ipcw",
    "incident_dynamic_auc",
    "influence",
    "integrated_brier_score",
    "integrated_log_loss",
    "ipcw",
    "kaplan_meier",
    "log_loss",
    "logrank",
    "mean_auc",
    "net_benefit",
    "optimism",
    "pair_counts",
    "plot",
    "pmf_loss",
    "pool",
    "roc_curve",
    "saturation",
    "scaled_brier_score",
    "smooth_calibration",
    "threshold_metrics",
    "time_error",
    "uno_c",
    "weight_diagnostics",
]
