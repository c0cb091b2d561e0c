"""The sections that a report has only for curves or on request. They call the public metrics."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column
from jaxsurv._inference.any_metric import Estimand
from jaxsurv._inference.bootstrap import bootstrap
from jaxsurv._inference.influence import compare, estimate, linearised
from jaxsurv._inference.intervals import Comparison, Estimate
from jaxsurv._inputs.curves import PredictedCurves
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._metrics.antolini import antolini_c
from jaxsurv._metrics.brier import integrated_brier_score
from jaxsurv._metrics.calibration_line import calibration_line
from jaxsurv._metrics.decisions import net_benefit
from jaxsurv._metrics.log_loss import integrated_log_loss
from jaxsurv._metrics.risk_regression import log_log
from jaxsurv._metrics.slope import calibration_slope
from jaxsurv._metrics.smooth_calibration import SmoothCalibration, smooth_calibration
from jaxsurv._report.arguments import Models, Outcomes, naming
from jaxsurv._report.estimates import Table, pairs
from jaxsurv._report.findings import Row, Time

_POINTS = 21


def _table(
    name: str,
    metric: Callable[..., Any],
    predictions: Mapping[str, Any],
    outcomes: Outcomes,
    *rest: Any,
    paired: bool = True,
    **options: Any,
) -> Table:
    parts = {}
    for model, given in predictions.items():
        with naming(model):
            estimand = Estimand(metric, [given], (outcomes.time, outcomes.event, *rest), options)
            parts[model] = linearised(estimand, outcomes.cluster)
    return Table(name, None, estimand.limits, parts, list(parts)[:1] * paired)


def _within(gate: CohortGate, curves: Mapping[str, PredictedCurves]) -> np.ndarray:
    """The rows that leave before `tau`, and within every model's grid."""
    ends = [
        gate.times.up_to("grid", np.asarray(x.grid)[-1], inclusive=True) for x in curves.values()
    ]
    ends += [] if gate.cohort.tau is None else [gate.cohort.tau]
    return np.asarray(gate.rank) < min(map(int, ends))


def _event_among(gate: CohortGate, outcomes: Outcomes, rows: Column) -> Outcomes:
    """With the other rows censored at their own times."""
    return outcomes._replace(event=np.where(rows, gate.column("event", outcomes.event), 0))


def integration_times(gate: CohortGate, curves: Mapping[str, PredictedCurves]) -> np.ndarray | None:
    """The horizons; or if there are under two, even steps from the first event to the last."""
    horizons = None if gate.cohort.cuts is None else np.ravel(gate.horizons)
    if not curves or (horizons is not None and horizons.min() < horizons.max()):
        return horizons if curves else None
    times = np.asarray(gate.time)[_within(gate, curves) & np.asarray(gate.live & gate.cohort.event)]
    if not times.size:
        return None
    first, last = times.min(), times.max() if horizons is None else horizons[0]
    steps = first + (last - first) * np.linspace(0, 1, _POINTS)[:-1]
    return np.append(steps, last) if first < last else None


def of_curves(
    gate: CohortGate, outcomes: Outcomes, models: Models, times: np.ndarray | None
) -> Iterator[Table]:
    if not (curves := models.curves):
        return
    if outcomes.strata is None:  # All models are scored on the same pairs.
        early = _event_among(gate, outcomes, _within(gate, curves))
        yield _table("antolini_c", antolini_c, curves, early, **early.options("cause"))
    options = outcomes.options("cause censoring")
    if times is not None:
        yield _table("integrated_brier", integrated_brier_score, curves, outcomes, times, **options)
        yield _table("integrated_log_loss", integrated_log_loss, curves, outcomes, times, **options)


def slopes(
    gate: CohortGate, outcomes: Outcomes, models: Models, horizons: list[Time]
) -> Iterator[Table]:
    """Of log(-log(1 - p)), which is a Cox model's score plus a constant; or else of the score."""
    name = "calibration_slope"
    if outcomes.cause is not None:
        options = outcomes.options("cause censoring")
        for k, horizon in enumerate(horizons if models.probabilities else ()):
            columns = {model: x[:, k] for model, x in models.probabilities.items()}
            table = _table(
                name, calibration_line, columns, outcomes, horizon, paired=False, **options
            )
            parts = {model: x.slope for model, x in table.parts.items()}  # type: ignore[attr-defined]
            yield table._replace(horizon=horizon, parts=parts)
        return
    early = _event_among(gate, outcomes, gate.cohort.leads)
    for model in models.names:
        score, own = models.scores.get(model), early
        if model in models.probabilities:
            score = log_log(
                np.asarray(models.probabilities[model][:, np.argmax(gate.horizons)], float)
            )
            # As in `calibration_line`, predictions of 0 and 1 play no part.
            finite = np.isfinite(score)
            score, own = np.where(finite, score, 0), early._replace(weights=early.weights * finite)
        if score is not None:
            yield _table(name, calibration_slope, {model: score}, own, **own.options("strata"))


def smoothed(
    outcomes: Outcomes,
    models: Models,
    horizons: list[Time],
    level: Array,
    replicates: int,
    key: Array,
) -> tuple[list[Row], dict[str, dict[Time, SmoothCalibration]]]:
    """The ICI, E50 and E90 with bootstrap intervals, and the curves that they summarise."""
    options, found = outcomes.options("cause censoring"), {}
    resampling = {"key": key, "replicates": replicates, "level": level, "cluster": outcomes.cluster}
    curves: dict[str, dict[Time, SmoothCalibration]] = {}
    for k, horizon in enumerate(horizons):
        for model, matrix in models.probabilities.items():
            given = matrix[:, k], outcomes.time, outcomes.event, horizon
            with naming(model):
                curves.setdefault(model, {})[horizon] = smooth_calibration(*given, **options)
                found[k, model] = bootstrap(smooth_calibration, *given, **resampling, **options)
    rows = []
    for name in "ici", "e50", "e90":
        for (k, model), summaries in found.items():
            x = getattr(summaries, name)
            numbers = map(float, (x.value, x.se, x.low, x.high))
            rows.append(Row._make([name, horizons[k], model, None, *numbers, None, None]))
    return rows, curves


def decisions(
    outcomes: Outcomes, models: Models, horizons: list[Time], level: Array, thresholds: np.ndarray
) -> Iterator[Row]:
    """Net benefit, also against treating everyone and against the first model."""
    everyone, names = models.unused("Treat all"), list(models.probabilities)
    options = outcomes.options("cause censoring cluster") | {"level": level}
    for k, horizon in enumerate(horizons):
        columns = {model: x[:, k] for model, x in models.probabilities.items()}
        columns[everyone] = np.ones(len(outcomes.weights))
        rest = outcomes.time, outcomes.event, horizon, thresholds
        for model, base in pairs(list(columns), [everyone, names[0]]):
            found: Estimate | Comparison
            if base is None:
                found = estimate(net_benefit, columns[model], *rest, **options)
            else:
                found = compare(net_benefit, columns[base], columns[model], *rest, **options)
            for threshold, *numbers in zip(thresholds, *jax.device_get(found), strict=True):
                numbers = [*map(float, numbers), None][:5]
                yield Row._make(
                    ["net_benefit", horizon, model, base, *numbers, float(str(threshold))]
                )
