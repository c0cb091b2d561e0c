"""How many subjects a report rests on, and whether a few weights dominate."""

import jax
import numpy as np
from jax import Array

from jaxsurv._censoring.diagnostics import WeightDiagnostics, summary
from jaxsurv._core.node import static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine.arrays import to_float
from jaxsurv._engine.ratios import divide
from jaxsurv._report.findings import Support, Time
from jaxsurv._report.sample import Sample
from jaxsurv._report.study import OldStudy


class _Support(Statistic[tuple[WeightDiagnostics, Array, Array]]):
    """A summary of the censoring weights, the number of cases, and the cohort's risk.

    Attributes:
        of_pairs: Whether it is of Uno's C, and not of the horizon.
    """

    of_pairs: bool = static()

    def compute(self, cohort: Weighted) -> tuple[WeightDiagnostics, Array, Array]:
        weights, unweighted = cohort.weights, cohort.replace(weights=to_float(cohort.weights > 0))
        if self.of_pairs:
            ipcw = cases = unweighted.lead_weights
        else:
            cases, controls = unweighted.horizons.one().split(unweighted.horizons.rows)
            ipcw = cases + controls
        found = summary(ipcw, weights > 0)
        return found, (cases > 0).sum(), divide((weights * cases).sum(), (weights * ipcw).sum())


def support(study: OldStudy, horizons: list[Time] | list[None]) -> tuple[list[Support], np.ndarray]:
    """The rows behind each horizon, or for None behind Uno's C; and the cohort's risk by each."""
    statistic = _Support(of_pairs=any(x is None for x in horizons))
    found = jax.device_get(study.values(statistic, study.fits[: len(horizons)]))
    parts = []
    for horizon, (weights, cases, _) in zip(horizons, found, strict=True):
        controls = None if horizon is None else int(weights.n) - int(cases)
        parts.append(Support(horizon, int(cases), controls, *map(float, weights[:3])))
    return parts, np.clip([x[2] for x in found], 0, 1)


def _by_subject(sample: Sample) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows by cluster and which have a next one, if no two of a cluster overlap in time."""
    cohort, clusters = sample.cohort, sample.clusters
    if cohort.entry is None or clusters is None:
        return None
    rows = np.asarray(clusters.order)
    rows = rows[sample.live[rows]]
    label, rank, entry = (np.asarray(x)[rows] for x in (sample.cluster, cohort.rank, cohort.entry))
    continued = label[:-1] == label[1:]
    if not continued.any() or (continued & (entry[1:] <= rank[:-1])).any():
        return None
    return rows, np.append(continued, False)


def last_rows(sample: Sample) -> np.ndarray | None:
    """Each subject's last row, if the rows are start-stop."""
    found = _by_subject(sample)
    return None if found is None else found[0][~found[1]]


def continuations(sample: Sample) -> np.ndarray:
    """(2, n) the start-stop rows that are not a subject's last, and those not the first."""
    flags = np.zeros((2, len(sample.live)), bool)
    if (found := _by_subject(sample)) is not None:
        rows, continued = found
        flags[:, rows] = continued, np.roll(continued, 1)
    return flags
