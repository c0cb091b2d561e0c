"""Gonen and Heller's concordance, which reads no outcome."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine import pairs
from jaxsurv._engine.arrays import positions
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Pairs, Scores
from jaxsurv._engine.ratios import bounded, share
from jaxsurv._engine.sort import Ranking
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.scores import ranked
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


class GonenHeller(Statistic[Array]):
    limits = 0.5, 1
    scores: Scores = per_row(padding.highest_scores)
    kernel: Kernel
    layout: Pairs = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        # Keys that fall as the score rises make the higher row of each pair its leader.
        score = self.scores.ranking
        key = Ranking(score.order[::-1], positions(score.order))
        return self.replace(layout=pairs.arrange(key, score, None, smooth=True))

    def compute(self, cohort: Weighted) -> Array:
        assert self.scores.value is not None
        # The smallest weight is one row. Twice that stands for two equal rows, which are a pair.
        weights = cohort.weights
        row = jnp.where(weights > 0, weights, weights.max()).min()
        copies = (weights * jnp.maximum(weights - row, 0)).sum() / 2
        value = bounded(self.scores.value, summed=False)
        earned = pairs.credit(self.layout, weights, weights, value, self.kernel)
        return share(earned + copies / 2, pairs.total(self.layout, weights, weights) + copies)


@metric("Gonen and Heller's C")
def gonen_heller_c(
    log_hazard: ArrayLike, *, weights: ArrayLike | None = None, where: ArrayLike | None = None
) -> Study[Array]:
    """The concordance that a proportional-hazards model claims for itself.

    It is the mean of `sigmoid(|difference|)` over distinct pairs. It reads no outcome, so it says
    nothing about a model that is wrong or overfitted.

    Args:
        log_hazard: (n,) linear predictors.
        weights: (n,) non-negative case weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Returns:
        A scalar in [0.5, 1], or NaN for fewer than two rows.

    Examples:
        >>> print(f"{gonen_heller_c([0.0, 1.0]):.3f}")
        0.731
    """
    gate = Gate("log_hazard", log_hazard, weights, where)
    values = gate.column("log_hazard", log_hazard, least=True)
    return Study(gate, GonenHeller(*ranked(gate, values, 1.0)))
