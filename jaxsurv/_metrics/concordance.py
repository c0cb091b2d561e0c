"""Concordance indices: the share of comparable pairs that a score puts in the right order."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import SHARE, Basis, Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._core.truncation import Survivors
from jaxsurv._engine import pairs
from jaxsurv._engine.arrays import positions
from jaxsurv._engine.derivatives import map_scalars, sum_over_labels
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.pairs import Pairs, Scores
from jaxsurv._engine.ratios import bounded, divide, share
from jaxsurv._engine.sort import Ranking
from jaxsurv._inputs.censoring import Censoring, pair_censoring
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.scores import ranked, risk_scores
from jaxsurv._metrics.comparable import MeanCredit, by_key_and_score, comparable, pair_sums, sides
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study


def _against_group(shared: tuple[Any, ...], label: Array) -> Array:
    """The sums over pairs whose later row is in one group; and that group's size.

    The later row has its group's curve G, at the time of the earlier row.
    """
    layout, timeline, group, lead, weights, smoothing = shared
    members = jnp.where(group == label, weights, 0)
    if timeline.joined is None:
        size, ipcw = members.sum(), timeline.inverse_censoring(timeline.sort(members))[0]
    else:
        curve = Survivors.of(timeline, members)
        size = curve.subjects().sum()
        ipcw = size * curve.shares()
    return jnp.stack([*pair_sums(layout, lead * timeline.unsort(ipcw), members, *smoothing), size])


class Concordance(MeanCredit):
    """Harrell's C without censoring weights, and Uno's with them. A kernel smooths it.

    Attributes:
        outlasting: The pairs in which one row is followed past the other's event.
        competing: The pairs in which it had another cause by then, and so never has this one.
    """

    scores: Scores = per_row(padding.highest_scores)
    kernel: Kernel | None = None
    outlasting: Pairs = prepared()
    competing: Pairs | None = prepared()

    @property
    def effort(self) -> int:
        return 1 if self.kernel is None else 4

    def prepare(self, cohort: Cohort) -> Self:
        score, smooth, competing = self.scores.ranking, self.kernel is not None, None
        if cohort.case is not None:  # The same kind of pairs, with time running backwards.
            backwards = by_key_and_score(-2 * cohort.rank - cohort.case, score.rank)
            competing = pairs.arrange(*backwards, cohort.stratum, smooth=smooth)
        outlasting = comparable(cohort, score, smooth=smooth)
        return self.replace(outlasting=outlasting, competing=competing)

    def sums(self, cohort: Weighted) -> tuple[Array, Array]:
        """The credit earned, and the credit at stake."""
        smoothing, (outlasting, *competing) = (self.scores.value, self.kernel), sides(cohort)
        if (group := cohort.ipcw.group) is None:
            earned, total = pair_sums(self.outlasting, *outlasting[:2], *smoothing)
        else:
            lead = cohort.weights * jnp.where(cohort.leads, cohort.event_ipcw, 0)
            timeline = Timeline.of(cohort.replace(stratum=None))
            shared = self.outlasting, timeline, group, lead, cohort.weights, smoothing
            sums = sum_over_labels(_against_group, shared, group)
            earned, total = sums[:2] * divide(cohort.weights.sum(), sums[2])
        if self.competing is None:
            return earned, total
        more = pair_sums(self.competing, *competing[0][:2], *smoothing)
        return earned + more[0], total + more[1]

    def compute(self, cohort: Weighted) -> Array:
        return share(*self.sums(cohort))


@metric("Harrell's C")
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
) -> Study[Array]:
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
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry, tau=tau)
    return Study(gate, Concordance(*risk_scores(gate, risk, temperature)))


@metric("Uno's C")
def uno_c(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    tau: ArrayLike | None = None,
    ipcw: ArrayLike | None = None,
    censoring: Censoring | None = None,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    temperature: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """Concordance with each pair weighted by 1 / G(time-)^2, which undoes independent censoring.

    Give a `tau` at which a fair share of subjects is still followed: later events get large, noisy
    weights. Arguments not listed here are those of `harrell_c`.

    Args:
        ipcw: (n,) fixed weights from `ipcw`, treated as known. By default G is fitted on these
            rows, with their `weights` and within `strata`.
        censoring: A `Censoring` with `strata`, for a curve G per group while pairs span the groups.
            It takes one pass for each, up to 1,000 groups.
        entry: (n,) delayed entry. The weights then also allow for those who never entered.
        cause: For competing risks, the code in `event` to score (0 is censored). A subject who
            had another cause first counts as outlasting the case, as in Wolbers' index.

    Returns:
        A scalar in [0, 1], or NaN if no pair is comparable.

    Examples:
        >>> print(f"{uno_c([4, 1, 2, 3], time=[1, 2, 2, 3], event=[1, 1, 0, 0]):.2f}")
        0.60
    """
    gate = read_outcomes(
        time, event, weights, where, strata=strata, entry=entry, cause=cause, tau=tau
    )
    statistic = Concordance(*risk_scores(gate, risk, temperature))
    return Study(gate, statistic, pair_censoring(gate, ipcw, censoring, fit=True))


def _in_interval(shared: tuple[Pairs, Array, Array, Array], cuts: tuple[Array, Array]) -> Array:
    layout, rank, events, weights = shared
    leads = jnp.where((rank >= cuts[0]) & (rank < cuts[1]), events, 0)
    return share(*pair_sums(layout, leads, weights))


class IncidentAuc(Statistic[Array]):
    """Harrell's C among the pairs that are led from between each cut and the next."""

    compiled = True
    limits = SHARE
    score: Ranking = per_row(padding.ranked_last)
    edges: Array
    outlasting: Pairs = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(outlasting=comparable(cohort, self.score, smooth=False))

    def compute(self, cohort: Weighted) -> Array:
        events = jnp.where(cohort.event, cohort.weights, 0)
        shared, intervals = (
            (self.outlasting, cohort.rank, events, cohort.weights),
            (self.edges[:-1], self.edges[1:]),
        )
        # With no derivative wanted, `vmap` sums over each row's partners once for all intervals.
        return map_scalars(_in_interval, shared, intervals, jax.vmap(_in_interval, (None, 0)))

    def basis(self, cohort: Weighted, index: Array) -> Basis:
        at_risk = jnp.where(cohort.rank >= self.edges[index], cohort.weights, 0)
        return Basis(
            jnp.where(cohort.event & (cohort.rank < self.edges[index + 1]), at_risk, 0),
            at_risk,
            1.0,
        )


@metric("Incident AUC", "the incident AUC")
def incident_dynamic_auc(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    edges: ArrayLike,
    *,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """How well the score picks out, among those at risk, who has the event in each interval.

    This is Harrell's C over the pairs led by an event in `(edges[k], edges[k + 1]]`. The other
    arguments are those of `harrell_c`.

    Returns:
        One value per interval; NaN for an interval with no pair.

    Examples:
        >>> print(incident_dynamic_auc([4, 1, 2, 3], [1, 2, 3, 4], [1, 1, 0, 0], edges=[0, 1, 2]))
        [1. 0.]
    """
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry)
    _, cuts = gate.increasing("edges", edges, least=2, inclusive=True)
    scores, _ = risk_scores(gate, risk)
    return Study(gate, IncidentAuc(scores.ranking, cuts))


class GonenHeller(Statistic[Array]):
    limits = 0.5, 1
    scores: Scores = per_row(padding.highest_scores)
    kernel: Kernel
    layout: Pairs = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        # Keys that fall as the score rises make the higher row of each pair its leader.
        score = self.scores.ranking
        key = Ranking(score.order[::-1], positions(score.order))
        return self.replace(layout=pairs.arrange(key, score, None, smooth=True))

    def compute(self, cohort: Weighted) -> Array:
        assert self.scores.value is not None
        # The smallest weight is one row. Twice that stands for two equal rows, which are a pair.
        weights = cohort.weights
        row = jnp.where(weights > 0, weights, weights.max()).min()
        copies = (weights * jnp.maximum(weights - row, 0)).sum() / 2
        value = bounded(self.scores.value, summed=False)
        earned = pairs.credit(self.layout, weights, weights, value, self.kernel)
        return share(earned + copies / 2, pairs.total(self.layout, weights, weights) + copies)


@metric("Gonen and Heller's C")
def gonen_heller_c(
    log_hazard: ArrayLike, *, weights: ArrayLike | None = None, where: ArrayLike | None = None
) -> Study[Array]:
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
    values = gate.column("log_hazard", log_hazard, least=True)
    return Study(gate, GonenHeller(*ranked(gate, values, 1.0)))
