"""Training losses. None fits a censoring curve, and a batch with nothing to compare gives 0."""

import functools
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array

from jaxsurv._engine.derivatives import bounded_scalar
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.ratios import bounded, divide
from jaxsurv._engine.tuning import either
from jaxsurv._inputs import predictions
from jaxsurv._inputs.arrays import ArrayLike
from jaxsurv._inputs.gate import one_of
from jaxsurv._inputs.job import Job, Weighted, metric
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._inputs.traced import poisoned
from jaxsurv._metrics.auc import auc_job, mean_credits
from jaxsurv._metrics.comparable import concordance_sums
from jaxsurv._metrics.concordance import concordance_job
from jaxsurv._metrics.likelihood import AllPairs, Sorted, mean_loss


def _is_logistic(surrogate: str, temperature: Any) -> bool:
    if temperature is None:
        raise ValueError("A loss needs a `temperature`: the exact count has no gradient.")
    one_of("surrogate", surrogate, "sigmoid", "logistic")
    return surrogate == "logistic"


def _loss(kernel: Kernel, credit: Array, total: Array) -> Array:
    return divide(credit if kernel.logistic else total - credit, total)


def _concordance(
    cohort: Cohort, scores: Scores, ipcw: Any, *, kernel: Kernel, tau: Any
) -> Weighted[Array]:
    sums = concordance_sums(cohort, scores, kernel, tau, ipcw, fit=False)
    return lambda weights: _loss(kernel, *sums(weights))


@metric
def concordance_loss(
    risk: ArrayLike,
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
) -> Job[Array]:
    """A smooth penalty on misordered pairs, over the same pairs as `harrell_c` and `uno_c`.

    Arguments not listed here are theirs.

    Args:
        temperature: The score difference over which a pair goes from wrong to right.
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
    if entry is not None and (ipcw is not None or cause is not None):
        raise ValueError("`entry` goes with Harrell's pairs only, not with `ipcw` or `cause`.")
    gate = Outcomes(time, event, weights, where, strata=strata, entry=entry, cause=cause)
    logistic = _is_logistic(surrogate, temperature)
    return concordance_job(_concordance, gate, risk, tau, ipcw, temperature, logistic)


def _auc(
    cohort: Cohort, scores: Scores, ipcw: Any, *, kernel: Kernel, cuts: Array, known: Any
) -> Weighted[Array]:
    ipcw = jnp.ones(len(cohort.event), kernel.scale.dtype) if ipcw is None else ipcw
    credits = mean_credits(cohort, scores, ipcw, kernel, cuts)

    def at(weights: Array) -> Array:
        credit, paired = credits(weights)
        loss = _loss(kernel, credit.sum(), paired.sum(dtype=credit.dtype))
        return poisoned(loss, None if known is None else known.all())

    return at


@metric
def auc_loss(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    temperature: ArrayLike = 1.0,
    surrogate: Literal["sigmoid", "logistic"] = "sigmoid",
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """A smooth penalty on cases ranked below controls, averaged over the horizons that have both.

    `temperature` and `surrogate` are as in `concordance_loss`, and the rest as in
    `cumulative_dynamic_auc`, except that without `ipcw` cases and controls are unweighted.

    Returns:
        A scalar; 0, with a zero gradient, if no horizon has a case and a control.

    Examples:
        >>> float(auc_loss([0.0, 0.0], time=[1, 3], event=[1, 0], horizons=[2, 4]))
        0.5
    """
    gate = Outcomes(time, event, weights, where, cause=cause)
    logistic = _is_logistic(surrogate, temperature)
    return auc_job(_auc, gate, risk, gate.horizons(horizons), ipcw, temperature, logistic)


def _cox_breslow(cohort: Cohort, log_hazard: Array, efron: bool = False) -> Weighted[Array]:
    score, n = bounded(log_hazard, summed=True), len(log_hazard)

    def loss(sets: Sorted | AllPairs, score: Array, weights: Array) -> Array:
        return mean_loss(sets, sets.sort(weights), efron=efron)(sets.sort(score))

    def dense(weights: Array) -> Array:
        # XLA stores a byte per pair for each set of outcomes, and partial sums for each score.
        masks, sums = max(n, n * n // 4), max(n, n * n // 256)
        return bounded_scalar(loss, (masks, sums, sums), AllPairs.of(cohort), score, weights)

    def in_order(weights: Array) -> Array:
        return loss(Sorted.of(cohort), score, weights)

    return functools.partial(either, lambda platform: n <= platform.dense_cox, dense, in_order)


def _cox_efron(cohort: Cohort, log_hazard: Array) -> Weighted[Array]:
    return _cox_breslow(cohort, log_hazard, efron=True)


@metric
def cox_loss(
    log_hazard: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    ties: Literal["efron", "breslow"] = "efron",
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """Cox's negative log partial likelihood, per event.

    Arguments not listed here are those of `harrell_c`.

    Args:
        log_hazard: (n,) linear predictors.
        ties: How tied events share a risk set. With `weights`, Efron's method follows R's `coxph`,
            in which a weight of 2 is not quite a repeated row.

    Returns:
        A scalar; 0, with a zero gradient, if there is no event.

    Examples:
        >>> print(f"{cox_loss([0.0, 0.0], time=[1, 2], event=[1, 0]):.3f}")
        0.693
    """
    one_of("ties", ties, "efron", "breslow")
    gate = Outcomes(time, event, weights, where, strata=strata, entry=entry)
    score = predictions.centred(
        gate, "log_hazard", gate.column("log_hazard", log_hazard, least=True)
    )
    score = poisoned(score, gate.valid)  # Or rows in no risk set would keep a gradient of 0.
    return Job(gate, _cox_efron if ties == "efron" else _cox_breslow, gate.cohort, score)
