"""The numbers in a report's tables."""

from collections.abc import Iterator, Mapping

import jax
import numpy as np
from jax import Array

from jaxsurv._censoring.diagnostics import WeightDiagnostics, summary
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine.arrays import Column, to_float
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.ratios import divide
from jaxsurv._inference.influence import spread
from jaxsurv._inference.intervals import Spread, interval, test
from jaxsurv._report.findings import Row, Support, Time
from jaxsurv._report.sections import SECTIONS, Section
from jaxsurv._report.study import Study

_spread = jax.jit(spread)


def _pairs(models: list[str], bases: list[str]) -> Iterator[tuple[str, str | None]]:
    """Each model alone, then against each base in turn. No two are compared twice."""
    yield from ((model, None) for model in models)
    for k, base in enumerate(bases):
        yield from ((model, base) for model in models if model not in bases[: k + 1])


def rows(
    study: Study,
    scores: Mapping[str, Scores],
    probabilities: Mapping[str, Column],
    null: Mapping[str, np.ndarray],
) -> list[Row]:
    """Every section's estimates and differences. `null` names the null model's (H,) risks."""
    # Sections with the same statistic share its layout.
    layouts: dict[tuple[type, str], Statistic[Array]] = {}

    def statistic(section: Section, model: str, k: int) -> Statistic[Array]:
        if section.reads == "scores":
            key = section.statistic, model
            if key not in layouts:
                layouts[key] = study.prepare(section.statistic(scores[model]))
            return layouts[key]
        if model in null:
            return study.prepare(section.statistic(np.full((study.gate.n, 1), null[model][k])))
        return study.prepare(section.statistic(probabilities[model][:, k : k + 1]))

    tables = []  # All are sent to the device before any result is waited for.
    for section in SECTIONS:
        models = list(scores if section.reads == "scores" else probabilities)
        if not models or not (section.ipcw or study.gate.cohort.case is None):
            continue
        extra = list(null) if section.null else []
        pairs = list(_pairs(models + extra, extra + models[:1] if section.paired else []))
        for k, horizon in enumerate(study.horizons if section.statistic.by_horizon else [None]):
            parts = {
                model: study.linear(statistic(section, model, k), study.fits[k], ipcw=section.ipcw)
                for model in models + extra
            }
            found = [_spread(*(parts[x] for x in pair if x is not None)) for pair in pairs]
            tables.append((section, horizon, dict(zip(pairs, found, strict=True))))
    return [row for table in tables for row in _with_intervals(*table, study.level)]


def _with_intervals(
    section: Section,
    horizon: Time | None,
    found: dict[tuple[str, str | None], Spread],
    level: Array,
) -> Iterator[Row]:
    limits = section.statistic.limits
    spreads = {pair: jax.device_get(x) for pair, x in found.items()}
    for (model, base), own in spreads.items():
        if base is None:
            *numbers, p_value = *map(float, interval(own, limits, level)), None
        else:
            lucky = (spreads[model, None].se == 0) & (spreads[base, None].se == 0)
            *numbers, p_value = map(float, test(own, lucky, limits, level))
        yield Row._make([section.name, horizon, model, base, *numbers, p_value, None])


class _Support(Statistic[tuple[WeightDiagnostics, Array, Array]]):
    """A summary of the censoring weights, the number of cases, and the cohort's risk.

    Attributes:
        of_pairs: Whether it is of Uno's C, and not of the horizon.
    """

    of_pairs: bool = static()

    def runs_in_numpy(self, cohort: Cohort) -> bool:
        return True

    def compute(self, cohort: Weighted) -> tuple[WeightDiagnostics, Array, Array]:
        weights, unweighted = cohort.weights, cohort.replace(weights=to_float(cohort.weights > 0))
        if self.of_pairs:
            ipcw = cases = unweighted.lead_weights
        else:
            cases, controls = unweighted.horizons.one().split(unweighted.horizons.rows)
            ipcw = cases + controls
        found = summary(ipcw, weights > 0)
        return found, (cases > 0).sum(), divide((weights * cases).sum(), weights.sum())


def support(study: Study) -> tuple[list[Support], np.ndarray]:
    """The rows behind Uno's C and behind each horizon, and the cohort's risk by each."""
    found = study.values(_Support(of_pairs=True), study.fits[:1])
    found += study.values(_Support(of_pairs=False), study.fits[: len(study.horizons)])
    parts, risks, horizons = [], [], [None, *study.horizons]
    for horizon, (weights, cases, risk) in zip(horizons, jax.device_get(found), strict=True):
        controls = None if horizon is None else int(weights.n) - int(cases)
        parts.append(Support(horizon, int(cases), controls, *map(float, weights[:3])))
        risks.append(risk)
    return parts, np.clip(risks[1:], 0, 1)
