"""What the library's metrics are written with, for writing your own."""

from jaxsurv._core.node import per_row, static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._curves.predictions import probabilities
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inputs.censoring import horizon_censoring, pair_censoring
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study

__all__ = [
    "Outcomes",
    "Statistic",
    "Study",
    "Weighted",
    "defined",
    "divide",
    "horizon_censoring",
    "metric",
    "pair_censoring",
    "per_row",
    "probabilities",
    "read_outcomes",
    "static",
    "xp",
]
