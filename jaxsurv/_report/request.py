"""What `evaluate` was given, checked and copied, so that it can be handed to any metric."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jax import Array

from jaxsurv._curves import predictions
from jaxsurv._curves.predicted import PredictedCurves, Predictions, matched
from jaxsurv._engine.arrays import Column
from jaxsurv._engine.memory import remembered
from jaxsurv._engine.shortcuts import owned
from jaxsurv._inputs.censoring import Censoring
from jaxsurv._inputs.checks import naming
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._inputs.times import show

T = TypeVar("T")
ByName = Predictions | Mapping[Any, Predictions]
MAX_GROUPS = 200
_OF_ALL_METRICS = "weights", "where", "entry", "cause", "censoring"


@remembered
def parameters_of(metric: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Those that `functools.partial` has not bound."""
    bound, parameters = getattr(metric, "keywords", ()), inspect.signature(metric).parameters
    return {name: x for name, x in parameters.items() if name not in bound}


class Models(NamedTuple):
    """Predictions by the models' names. A model has some of the three kinds.

    Attributes:
        probabilities: (n, H), at the precision that they were given in.
    """

    names: list[str]
    scores: dict[str, Column]
    probabilities: dict[str, Any]
    curves: dict[str, PredictedCurves]

    def unused(self, name: str) -> str:
        """A name for a reference model that none of these has."""
        return self.unused(f"{name} (null)") if name in self.names else name

    def ranking(self, instead: Mapping[str, Any]) -> dict[str, Any]:
        """Each model's score, or for one that has none, what it has `instead`."""
        found = {**instead, **self.scores}
        return {name: found[name] for name in self.names if name in found}


class Request(NamedTuple):
    """The arguments of a report, or of one subgroup's, which differ only in their weights.

    Attributes:
        horizons: (H,) or None; and `each_horizon`, the same as scalars.
        cox: Whether calibration comes from Cox models.
        times: Those of the integrated scores.
    """

    time: Column
    event: Column
    weights: Column | None
    where: Column | None
    entry: Column | None
    strata: Column | None
    cause: Column | None
    tau: Column | None
    censoring: Censoring | None
    cluster: Column | None
    horizons: Column | None
    each_horizon: list[Column]
    models: Models
    thresholds: Any
    level: Array
    bins: int
    full: bool
    cox: bool
    replicates: int
    key: Array | None
    time_unit: str | None
    times: np.ndarray | None = None

    def outcomes(self, *, for_pairs: bool = False) -> Outcomes:
        """Only pairs keep to `strata` and `tau`."""
        more: Any = {"strata": self.strata, "tau": self.tau} if for_pairs else {}
        columns = self.time, self.event, self.weights, self.where
        return read_outcomes(*columns, entry=self.entry, cause=self.cause, **more)

    def among(self, rows: np.ndarray) -> "Request":
        """The other rows stay, with no weight, so that all subgroups share compiled code."""
        return self._replace(weights=rows if self.weights is None else self.weights * rows)

    def options(self, metric: Callable[..., Any]) -> dict[str, Any]:
        """The keywords that a metric takes, and is not bound to already."""
        parameters = parameters_of(metric)
        takes_any = any(x.kind == x.VAR_KEYWORD for x in parameters.values())
        names = {*parameters, *_OF_ALL_METRICS * takes_any} - {*getattr(metric, "keywords", ())}
        given = {x: getattr(self, x) for x in (*_OF_ALL_METRICS, "strata", "tau", "thresholds")}
        return {name: x for name, x in given.items() if name in names and x is not None}

    def call(self, function: Callable[..., T], first: Any, *rest: Any, **more: Any) -> T:
        return function(first, self.time, self.event, *rest, **self.options(function), **more)


def by_name(name: str, given: Mapping[Any, T]) -> dict[str, T]:
    named = {str(key): given[key] for key in given}
    if not named or len(named) < len(given):
        raise ValueError(f"`{name}` needs one or more entries, with distinct names.")
    return named


def _named_probabilities(
    gate: Outcomes, given: ByName | None, models: list[str]
) -> dict[str, Predictions]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        named = by_name("probabilities", given)
    else:
        named = dict.fromkeys(models, given) if len(models) == 1 else {}
    if gate.cohort.cuts is None and not all(isinstance(x, PredictedCurves) for x in named.values()):
        raise ValueError("`probabilities` need their `horizons`.")
    if not named or not named.keys() <= set(models):
        raise ValueError(f"`probabilities` must be a mapping with names among {models}.")
    return named


def read_models(rows: Gate, gate: Outcomes, risk: ByName, probabilities: ByName | None) -> Models:
    """`rows` knows how the caller's outcomes were labelled, and `gate` holds copies of them."""
    risks = by_name("risk", risk) if isinstance(risk, Mapping) else {"model": risk}
    chances = _named_probabilities(gate, probabilities, list(risks))
    found = Models(list(risks), {}, {}, {})
    for model, given in risks.items():
        with naming(model):
            if not isinstance(given, PredictedCurves):
                found.scores[model] = owned(rows.column("risk", given, least=True))
            elif chances.setdefault(model, given) is not given:
                raise ValueError("Its curves give its probabilities, so leave `probabilities` out.")
            if (chance := chances.get(model)) is None:
                continue
            rows.check_index("curves" if chance is given else "probabilities", chance)
            if isinstance(chance, PredictedCurves):
                found.curves[model] = chance = matched(gate, chance)
            if gate.cohort.cuts is not None:
                matrix = predictions.probabilities(gate, chance, "probabilities")
                found.probabilities[model] = owned(matrix, order="F")
    return found


def read_subgroups(gate: Gate, by: ArrayLike) -> tuple[np.ndarray, dict[str, int]]:
    """The rows' codes, and that of each subgroup."""
    codes, named = gate.named_groups("by", by)
    if len(named) > MAX_GROUPS:
        raise ValueError(
            f"`by` has {len(named):,} distinct labels; the limit is {MAX_GROUPS}. "
            "Cut a measurement into a few groups first."
        )
    found = {show(label): code for label, code in named}
    if len(found) < len(named):
        raise ValueError("`by` has distinct labels that print alike. Give them distinct names.")
    return codes, found
