"""Predictions at horizons, from arrays or from curves."""

from jaxsurv._curves.predicted import Predictions, at_horizons
from jaxsurv._engine.arrays import Column
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Scores
from jaxsurv._inputs import mistakes, scores
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import Outcomes


def horizon_scores(
    gate: Outcomes,
    given: Predictions,
    temperature: ArrayLike | None = None,
    *,
    logistic: bool = False,
) -> tuple[Scores, Kernel | None]:
    """One score per row, or one per row and horizon."""
    given = at_horizons(gate, given)
    values = scores.by_time(gate, given, gate.horizons, "horizons", shared=True)
    return scores.ranked(gate, values, temperature, logistic=logistic)


def probabilities(gate: Outcomes, given: Predictions, name: str = "probability") -> Column:
    """Checked (n, H) probabilities of the event by each horizon, from an array or from curves.

    Rounding may take them a little past 0 or 1.
    """
    given = at_horizons(gate, given)
    values = scores.shares(gate, name, given, gate.horizons.size)
    mistakes.other_times(name, given, gate.horizons, "horizons")
    advice = "If they are meant, score one horizon at a time."
    mistakes.survival_curves(gate, name, values, gate.horizons, advice)
    return values


def at_one_horizon(gate: Outcomes, given: Predictions) -> Column:
    """(n,) probabilities from 0 to 1, in their own precision."""
    column = gate.column("probability", at_horizons(gate, given))
    mistakes.other_times("probability", given, gate.horizons, "horizon")
    return probabilities(gate, column)[:, 0].clip(0, 1)
