"""The sections that a report has only for curves or on request. They call the public metrics."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsurv._curves.predicted import PredictedCurves
from jaxsurv._engine.arrays import Column
from jaxsurv._inference.any_metric import Estimand
from jaxsurv._inference.bootstrap import bootstrap
from jaxsurv._inference.influence import compare, estimate, linearised
from jaxsurv._inference.intervals import Comparison, Estimate
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._metrics.antolini import antolini_c
from jaxsurv._metrics.brier import integrated_brier_score
from jaxsurv._metrics.calibration_line import calibration_line
from jaxsurv._metrics.decisions import net_benefit
from jaxsurv._metrics.log_loss import integrated_log_loss
from jaxsurv._metrics.risk_regression import log_log
from jaxsurv._metrics.slope import calibration_slope
from jaxsurv._metrics.smooth_calibration import SmoothCalibration, smooth_calibration
from jaxsurv._report.arguments import Given, Models, naming
from jaxsurv._report.estimates import Table, pairs
from jaxsurv._report.findings import Row, Time, listed
from jaxsurv._report.sample import plain_time

_POINTS = 21


def _table(
    name: str,
    metric: Callable[..., Any],
    predictions: Mapping[str, Any],
    outcomes: Given,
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


def _within(gate: Outcomes, curves: Mapping[str, PredictedCurves]) -> np.ndarray:
    """The rows that leave before `tau`, and within every model's grid."""
    ends = [gate.times.up_to("grid", x._end(), inclusive=True) for x in curves.values()]
    ends += [] if gate.cohort.tau is None else [gate.cohort.tau]
    return np.asarray(gate.rank) < min(map(int, ends))


def _event_among(gate: Outcomes, outcomes: Given, rows: Column) -> Given:
    """With the other rows censored at their own times."""
    return outcomes._replace(event=np.where(rows, gate.column("event", outcomes.event), 0))


def _even_steps(first: Any, last: Any) -> np.ndarray:
    if not isinstance(first, np.timedelta64):
        return np.linspace(first, last, _POINTS)
    # In a unit fine enough not to round them to whole days, and with no product to overflow.
    unit = np.result_type(first, last, "m8[us]")
    start, end = (x.astype(unit).astype(np.int64) for x in (first, last))
    (whole, rest), step = divmod(end - start, _POINTS - 1), np.arange(_POINTS)
    return (start + whole * step + rest * step // (_POINTS - 1)).astype(unit)


def integration_times(
    gate: Outcomes, curves: Mapping[str, PredictedCurves], limit: Array | None
) -> np.ndarray | None:
    """The horizons; or if there are under two, even steps from the first event to the last.

    The last is one that every curve reaches, before the rank `limit` at which the weights end.
    """
    horizons = None if gate.cohort.cuts is None else np.ravel(gate.horizons)
    if not curves or (horizons is not None and horizons.min() < horizons.max()):
        return horizons if curves else None
    live = np.asarray(gate.live)
    ends = [x._last_known(live) for x in curves.values()]
    cuts = [gate.times.up_to("grid", end, inclusive=True) for end in ends]
    if limit is not None and limit < gate.n:
        cuts.append(gate.times.up_to("time", gate.times.ascending[int(limit)], inclusive=False))
    known = _within(gate, curves) & (np.asarray(gate.rank) < min(map(int, cuts)))
    times = np.asarray(gate.time)[known & live & np.asarray(gate.cohort.event)]
    if not times.size:
        return None
    # A float32 time that is on a grid's end may be just past it as a float64.
    first, *last = map(plain_time, (times.min(), times.max() if horizons is None else horizons[0]))
    end = min(last + [x if x.dtype.kind == "m" else float(x) for x in ends * (horizons is None)])  # type: ignore[type-var]
    return _even_steps(first, end) if first < end else None  # type: ignore[operator]


def of_curves(
    gate: Outcomes, outcomes: Given, models: Models, times: np.ndarray | None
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
    gate: Outcomes, outcomes: Given, models: Models, horizons: list[Time], *, cox: bool
) -> Iterator[Table]:
    """Of the probabilities at each horizon. With `cox`, or with none, that of a Cox model."""
    name, options = "calibration_slope", outcomes.options("cause censoring")
    for k, horizon in enumerate(horizons if models.probabilities and not cox else ()):
        columns = {model: x[:, k] for model, x in models.probabilities.items()}
        table = _table(name, calibration_line, columns, outcomes, horizon, paired=False, **options)
        parts = {model: x.slope for model, x in table.parts.items()}  # type: ignore[attr-defined]
        yield table._replace(horizon=horizon, parts=parts)
    counted = gate.cohort.leads
    if horizons and gate.cohort.tau is None and not cox:
        counted = counted & (gate.rank < np.max(gate.cohort.cuts))  # type: ignore[arg-type]
    early = _event_among(gate, outcomes, counted)
    for model in models.names if outcomes.cause is None else ():
        score, own = models.scores.get(model), early
        if model in models.probabilities:
            if not cox:
                continue
            # This is a Cox model's score plus a constant. Predictions of 0 and 1 play no part.
            last = models.probabilities[model][:, np.argmax(gate.horizons)]
            finite = np.isfinite(score := log_log(np.asarray(last, float)))
            score, own = np.where(finite, score, 0), early._replace(weights=early.weights * finite)
        if score is not None:
            yield _table(name, calibration_slope, {model: score}, own, **own.options("strata"))


def smoothed(
    outcomes: Given,
    models: Models,
    horizons: list[Time],
    level: Array,
    replicates: int,
    key: Array,
    *,
    cox: bool,
) -> tuple[list[Row], dict[str, dict[Time, SmoothCalibration]]]:
    """The ICI, E50 and E90 with bootstrap intervals, and the curves that they summarise."""
    options, found = outcomes.options("cause censoring"), {}
    options["method"] = "cox" if cox and outcomes.censoring is None else "weighted"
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
            rows.append(listed(Row, (name, horizons[k], model, None), getattr(summaries, name)))
    return rows, curves


def decisions(
    outcomes: Given, models: Models, horizons: list[Time], level: Array, thresholds: np.ndarray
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
            found = jax.device_get(found)
            for place, threshold in enumerate(thresholds):
                one = jax.tree.map(operator.itemgetter(place), found)
                yield listed(Row, ("net_benefit", horizon, model, base), one, float(str(threshold)))
