"""Tests of what a report takes for granted, and of the curves' calibration as a whole."""

from collections.abc import Iterator, Mapping

import jax
import numpy as np

from jaxsurv._core.censoring_models import Modelled
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.statistic import Task
from jaxsurv._core.weighting import Absent
from jaxsurv._engine.arrays import Column, positions
from jaxsurv._engine.bins import quantile_bins
from jaxsurv._engine.scans import changes, run_start
from jaxsurv._engine.sort import Ranking
from jaxsurv._inputs.curves import own_times
from jaxsurv._metrics.d_calibration import d_calibration
from jaxsurv._metrics.logrank import LogRank, LogRankTest
from jaxsurv._report.arguments import Outcomes, naming
from jaxsurv._report.findings import Check
from jaxsurv._report.sample import Sample

_BANDS = 3
_MOST_GROUPS = 100
# Past so many rows, or rows times groups, a test takes every k-th row.
_MOST_ROWS, _MOST_WORK = 200_000, 3_000_000


def censoring(sample: Sample, groups: Mapping[str, Column]) -> Iterator[Check]:
    """Log-rank tests of censoring, between thirds of each score and between groups.

    Only censoring that hides an outcome counts. Under a model with `strata`, the tests are within
    those. There is none under a Cox model or delayed entry, where no curve G is shared.

    Args:
        groups: Codes by the keyword that gave them, in the order of time.
    """
    model, cohort = sample.weighting, sample.cohort
    modelled = isinstance(model, Modelled)
    if cohort.entry is not None or (modelled and model.covariates is not None):  # type: ignore[attr-defined]
        return
    live, rank = sample.live, jax.device_get(cohort.rank)
    ends = [np.max(x) for x in (cohort.tau, cohort.open_cuts) if x is not None]
    leaves = ~np.asarray(cohort.event) & (rank < max(ends, default=rank.max(initial=0)))
    if not (live & leaves).any():
        return

    def test(of: str, codes: np.ndarray, count: int) -> Iterator[Check]:
        rows = np.flatnonzero(live)
        rows = rows[:: len(rows) // min(_MOST_ROWS, _MOST_WORK // count) + 1]
        stratum = np.asarray(model.group)[rows] if modelled else None  # type: ignore[attr-defined]
        # Ranks put events before the censorings that they tie with, as G does.
        by_time = Ranking(positions(rows), run_start(changes(rank[rows])))
        censorings = Cohort(
            live[rows], None, by_time, leaves[rows], stratum=stratum, is_sorted=True
        )
        task: Task[LogRank] = Task(LogRankTest(codes[rows], count), censorings, Absent())
        statistic, df, p_value = map(float, task.run_in_numpy())
        if df > 0:
            yield Check("censoring", of, statistic, int(df), p_value)

    for name in sample.models.names:
        if name in sample.ranked or sample.horizons:
            last = int(np.argmax(sample.gate.horizons)) if sample.horizons else 0
            ranked = jax.device_get(sample.ranks_at(name, last)[1].ranking)
            yield from test(name, np.asarray(quantile_bins(ranked, live, _BANDS)), _BANDS)
    for keyword, labels in groups.items():
        present = np.bincount(np.asarray(labels)[live], minlength=len(live)) > 0
        if 1 < (count := int(present.sum())) <= min(_MOST_GROUPS, live.sum() / 10):
            yield from test(keyword, (present.cumsum() - 1)[labels], count)


def d_calibrations(sample: Sample, outcomes: Outcomes) -> Iterator[Check]:
    """Pearson's test needs independent rows of equal weight, and curves of all causes together."""
    if outcomes.weights.dtype != bool or not (outcomes.cause is outcomes.cluster is None):
        return
    gate = sample.gate
    for model, curves in sample.models.curves.items():
        with naming(model):
            # Times that are recorded only at the grid's stand for their whole interval.
            place = own_times(gate, curves)
            off_grid = (place.knot == place.earlier) & (place.earlier < len(curves.grid))
            discrete = not (off_grid & gate.live & gate.cohort.event).any()
            options = outcomes.options() | {"discrete": discrete}
            found = d_calibration(curves, outcomes.time, outcomes.event, **options)
        df = len(found.histogram) - 1
        yield Check("d_calibration", model, float(found.statistic), df, float(found.p_value))
