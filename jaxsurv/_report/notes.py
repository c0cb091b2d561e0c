"""What a report warns of, in plain words."""

import math
from collections.abc import Iterator

import numpy as np

from jaxsurv._core.cohort import Cohort
from jaxsurv._engine.arrays import Column
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs.times import show
from jaxsurv._report.findings import Check, Row, Support
from jaxsurv._report.sample import Sample
from jaxsurv._report.sections import CONCORDANCES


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


def _look_start_stop(cohort: Cohort, live: np.ndarray) -> bool:
    """Whether every late entry is at a time when another row ends without an event."""
    cuts = np.array([cohort.open_entry, cohort.entry])[:, live]
    before, after = cuts[:, cuts[1] > 0]
    ended = np.append(0, (live & ~np.asarray(cohort.event)).cumsum())
    return len(after) >= 10 and bool(
        (np.bincount(after)[after] <= ended[after] - ended[before]).all()
    )


def about_inputs(sample: Sample) -> Iterator[str]:
    cohort, live, models = sample.cohort, sample.live, sample.models
    if cohort.tau is not None and live.any() and not (live & (cohort.rank >= cohort.tau)).any():
        yield (
            "`tau` is past all follow-up, so C covers only the time that was observed. "
            "Is it in the same unit as `time`?"
        )
    for model, probability in models.probabilities.items():
        if model in models.scores and _runs_against(models.scores[model], probability, live):
            yield (
                f"The probabilities of {model!r} fall as its score rises. They must be of the "
                "event, so for survival pass `1 - survival`."
            )
    if cohort.entry is not None and sample.cluster is None and _look_start_stop(cohort, live):
        yield (
            "These look like start-stop rows, but each is counted as a subject. Pass the subject "
            "as `cluster`, which the counts and the intervals need."
        )


def about_censoring(tests: list[Check], models: list[str]) -> Iterator[str]:
    for test in (x for x in tests if x.p_value < 0.01 / len(tests)):
        p = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
        if test.of in models:
            found = f"depends on the predictions of {test.of!r}"
            advice = (
                "`censoring=Censoring(covariates=x)`, with that score or its predictors as x; or "
                "if centres differ in follow-up, `censoring=Censoring(strata=centre)`"
            )
        else:
            found = f"differs between the groups of `{test.of}`"
            advice = "those labels as `censoring=Censoring(strata=labels)`"
        yield (
            f"Censoring {found} ({p}). The weights assume that it does not, so the estimates may "
            f"be biased. Pass {advice}."
        )


def about_results(rows: list[Row], support: list[Support]) -> Iterator[str]:
    concordances = [r for r in rows if r.metric in CONCORDANCES and r.versus is None]
    for model in dict.fromkeys(row.model for row in concordances if row.high < 0.5):
        yield (
            f"C is clearly under 0.5 for {model!r}: its direction is probably reversed. A higher "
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
                f"{part.largest_share:.0%} of the total and the effective n is "
                f"{part.effective_n:,.0f}. Use an earlier "
                f"{'`tau`' if part.horizon is None else 'horizon'}."
            )
