"""What the clinical metrics at a single horizon share."""

from jax import Array

from jaxsurv._core.statistic import Weighted
from jaxsurv._core.tenths import WithinTenths, WithinTenthsFromEntry
from jaxsurv._core.timeline import Timeline
from jaxsurv._core.truncation import Truncated
from jaxsurv._core.weighting import Fitted, Weighting
from jaxsurv._engine.arrays import Column
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.ipcw import horizon_censoring
from jaxsurv._inputs.outcomes import Outcomes


def weighting(
    gate: Outcomes, probability: Column, ipcw: ArrayLike | None, censoring: Censoring | None
) -> Weighting:
    """For a regression on the prediction. By default, censoring may depend on that."""
    found = horizon_censoring(gate, ipcw, censoring)
    if isinstance(found, Truncated):
        return WithinTenthsFromEntry(ranking(probability), found)
    return WithinTenths(ranking(probability)) if isinstance(found, Fitted) else found


def split(cohort: Weighted) -> tuple[Array, Array]:
    """Each row's weight as a case, and as a control."""
    at = cohort.horizons
    return at.one().split(at.rows)


def population(cohort: Weighted) -> Array:
    """The weights under which the rows stand for the population."""
    at = cohort.horizons
    return at.one().population(at.rows)


def observable(cohort: Weighted) -> Array:
    """Whether follow-up reaches the horizon, or ends with an event before it."""
    return cohort.horizons.observable()[0]


def sorted_cases(cohort: Weighted, timeline: Timeline) -> Array:
    """Which rows have the scored event by the horizon, in the timeline's order."""
    return timeline.sort(cohort.scored) & (timeline.rank < cohort.horizons.one().cut)
