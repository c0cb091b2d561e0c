"""A report's words: its methods, which tell only what was done, and what it warns of."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from jaxsurv._core.results import bounds_of
from jaxsurv._engine.arrays import Column
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs.mistakes import look_start_stop
from jaxsurv._inputs.times import show
from jaxsurv._plots.axes import show_time
from jaxsurv._report.assumptions import continuations
from jaxsurv._report.findings import Check, Row, Support, plain_time
from jaxsurv._report.items import CONCORDANCES
from jaxsurv._report.request import Request
from jaxsurv._report.rows import Results, Used
from jaxsurv._report.tables import percent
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


def _dominated(part: Support) -> bool:
    """Whether the weights cost half the rows' precision, or one is both large and outsized."""
    rows = part.cases + (part.controls or 0)
    outsized = part.largest_share > max(0.1, 5 / max(rows, 1))
    return outsized or part.effective_n < rows / 2


def _runs_against(risk: Column, probability: Column, live: Column) -> bool:
    """Whether the higher score of a pair clearly tends to have the lower probability."""
    rows = np.flatnonzero(live)
    rows = rows[:: len(rows) // 300 + 1]
    score, chance = (ranking(np.asarray(x[rows])).rank for x in (risk, probability[:, -1]))
    agreement = np.sign(score[:, None] - score) * np.sign(chance[:, None] - chance)
    return len(rows) >= 10 and bool((agreement < 0).sum() > 3 * (agreement > 0).sum())


def _names(names: Iterable[str]) -> str:
    return in_words(list(map(repr, dict.fromkeys(names))))


def about_inputs(request: Request) -> Iterator[str]:
    gate, models = request.outcomes(for_pairs=True), request.models
    cohort, live = gate.cohort, np.asarray(gate.live)
    if cohort.tau is not None and live.any() and not (live & (gate.rank >= cohort.tau)).any():
        yield (
            "`tau` is past all follow-up, so C covers only the time that was observed. "
            "Is it in the same unit as `time`?"
        )
    if reversed_models := _names(
        model
        for model, probability in models.probabilities.items()
        if model in models.scores and _runs_against(models.scores[model], probability, live)
    ):
        yield (
            f"The probabilities of {reversed_models} fall as the score rises. They must be of the "
            "event, so for survival pass `1 - survival`."
        )
    unclustered = request.entry is not None and request.cluster is None
    if unclustered and look_start_stop(cohort, gate.open_entry):
        yield (
            "These look like start-stop rows, but each is counted as a subject. Pass the subject "
            "as `cluster`, which the counts and the intervals need."
        )


def _remedy(request: Request, *, of_models: bool) -> str:
    if continuations(request) is not None:
        return "Start-stop rows cannot allow for it: score each group by itself, with `by=`."
    if not of_models:
        return "Pass those labels as `censoring=Censoring(strata=labels)`."
    if request.entry is not None:
        return (
            "Pass `censoring=Censoring(strata=labels)`, with labels for the groups that are "
            "followed differently, or for bands of the score."
        )
    return (
        "Pass `censoring=Censoring(covariates=x)`, with the score or its predictors as x; or if "
        "centres differ in follow-up, `censoring=Censoring(strata=centre)`."
    )


def about_follow_up(tests: list[Check], request: Request) -> Iterator[str]:
    """One note for all the models that fail a test, and one for each keyword's groups."""
    failed: dict[tuple[str, str | None], list[Check]] = {}
    for test in (x for x in tests if x.p_value < 0.01 / len(tests)):
        keyword = None if test.of in request.models.names else test.of
        failed.setdefault((test.name, keyword), []).append(test)
    for (name, keyword), alike in failed.items():
        # Who is still followed decides who is compared at entry, so that test may echo the other.
        if name == "entry" and ("censoring", keyword) in failed:
            continue
        both = name == "censoring" and ("entry", keyword) in failed
        what = name.title() + ", and perhaps entry," * both
        found = f"differs between the groups of `{keyword}`"
        if keyword is None:
            found = f"depends on the predictions of {_names(x.of for x in alike)}"
        highest, bound = max(x.p_value for x in alike), "=" if len(alike) == 1 else "up to"
        p = "p < 0.001" if highest < 0.001 else f"p {bound} {highest:.3f}"
        yield (
            f"{what} {found} ({p}). The weights assume that it does not, so the estimates may be "
            f"biased. {_remedy(request, of_models=keyword is None)}"
        )


def about_results(rows: list[Row], support: list[Support], *, late_entry: bool) -> Iterator[str]:
    concordances = [r for r in rows if r.metric in CONCORDANCES and r.versus is None]
    if models := _names(row.model for row in concordances if row.high < 0.5):
        yield (
            f"C is clearly under 0.5 for {models}: the direction is probably reversed. A higher "
            "risk must mean an earlier event, so negate predicted times or survival probabilities."
        )
    if any(math.isnan(row.value) for row in concordances):
        yield "No pair is comparable, so C is undefined."
    if any(math.isnan(row.low) and not math.isnan(row.value) for row in rows):
        yield (
            "Some intervals are left out. They need two or more events, and with `cluster` those "
            "must be in two or more clusters."
        )
    for part in support:
        where = "in Uno's C" if part.horizon is None else f"at horizon {show(part.horizon)}"
        if part.horizon is not None and not (part.cases and part.controls):
            yield f"There is no {'control' if part.cases else 'case'} {where}."
        elif _dominated(part):
            yield (
                f"A few censoring weights dominate {where}: the largest is "
                f"{percent(part.largest_share)} of the total and the effective n is "
                f"{part.effective_n:,.0f}. Use an earlier "
                f"{'`tau`' if part.horizon is None else 'horizon'}"
                f"{'; or if few rows are at risk early on, a later start' * late_entry}."
            )
