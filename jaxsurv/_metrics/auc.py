"""The cumulative/dynamic AUC."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._engine.derivatives import map_scalars
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.line import Line, by_method
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.ratios import bounded, defined, divide, share
from jaxsurv._engine.sort import permuted
from jaxsurv._inputs import fixed_weights, predictions
from jaxsurv._inputs.arrays import ArrayLike, Column
from jaxsurv._inputs.job import Job, Weighted, metric
from jaxsurv._inputs.order import ranking
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._inputs.traced import poisoned
from jaxsurv._metrics.horizons import Horizon, Subjects, weigh, where_known


def _mean_credit(shared: tuple[Subjects, Any, Any], item: tuple[Horizon, Any]) -> Array:
    """The mean credit of a case against a control; 0 if either is lacking."""
    (subjects, line, kernel), (horizon, own_line) = shared, item
    if line is None:
        line, subjects = own_line, own_line.align(subjects)
    cases, controls = line.align(horizon).split(subjects)
    return divide(line.credit(cases, controls, kernel), cases.sum() * controls.sum())


def _mean_credits(shared: tuple[Subjects, Line, None], items: tuple[Horizon, None]) -> Array:
    """`_mean_credit` at all the horizons, which share their scores and their rows' weights."""
    subjects, line, _ = shared
    earned, cases, controls = line.sweep(Horizon.split, items[0], subjects)
    return divide(earned, cases * controls)


def _has_pairs(subjects: Subjects, horizon: Horizon) -> Array:
    cases, controls = horizon.split(subjects)
    return (cases > 0).any() & (controls > 0).any()


def mean_credits(
    cohort: Cohort, scores: Scores, ipcw: Any, kernel: Kernel | None, cuts: Array
) -> Weighted[tuple[Array, Array]]:
    """From case weights to each horizon's mean credit, and whether it has any pair."""
    if kernel is not None:
        scores = scores._replace(value=bounded(scores.value, summed=kernel.logistic))
    weighed = weigh(cohort, ipcw, cuts)

    def at(weights: Array) -> tuple[Array, Array]:
        subjects, horizons = weighed(weights)

        def credits(dense: bool) -> Array:
            if scores.ranking.order.ndim == 2:
                items = horizons, Line.of_columns(scores, dense)
                return map_scalars(_mean_credit, (subjects, None, kernel), items)
            line = Line.of(scores, dense)
            swept = line.sweeps(cuts.size) and subjects.inverse is not None
            shared = line.align(subjects), line, kernel
            return map_scalars(
                _mean_credit, shared, (horizons, None), _mean_credits if swept else None
            )

        return by_method(scores, credits), _any_pairs(subjects, horizons)

    return at


def _any_pairs(subjects: Subjects, horizons: Horizon) -> Array:
    """For each horizon, whether it has both a case and a control."""
    if subjects.inverse is None:
        return jax.vmap(_has_pairs, (None, 0))(subjects, horizons)
    live, rank = subjects.weights > 0, subjects.rank

    def first(among: Array) -> Array:
        return jnp.where(among & live & (subjects.inverse > 0), rank, len(rank)).min()

    controls = jnp.where(live, rank, -1).max() >= horizons.cut
    if subjects.competing is not None:
        controls |= first(subjects.competing) < horizons.cut
    return (first(subjects.case) < horizons.cut) & controls


def auc_job(
    stage: Any,
    gate: Outcomes,
    risk: Any,
    horizons: tuple[Column, Column],
    ipcw: Any,
    temperature: Any,
    logistic: bool = False,
    **options: Any,
) -> Job[Array]:
    """Checks what the AUC and its loss take."""
    points, cuts = horizons
    values = gate.column("risk", risk, wide=True, least=True)
    values = predictions.per_horizon("risk", values, cuts.size, shared=True)
    scores, kernel = predictions.scores(gate, values, temperature, logistic=logistic)
    fixed, known = fixed_weights.by_horizon(gate, ipcw, points, cuts, paired=True)
    options |= {"kernel": kernel, "cuts": cuts, "known": known}
    return Job(gate, stage, gate.cohort, scores, fixed, **options)


def _auc(
    cohort: Cohort, scores: Scores, ipcw: Any, *, kernel: Any, cuts: Array, known: Any
) -> Weighted[Array]:
    credits = mean_credits(cohort, scores, ipcw, kernel, cuts)

    def at(weights: Array) -> Array:
        credit, paired = credits(weights)
        return where_known(share(credit, paired.astype(credit.dtype)), known, cuts)

    return at


@metric
def cumulative_dynamic_auc(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """The chance that a subject with the event by a horizon outranks one still free of it.

    Cases have the event at `time <= horizon`, and controls have `time > horizon`.

    Args:
        risk: (n,) scores, higher for an earlier event, or (n, H) with one column per horizon.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen.
        horizons: Scalar or (H,) times, in any order.
        ipcw: Fixed censoring weights, treated as known: (n,) from `ipcw` or (n, H) from
            `horizon_ipcw`. By default G is fitted on these rows, with their `weights`.
        cause: For competing risks, the code in `event` to score (0 is censored). Controls then
            include other causes, and `ipcw` must be (n, H).
        temperature: If given, a pair earns `sigmoid((risk_i - risk_j) / temperature)`.
        weights: (n,) non-negative case weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Returns:
        Values in the shape of `horizons`; NaN at a horizon with no case or no control.

    Examples:
        >>> print(cumulative_dynamic_auc([2, 3, 1], [2, 4, 6], [1, 1, 0], horizons=[1, 3, 6]))
        [nan 0.5 nan]
    """
    gate = Outcomes(time, event, weights, where, cause=cause)
    return auc_job(_auc, gate, risk, gate.horizons(horizons), ipcw, temperature)


def _mean_auc(
    cohort: Cohort, scores: Scores, ipcw: Any, *, kernel: Any, cuts: Array, known: Any, order: Array
) -> Weighted[Array]:
    cuts = cuts.reshape(-1)
    aucs = _auc(cohort, scores, ipcw, kernel=kernel, cuts=cuts, known=None)
    weighed = weigh(cohort, None, cuts)

    def at(weights: Array) -> Array:
        subjects = weighed(weights)[0]
        # Weighted cases add up to the Kaplan-Meier (with causes, Aalen-Johansen) incidence.
        mass = jnp.where(subjects.case, subjects.weights * subjects.inverse, 0)

        def between(low: Array, high: Array) -> Array:
            return jnp.where((subjects.rank >= low) & (subjects.rank < high), mass, 0).sum()

        rise = jax.vmap(between)(jnp.pad(cuts[order], (1, 0))[:-1], cuts[order])
        auc = permuted(aucs(weights), order)
        undefined = jnp.isnan(auc)
        mean = divide((rise * jnp.where(undefined, 0, auc)).sum(), rise.sum())
        mean = defined(mean, (rise > 0).any() & ~(undefined & (rise > 0)).any())
        return poisoned(mean, None if known is None else known.all())

    return at


@metric
def mean_auc(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    *,
    ipcw: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """The mean of `cumulative_dynamic_auc`, which takes the same arguments.

    Each horizon weighs the rise in incidence since the one before it, estimated on these rows.

    Returns:
        A scalar. NaN if there is no case, or if a horizon that carries weight has no control.

    Examples:
        >>> print(f"{mean_auc([4, 1, 2, 3], [1, 2, 3, 4], [1, 1, 0, 0], horizons=[1, 2]):.2f}")
        0.75
    """
    gate = Outcomes(time, event, weights, where, cause=cause)
    points, cuts = gate.horizons(horizons)
    order = ranking(points.reshape(-1)).order
    return auc_job(_mean_auc, gate, risk, (points, cuts), ipcw, temperature, order=order)
