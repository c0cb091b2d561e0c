"""Tests of what a report takes for granted, and of the curves' calibration as a whole."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.statistic import Task
from jaxsurv._core.weighting import Absent
from jaxsurv._engine.arrays import Column, positions
from jaxsurv._engine.bins import quantile_bins
from jaxsurv._engine.scans import changes, run_start
from jaxsurv._engine.sort import Ranking, ranking
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._metrics.d_calibration import d_calibration
from jaxsurv._metrics.logrank import LogRank, LogRankTest
from jaxsurv._report.arguments import Given, naming
from jaxsurv._report.findings import Check
from jaxsurv._report.sample import Sample
from jaxsurv._report.support import continuations

_BANDS = 3
_MOST_GROUPS = 100
_MANY_CLUSTERS = 30  # Fewer are only tested as groups: a variance from so few would hide anything.
# Past so many rows, or rows times groups, a test takes every k-th row.
_MOST_ROWS, _MOST_WORK = 200_000, 3_000_000


class _Process(NamedTuple):
    """Censoring or entry, as events that rows are at risk of on (start, time]. Times are ranks."""

    name: str
    time: np.ndarray
    happens: np.ndarray
    start: np.ndarray | None


def _processes(sample: Sample) -> Iterator[_Process]:
    """Only what happens before the last horizon or `tau` counts, as only that hides an outcome."""
    cohort, live = jax.device_get(sample.cohort), sample.live
    rank, continued, continues = cohort.rank, *continuations(sample)
    ends = [np.max(x) for x in (cohort.tau, cohort.open_cuts) if x is not None]
    end = max(ends, default=rank.max(initial=0, where=live))
    # Ranks put events before the censorings that they tie with, as G does.
    censored = ~cohort.event & (rank < end) & ~continued
    if cohort.entry is None:
        yield _Process("censoring", rank, censored, None)
        return
    exits = np.pad(live.cumsum(), (1, 0))  # Rows that play no part must not set two entries apart.
    time, entry = exits[rank], exits[cohort.entry]
    yield _Process("censoring", time, censored, entry - 1)
    # With time running backwards, a row is at risk of its entry from when it leaves.
    entered = (sample.weighting.open_entry <= end) & ~continues
    yield _Process("entry", len(rank) - entry, entered, len(rank) - time - 1)


def _test(
    sample: Sample, process: _Process, codes: np.ndarray, count: int, cluster: Any
) -> LogRank:
    rows = np.flatnonzero(sample.live)
    rows = rows[:: len(rows) // min(_MOST_ROWS, _MOST_WORK // count) + 1]
    columns: Any = *process[1:], sample.cohort.weights, getattr(sample.weighting, "group", None)
    time, happens, start, weights, stratum, cluster = jax.tree.map(
        lambda x: np.asarray(x)[rows], (*columns, cluster)
    )
    if start is None:  # The rows are in order already.
        by_time = Ranking(positions(rows), run_start(changes(time)))
        cohort = Cohort(weights, None, by_time, happens, stratum=stratum, is_sorted=True)
    else:
        cohort = read_outcomes(time, happens, weights, None, strata=stratum, entry=start).cohort
    clusters = None if cluster is None else ranking(cluster)
    test = LogRankTest(codes[rows], count, clusters, weights.dtype != bool, cautious=True)
    return Task(test, cohort, Absent()).run_in_numpy()


def follow_up(sample: Sample, groups: Mapping[str, Column]) -> Iterator[Check]:
    """Log-rank tests of censoring and of entry, between thirds of each score and between groups.

    Under a model with `strata`, the tests are within those. There is none under a Cox model, where
    no two rows share a curve G.

    Args:
        groups: Codes by the keyword that gave them, in the order of time.
    """
    live, clusters, tested = sample.live, None, {}
    if getattr(sample.weighting, "covariates", None) is not None or not live.any():
        return
    processes = [x for x in _processes(sample) if (x.happens & live).any()]
    for name in sample.models.names if processes else ():
        if name in sample.ranked or sample.horizons:
            last = int(np.argmax(sample.gate.horizons)) if sample.horizons else 0
            ranked = jax.device_get(sample.ranks_at(name, last)[1].ranking)
            tested[name, False] = np.asarray(quantile_bins(ranked, live, _BANDS)), _BANDS
    for keyword, labels in groups.items():
        present = np.bincount(np.asarray(labels)[live], minlength=len(live)) > 0
        if 1 < (count := int(present.sum())) <= min(_MOST_GROUPS, live.sum() / 10):
            tested[keyword, True] = (present.cumsum() - 1)[labels], count
        if keyword == "cluster" and count >= _MANY_CLUSTERS:
            clusters = labels
    for process in processes:
        for (of, is_keyword), (codes, count) in tested.items():
            found = _test(
                sample, process, codes, count, None if is_keyword and of == "cluster" else clusters
            )
            if found.df > 0:
                yield Check(process.name, of, float(found[0]), int(found.df), float(found.p_value))


def d_calibrations(sample: Sample, outcomes: Given) -> Iterator[Check]:
    """Pearson's test needs independent rows, and curves of all causes together."""
    if not (outcomes.cause is outcomes.cluster is None):
        return
    for model, curves in sample.models.curves.items():
        with naming(model):
            found = d_calibration(curves, outcomes.time, outcomes.event, **outcomes.options())
        df = len(found.histogram) - 1
        yield Check("d_calibration", model, float(found.statistic), df, float(found.p_value))
