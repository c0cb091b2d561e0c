"""What `evaluate` was given: the models' predictions, and the outcomes to score them against."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jaxsurv._curves.predicted import PredictedCurves, Predictions, matched
from jaxsurv._curves.predictions import probabilities as read_probabilities
from jaxsurv._engine.arrays import Column, to_float
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.times import show

T = TypeVar("T")
ByName = Predictions | Mapping[Any, Predictions]
MAX_GROUPS = 200


class Models(NamedTuple):
    """Predictions by the models' names. A model has some of the three kinds.

    Attributes:
        probabilities: (n, H), at the precision that they were given in.
    """

    names: list[str]
    scores: dict[str, Column]
    probabilities: dict[str, Column]
    curves: dict[str, PredictedCurves]

    def unused(self, name: str) -> str:
        """A name for a reference model that none of these has."""
        return self.unused(f"{name} (null)") if name in self.names else name


class Given(NamedTuple):
    """The rows of a report or of one of its subgroups, for metrics that read them by themselves.

    Attributes:
        weights: Zero outside the subgroup. The rows stay, so all subgroups share compiled code.
    """

    time: ArrayLike
    event: ArrayLike
    cause: ArrayLike | None
    entry: ArrayLike | None
    strata: ArrayLike | None
    censoring: Censoring | None
    cluster: ArrayLike | None
    where: ArrayLike | None
    weights: Column

    def options(self, names: str = "") -> dict[str, Any]:
        """The keywords that every metric takes, and the named ones."""
        found = {name: getattr(self, name) for name in ("entry", "where", *names.split())}
        return found | {"weights": to_float(self.weights)}


@contextlib.contextmanager
def naming(model: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Model {model!r}: {error}") from None


def _by_name(name: str, given: Mapping[Any, T]) -> dict[str, T]:
    named = {str(key): given[key] for key in given}
    if not named or len(named) < len(given):
        raise ValueError(f"`{name}` needs one or more models, with distinct names.")
    return named


def _named_probabilities(
    gate: Outcomes, given: ByName | None, models: list[str]
) -> dict[str, Predictions]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        named = _by_name("probabilities", given)
    else:
        named = dict.fromkeys(models, given) if len(models) == 1 else {}
    if gate.cohort.cuts is None and not all(isinstance(x, PredictedCurves) for x in named.values()):
        raise ValueError("`probabilities` need their `horizons`.")
    if not named or not named.keys() <= set(models):
        raise ValueError(f"`probabilities` must be a mapping with names among {models}.")
    return named


def read_models(gate: Outcomes, risk: ByName, probabilities: ByName | None) -> Models:
    risks = _by_name("risk", risk) if isinstance(risk, Mapping) else {"model": risk}
    chances = _named_probabilities(gate, probabilities, list(risks))
    found = Models(list(risks), {}, {}, {})
    for model, given in risks.items():
        with naming(model):
            if not isinstance(given, PredictedCurves):
                found.scores[model] = gate.column("risk", given, least=True)
            elif chances.setdefault(model, given) is not given:
                raise ValueError("Its curves give its probabilities, so leave `probabilities` out.")
            if isinstance(chance := chances.get(model), PredictedCurves):
                found.curves[model] = chance = matched(gate, chance)
            if chance is not None and gate.cohort.cuts is not None:
                found.probabilities[model] = read_probabilities(gate, chance, "probabilities")
    return found


def read_groups(gate: Outcomes, by: ArrayLike) -> dict[str, np.ndarray]:
    """Each subgroup's rows."""
    codes, named = gate.named_groups("by", by)
    if len(named) > MAX_GROUPS:
        raise ValueError(
            f"`by` has {len(named):,} distinct labels; the limit is {MAX_GROUPS}. "
            "Cut a measurement into a few groups first."
        )
    found = {show(label): codes == code for label, code in named}
    if len(found) < len(named):
        raise ValueError("`by` has distinct labels that print alike. Give them distinct names.")
    return found


def read_thresholds(gate: Outcomes, given: ArrayLike | None, models: Models) -> np.ndarray | None:
    if given is None:
        return None
    if not models.probabilities:
        raise ValueError("`thresholds` need `horizons`, and `probabilities` or curves.")
    return np.ravel(gate.option("thresholds", given, ndim=1))
