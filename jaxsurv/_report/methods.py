"""The methods of a report, in a paragraph that a paper can quote. It tells only what was done."""

from collections.abc import Iterable, Iterator

from jaxsurv._core.results import bounds_of
from jaxsurv._plots.labels import show_time
from jaxsurv._report.findings import plain_time
from jaxsurv._report.items import CONCORDANCES
from jaxsurv._report.request import Request
from jaxsurv._report.rows import Results, Used
from jaxsurv._version import __version__


def in_words(items: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _named(used: Iterable[Used]) -> str:
    return in_words(list(dict.fromkeys(x.label.phrase for x in used)))


def _pairs(request: Request, names: set[str]) -> Iterator[str]:
    concordances = names & set(CONCORDANCES)
    if concordances or "auc" in names:
        yield "Tied predictions earned half credit."
        if request.strata is not None:
            yield "Pairs were formed within strata."
    if concordances and request.tau is not None:
        tau = show_time(plain_time(request.tau), request.time_unit)
        yield f"C counted the events before tau = {tau}."
    if request.cause is not None:
        yield "Other causes counted as controls."
        if "uno_c" in names:
            yield "Uno's C is Wolbers' index."


def _weights(request: Request, used: list[Used]) -> Iterator[str]:
    if request.entry is not None:
        yield "Rows were at risk from their entry."
    for words in dict.fromkeys(x.weights for x in used if x.weights):
        metrics = _named(x for x in used if x.weights == words)
        yield f"For {metrics}, outcomes were weighted by {words}."
    ranks = [x for x in used if x.weights and x.stratified]
    if ranks and request.censoring is None:
        yield f"For {_named(ranks)}, each stratum had its own curve."


def _intervals(request: Request, results: Results) -> Iterator[str]:
    clustered = request.cluster is not None
    if resampled := [x for x in results.used if x.resampled]:
        yield (
            f"The intervals of {_named(resampled)} are from {request.replicates:,} bootstrap "
            f"resamples{' of clusters' * clustered}."
        )
    if not (used := [x for x in results.used if not x.resampled]):
        return
    yield (
        f"{'Other s' if resampled else 'S'}tandard errors are from the infinitesimal jackknife"
        f"{' over clusters' * clustered}"
        f"{', and allow for fitting the weights' * any(x.weights for x in used)}."
    )
    scale_of = {row.metric: bounds_of(row).scale for row in results.rows if row.versus is None}
    scales = "logit", "log", "plain"
    named = {k: _named(x for x in used if scale_of[x.label.name] == k) for k in scales}
    yield (
        f"Intervals have a t reference on the number of {'clusters' if clustered else 'events'}, "
        f"and are {'; '.join(f'on the {scale} scale for {x}' for scale, x in named.items() if x)}."
    )
    if any(row.versus is not None for row in results.rows):
        yield "Differences between models are paired, on the plain scale."


def methods(request: Request, results: Results) -> str:
    sentences = [
        f"Computed with jaxsurv {__version__}.",
        *_pairs(request, {row.metric for row in results.rows}),
        *dict.fromkeys(words for x in results.used for words in (x.method, x.note) if words),
        *_weights(request, results.used),
        *_intervals(request, results),
    ]
    if request.weights is not None and request.weights.dtype != bool:
        sentences.append("Estimates use the case weights; counts and weight summaries do not.")
    return " ".join(sentences)
