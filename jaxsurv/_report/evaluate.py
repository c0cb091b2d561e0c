"""Everything that a validation study reports, from one call."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from jaxsurv._engine.arrays import Column
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.sort import ranking
from jaxsurv._inputs import predictions
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.curves import PredictedCurves, Predictions
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.placement import Deferred, entry_point, soonest_device
from jaxsurv._report import curves, estimates, notes
from jaxsurv._report.report import Report
from jaxsurv._report.study import Study, plain_time

T = TypeVar("T")
Models = ArrayLike | Mapping[Any, ArrayLike]
Chances = Predictions | Mapping[Any, Predictions]


def _by_name(name: str, given: Mapping[Any, T]) -> dict[str, T]:
    named = {str(key): given[key] for key in given}
    if not named or len(named) < len(given):
        raise ValueError(f"`{name}` needs one or more models, with distinct names.")
    return named


@contextlib.contextmanager
def _naming(model: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Model {model!r}: {error}") from None


def _read_risks(gate: CohortGate, given: Models) -> dict[str, Column]:
    risks = {}
    named = _by_name("risk", given) if isinstance(given, Mapping) else {"model": given}
    for model, x in named.items():
        with _naming(model):
            risks[model] = gate.column("risk", x, least=True)
    return risks


def _read_probabilities(gate: CohortGate, given: Chances, models: list[str]) -> dict[str, Column]:
    """In the order of `models`, and at the precision that they were given in."""
    if gate.cohort.cuts is None:
        raise ValueError("`probabilities` need their `horizons`.")
    if isinstance(given, Mapping):
        named = _by_name("probabilities", given)
    else:
        named = dict.fromkeys(models, given) if len(models) == 1 else {}
    if not named or not named.keys() <= set(models):
        raise ValueError(f"`probabilities` must be a mapping with names among {models}.")
    checked = {}
    for model in filter(named.__contains__, models):
        with _naming(model):
            checked[model] = predictions.probabilities(gate, named[model], "probabilities")
    return checked


def _estimator(competing: bool, clustered: bool, weighted: bool) -> str:
    causes = " Other causes count as controls, and Uno's C is Wolbers' index."
    return (
        "Tied scores earn half credit, and C counts events before tau. Uno's C, the "
        "cumulative/dynamic AUC and Brier scores are weighted by the inverse of the Kaplan-Meier "
        "curve of censoring in these rows."
        f"{causes * competing} Standard errors are from the infinitesimal jackknife"
        f"{' over clusters' * clustered}, and allow for fitting that curve. Intervals are on the "
        "logit scale, or the log scale for a ratio, with a t reference on the number of "
        f"{'clusters' if clustered else 'events'}."
        f"{' Estimates use the case weights; counts and weight summaries do not.' * weighted}"
    )


@entry_point
def evaluate(
    risk: Models,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike | None = None,
    *,
    tau: ArrayLike | None = None,
    probabilities: Chances | None = None,
    cause: ArrayLike | None = None,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    bins: int = 10,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Report:
    """Validates models on one cohort: each metric with its interval, and paired differences.

    It returns text and Python numbers, so it runs outside `jit`.

    Args:
        risk: (n,) scores, higher for an earlier event; or a mapping from names to such scores.
            Later models are compared with the first.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen.
        horizons: Scalar or (H,) times for the AUC, Brier score and calibration.
        tau: Only events with `time < tau` lead a pair in Harrell's and Uno's C.
        probabilities: (n, H) probabilities of the event by each horizon, or `PredictedCurves`; or
            a mapping from some of the names to those. They add the Brier score and calibration.
        cause: For competing risks, the code in `event` to score. Harrell's C is then left out.
        level: The intervals' coverage.
        cluster: (n,) labels for rows that are not independent.
        bins: The number of bins in a calibration curve.
        weights: (n,) non-negative sampling weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Examples:
        >>> report = evaluate([4, 2, 3, 1], time=[1, 2, 3, 4], event=[1, 1, 1, 0])
        >>> print(report.rows[0].metric, f"{report.rows[0].value:.3f}")
        harrell_c 0.833
    """
    given = risk, time, event, horizons, tau, probabilities, cause, level, cluster, weights, where
    flat = [x for part in given for x in (part.values() if isinstance(part, Mapping) else [part])]
    flat += [x.incidence for x in flat if isinstance(x, PredictedCurves)]
    if any(isinstance(x, jax.core.Tracer) for x in flat):
        raise ValueError("`evaluate` cannot be traced. Under `jit` or `vmap`, use `estimate`.")
    gate = CohortGate(time, event, weights, where, cause=cause, tau=tau)
    if horizons is not None:
        gate.read_horizons(horizons)
    risks, bins = _read_risks(gate, risk), positive_integer("bins", bins)
    chances = {} if probabilities is None else _read_probabilities(gate, probabilities, list(risks))
    warnings = list(notes.about_inputs(gate, risks, chances))
    with jax.default_device(soonest_device(gate.n)):
        study = Study(gate, cluster, gate.level(level))

        null = "Kaplan-Meier" if cause is None else "Aalen-Johansen"
        while null in risks:
            null += " (null)"
        risks, chances = (
            {model: study.in_time_order(x) for model, x in named.items()}
            for named in (risks, chances)
        )
        scores = {model: Scores(ranking(values)) for model, values in risks.items()}
        support, incidence = estimates.support(study)
        rows = estimates.rows(study, scores, chances, {null: incidence})
        n = int(gate.live.sum())
        return Report(
            n=n,
            events=int((gate.live & gate.cohort.scored).sum()),
            censored_share=float((gate.live & ~gate.cohort.event).sum() / n) if n else np.nan,
            tau=None if tau is None else plain_time(gate.option("tau", tau, "time")),
            cause=None if cause is None else int(gate.option("cause", cause)),
            level=float(str(study.level)),
            estimator=_estimator(cause is not None, cluster is not None, weights is not None),
            rows=rows,
            models=list(risks),
            support=support,
            notes=[*notes.about_results(rows, support), *warnings],
            censoring=curves.censoring(study),
            _roc=Deferred(
                lambda: {model: curves.roc(study, risks[model], x) for model, x in scores.items()}
            ),
            _calibration=Deferred(lambda: curves.calibration(study, chances, bins)),
        )
