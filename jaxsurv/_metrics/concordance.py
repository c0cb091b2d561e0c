"""Concordance indices: the share of comparable pairs that a score puts in the right order."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._engine import pairs
from jaxsurv._engine.derivatives import map_scalars
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.line import Line, by_method
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.ratios import bounded, rescaled, share
from jaxsurv._engine.sort import Ranking, indices, ranking
from jaxsurv._inputs import fixed_weights, predictions
from jaxsurv._inputs.arrays import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.job import Job, Weighted, metric
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._metrics.comparable import Comparable, concordance_sums, pair_weights


def concordance_job(
    stage: Any,
    gate: Outcomes,
    risk: Any,
    tau: Any,
    ipcw: Any,
    temperature: Any,
    logistic: bool = False,
) -> Job[Array]:
    """Checks what every concordance with one score per row takes."""
    values, start = gate.column("risk", risk, least=True), gate.cohort.time.order
    scores, kernel = predictions.scores(gate, values, temperature, logistic=logistic, start=start)
    cut = gate.tau(tau)
    fixed = None if ipcw is None else fixed_weights.per_row(gate, ipcw, cut)
    return Job(gate, stage, gate.cohort, scores, fixed, kernel=kernel, tau=cut)


def _fixed(
    cohort: Cohort, scores: Scores, ipcw: Any, *, kernel: Any, tau: Any, fit: bool = False
) -> Weighted[Array]:
    sums = concordance_sums(cohort, scores, kernel, tau, ipcw, fit)
    return lambda weights: share(*sums(weights))


def _fitted(*rows: Any, **options: Any) -> Weighted[Array]:
    return _fixed(*rows, **options, fit=True)


@metric
def harrell_c(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    tau: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """Share of comparable pairs in which the earlier event has the higher risk.

    A pair is comparable when one subject has the event and the other is known to outlast it.
    Equal risks earn half credit. The value depends on censoring; see `uno_c` for one that does not.

    Args:
        risk: (n,) scores, higher for an earlier event. Negate predicted survival times.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen.
        tau: Only events with `time < tau` lead a pair.
        strata: (n,) labels. Pairs form within a stratum.
        entry: (n,) delayed entry: a row is at risk on (entry, time].
        temperature: If given, a pair earns `sigmoid((risk_i - risk_j) / temperature)`, and the
            result is differentiable in `risk`.
        weights: (n,) non-negative case weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Returns:
        A scalar in [0, 1], or NaN if no pair is comparable.

    Raises:
        ValueError: Shapes differ or a value is invalid. Invalid traced values give NaN instead.

    Examples:
        >>> float(harrell_c([3.0, 1.0, 1.0, 2.0], time=[2, 4, 5, 7], event=[1, 0, 1, 1]))
        0.75
    """
    gate = Outcomes(time, event, weights, where, strata=strata, entry=entry)
    return concordance_job(_fixed, gate, risk, tau, None, temperature)


@metric
def uno_c(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    tau: ArrayLike | None = None,
    ipcw: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """Concordance with each pair weighted by 1 / G(time-)^2, which undoes independent censoring.

    Give a `tau` at which a fair share of subjects is still followed: later events get large, noisy
    weights. Arguments not listed here are those of `harrell_c`.

    Args:
        ipcw: (n,) fixed weights from `ipcw`, treated as known. By default G is fitted on these
            rows, with their `weights` and within `strata`.
        cause: For competing risks, the code in `event` to score (0 is censored). A subject who
            had another cause first counts as outlasting the case, as in Wolbers' index.

    Returns:
        A scalar in [0, 1], or NaN if no pair is comparable.

    Examples:
        >>> print(f"{uno_c([4, 1, 2, 3], time=[1, 2, 2, 3], event=[1, 1, 0, 0]):.2f}")
        0.60
    """
    gate = Outcomes(time, event, weights, where, strata=strata, cause=cause)
    return concordance_job(_fitted if ipcw is None else _fixed, gate, risk, tau, ipcw, temperature)


def _against_later_columns(shared: Any, item: tuple[Array, Line]) -> Array:
    """The credit that one column's events earn against the rows that outlast the column."""
    (rows, kernel), (k, line) = shared, item
    column, lead, weights = line.align(rows)
    return line.credit(jnp.where(column == k, lead, 0), jnp.where(column > k, weights, 0), kernel)


def _antolini(
    cohort: Cohort, scores: Scores, ipcw: Any, *, kernel: Any, tau: Any, cuts: Array
) -> Weighted[Array]:
    # A row's column is the one in force at its time. Pairs within a column are one stratified
    # concordance. Against later columns the order of time is known, which leaves an AUC.
    columns = indices(len(cuts))
    column = (cuts[None, 1:] <= cohort.time.rank[:, None]).sum(1, dtype=jnp.int32)
    ranks = jax.vmap(lambda ranked: ranked.rank, 1, 1)(scores.ranking)
    if kernel is not None:
        scores = scores._replace(value=bounded(scores.value, summed=False))
    rank, value = jax.tree.map(
        lambda x: jnp.where(column[:, None] == columns[None], x, 0).sum(1, dtype=x.dtype),
        (ranks, scores.value),
    )
    own = Scores(ranking(rank, start=cohort.time.order), value)
    within = Comparable.of(cohort._replace(stratum=column), own, kernel)
    pair_weight = pair_weights(cohort, tau, ipcw)

    def index(weights: Array) -> Array:
        weights = rescaled(weights)
        lead = weights * pair_weight

        def at_stake(k: Array) -> Array:
            return jnp.where(column == k, lead, 0).sum() * jnp.where(column > k, weights, 0).sum()

        def across(dense: bool) -> Array:
            items = columns, Line.of_columns(scores, dense)
            return map_scalars(_against_later_columns, ((column, lead, weights), kernel), items)

        earned, total = within.sums(lead, weights)
        earned += by_method(scores, across).sum()
        return share(earned, total + jax.vmap(at_stake)(columns).sum())

    return index


@metric
def antolini_c(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    grid: ArrayLike,
    *,
    tau: ArrayLike | None = None,
    ipcw: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """Concordance of predicted curves, each pair compared at the time of its event.

    Arguments not listed here are those of `harrell_c`.

    Args:
        risk: (n, H) risks on the grid, such as `1 - survival`. Both rows of a pair are read at the
            last grid point at or before the event, or at the first if there is none.
        grid: (H,) increasing times.
        ipcw: (n,) fixed weights from `ipcw`, for Uno's pair weights. By default pairs are
            unweighted, as published.

    Returns:
        A scalar in [0, 1], or NaN if no pair is comparable.

    Examples:
        >>> risk = [[0.5, 0.6], [0.2, 0.9], [0.3, 0.4]]
        >>> float(antolini_c(risk, time=[1, 2, 3], event=[1, 1, 0], grid=[1, 2]))
        1.0
    """
    gate = Outcomes(time, event, weights, where)
    cuts = gate.increasing("grid", grid, least=1, inclusive=False)
    values = gate.column("risk", risk, wide=True, least=True)
    values = predictions.per_horizon("risk", values, len(cuts), shared=False)
    scores, kernel = predictions.scores(gate, values, temperature)
    cut = gate.tau(tau)
    fixed = None if ipcw is None else fixed_weights.per_row(gate, ipcw, cut)
    return Job(gate, _antolini, gate.cohort, scores, fixed, kernel=kernel, tau=cut, cuts=cuts)


def _incident(cohort: Cohort, scores: Scores, *, cuts: Array) -> Weighted[Array]:
    comparable, rank = Comparable.of(cohort, scores, None), cohort.time.rank

    def index(weights: Array) -> Array:
        weights = rescaled(weights)

        def between(low: Array, high: Array) -> Array:
            leads = cohort.event & (rank >= low) & (rank < high)
            return share(*comparable.sums(jnp.where(leads, weights, 0), weights))

        return jax.vmap(between)(cuts[:-1], cuts[1:])

    return index


@metric
def incident_dynamic_auc(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    edges: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """How well the score picks out, among those at risk, who has the event in each interval.

    This is Harrell's C over the pairs led by an event in `(edges[k], edges[k + 1]]`. The other
    arguments are those of `harrell_c`.

    Returns:
        One value per interval; NaN for an interval with no pair.

    Examples:
        >>> print(incident_dynamic_auc([4, 1, 2, 3], [1, 2, 3, 4], [1, 1, 0, 0], edges=[0, 1, 2]))
        [1. 0.]
    """
    gate = Outcomes(time, event, weights, where)
    cuts = gate.increasing("edges", edges, least=2, inclusive=True)
    scores, _ = predictions.scores(
        gate, gate.column("risk", risk), None, start=gate.cohort.time.order
    )
    return Job(gate, _incident, gate.cohort, scores, cuts=cuts)


def _gonen_heller(scores: Scores, *, kernel: Kernel) -> Weighted[Array]:
    # Keys that fall as the score rises make the higher row of each pair its leader.
    order = scores.ranking.order[::-1]
    key = Ranking(order, indices(len(order)))
    layout = pairs.arrange(key, scores.ranking, None, smooth=True)
    value = bounded(scores.value, summed=False)

    def index(weights: Array) -> Array:
        unit = rescaled(weights)
        # A row of weight 2 stands for two equal rows, which are a pair.
        copies = (
            jnp.where(weights > 1, unit * unit * (1 - 1 / jnp.maximum(weights, 1)), 0).sum() / 2
        )
        earned = pairs.credit(layout, unit, unit, value, kernel)
        return share(earned + copies / 2, pairs.total(layout, unit, unit, smooth=True) + copies)

    return index


@metric
def gonen_heller_c(
    log_hazard: ArrayLike, *, weights: ArrayLike | None = None, where: ArrayLike | None = None
) -> Job[Array]:
    """The concordance that a proportional-hazards model claims for itself.

    It is the mean of `sigmoid(|difference|)` over distinct pairs. It reads no outcome, so it says
    nothing about a model that is wrong or overfitted.

    Args:
        log_hazard: (n,) linear predictors.
        weights: (n,) non-negative case weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Returns:
        A scalar in [0.5, 1], or NaN for fewer than two rows.

    Examples:
        >>> print(f"{gonen_heller_c([0.0, 1.0]):.3f}")
        0.731
    """
    gate = Gate("log_hazard", log_hazard, weights, where)
    scores, kernel = predictions.scores(
        gate, gate.column("log_hazard", log_hazard, least=True), 1.0
    )
    return Job(gate, _gonen_heller, scores, kernel=kernel)
