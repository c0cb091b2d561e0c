"""What a report rests on: its subjects, its weights, and tests of what it takes for granted."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsurv._censoring.weights import WeightDiagnostics, summary
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.statistic import Statistic, Task, Weighted
from jaxsurv._core.weighting import Absent
from jaxsurv._engine.arrays import Column, positions, to_float
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.runs import quantile_bins
from jaxsurv._engine.scans import changes, run_start
from jaxsurv._engine.sort import Ranking, grouped, ranking
from jaxsurv._inputs import route
from jaxsurv._inputs.censoring import fitted
from jaxsurv._inputs.checks import naming
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._metrics.d_calibration import d_calibration
from jaxsurv._metrics.logrank import LogRank, LogRankTest
from jaxsurv._report.findings import Check, Support, plain_time
from jaxsurv._report.request import Request
from jaxsurv._study.study import Study

_BANDS = 3
_MOST_GROUPS = 100
_MANY_CLUSTERS = 30  # Fewer are only tested as groups: a variance from so few would hide anything.
# Past so many rows, or rows times groups, a test takes every k-th row.
_MOST_ROWS, _MOST_WORK = 200_000, 3_000_000


def _weights_at(request: Request, horizon: object | None) -> Study[None]:
    """A study of the censoring weights alone: at a horizon, or for None those of Uno's C."""
    gate = request.outcomes(for_pairs=horizon is None)
    gate = gate if horizon is None else gate.at(horizon)  # type: ignore[arg-type]
    return Study(gate, Statistic(), fitted(gate, request.censoring, pairs=horizon is None))


def weights_limit(request: Request) -> Array | None:
    """The rank in time after which the weights at horizons cannot be had."""
    horizon = (request.each_horizon or [request.time[0, ...]])[0] if len(request.time) else None
    return _weights_at(request, horizon).fit.cohort.ipcw.limit


@route.light
def _summary(cohort: Weighted) -> tuple[WeightDiagnostics, Array, Array]:
    """Of the censoring weights; then the number of cases, and the cohort's risk."""
    weights, unweighted = cohort.weights, cohort.replace(weights=to_float(cohort.weights > 0))
    if cohort.cuts is None:
        ipcw = cases = unweighted.lead_weights
    else:
        cases, controls = unweighted.horizons.split()
        ipcw = cases + controls
    risk = divide((weights * cases).sum(), (weights * ipcw).sum()).clip(0, 1)
    return summary(ipcw, weights > 0), (cases > 0).sum(), risk


def support(request: Request, horizon: object | None) -> tuple[Support, float]:
    """The rows behind those weights, and the cohort's risk. It raises if they cannot be had."""
    study = _weights_at(request, horizon)
    study.check_weights()
    weights, cases, risk = jax.device_get(_summary(study.fit.cohort))
    time = None if horizon is None else plain_time(horizon)
    controls = None if horizon is None else int(weights.n - cases)
    return Support(time, int(cases), controls, *map(float, weights[:3])), float(risk)


def continuations(request: Request) -> np.ndarray | None:
    """(2, n) the rows that are not a subject's last, and those not its first; if start-stop.

    They are if some cluster has several rows, and no two of a cluster overlap in time.
    """
    if request.entry is None or request.cluster is None:
        return None
    gate, label = request.outcomes(), np.asarray(request.cluster)
    rows = np.asarray(grouped(gate.cohort.by_time.order, request.cluster))  # type: ignore[arg-type]
    rows = rows[np.asarray(gate.live)[rows]]
    rank, entry = (np.asarray(x)[rows] for x in (gate.rank, gate.cohort.entry))
    continued = label[rows][:-1] == label[rows][1:]
    if not continued.any() or (continued & (entry[1:] <= rank[:-1])).any():
        return None
    flags = np.zeros((2, gate.n), bool)
    flags[0, rows[:-1]], flags[1, rows[1:]] = continued, continued
    return flags


class _Process(NamedTuple):
    """Censoring or entry, as events that rows are at risk of on (start, time]. Times are ranks."""

    name: str
    time: np.ndarray
    happens: np.ndarray
    start: np.ndarray | None


def _processes(request: Request, live: np.ndarray) -> Iterator[_Process]:
    """Only what happens before the last horizon or `tau` counts, as only that hides an outcome."""
    gate, flags = request.outcomes(for_pairs=True), continuations(request)
    gate = gate if request.horizons is None else gate.at(request.horizons)
    cohort, rank = jax.device_get((gate.cohort, gate.rank))
    continued, continues = np.zeros((2, gate.n), bool) if flags is None else flags
    ends = [np.max(x) for x in (cohort.tau, cohort.open_cuts) if x is not None]
    end = max(ends, default=rank.max(initial=0, where=live))
    # Ranks put events before the censorings that they tie with, as G does.
    censored = ~cohort.event & (rank < end) & ~continued
    if cohort.entry is None:
        yield _Process("censoring", rank, censored, None)
        return
    # Rows that play no part must not set two entries apart.
    exits = np.pad(live[cohort.by_time.order].cumsum(), (1, 0))
    time, entry = exits[rank], exits[cohort.entry]
    yield _Process("censoring", time, censored, entry - 1)
    # With time running backwards, a row is at risk of its entry from when it leaves.
    entered = (np.asarray(gate.open_entry) <= end) & ~continues
    yield _Process("entry", len(rank) - entry, entered, len(rank) - time - 1)


def _test(
    request: Request, process: _Process, rows: np.ndarray, codes: Any, count: int, cluster: Any
) -> LogRank:
    """Of `count` groups among some rows, which are in the order of time."""
    columns: Any = (
        *process[1:],
        request.weights,
        getattr(request.censoring, "strata", None),
        cluster,
    )
    columns = jax.tree.map(lambda x: np.asarray(x)[rows], columns)
    time, happens, start, weights, stratum, cluster = columns
    weights = np.ones(len(rows), bool) if weights is None else weights
    if start is None:  # Nothing need be sorted again.
        by_time = Ranking(positions(rows), run_start(changes(time)))
        cohort = Cohort(weights, None, by_time, happens, stratum=stratum)
    else:
        cohort = read_outcomes(time, happens, weights, None, strata=stratum, entry=start).cohort
    clusters = None if cluster is None else ranking(cluster)
    test = LogRankTest(codes, count, clusters, weights.dtype != bool, cautious=True)
    return Task(test, cohort, Absent()).run_in_numpy()


def follow_up(request: Request, groups: Mapping[str, Column | None]) -> Iterator[Check]:
    """Log-rank tests of censoring and of entry, between thirds of each score and between groups.

    Under a model with `strata`, the tests are within those. There is none under a Cox model, where
    no two rows share a curve G.

    Args:
        groups: Codes by the keyword that gave them.
    """
    gate, models, clusters, tested = request.outcomes(), request.models, None, []
    live, order = jax.device_get((gate.live, gate.cohort.by_time.order))
    if getattr(request.censoring, "covariates", None) is not None or not live.any():
        return
    processes = [x for x in _processes(request, live) if (x.happens & live).any()]
    order = order[live[order]]

    def sample(count: int) -> np.ndarray:
        return order[:: len(order) // min(_MOST_ROWS, _MOST_WORK // count) + 1]

    for name, x in models.ranking(models.probabilities).items() if processes else ():
        score = x if x.ndim == 1 else x[:, np.argmax(request.horizons)]  # type: ignore[arg-type]
        ranked = jax.device_get(ranking(score[rows := sample(_BANDS)]))
        tested.append((name, rows, quantile_bins(ranked, live[rows], _BANDS), _BANDS))
    for keyword, labels in ((k, np.asarray(x)) for k, x in groups.items() if x is not None):
        present = np.bincount(labels[live], minlength=len(live)) > 0
        if 1 < (count := int(present.sum())) <= min(_MOST_GROUPS, live.sum() / 10):
            rows = sample(count)
            tested.append((keyword, rows, (present.cumsum() - 1)[labels[rows]], count))
        if keyword == "cluster" and count >= _MANY_CLUSTERS:
            clusters = labels
    for process in processes:
        for of, rows, codes, count in tested:
            of_clusters = of == "cluster" and of not in models.names
            found = _test(request, process, rows, codes, count, None if of_clusters else clusters)
            if found.df > 0:
                yield Check(process.name, of, float(found[0]), int(found.df), float(found.p_value))


def d_calibrations(request: Request) -> Iterator[Check]:
    """Pearson's test needs independent rows, and curves of all causes together."""
    holds = request.cause is None and request.cluster is None
    for model, curves in request.models.curves.items() if holds else ():
        with naming(model):
            found = request.call(d_calibration, curves)
        df = len(found.histogram) - 1
        yield Check("d_calibration", model, float(found.statistic), df, float(found.p_value))
