"""The metrics of a report: those that it has by default, and any that the caller adds."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsurv._core.weighting import Absent
from jaxsurv._curves.predicted import Predictions
from jaxsurv._inference.estimand import Estimand
from jaxsurv._inputs.checks import naming
from jaxsurv._inputs.times import show
from jaxsurv._metrics.antolini import antolini_c
from jaxsurv._metrics.auc import cumulative_dynamic_auc
from jaxsurv._metrics.brier import (
    brier_score,
    integrated_brier_score,
    integrated_log_loss,
    scaled_brier_score,
)
from jaxsurv._metrics.calibration import calibration_ratio
from jaxsurv._metrics.calibration_line import calibration_line, calibration_slope
from jaxsurv._metrics.concordance import harrell_c, uno_c
from jaxsurv._metrics.decisions import net_benefit
from jaxsurv._metrics.risk_regression import log_log
from jaxsurv._metrics.smooth_calibration import smooth_calibration
from jaxsurv._plots.axes import show_time
from jaxsurv._report.findings import plain_time
from jaxsurv._report.request import Models, Request, by_name, parameters_of
from jaxsurv._study.metric import About, about

_POINTS = 21
Metric = Callable[..., Any]
CONCORDANCES = "harrell_c", "uno_c", "antolini_c"
_GAPS = {x.lower(): About(x.lower(), x, "the " * (x == "ICI") + x) for x in ("ICI", "E50", "E90")}
_STANDARD: dict[str, Metric] = {
    "harrell_c": harrell_c,
    "uno_c": uno_c,
    "antolini_c": antolini_c,
    "auc": cumulative_dynamic_auc,
    "brier": brier_score,
    "scaled_brier": scaled_brier_score,
    "calibration_ratio": calibration_ratio,
    "integrated_brier": integrated_brier_score,
    "integrated_log_loss": integrated_log_loss,
    "calibration_slope": calibration_slope,
    "net_benefit": net_benefit,
}
TITLES = {k: about(x).title for k, x in _STANDARD.items()} | {k: k.upper() for k in _GAPS}


def censored_from(request: Request, cut: int) -> Request:
    """With the events from a rank in time onwards censored, each at its own time."""
    gate = request.outcomes()
    late = np.asarray(gate.rank >= cut)
    if not (late & np.asarray(gate.cohort.event)).any():  # The same array need not be sorted again.
        return request
    return request._replace(event=np.where(late, 0, request.event))


def end_of_curves(request: Request) -> int:
    """How many rows leave before `tau`, and before the end of every model's curves."""
    gate = request.outcomes(for_pairs=True)
    ends = (x._end() for x in request.models.curves.values())
    cuts = [gate.times.up_to("grid", end, inclusive=True) for end in ends]
    return min(int(x) for x in (*cuts, gate.cohort.tau) if x is not None)


def _even_steps(first: Any, last: Any) -> np.ndarray:
    if not isinstance(first, np.timedelta64):
        return np.linspace(first, last, _POINTS)
    # In a unit fine enough not to round them to whole days, and with no product to overflow.
    unit = np.result_type(first, last, "m8[us]")
    start, end = (x.astype(unit).astype(np.int64) for x in (first, last))
    (whole, rest), step = divmod(end - start, _POINTS - 1), np.arange(_POINTS)
    return (start + whole * step + rest * step // (_POINTS - 1)).astype(unit)


def integration_times(request: Request, limit: Array | None) -> np.ndarray | None:
    """The horizons; or if there are under two, even steps from the first event to the last.

    The last is one that every curve reaches, before the rank `limit` at which the weights end.
    """
    gate, curves = request.outcomes(), request.models.curves
    horizons = None if request.horizons is None else np.asarray(request.horizons)
    if not curves or (horizons is not None and horizons.min() < horizons.max()):
        return horizons if curves else None
    live = np.asarray(gate.live)
    ends = [x._last_known(live) for x in curves.values()]
    cuts = [gate.times.up_to("grid", end, inclusive=True) for end in ends]
    if limit is not None and limit < gate.n:
        cuts.append(gate.times.up_to("time", gate.times.ascending[int(limit)], inclusive=False))
    known = np.asarray(gate.rank) < min(end_of_curves(request), *map(int, cuts))
    times = np.asarray(gate.time)[known & live & np.asarray(gate.cohort.event)]
    if not times.size:
        return None
    # A float32 time that is on a grid's end may be just past it as a float64.
    first, *last = map(plain_time, (times.min(), times.max() if horizons is None else horizons[0]))
    end = min(last + [x if x.dtype.kind == "m" else float(x) for x in ends * (horizons is None)])  # type: ignore[type-var]
    return _even_steps(first, end) if first < end else None  # type: ignore[operator]


@dataclasses.dataclass(frozen=True)
class Item:
    """A metric, and what the report calls it with.

    Attributes:
        label: Its name in `Report.rows`, and its words.
        fields: The labels of the fields to report, if not all.
        by_horizon: Whether it is called for one horizon at a time, if it takes any.
        paired: Whether the models' differences are tested.
        reference: A model that stands for no prediction. The others are compared with it too.
        note: A sentence for the methods, on how it was called.
    """

    label: About
    metric: Metric
    request: Request
    fields: dict[str, About] | None = None
    by_horizon: bool = True
    paired: bool = True
    reference: str | None = None
    note: str = ""

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return parameters_of(self.metric)

    @functools.cached_property
    def options(self) -> dict[str, Any]:
        return self.request.options(self.metric)

    @property
    def horizon_name(self) -> str | None:
        return next((x for x in ("horizon", "horizons") if x in self.parameters), None)

    @property
    def predictions(self) -> dict[str, Any]:
        """What the name of its first parameter asks for, of each model that has it."""
        first, models = next(iter(self.parameters.values())), self.request.models
        if first.name in ("probability", "curves"):
            return models.curves if first.name == "curves" else models.probabilities
        if first.name not in ("risk", "log_hazard"):
            raise ValueError(
                f"Its first parameter is `{first.name}`, and a report can only give `risk`, "
                "`log_hazard`, `probability` or `curves`."
            )
        if self.horizon_name:
            return models.ranking(models.probabilities)
        return models.ranking(models.curves if first.annotation == Predictions else {})

    def estimand(self, models: dict[str, Any], horizons: object) -> Estimand:
        request, options = self.request, dict(self.options)
        rest = (request.time, request.event) if "time" in self.parameters else ()
        options |= {self.horizon_name: horizons} if self.horizon_name else {}
        field = next(iter(self.fields)) if self.fields and len(self.fields) == 1 else None
        return Estimand(self.metric, models, rest, options, request.cluster, None, field, True)


def _item(name: str, request: Request, **more: Any) -> Item:
    return Item(about(_STANDARD[name])._replace(name=name), _STANDARD[name], request, **more)


def _against(name: str, request: Request, reference: str, risks: np.ndarray) -> Item:
    """With a model that gives everyone the same risks."""
    models = request.models
    name_, same = models.unused(reference), np.broadcast_to(risks, (len(request.time), len(risks)))
    models = models._replace(probabilities=models.probabilities | {name_: same})
    return _item(name, request._replace(models=models), reference=name_)


def _integrated(request: Request, times: np.ndarray) -> Iterator[Item]:
    models = request.models._replace(probabilities=request.models.curves)
    over_times = request._replace(models=models, horizons=times)
    span = f"from {show(times.min())} to {show_time(times.max(), request.time_unit)}"
    note = f"Integrated scores are trapezoid means over {len(times)} times {span}."
    for name in "integrated_brier", "integrated_log_loss":
        yield _item(name, over_times, by_horizon=False, note=note)


def _cox_slopes(request: Request) -> Iterator[Item]:
    """Of each score that has no probabilities; or if asked, of those at the last horizon."""
    gate, models, end, events = request.outcomes(for_pairs=True), request.models, None, "all events"
    if request.tau is not None:
        end, events = gate.cohort.tau, "the events before tau"
    elif request.horizons is not None and not request.cox:
        end, events = gate.at(request.horizons).cohort.cuts, "the events up to the last horizon"
    early = request if end is None else censored_from(request, int(np.max(end)))
    within = ", within strata" * (request.strata is not None)
    for model in models.names:
        score, own, of = models.scores.get(model), early, "the score"
        if model in models.probabilities and request.cox:
            # This is a Cox model's score plus a constant. Predictions of 0 and 1 play no part.
            last = models.probabilities[model][:, np.argmax(request.horizons)]  # type: ignore[arg-type]
            finite = np.isfinite(score := log_log(np.asarray(last, float)))
            score, own = np.where(finite, score, 0), early.among(finite)
            of = "log(-log(1 - p)) at the last horizon"
        elif score is None or model in models.probabilities:
            continue
        elif models.probabilities:
            of += " of a model with no probabilities"
        note = f"The slope's model was fitted to {events}, on {of}{within}."
        alone = own._replace(models=Models([model], {model: score}, {}, {}))
        yield _item("calibration_slope", alone, note=note)


def standard(request: Request, risks: np.ndarray, *, uno: bool) -> Iterator[Item]:
    """The default metrics. One that no model has predictions for gives no rows.

    Args:
        risks: (H,) the cohort's own risk by each horizon.
        uno: Whether there are weights for Uno's C.
    """
    models, one_cause = request.models, request.cause is None
    if one_cause:
        yield _item("harrell_c", request)
    if uno:
        yield _item("uno_c", request)
    if models.curves and request.strata is None:  # All models are scored on the same pairs.
        early = censored_from(request, end_of_curves(request))
        note = (
            "Antolini's C compared the curves of each pair at the time of its event, up to the end "
            "of their grid."
        )
        yield _item("antolini_c", early._replace(models=models._replace(scores={})), note=note)
    yield _item("auc", request)
    if models.probabilities:
        yield _against("brier", request, "Kaplan-Meier" if one_cause else "Aalen-Johansen", risks)
    yield _item("scaled_brier", request)
    # Two models share what is observed, so their ratios would differ with certainty.
    yield _item("calibration_ratio", request, paired=False)
    if request.times is not None:
        yield from _integrated(request, request.times)
    if request.full:
        slope, smooth = about(calibration_slope), smoother(request)
        if not request.cox:
            yield Item(slope, calibration_line, request, {"slope": slope}, paired=False)
        yield from _cox_slopes(request) if one_cause else ()
        yield Item(about(smooth), smooth, request, _GAPS, paired=False)
    if request.thresholds is not None:
        yield _against("net_benefit", request, "Treat all", np.ones(len(risks)))


def smoother(request: Request) -> Metric:
    method: Any = "cox" if request.cox and request.censoring is None else "weighted"
    return functools.partial(smooth_calibration, method=method)


def _checked(item: Item) -> Item:
    """It must take all that the report allows for. One call shows whether it goes by horizon."""
    request, parameters, models = item.request, item.parameters, item.predictions
    for name, parameter in list(parameters.items())[3:]:
        known = getattr(request, "horizons" if name == "horizon" else name, None) is not None
        variable = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not (known or variable or name == "weights"):
            raise ValueError(f"It needs `{name}`, from `evaluate` or through `functools.partial`.")
    if "probability" in parameters and not item.horizon_name:
        raise ValueError("It must take this report's `horizons`, which the probabilities are for.")
    if not models:
        raise ValueError(f"No model has the `{next(iter(parameters))}` that it takes.")
    horizons = request.each_horizon[0] if item.horizon_name == "horizon" else request.horizons
    model, given = next(iter(models.items()))
    given = given[:, 0] if item.horizon_name == "horizon" and given.ndim == 2 else given
    subgroup = request.among(np.ones(len(request.time), bool))  # It always has weights.
    study, taken = item.estimand({model: given}, horizons).first, subgroup.options(item.metric)
    weighs = not (study.shares_code and isinstance(study.weighting, Absent))
    needed = ["weights", "where", *["censoring"] * weighs]
    needed += ["entry", "cause"] * ("time" in parameters)
    for name in needed:
        if getattr(subgroup, name) is not None and name not in taken:
            raise ValueError(f"It must take this report's `{name}`, or its rows would be wrong.")
    by_horizon = item.horizon_name == "horizon" or study.statistic.by_horizon
    if item.horizon_name == "horizons" and not study.shares_code:
        shapes = jax.tree.leaves(jax.eval_shape(study.value))
        by_horizon = all(x.shape == (len(request.each_horizon),) for x in shapes)
    return dataclasses.replace(item, by_horizon=by_horizon)


def added(request: Request, given: Iterable[Metric] | Mapping[Any, Metric] | Metric) -> list[Item]:
    """The caller's metrics, each under its function's name or its key."""
    is_named = isinstance(given, Mapping)
    metrics = [given] if callable(given) else list(given.values() if is_named else given)  # type: ignore[union-attr]
    if not all(map(callable, metrics)):
        raise ValueError("`metrics` must be functions, such as `[jaxsurv.log_loss]`.")
    labels = list(map(about, metrics))
    if is_named and metrics:
        names = zip(by_name("metrics", given), labels, strict=True)  # type: ignore[arg-type]
        labels = [x._replace(name=name, title=name, phrase=name) for name, x in names]
    items: list[Item] = []
    for label, metric in zip(labels, metrics, strict=True):
        with naming(label.name, "Metric"):
            taken = label.name in TITLES and _STANDARD.get(label.name) is not metric
            if taken or label.name in (x.label.name for x in items):
                raise ValueError("That name is taken. Give `metrics` as a mapping from new names.")
            paired = about(metric).name != "calibration_ratio"
            items.append(_checked(Item(label, metric, request, paired=paired)))
    return items
