"""The rows of a report, or of one subgroup, in the order of time."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.weighting import Weighting
from jaxsurv._engine.arrays import Column, on_host
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.sort import Ranking, permuted, ranking
from jaxsurv._inputs import censoring
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._report.arguments import Given, Models
from jaxsurv._report.findings import Time
from jaxsurv._report.study import OldStudy


def plain_time(value: Column) -> Time:
    """A time as a Python number, or as it is if it has a unit."""
    scalar = np.asarray(value).flat[0]
    if scalar.dtype.kind in "mM":
        return scalar
    return int(scalar) if scalar.dtype.kind in "iu" else float(str(scalar))  # 0.1 stays 0.1.


def in_time_order(gate: Outcomes, column: Column) -> Column:
    """A copy of one of the gate's columns. On the host it keeps its precision."""
    order = gate.cohort.by_time.order
    return permuted(column, np.asarray(order) if on_host(column) else order)


class Sample(NamedTuple):
    """What is sorted once for a report and all its subgroups, which differ only in their weights.

    Attributes:
        models: Their curves are left in the caller's order.
        ranked: The models' scores by rank.
        cluster: (n,) codes, or None; and `clusters`, the rows by those.
    """

    gate: Outcomes
    cohort: Cohort
    weighting: Weighting
    models: Models
    ranked: dict[str, Scores]
    cluster: Column | None
    clusters: Ranking | None
    horizons: list[Time]
    level: Array

    @classmethod
    def of(cls, gate: Outcomes, outcomes: Given, models: Models, level: Array) -> "Sample":
        def moved(named: dict[str, Column]) -> dict[str, Column]:
            return {model: in_time_order(gate, x) for model, x in named.items()}

        weighting = censoring.fitted(gate, outcomes.censoring)
        weighting, cluster = jax.tree.map(
            functools.partial(in_time_order, gate),
            (weighting, gate.labels("cluster", outcomes.cluster)),
        )
        scores = moved(models.scores)
        return cls(
            gate,
            gate.cohort.in_time_order(),
            weighting,
            models._replace(scores=scores, probabilities=moved(models.probabilities)),
            {model: Scores(ranking(x)) for model, x in scores.items()},
            cluster,
            None if cluster is None else ranking(cluster),
            [] if gate.cohort.cuts is None else list(map(plain_time, np.ravel(gate.horizons))),
            level,
        )

    @property
    def live(self) -> Any:
        """(n,) NumPy booleans for the rows that count."""
        return np.asarray(self.cohort.weights) > 0

    def among(self, rows: np.ndarray) -> "Sample":
        """A subgroup, given by flags in the caller's order."""
        weights = self.cohort.weights * in_time_order(self.gate, rows)
        return self._replace(cohort=self.cohort.replace(weights=weights))

    def study(self, *, stratified: bool = False) -> OldStudy:
        """Only pairs are `stratified`. It raises if a horizon's weights cannot be had."""
        cohort = self.cohort if stratified else self.cohort.replace(stratum=None)
        found = OldStudy(cohort, self.weighting, self.clusters)
        for fit in found.fits if self.live.any() else ():
            censoring.check_known(self.gate, self.weighting, fit.cohort, pairs=False)
        return found

    def ranks_at(self, model: str, k: int) -> tuple[Column, Scores]:
        """What ranks the rows at a horizon: the model's score, or else its probability."""
        if model in self.ranked:
            return self.models.scores[model], self.ranked[model]
        column = self.models.probabilities[model][:, k]
        return column, Scores(ranking(column))
