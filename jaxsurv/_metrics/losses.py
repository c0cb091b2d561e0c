"""Training losses, and a check of their temperature. None fits a censoring curve."""

from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.likelihood import AllPairs, RiskSets, mean_loss
from jaxsurv._core.node import per_row, prepared, static
from jaxsurv._core.statistic import SHARE, Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._curves.predicted import PredictedCurves, Predictions
from jaxsurv._curves.predictions import horizon_scores
from jaxsurv._engine.arrays import constant, xp
from jaxsurv._engine.derivatives import bounded_scalar
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Pairs
from jaxsurv._engine.ratios import bounded, divide, poisoned
from jaxsurv._engine.sort import ranking
from jaxsurv._engine.tuning import either
from jaxsurv._inputs.censoring import horizon_censoring, pair_censoring
from jaxsurv._inputs.checks import one_of
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.scores import centred, risk_scores
from jaxsurv._metrics.auc import Auc
from jaxsurv._metrics.comparable import comparable, pair_sums
from jaxsurv._metrics.concordance import Concordance
from jaxsurv._metrics.curve_pairs import CurvePairs, read_curves
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


def _is_logistic(surrogate: str, temperature: ArrayLike | None) -> bool:
    if temperature is None:
        raise ValueError("A loss needs a `temperature`: the exact count has no gradient.")
    one_of("surrogate", surrogate, "sigmoid", "logistic")
    return surrogate == "logistic"


def _loss(kernel: Kernel | None, credit: Array, total: Array) -> Array:
    assert kernel is not None
    return divide(credit if kernel.logistic else total - credit, total)


class ConcordanceLoss(Concordance):
    def compute(self, cohort: Weighted) -> Array:
        return _loss(self.kernel, *self.sums(cohort))


class CurveLoss(CurvePairs):
    def value(self, cohort: Weighted) -> Array:
        return _loss(self.kernel, *self.sums(cohort))


@metric("Concordance loss", "the concordance loss")
def concordance_loss(
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    surrogate: Literal["sigmoid", "logistic"] = "sigmoid",
    ipcw: ArrayLike | None = None,
    tau: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """A smooth penalty on misordered pairs, over the same pairs as `harrell_c` and `uno_c`.

    Arguments not listed here are theirs.

    Args:
        risk: (n,) scores; or `PredictedCurves`, whose probabilities of the event are compared
            as in `antolini_c`, in time quadratic in n. DeepHit ranks the same probabilities, but
            with an exponential penalty and another divisor, so its numbers differ.
        temperature: The score difference over which a pair goes from wrong to right. Probabilities
            differ by less than 1, so for curves start at 0.1.
        surrogate: "sigmoid" is 1 minus the smooth concordance. "logistic" is the mean of
            `softplus(-difference / temperature)`: convex, and it keeps pulling on wrong pairs.
        ipcw: (n,) this batch's rows of `ipcw`, computed once on the whole cohort, for Uno's pair
            weights. By default pairs have Harrell's weights.

    Returns:
        A scalar; 0, with a zero gradient, if no pair is comparable.

    Examples:
        >>> float(concordance_loss([0.0, 0.0], time=[1, 2], event=[1, 0]))
        0.5
    """
    gate = read_outcomes(
        time, event, weights, where, strata=strata, entry=entry, cause=cause, tau=tau
    )
    logistic = _is_logistic(surrogate, temperature)
    loss: Statistic[Array]
    if isinstance(risk, PredictedCurves):
        gate, risks, kernel = read_curves(gate, risk, temperature, logistic=logistic)
        loss = CurveLoss(risks, kernel)
    else:
        loss = ConcordanceLoss(*risk_scores(gate, risk, temperature, logistic=logistic))
    return Study(gate, loss, pair_censoring(gate, ipcw, fit=False))


class AucLoss(Auc):
    by_horizon = False

    def compute(self, cohort: Weighted) -> Array:
        credit, paired = self.credits(cohort)
        return _loss(self.kernel, credit.sum(), paired.sum(dtype=credit.dtype))


@metric("AUC loss", "the AUC loss")
def auc_loss(
    risk: Predictions,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    temperature: ArrayLike = 1.0,
    surrogate: Literal["sigmoid", "logistic"] = "sigmoid",
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """A smooth penalty on cases ranked below controls, averaged over the horizons that have both.

    `temperature` and `surrogate` are as in `concordance_loss`, and the rest as in
    `cumulative_dynamic_auc`, except that without `ipcw` cases and controls are unweighted.

    Returns:
        A scalar; 0, with a zero gradient, if no horizon has a case and a control.

    Examples:
        >>> float(auc_loss([0.0, 0.0], time=[1, 3], event=[1, 0], horizons=[2, 4]))
        0.5
    """
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry, cause=cause)
    gate = gate.at(horizons)
    logistic = _is_logistic(surrogate, temperature)
    loss = AucLoss(*horizon_scores(gate, risk, temperature, logistic=logistic))
    return Study(gate, loss, horizon_censoring(gate, ipcw, paired=True, fit=False))


class CoxLoss(Statistic[Array]):
    compiled = True
    log_hazard: Array = per_row()
    efron: bool = static()
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort).with_ties())

    def compute(self, cohort: Weighted) -> Array:
        score, weights, efron = bounded(self.log_hazard, summed=True), cohort.counts, self.efron
        n, columns = len(score), (cohort.tau, score, weights)

        def loss(sets: RiskSets, tau: Array | None, score: Array, weights: Array) -> Array:
            return mean_loss(sets, sets.sort(weights), efron=efron, tau=tau)(sets.sort(score))

        def dense() -> Array:
            # XLA stores a byte per pair for each set of outcomes, and partial sums for each score.
            masks, sums = max(n, n * n // 4), max(n, n * n // 256)
            return bounded_scalar(loss, (masks, masks, sums, sums), AllPairs.of(cohort), *columns)

        return either(lambda x: n <= x.dense_cox, dense, lambda: loss(self.timeline, *columns))


@metric("Cox loss", "the Cox loss")
def cox_loss(
    log_hazard: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    ties: Literal["efron", "breslow"] = "efron",
    tau: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """Cox's negative log partial likelihood, per event.

    Arguments not listed here are those of `harrell_c`.

    Args:
        log_hazard: (n,) linear predictors.
        ties: How tied events share a risk set. With `weights`, Efron's method follows R's `coxph`,
            in which a weight of 2 is not quite a repeated row.
        tau: Only events with `time < tau` count. Later rows stay in the risk sets until then.

    Returns:
        A scalar; 0, with a zero gradient, if there is no event.

    Examples:
        >>> print(f"{cox_loss([0.0, 0.0], time=[1, 2], event=[1, 0]):.3f}")
        0.693
    """
    one_of("ties", ties, "efron", "breslow")
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry, tau=tau)
    score = centred(gate, "log_hazard", gate.column("log_hazard", log_hazard, least=True))
    score = poisoned(score, gate.valid)  # Or rows in no risk set would keep a gradient of 0.
    return Study(gate, CoxLoss(score, ties == "efron"))


_FLAT = 6  # This many temperatures from a tie, the sigmoid's slope is 1% of its peak.


class Saturation(Statistic[Array]):
    """Each row is listed twice: once to lead pairs, with a head start, and once to follow.

    Attributes:
        layouts: Two, stacked: with a head start of `_FLAT` temperatures, and with none.
    """

    limits = SHARE
    score: Array = per_row()
    kernel: Kernel
    layouts: Pairs = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        by_time = ranking(xp.tile(cohort.rank, 2))
        twice = cohort.replace(
            by_time=by_time,
            stratum=None if cohort.stratum is None else xp.tile(cohort.stratum, 2),
            entry=None if cohort.entry is None else 2 * xp.tile(cohort.entry, 2),
        )
        most = np.finfo(self.score.dtype).max / 4
        score = xp.clip(constant(self.score), -most, most)

        def with_head_start(temperatures: int) -> Pairs:
            # Negated, so that a misordered pair is one that earns credit.
            ahead = score + temperatures / constant(self.kernel.scale)
            ranked = ranking(-xp.concatenate([ahead, score]), start=by_time.order)
            return comparable(twice, ranked, smooth=False)

        both = with_head_start(_FLAT), with_head_start(0)
        return self.replace(layouts=jax.tree.map(lambda *x: xp.stack(x), *both))

    def compute(self, cohort: Weighted) -> Array:
        n = len(cohort.weights)
        lead, partner = jnp.pad(cohort.lead_weights, (0, n)), jnp.pad(cohort.weights, (n, 0))
        return divide(*jax.vmap(lambda layout: pair_sums(layout, lead, partner)[0])(self.layouts))


@metric("Saturation", "saturation")
def saturation(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    ipcw: ArrayLike | None = None,
    tau: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The share of misordered pairs that the sigmoid surrogate has stopped pulling on.

    Those are the pairs wrong by more than 6 temperatures, where the slope is under 1% of its peak.
    A tie counts as half a misordered pair. The arguments are those of `concordance_loss`.

    Returns:
        A scalar in [0, 1]; 0 if no pair is misordered.

    Examples:
        >>> print(f"{saturation([0.0, 0.1, -9.0, 9.0], [1, 2, 4, 3], event=[1, 1, 0, 0]):.2f}")
        0.67
    """
    if temperature is None:
        raise ValueError("`temperature` must be finite and positive.")
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry, tau=tau)
    scores, kernel = risk_scores(gate, risk, temperature)
    return Study(gate, Saturation(scores.value, kernel), pair_censoring(gate, ipcw, fit=False))
