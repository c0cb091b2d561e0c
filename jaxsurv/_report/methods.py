"""The methods of a report, in a paragraph that a paper can quote. It tells only what was done."""

from collections.abc import Iterable, Iterator

from jaxsurv._core.results import bounds_of
from jaxsurv._inputs.times import show
from jaxsurv._plots.labels import show_time
from jaxsurv._report.arguments import Given
from jaxsurv._report.findings import Row
from jaxsurv._report.request import Request
from jaxsurv._report.sections import CONCORDANCES, title
from jaxsurv._version import __version__

_RESAMPLED = {"ici", "e50", "e90"}
_IN_A_SENTENCE = {
    "auc": "the AUC",
    "brier": "the Brier score",
    "scaled_brier": "the scaled Brier score",
    "calibration_ratio": "observed/expected",
    "integrated_brier": "the integrated Brier score",
    "integrated_log_loss": "the integrated log loss",
    "calibration_slope": "the calibration slope",
    "net_benefit": "net benefit",
}
# The others are unweighted, or say for themselves how they allow for censoring.
_UNWEIGHTED = {"harrell_c", "antolini_c", "calibration_slope", *_RESAMPLED}


def in_words(items: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _named(metrics: Iterable[str]) -> str:
    return in_words([_IN_A_SENTENCE.get(x) or title(x) for x in dict.fromkeys(metrics)])


def _is_modelled(outcomes: Given) -> bool:
    model = outcomes.censoring
    return model is not None and not (model.strata is model.covariates is None)


def _weights(outcomes: Given) -> str:
    """What each outcome was weighted by."""
    groups = outcomes.censoring is not None and outcomes.censoring.strata is not None
    if outcomes.entry is not None:
        within = ", within each group and scaled to its estimated size" * groups
        return f"the Kaplan-Meier estimate of survival over the number at risk{within}"
    curve = "the Kaplan-Meier curve of censoring in these rows"
    if outcomes.censoring is not None and outcomes.censoring.covariates is not None:
        curve = "a " + "stratified " * groups + "Cox model for censoring"
    elif groups:
        curve = "a Kaplan-Meier curve of censoring in each group"
    return f"the inverse probability of staying uncensored, from {curve}"


def _ranking(outcomes: Given, metrics: list[str], asked: Request) -> Iterator[str]:
    concordances = [x for x in metrics if x in CONCORDANCES]
    if concordances or "auc" in metrics:
        yield "Tied predictions earned half credit."
        if outcomes.strata is not None:
            yield "Pairs were formed within strata."
    if concordances and asked.tau is not None:
        yield f"C counted the events before tau = {show_time(asked.tau, asked.time_unit)}."
    if "antolini_c" in metrics:
        yield (
            "Antolini's C compared the curves of each pair at the time of its event, up to the end "
            "of their grid."
        )
    if "auc" in metrics:
        yield "The AUC is cumulative/dynamic."
    if outcomes.cause is not None:
        yield "Other causes counted as controls."
        if "uno_c" in metrics:
            yield "Uno's C is Wolbers' index."


def _weighting(outcomes: Given, weighted: list[str]) -> Iterator[str]:
    if outcomes.entry is not None:
        yield "Rows were at risk from their entry."
    if weighted:
        yield f"For {_named(weighted)}, outcomes were weighted by {_weights(outcomes)}."
    ranks = [x for x in weighted if x in ("uno_c", "auc")]
    if ranks and outcomes.strata is not None and not _is_modelled(outcomes):
        yield f"For {_named(ranks)}, each stratum had its own curve."


def _calibration(outcomes: Given, rows: list[Row], asked: Request) -> Iterator[str]:
    weights = _weights(outcomes)
    if not _is_modelled(outcomes):
        weights = weights.removesuffix(" in these rows") + " within tenths of the prediction"
    fit = f"least squares with a complementary log-log link, weighted by {weights}"
    slopes = {row.horizon is None for row in rows if row.metric == "calibration_slope"}
    if False in slopes:
        yield f"The calibration slope at a horizon is that of log(-log(1 - p)), by {fit}."
    if True in slopes:
        of, models = [], asked.models
        if asked.cox and models.probabilities:
            of.append("log(-log(1 - p)) at the last horizon")
        if models.scores.keys() - models.probabilities.keys():
            of.append(
                "the score" + " of a model with no probabilities" * bool(models.probabilities)
            )
        events = "all events" if asked.tau is None else "the events before tau"
        if asked.tau is None and not asked.cox and any(x.horizon is not None for x in rows):
            events = "the events up to the last horizon"
        within = ", within strata" * (outcomes.strata is not None)
        lead = "Otherwise it" if False in slopes else "The calibration slope"
        yield f"{lead} is from a Cox model of {events} on {', or on '.join(of)}{within}."
    if any(row.metric == "ici" for row in rows):
        if asked.cox and outcomes.censoring is None:
            fit = "in a Cox model of the events up to the horizon"
        else:
            fit = "as the slope is" if False in slopes else f"by {fit}"
        yield (
            "The ICI, E50 and E90 are the mean, median and 90th centile of the distance between "
            "predicted risk and a smooth estimate of observed risk: a restricted cubic spline with "
            f"three knots, fitted {fit}. Their intervals are from {asked.replicates:,} bootstrap "
            f"resamples{' of clusters' * (outcomes.cluster is not None)}."
        )


def _intervals(outcomes: Given, rows: list[Row], *, fits_weights: bool) -> Iterator[str]:
    clustered, resampled = outcomes.cluster is not None, any(x.metric in _RESAMPLED for x in rows)
    by_scale: dict[str, list[str]] = {"logit": [], "log": [], "plain": []}
    for row in rows:
        if row.versus is None and row.metric not in _RESAMPLED:
            by_scale[bounds_of(row).scale].append(row.metric)
    scales = [f"on the {scale} scale for {_named(x)}" for scale, x in by_scale.items() if x]
    if not scales:
        return
    yield (
        f"{'Other s' if resampled else 'S'}tandard errors are from the infinitesimal jackknife"
        f"{' over clusters' * clustered}{', and allow for fitting the weights' * fits_weights}."
    )
    yield (
        f"Intervals have a t reference on the number of {'clusters' if clustered else 'events'}, "
        f"and are {'; '.join(scales)}."
    )
    if any(row.versus is not None for row in rows):
        yield "Differences between models are paired, on the plain scale."


def _sentences(outcomes: Given, rows: list[Row], asked: Request) -> Iterator[str]:
    metrics = list(dict.fromkeys(row.metric for row in rows))
    own_curve = outcomes.censoring is None and outcomes.entry is None  # For net benefit.
    weighted = [
        x for x in metrics if x not in _UNWEIGHTED and not (x == "net_benefit" and own_curve)
    ]
    yield f"Computed with jaxsurv {__version__}."
    yield from _ranking(outcomes, metrics, asked)
    yield from _weighting(outcomes, weighted)
    if "scaled_brier" in metrics:
        yield (
            "The scaled Brier score is one minus the Brier score over that of giving everyone the "
            "observed risk."
        )
    if "integrated_brier" in metrics and (times := asked.times) is not None:
        span = f"from {show(times.min())} to {show_time(times.max(), asked.time_unit)}"
        yield f"Integrated scores are trapezoid means over {len(times)} times {span}."
    yield from _calibration(outcomes, rows, asked)
    if "net_benefit" in metrics:
        curve = "Kaplan-Meier" if outcomes.cause is None else "Aalen-Johansen"
        risk = f", and takes the positives' risk from their own {curve} curve" * own_curve
        yield (
            "Net benefit counts a subject as positive at a predicted risk of the threshold or "
            f"more{risk}."
        )
    yield from _intervals(outcomes, rows, fits_weights=bool(weighted))
    if outcomes.weights.dtype != bool:
        yield "Estimates use the case weights; counts and weight summaries do not."


def methods(outcomes: Given, rows: list[Row], asked: Request) -> str:
    return " ".join(_sentences(outcomes, rows, asked))
