"""Everything that a validation study reports, from one call."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Literal

import jax
import numpy as np
from jax import Array

from jaxsurv._core.truncation import TruncatedByGroup
from jaxsurv._curves.predicted import PredictedCurves
from jaxsurv._inputs.censoring import NOT_SUBJECTS, Censoring, check_for_pairs, check_known
from jaxsurv._inputs.checks import one_of, positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.placement import Deferred, entry_point, soonest_device
from jaxsurv._metrics.smooth_calibration import SmoothCalibration
from jaxsurv._report import arguments, assumptions, curves, estimates, further, notes, sections
from jaxsurv._report.arguments import ByName, Given
from jaxsurv._report.censoring import used_censoring
from jaxsurv._report.findings import Contrast, Findings, Time
from jaxsurv._report.methods import methods
from jaxsurv._report.report import Report
from jaxsurv._report.request import Request
from jaxsurv._report.sample import Sample, in_time_order, plain_time
from jaxsurv._report.study import OldStudy
from jaxsurv._report.support import last_rows, support


def _without_uno(sample: Sample, study: OldStudy) -> list[str]:
    """A note on why Uno's C cannot be had, if it cannot. The rest of the report stands."""
    try:
        check_for_pairs(sample.weighting)
        if sample.live.any():
            check_known(sample.gate, sample.weighting, study.fits[0].cohort, pairs=True)
    except ValueError as error:
        return [f"Uno's C is left out. {error}"]
    return []


def _report(
    sample: Sample, study: OldStudy, outcomes: Given, asked: Request, *, subgroup: bool
) -> tuple[Report, estimates.Estimates]:
    gate, models, horizons, level = sample.gate, asked.models, sample.horizons, sample.level
    of_pairs = study if sample.cohort.stratum is None else sample.study(stratified=True)
    left_out = _without_uno(sample, of_pairs) if models.scores else []
    uno = bool(models.scores) and not left_out
    behind, risks = support(study, horizons)
    behind = (support(of_pairs, [None])[0] if uno else []) + behind

    tables = itertools.chain(
        sections.tables(sample, study, of_pairs, risks, uno=uno),
        further.of_curves(gate, outcomes, models, asked.times),
        further.slopes(gate, outcomes, models, horizons, cox=asked.cox) if asked.full else (),
    )
    rows, own = estimates.rows(tables, level, keep_terms=asked.keep_terms)
    rows.sort(key=lambda row: row.metric not in sections.CONCORDANCES)
    smooth: dict[str, dict[Time, SmoothCalibration]] = {}
    if asked.full:
        key = jax.random.key(0) if asked.key is None else asked.key
        summaries, smooth = further.smoothed(
            outcomes, models, horizons, level, asked.replicates, key, cox=asked.cox
        )
        rows += summaries
    if asked.thresholds is not None:
        rows += further.decisions(outcomes, models, horizons, level, asked.thresholds)

    live, subjects = sample.live, last_rows(sample)
    event, scored = (np.asarray(x) for x in (sample.cohort.event, sample.cohort.scored))
    ended = event[live if subjects is None else subjects]
    shared, own_curves = used_censoring(sample, study, outcomes, rows)
    # A subgroup's curves are seldom read, and its study is as large as the whole cohort's.
    for_curves = sample.study if subgroup else lambda: study
    report = Report(
        n=len(ended),
        start_stop_rows=None if subjects is None else int(live.sum()),
        events=int((live & scored).sum()),
        censored_share=float((~ended).mean()) if len(ended) else np.nan,
        tau=asked.tau,
        cause=asked.cause,
        time_unit=asked.time_unit,
        level=float(str(level)),
        models=models.names,
        estimator=methods(outcomes, rows, asked),
        rows=rows,
        support=behind,
        checks=list(assumptions.d_calibrations(sample, outcomes)),
        notes=[
            *left_out,
            *notes.about_results(rows, behind, late_entry=outcomes.entry is not None),
        ],
        censoring=shared,
        smooth=smooth,
        risks=curves.risks(sample),
        _censoring_curves=own_curves,
        _roc=Deferred(lambda: curves.roc(sample, for_curves())),
        _calibration=Deferred(lambda: curves.calibration(sample, for_curves(), asked.bins)),
    )
    return report, own


def _with_subgroups(
    report: Report,
    sample: Sample,
    outcomes: Given,
    asked: Request,
    groups: dict[str, np.ndarray],
) -> Report:
    reports: dict[str, Findings] = {}
    contrasts: list[Contrast] = []
    first = None
    for name, rows in groups.items():
        within = outcomes._replace(weights=outcomes.weights * rows)
        try:
            part = sample.among(rows)
            reports[name], own = _report(part, part.study(), within, asked, subgroup=True)
        except ValueError as error:  # The whole cohort passed, so this group has too few rows.
            report.notes.append(f"Group {name!r} is left out. {error}")
            continue
        own = {key: x for key, x in own.items() if key[2] in asked.models.names}
        if first is not None:
            contrasts += estimates.contrasts((name, own), first, sample.level)
        first = first or (name, own)
    contrasts.sort(key=lambda x: x.metric not in sections.CONCORDANCES)
    return dataclasses.replace(report, groups=reports, contrasts=contrasts)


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
    gate = read_outcomes(
        time, event, weights, where, strata=strata, entry=entry, cause=cause, tau=tau
    )
    if horizons is not None:
        gate = gate.at(horizons)
    models = arguments.read_models(gate, risk, probabilities)
    groups = {} if by is None else arguments.read_groups(gate, by)
    outcomes = Given(
        time, event, cause, entry, strata, censoring, cluster, where, gate.cohort.weights
    )
    asked = Request(
        models,
        None,
        None if tau is None else plain_time(gate.option("tau", tau, "time")),
        None if cause is None else int(gate.option("cause", cause)),
        None if time_unit is None else str(time_unit),
        positive_integer("bins", bins),
        arguments.read_thresholds(gate, thresholds, models),
        full,
        calibration == "cox",
        positive_integer("replicates", replicates),
        key,
        keep_terms=by is not None and cluster is not None,
    )
    with jax.default_device(soonest_device(gate.n)):
        sample = Sample.of(gate, outcomes, models, gate.level(level))
        if isinstance(sample.weighting, TruncatedByGroup) and last_rows(sample) is not None:
            raise ValueError(NOT_SUBJECTS)
        study = sample.study()
        limit = study.fits[0].cohort.ipcw.limit
        asked = asked._replace(times=further.integration_times(gate, models.curves, limit))
        whole = asked._replace(keep_terms=False)
        report, _ = _report(sample, study, outcomes, whole, subgroup=False)
        labels = {
            "by": None if by is None else in_time_order(gate, gate.labels("by", by)),  # type: ignore[arg-type]
            "strata": sample.cohort.stratum,
            "cluster": sample.cluster,
        }
        tests = list(
            assumptions.follow_up(sample, {k: x for k, x in labels.items() if x is not None})
        )
        report.checks.extend(tests)
        report.notes.extend([*notes.about_follow_up(tests, sample), *notes.about_inputs(sample)])
        return _with_subgroups(report, sample, outcomes, asked, groups)
