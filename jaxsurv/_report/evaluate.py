"""Everything that a validation study reports, from one call."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import jax
import numpy as np
from jax import Array

from jaxsurv._curves.predicted import PredictedCurves
from jaxsurv._engine.memory import remembering
from jaxsurv._engine.shortcuts import owned
from jaxsurv._inputs.censoring import NOT_SUBJECTS, Censoring, fitted
from jaxsurv._inputs.checks import one_of, positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes, read_outcomes
from jaxsurv._inputs.placement import entry_point, soonest_device
from jaxsurv._report import assumptions, curves, items, notes
from jaxsurv._report.assumptions import continuations, support, weights_limit
from jaxsurv._report.curves import Named, used_censoring
from jaxsurv._report.findings import plain_time
from jaxsurv._report.items import integration_times
from jaxsurv._report.notes import methods
from jaxsurv._report.report import Report
from jaxsurv._report.request import ByName, Request, read_models, read_subgroups
from jaxsurv._report.rows import Results


def _report(
    request: Request, added: list[items.Item], named: Named, *, subgroup: bool = False
) -> tuple[Report, Results]:
    at_horizons = [support(request, horizon) for horizon in request.each_horizon]
    of_uno, left_out = [], []
    try:
        of_uno = [support(request, None)[0]] if request.models.scores else []
    except ValueError as error:  # The rest of the report stands.
        left_out = [f"Uno's C is left out. {error}"]
    behind, risks = of_uno + [x[0] for x in at_horizons], np.array([x[1] for x in at_horizons])
    standard = list(items.standard(request, risks, uno=bool(of_uno)))
    new = [x for x in added if (x.metric, x.label) not in [(y.metric, y.label) for y in standard]]
    results = Results(
        standard + [dataclasses.replace(x, request=request) for x in new], keep=subgroup
    )

    gate, flags, rows = request.outcomes(), continuations(request), results.rows
    live, event, scored = map(np.asarray, (gate.live, gate.cohort.event, gate.cohort.scored))
    ended = event[live if flags is None else live & ~flags[0]]
    shared, own_curves = used_censoring(request, named, rows)
    report = Report(
        n=len(ended),
        start_stop_rows=None if flags is None else int(live.sum()),
        events=int((live & scored).sum()),
        censored_share=float((~ended).mean()) if len(ended) else np.nan,
        tau=None if request.tau is None else plain_time(request.tau),
        cause=None if request.cause is None else int(request.cause),
        time_unit=request.time_unit,
        level=float(str(request.level)),
        models=request.models.names,
        estimator=methods(request, results),
        rows=rows,
        titles={x.label.name: x.label.title for x in results.used},
        support=behind,
        checks=list(assumptions.d_calibrations(request)),
        notes=[*left_out, *notes.about_results(rows, behind, late_entry=request.entry is not None)],
        censoring=shared,
        risks=curves.risks(request),
        _curves=curves.deferred(request) | own_curves,
    )
    return report, results


def _whole_report(
    request: Request, added: list[items.Item], named: Named, by: Any, groups: dict[str, int]
) -> Report:
    """With the tests of its assumptions, and its subgroups."""
    if request.censoring is not None and continuations(request) is not None:
        raise ValueError(NOT_SUBJECTS)
    if request.models.curves:
        request = request._replace(times=integration_times(request, weights_limit(request)))
    report, first = _report(request, added, named)[0], None
    labels = {"by": by, "strata": request.strata, "cluster": request.cluster}
    tests = list(assumptions.follow_up(request, labels))
    report.checks.extend(tests)
    report.notes.extend([*notes.about_follow_up(tests, request), *notes.about_inputs(request)])
    for name, code in groups.items():
        try:
            with remembering():  # What is found for one group is of no use to the next.
                part = request.among(by == code)
                report.groups[name], own = _report(part, added, named, subgroup=True)
        except ValueError as error:  # The whole cohort passed, so this group has too few rows.
            report.notes.append(f"Group {name!r} is left out. {error}")
            continue
        if first is not None:
            report.contrasts.extend(own.contrasts(first[1], (name, first[0]), request.level))
        first = first or (name, own)
    report.contrasts.sort(key=lambda x: x.metric not in items.CONCORDANCES)
    return report


def _read_censoring(rows: Gate, gate: Outcomes, given: Censoring | None) -> Censoring | None:
    """The model as codes and numbers; None if it is the usual one."""
    weighting = fitted(gate, given)
    if given is None or given.strata is given.covariates is None:
        return None
    rows.check_index("covariates", given.covariates)
    codes = rows.labels("Censoring.strata", given.strata)
    return Censoring(strata=codes, covariates=getattr(weighting, "covariates", None))


def _refuse_tracers(*given: object) -> None:
    flat = [x for part in given for x in (part.values() if isinstance(part, Mapping) else [part])]
    flat += jax.tree.leaves([x for x in flat if isinstance(x, PredictedCurves | Censoring)])
    if any(isinstance(x, jax.core.Tracer) for x in flat):
        raise ValueError("`evaluate` cannot be traced. Under `jit` or `vmap`, use `estimate`.")


@entry_point
def evaluate(
    risk: ByName,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike | None = None,
    *,
    tau: ArrayLike | None = None,
    probabilities: ByName | None = None,
    cause: ArrayLike | None = None,
    censoring: Censoring | None = None,
    entry: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    by: ArrayLike | None = None,
    metrics: Iterable[Callable[..., Any]] | Mapping[Any, Callable[..., Any]] | None = None,
    thresholds: ArrayLike | None = None,
    full: bool = False,
    calibration: Literal["weighted", "cox"] = "weighted",
    replicates: int = 200,
    key: Array | None = None,
    time_unit: str | None = None,
    level: ArrayLike = 0.95,
    cluster: ArrayLike | None = None,
    bins: int = 10,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Report:
    """Validates models on one cohort: each metric with its interval, and paired differences.

    It returns text and Python numbers, so it runs outside `jit`.

    Args:
        risk: (n,) scores, higher for an earlier event; or `PredictedCurves`; or a mapping from
            names to either. Later models are compared with the first. Curves add Antolini's C,
            the integrated Brier score and log loss, and D-calibration.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen.
        horizons: Scalar or (H,) times for the AUC, Brier score and calibration.
        tau: Only events with `time < tau` count in a concordance or a Cox model's slope.
        probabilities: For models given as scores: (n, H) probabilities of the event by each
            horizon, or `PredictedCurves`; or a mapping from some of the names to those. They add
            the Brier score and calibration.
        cause: For competing risks, the code in `event` to score. Harrell's C is then left out.
        censoring: What censoring depends on. By default the report tests whether it does.
        entry: (n,) delayed entry. For start-stop rows, also give the subject as `cluster`.
        strata: (n,) labels. The concordances, the AUC and a Cox model's slope stay within strata.
        by: (n,) labels of up to 200 subgroups. Each gets a report of its own in `Report.groups`,
            and is contrasted with the first.
        metrics: More metrics, the library's or your own. Each gets rows under its function's name,
            or its key in a mapping. Its first parameter, `risk`, `probability` or `curves`, says
            what it takes from each model. Bind any other option with `functools.partial`.
        thresholds: Risks at which one would act. They add net benefit and a decision curve.
        full: Whether to add what needs a model fit: the calibration slope, and a smooth
            calibration curve with its ICI, E50 and E90.
        calibration: "weighted" fits those at each horizon, as `calibration_line` does. "cox" takes
            them from Cox models, as many papers do, which assumes proportional hazards.
        replicates: The number of resamples for the intervals of the ICI, E50 and E90.
        key: The JAX random key for them. By default it is `jax.random.key(0)`.
        time_unit: A word such as "years", for the tables and figures.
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
    _refuse_tracers(*locals().values())
    one_of("calibration", calibration, "weighted", "cox")
    if calibration == "cox" and cause is not None:
        raise ValueError('`calibration="cox"` cannot go with `cause`: it fits no incidence.')
    rows = Gate("time", time, weights, where)

    def copied(read: Callable[..., Any], name: str, given: Any, *kind: Any, **more: Any) -> Any:
        return None if given is None else owned(read(name, given, *kind, **more))

    time = owned(rows.column("time", time, "time", least=True))
    event = owned(rows.column("event", event))
    columns = time, event, owned(rows.weights), owned(rows.active)
    entry, cause = copied(rows.column, "entry", entry, "time"), copied(rows.option, "cause", cause)
    points = copied(rows.option, "horizons", horizons, "time", ndim=1)
    thresholds = copied(rows.option, "thresholds", thresholds, ndim=1)
    points, thresholds = (None if x is None else x.reshape(-1) for x in (points, thresholds))  # type: ignore[union-attr]
    with remembering(), jax.default_device(soonest_device(rows.n)):
        gate = read_outcomes(*columns, entry=entry, cause=cause)
        models = read_models(rows, gate if points is None else gate.at(points), risk, probabilities)
        if thresholds is not None and not models.probabilities:
            raise ValueError("`thresholds` need `horizons`, and `probabilities` or curves.")
        model = _read_censoring(rows, gate, censoring)
        request = Request(
            *columns,
            entry=entry,
            strata=rows.labels("strata", strata),
            cause=cause,
            tau=copied(rows.option, "tau", tau, "time"),
            censoring=model,
            cluster=rows.labels("cluster", cluster),
            horizons=points,
            each_horizon=[] if points is None else [points[k, ...] for k in range(len(points))],
            models=models,
            thresholds=thresholds,
            level=rows.level(level),
            bins=positive_integer("bins", bins),
            full=full,
            cox=calibration == "cox",
            replicates=positive_integer("replicates", replicates),
            key=key,
            time_unit=None if time_unit is None else str(time_unit),
        )
        labels = strata if model is None else getattr(censoring, "strata", None)
        named = [] if labels is None else rows.named_groups("strata", labels)[1]
        groups = (None, {}) if by is None else read_subgroups(rows, by)
        return _whole_report(request, items.added(request, metrics or ()), named, *groups)
