"""The methods of a report, in a paragraph that a paper can quote."""

import numpy as np

from jaxsurv._inputs.times import show
from jaxsurv._plots.labels import show_time
from jaxsurv._report.arguments import Outcomes
from jaxsurv._report.findings import Row


def _weights(outcomes: Outcomes) -> str:
    if outcomes.entry is not None:
        return (
            "Rows were at risk from their entry. To allow for that and for censoring, each outcome "
            "was weighted by the Kaplan-Meier estimate of survival over the number at risk"
        )
    model, curve = outcomes.censoring, "the Kaplan-Meier curve of censoring in these rows"
    if model is not None and model.covariates is not None:
        curve = "a " + "stratified " * (model.strata is not None) + "Cox model for censoring"
    elif model is not None and model.strata is not None:
        curve = "a Kaplan-Meier curve of censoring in each group"
    return f"Outcomes were weighted by the inverse probability of staying uncensored, from {curve}"


def methods(
    outcomes: Outcomes, rows: list[Row], times: np.ndarray | None, unit: str | None, replicates: int
) -> str:
    """`times` are those of the integrated scores."""
    has = {row.metric for row in rows}.__contains__
    competing, clustered = outcomes.cause is not None, outcomes.cluster is not None
    weighted = outcomes.weights.dtype != bool
    unweighted = [x for x in ("Harrell's", "Antolini's") if has(f"{x[:-2].lower()}_c")]
    span = (
        ""
        if times is None
        else f"{len(times)} times from {show(times.min())} to {show_time(times.max(), unit)}"
    )
    sentences = {
        "Tied scores earned half credit, and C counted events before tau.": True,
        "Pairs were formed within strata.": outcomes.strata is not None,
        "The AUC is cumulative/dynamic.": has("auc"),
        "Antolini's C compared the curves of each pair at the time of its event.": has(
            "antolini_c"
        ),
        f"{_weights(outcomes)}, except in {' and '.join(unweighted)} C.": bool(unweighted),
        f"{_weights(outcomes)}.": not unweighted,
        "Other causes counted as controls.": competing,
        "Uno's C is Wolbers' index.": competing and has("uno_c"),
        "The scaled Brier score is one minus the Brier score over that of giving everyone the "
        "observed risk.": has("scaled_brier"),
        f"Integrated scores are trapezoid means over {span}.": has("integrated_brier"),
        "The calibration slope is from pseudo-values with a complementary log-log link.": (
            has("calibration_slope") and competing
        ),
        "The calibration slope is from a Cox model of the events before tau on log(-log(1 - p)) at "
        "the last horizon, or on the score of a model with no probabilities.": (
            has("calibration_slope") and not competing
        ),
        "The ICI, E50 and E90 are the mean, median and 90th centile of the distance between "
        "predicted risk and a smooth estimate of observed risk (a restricted cubic spline with "
        f"three knots), with intervals from {replicates:,} bootstrap resamples.": has("ici"),
        "Net benefit counts a subject as positive at a predicted risk of the threshold or more.": (
            has("net_benefit")
        ),
        f"{'Other s' if has('ici') else 'S'}tandard errors are from the infinitesimal jackknife"
        f"{' over clusters' * clustered}, and allow for fitting the weights. Intervals are on the "
        "logit scale, or the log scale for a metric with one limit, with a t reference on the "
        f"number of {'clusters' if clustered else 'events'}.": True,
        "Estimates use the case weights; counts and weight summaries do not.": weighted,
    }
    return " ".join(text for text, applies in sentences.items() if applies)
