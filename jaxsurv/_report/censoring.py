"""The censoring curves that a report's weights came from."""

from collections.abc import Iterator

import jax
import numpy as np
from jax import Array

from jaxsurv._core.censoring_models import Modelled
from jaxsurv._core.cohort import Cohort
from jaxsurv._curves.baseline import breslow
from jaxsurv._engine.arrays import to_float
from jaxsurv._inputs.placement import Deferred
from jaxsurv._inputs.times import show
from jaxsurv._nonparametric.curve import Curve, KaplanMeier, censoring_curve, curve_of
from jaxsurv._report.arguments import Given
from jaxsurv._report.findings import Row
from jaxsurv._report.sample import Sample, in_time_order
from jaxsurv._report.study import OldStudy

_MOST_GROUPS = 50
Curves = dict[str | None, Curve]


def _members(sample: Sample, codes: np.ndarray, named: list) -> Iterator[tuple[str, np.ndarray]]:
    """The rows of each of the largest groups."""
    codes = np.where(sample.live, in_time_order(sample.gate, codes), len(codes))
    sizes = np.bincount(codes, minlength=len(codes))
    largest = sorted((code for _, code in named if sizes[code]), key=lambda code: -sizes[code])
    kept = set(largest[:_MOST_GROUPS])
    return ((show(label), np.flatnonzero(codes == code)) for label, code in named if code in kept)


@jax.jit
def _scores(model: Modelled, cohort: Cohort) -> Array:
    model = model.prepare(cohort)
    return model.timeline.unsort(model.log_hazard(to_float(cohort.prepare().weights))[0])


def _fitted(sample: Sample, groups: dict[str | None, np.ndarray]) -> Curves:
    """A Kaplan-Meier curve for each group of rows, or a Cox model's at its typical scores."""
    model, cohort, found = sample.weighting, sample.cohort, Curves()
    columns = sample.gate.times.ascending, cohort.event, cohort.weights, cohort.rank
    time, event, weights, rank = map(np.asarray, columns)
    if not (isinstance(model, Modelled) and model.covariates is not None):
        return {
            k: censoring_curve(time[x], event[x], weights=weights[x]) for k, x in groups.items()
        }
    scores = np.asarray(_scores(model, cohort))
    for name, rows in groups.items():
        # Ranks put events before the censorings that they tie with, as G does.
        baseline = breslow(scores[rows], rank[rows], ~event[rows], weights=weights[rows])
        for centile in (10, 50, 90) if name is None else (50,):
            curve = baseline.curves(np.percentile(scores[rows], [centile]))
            after = np.pad(curve.survival(rank[rows])[0], (1, 0), constant_values=1)
            label = f"{centile}th centile" if name is None else f"{name}, median"
            found[label] = Curve(time[rows], after, np.int32(len(rows)))  # type: ignore[arg-type]
    return found


def used_censoring(
    sample: Sample, study: OldStudy, outcomes: Given, rows: list[Row]
) -> tuple[Curve | None, Deferred[Curves] | None]:
    """The curve G that all rows shared, if there was one, and if there were others, all of them."""
    if sample.cohort.entry is not None:  # Its weights need no G.
        return None, None
    shared, labels = None, outcomes.strata
    if isinstance(sample.weighting, Modelled):
        labels = getattr(outcomes.censoring, "strata", None)
    elif labels is None or any(row.metric in ("brier", "integrated_brier") for row in rows):
        (fitted,) = study.values(KaplanMeier(of_censoring=True), study.fits[:1])
        shared = curve_of(sample.gate, fitted)
    if labels is None:
        everyone: dict[str | None, np.ndarray] = {None: np.flatnonzero(sample.live)}
        return shared, None if shared else Deferred(lambda: _fitted(sample, everyone))
    named = sample.gate.named_groups("strata", labels)
    overall: Curves = {"All rows": shared} if shared else {}
    return shared, Deferred(lambda: overall | _fitted(sample, dict(_members(sample, *named))))
