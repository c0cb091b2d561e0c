"""The log-rank test of whether groups share one hazard."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared, static
from jaxsurv._core.results import exported
from jaxsurv._core.statistic import POSITIVE, SHARE, Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine import chi_squared
from jaxsurv._engine.arrays import positions, xp
from jaxsurv._engine.batches import map_items, repeat
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._engine.runs import sums_by
from jaxsurv._engine.scans import segment_sums
from jaxsurv._engine.sort import Ranking, permuted, place
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.groups import read_groups
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._study.metric import ranging
from jaxsurv._study.study import Study


@exported
class LogRank(NamedTuple):
    """A log-rank test. If no event sets two groups apart, `df` is 0 and the rest are NaN.

    Attributes:
        statistic: It is chi-squared if the groups share one hazard.
        df: Its degrees of freedom, as a float: usually one less than the number of groups.
        p_value: The chance of so large a statistic.
    """

    statistic: Array
    df: Array
    p_value: Array


def _quadratic_form(excess: Array, links: Array, least: Array) -> tuple[Array, Array]:
    """`excess` squared over its covariance, and the rank of that.

    Two groups' covariance is minus their link, and a group's variance is the sum of its links.
    Eliminating a group passes its links on to the others. A group counts if its variance is then
    above its entry in `least`. Where no link is negative, nothing is subtracted, so that can be 0.
    """
    group = positions(excess)

    def eliminate(k: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        excess, links, found = state
        own = xp.where(group > k, links[k], 0)
        own = xp.where(own.sum() > least[k], own, 0)
        shares = divide(own, own.sum())
        term = xp.where(own.sum() > 0, divide(excess[k] ** 2, own.sum()), 0)
        found = found + xp.stack([term, xp.sign(own.sum())])
        return excess + shares * excess[k], links + xp.outer(shares, own), found

    statistic, rank = repeat(len(group), eliminate, (excess, links, 0 * excess[:2]))[2]
    return statistic, rank


class _Comparison:
    """The groups' events, against those expected if they shared a hazard. Rows are in time order.

    Attributes:
        hazard: Each row's event over the weight at risk.
        residual: Each row's event, less what is expected of it while it is at risk.
    """

    def __init__(self, test: "LogRankTest", weights: Array) -> None:
        self.test, self.timeline, self.weights = test, test.timeline, weights
        remaining, ties = test.timeline.remaining(weights), test.timeline.ties
        self.at_risk, self.survivors = ties.first(remaining + weights), ties.last(remaining)
        self.events = xp.where(test.timeline.event, weights, 0)
        self.hazard = divide(self.events, self.at_risk)
        self.expected = self.while_at_risk(self.hazard)
        self.residual = self.events - self.expected

    def by_group(self, values: Array) -> Array:
        return sums_by(self.test.group, values, self.test.groups)

    def while_at_risk(self, steps: Array) -> Array:
        """Each row's weight, times the sum of the steps for which it is at risk."""
        return self.weights * self.timeline.since_entry(steps, self.timeline.ties.end)

    def share(self, own: Array) -> Array:
        """At each row's time, the share of the weight at risk that `own` holds."""
        return divide(self.timeline.ties.first(self.timeline.remaining(own) + own), self.at_risk)

    def excess(self) -> Array:
        excess = self.by_group(self.residual)
        # They add up to zero. The largest group's rounding could swamp a tiny group's excess.
        largest = positions(excess) == self.by_group(self.expected).argmax()
        return xp.where(largest, -xp.where(largest, 0, excess).sum(), excess)

    def each_group(self, links_of: Callable[[Array], Array]) -> Array:
        """The matrix of links, from a function of a group's rows. The last's are the others'."""
        group, count = self.test.group, self.test.groups - 1
        labels = np.arange(count, dtype=np.int32)
        links = map_items(lambda k: links_of(group == k), labels, len(group))
        return xp.pad(links, [(0, 1), (0, 0)])

    def hypergeometric(self, row: Array | float) -> Array:
        """The links of the classical test, in which a weight of `row` is one row."""
        survivors = self.survivors
        variance = self.hazard * divide(survivors, xp.maximum(survivors, self.at_risk - row))

        def links_of(member: Array) -> Array:
            share = self.share(xp.where(member, self.weights, 0))
            return self.by_group(self.while_at_risk(variance * share))

        return row * self.each_group(links_of)

    def robust(self, cluster: Ranking | None) -> Array:
        """The links from each row's, or each cluster's, own part in the groups' excesses."""
        timeline = self.timeline

        def links_of(member: Array) -> Array:
            share = self.share(xp.where(member, self.weights, 0))
            part = member * self.residual - self.events * share
            part += self.while_at_risk(self.hazard * share)
            if cluster is not None:
                totals = segment_sums(permuted(timeline.unsort(part), cluster.order), cluster.start)
                part = timeline.sort(place(totals, cluster.order))
            # Its product with every group's parts at once, which needs no column for each group.
            mean = self.share(xp.maximum(part, 0) * self.weights)
            mean -= self.share(xp.maximum(-part, 0) * self.weights)
            shared = self.while_at_risk(self.hazard * (part - mean))
            return self.by_group(shared - part * self.residual)

        return self.each_group(links_of)


class LogRankTest(Statistic[LogRank]):
    """The test for `group` codes below `groups`. It takes one pass over the rows for each.

    Attributes:
        weighted: Whether the rows may differ in weight. If they do, the variance is robust.
        cautious: Whether to take the classical variance instead where that gives the smaller
            statistic. It always does if a group has no event, whose robust one is far too small.
    """

    group: Array = per_row()
    groups: int = static()
    cluster: Ranking | None = per_row(padding.ranked_last, default=None)
    weighted: bool = static(False)
    cautious: bool = static(False)
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        timeline = Timeline.of(cohort).with_ties()
        return self.replace(group=timeline.sort(self.group), timeline=timeline)

    def compute(self, cohort: Weighted) -> LogRank:
        weights = cohort.weights
        found = _Comparison(self, self.timeline.sort(weights))
        row = divide((found.events**2).sum(), found.events.sum()) if self.weighted else 1.0
        excess, links = found.excess(), found.hypergeometric(row)
        statistic, df = _quadratic_form(excess, links, xp.zeros_like(excess))
        if self.weighted or self.cluster is not None:
            rounding = np.finfo(weights.dtype).eps ** 0.7 * (links.sum(0) + links.sum(1))
            robust, rank = _quadratic_form(excess, found.robust(self.cluster), rounding)
            eventless = (found.by_group(found.events) == 0) & (found.by_group(found.expected) > 0)
            cautious = eventless.any() | self.cautious
            robust = xp.where(cautious, xp.minimum(robust, statistic), robust)
            rank = xp.where(cautious, df, rank)
            equal = ((weights == 0) | (weights == weights.max())).all() & (self.cluster is None)
            statistic = xp.where(equal, statistic, robust)
            df = xp.where(equal, df, xp.minimum(df, rank))
        p_value = chi_squared.upper_tail(statistic, df, self.groups - 1)
        return LogRank(defined(statistic, df > 0), xp.asarray(df), defined(p_value, df > 0))


@ranging(LogRank._make([POSITIVE, POSITIVE, SHARE]))
@entry_point
def logrank(
    group: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    max_groups: int = 10,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> LogRank:
    """The log-rank test of whether groups differ in their hazard, as in R's `survdiff`.

    With unequal `weights` or with `cluster`, it is the robust score test of R's `coxph`.

    Args:
        group: (n,) labels of any kind.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen. `event == k` tests the hazard of cause k.
        strata: (n,) labels. Groups are compared only within a stratum.
        entry: (n,) delayed entry: a row is at risk on (entry, time].
        cluster: (n,) labels for rows that are not independent.
        max_groups: Traced labels cannot be counted, so this much room is set aside for them, and
            more groups give NaN. The time taken grows with it. Booleans and concrete labels
            do not need it.
        weights: (n,) non-negative sampling weights. If a row stands for several, repeat it.
        where: (n,) false for rows to ignore, whatever they hold.

    Examples:
        >>> found = logrank(["a", "a", "a", "b", "b", "b"], [1, 2, 3, 4, 5, 6], [1, 1, 1, 1, 0, 1])
        >>> print(f"{found.statistic:.2f} {found.df:.0f} {found.p_value:.3f}")
        5.05 1 0.025
    """
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry)
    codes, count = read_groups(gate, group, positive_integer("max_groups", max_groups, 2))
    clusters = gate.grouping("cluster", cluster)
    return Study(gate, LogRankTest(codes, count, clusters, weights is not None)).result()
