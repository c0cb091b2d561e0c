"""Everything that a validation study reports, from one call."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxsurv._censoring.curves import censoring_curve
from jaxsurv._censoring.diagnostics import weight_diagnostics
from jaxsurv._censoring.weights import horizon_ipcw, ipcw
from jaxsurv._inference.influence import Linear, estimate, linearise, wald
from jaxsurv._inference.subject import Metric, Subject
from jaxsurv._inputs.arrays import ArrayLike, Column, fetch, namespace
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.predictions import per_horizon
from jaxsurv._metrics.auc import cumulative_dynamic_auc
from jaxsurv._metrics.brier import brier_score
from jaxsurv._metrics.calibration import calibration_curve, calibration_ratio, observed_risk
from jaxsurv._metrics.concordance import harrell_c, uno_c
from jaxsurv._metrics.roc import roc_curve
from jaxsurv._report.notes import notes
from jaxsurv._report.result import Report, Row, Support

Models = ArrayLike | Mapping[Any, ArrayLike]


def _point(value: Column) -> Any:
    """A time as a Python number, or as it is if it has a unit."""
    value = np.asarray(value)[()]
    if value.dtype.kind in "mM":
        return value
    return int(value) if value.dtype.kind in "iu" else float(str(value))  # 0.1 stays 0.1.


def _by_name(name: str, given: Mapping[Any, Any]) -> dict[str, Any]:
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


class _Study:
    """One cohort and its options, to which models are put."""

    def __init__(self, gate: Outcomes, horizons: Any, level: Any, cluster: Any, outcome: Any):
        self.gate, self.level, self.cluster = gate, gate.level(level), cluster
        *self.outcome, self.cause = outcome
        self.keywords = {"weights": gate.weights, "where": gate.active}
        self.horizons, self.cuts = np.zeros(0), np.zeros(0, int)
        if horizons is not None:
            self.horizons, self.cuts = (x.reshape(-1) for x in gate.horizons(horizons))

    def rows(
        self, name: str, metric: Metric, models: dict[str, Any], *args: Any, **options: Any
    ) -> Iterator[Row]:
        """Each model's estimates, and its differences from those in `versus`."""
        versus = options.pop("versus", list(models)[:1])
        rest, options = (*self.outcome, *args), {**options, **self.keywords}
        parts: dict[str, Linear] = {}
        for model, values in models.items():
            with _naming(model):
                (parts[model],) = linearise(Subject(metric, [values], rest, options), self.cluster)
        found: dict[tuple[str, Any], Any] = {
            (model, None): wald(part, None, self.level) for model, part in parts.items()
        }
        for k, base in enumerate(versus):
            for model in parts:
                if model not in versus[: k + 1]:
                    found[model, base] = wald(parts[model], parts[base], self.level)
        for k, horizon in enumerate(map(_point, self.horizons) if args else [None]):
            for (model, base), result in found.items():
                value, se, low, high, p = (float(np.asarray(x).flat[k]) for x in result)
                yield Row(
                    name, horizon, model, base, value, se, low, high, None if base is None else p
                )

    def masses(self) -> tuple[Column, Column, Column]:
        """Each row's censoring weight at each horizon, and whether it is a case or a control."""
        gate, cohort = self.gate, self.gate.cohort
        weights = horizon_ipcw(gate.time, cohort.event, self.horizons, **self.keywords)
        within, live = gate.rank[:, None] < self.cuts[None], gate.live[:, None]
        cases = live & within & cohort.scored[:, None]
        return fetch(weights), cases, live & ~cases & (~within | cohort.event[:, None])

    def support(self, tau: Any) -> Iterator[Support]:
        gate, cut = self.gate, self.gate.tau(tau)
        leads = gate.live & gate.cohort.scored & (True if cut is None else gate.rank < cut)
        inverse = fetch(ipcw(gate.time, gate.cohort.event, **self.keywords))
        found = weight_diagnostics(
            namespace(leads, inverse).where(leads, inverse, 0) ** 2, where=gate.live
        )
        yield Support(None, int(leads.sum()), None, *map(float, found[:3]))
        if len(self.horizons):
            weights, cases, controls = self.masses()
            summaries = np.transpose(weight_diagnostics(weights, where=gate.live)[:3]).tolist()
            counts = zip(cases.sum(0).tolist(), controls.sum(0).tolist(), strict=True)
            for horizon, count, summary in zip(self.horizons, counts, summaries, strict=True):
                yield Support(_point(horizon), *count, *summary)

    def incidence(self) -> np.ndarray:
        """The null model: everyone has the cohort's own risk by each horizon."""
        weights, cases, _ = self.masses()
        own = self.gate.live if self.gate.weights is None else self.gate.weights
        own = own.astype(float)[:, None]
        total = np.asarray((own * namespace(cases).where(cases, weights, 0)).sum(0))
        return np.broadcast_to(np.clip(total / (float(own.sum()) or 1), 0, 1), cases.shape)

    def curves(self, curve: Any, models: dict[str, Any], **options: Any) -> dict[str, Any]:
        """`curve` for each model and horizon, of the horizon's own column if there are several."""
        options = {**options, "cause": self.cause, **self.keywords}
        return {
            model: {
                _point(h): curve(x if x.ndim == 1 else x[:, k], *self.outcome, h, **options)
                for k, h in enumerate(self.horizons)
            }
            for model, x in models.items()
        }


def _estimator(cause: Any, clustered: bool, weighted: bool) -> str:
    competing = " Other causes count as controls, and Uno's C is Wolbers' index."
    return (
        "Tied scores earn half credit, and C counts events before tau. Uno's C, the "
        "cumulative/dynamic AUC, Brier scores and calibration are weighted by the inverse of the "
        "Kaplan-Meier curve of censoring in these rows."
        f"{competing * (cause is not None)} Intervals are Wald, from the infinitesimal jackknife"
        f"{' over clusters' * clustered}, and allow for fitting that curve."
        f"{' Estimates use the case weights; counts and weight summaries do not.' * weighted}"
    )


def _read(gate: Outcomes, name: str, models: dict[str, Any], columns: int | None) -> dict[str, Any]:
    checked = {}
    for model, given in models.items():
        with _naming(model):
            values = gate.column(name, given, wide=columns is not None, least=True)
            if columns is not None:
                values = per_horizon(name, values, columns, shared=False)
        checked[model] = values
    return checked


@entry_point
def evaluate(
    risk: Models,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike | None = None,
    *,
    tau: ArrayLike | None = None,
    probabilities: Models | None = None,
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
        probabilities: (n, H) probabilities of the event by each horizon; or a mapping from some
            of the names to those. They add the Brier score and calibration.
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
    if any(isinstance(x, jax.core.Tracer) for x in flat):
        raise ValueError("`evaluate` cannot be traced. Under `jit` or `vmap`, use `estimate`.")
    gate = Outcomes(time, event, weights, where, cause=cause)
    study = _Study(gate, horizons, level, gate.labels("cluster", cluster), (time, event, cause))
    named = _by_name("risk", risk) if isinstance(risk, Mapping) else {"model": risk}
    risks, chances = _read(gate, "risk", named, None), {}
    null = "Kaplan-Meier" if cause is None else "Aalen-Johansen"
    if probabilities is not None:
        if horizons is None:
            raise ValueError("`probabilities` need their `horizons`.")
        if isinstance(probabilities, Mapping):
            chances = _by_name("probabilities", probabilities)
        elif len(risks) == 1:
            chances = dict.fromkeys(risks, probabilities)
        if not chances or not chances.keys() <= risks.keys():
            raise ValueError(f"`probabilities` must be a mapping with names among {list(risks)}.")
        chances = {name: chances[name] for name in risks if name in chances}
        chances = _read(gate, "probabilities", chances, len(study.horizons))
        while null in risks:
            null += " (null)"

    points = study.horizons
    rows = [*study.rows("harrell_c", harrell_c, risks, tau=tau)] if cause is None else []
    rows += study.rows("uno_c", uno_c, risks, tau=tau, cause=cause)
    if horizons is not None:
        rows += study.rows("auc", cumulative_dynamic_auc, risks, points, cause=cause)
    if chances:
        scored, versus = {**chances, null: study.incidence()}, [null, next(iter(chances))]
        rows += study.rows("brier", brier_score, scored, points, cause=cause, versus=versus)
        rows += study.rows("calibration_ratio", calibration_ratio, chances, points, cause=cause)

    def observed(*args: Any, **options: Any) -> Any:
        return estimate(observed_risk, *args, level=level, cluster=study.cluster, **options)

    n, support = int(gate.live.sum()), list(study.support(tau))
    return Report(
        n=n,
        events=int((gate.live & gate.cohort.scored).sum()),
        censored_share=float((gate.live & ~gate.cohort.event).sum() / n) if n else np.nan,
        tau=None if tau is None else _point(gate.option("tau", tau, "time")),
        cause=None if cause is None else int(gate.option("cause", cause)),
        level=_point(study.level),
        estimator=_estimator(cause, cluster is not None, weights is not None),
        rows=rows,
        support=support,
        notes=list(notes(rows, support)),
        roc=study.curves(roc_curve, risks),
        calibration=study.curves(calibration_curve, chances, bins=bins),
        observed=study.curves(observed, chances, bins=bins),
        censoring=censoring_curve(gate.time, gate.cohort.event, **study.keywords),
    )
