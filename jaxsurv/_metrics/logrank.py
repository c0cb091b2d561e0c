"""The log-rank test of whether groups share one hazard."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared, static
from jaxsurv._core.risk_sets import RiskSets
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine import chi_squared
from jaxsurv._engine.arrays import Column, constant, namespace, on_host, positions
from jaxsurv._engine.batches import map_items
from jaxsurv._engine.bins import sums_by
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._engine.runs import Runs
from jaxsurv._engine.scans import changes, sum_before
from jaxsurv._engine.sort import indices, place
from jaxsurv._inputs.checks import positive_integer
from jaxsurv._inputs.containers import ArrayLike, at_hand
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.plan import Plan

_MOST_GROUPS = 1000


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


def _quadratic_form(excess: Array, links: Array) -> tuple[Array, Array]:
    """`excess` squared over its covariance, and the rank of that.

    Two groups' covariance is minus their link, and a group's variance is the sum of its links.
    Eliminating a group passes its links on to the others. Nothing is subtracted, so a group with
    nothing to add has a variance of exactly zero, and the rank needs no tolerance.
    """
    xp, group = namespace(excess), positions(excess)

    def eliminate(state: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        excess, links = state
        own = xp.where(group > k, links[k], 0)
        shares = divide(own, own.sum())
        term = xp.where(own.sum() > 0, divide(excess[k] ** 2, own.sum()), 0)
        state = excess + shares * excess[k], links + xp.outer(shares, own)
        return state, xp.stack([term, xp.sign(own.sum())])

    state = excess, links
    if on_host(excess):
        total = np.zeros(2)
        for k in group:
            state, found = eliminate(state, k)
            total += found
        return total[0], total[1]
    statistic, rank = lax.scan(eliminate, state, group)[1].sum(0)
    return statistic, rank


class LogRankTest(Statistic[LogRank]):
    """The test for `group` codes below `groups`. It takes one pass over the rows for each."""

    group: Array = per_row()
    groups: int = static()
    risk_sets: RiskSets = prepared()
    ties: Runs = prepared()

    def runs_in_numpy(self, cohort: Cohort) -> bool:
        return True

    def prepare(self, cohort: Cohort) -> Self:
        risk_sets = RiskSets.of(cohort)
        timeline = risk_sets.timeline
        return self.replace(
            group=timeline.sort(self.group), risk_sets=risk_sets, ties=timeline.ties()
        )

    def compute(self, cohort: Weighted) -> LogRank:
        sets, ties = self.risk_sets, self.ties
        weights, xp = sets.timeline.sort(cohort.counts), namespace(cohort.weights)

        def by_group(values: Array) -> Array:
            if on_host(values):
                return xp.bincount(self.group, values, self.groups)
            return sums_by(self.group, values, self.groups)

        remaining = sets.remaining(weights)
        at_risk, survivors = ties.first(remaining + weights), ties.last(remaining)
        events = xp.where(sets.timeline.event, weights, 0)
        hazard = divide(events, at_risk)
        expected = weights * sets.since_entry(hazard, ties.end)
        excess = by_group(events - expected)
        # They add up to zero. The largest group's rounding could swamp a tiny group's excess.
        largest = positions(excess) == by_group(expected).argmax()
        excess = xp.where(largest, -xp.where(largest, 0, excess).sum(), excess)
        variance = hazard * divide(survivors, xp.maximum(survivors, at_risk - 1))  # Hypergeometric.

        def links_of(group: Array) -> Array:
            own = xp.where(self.group == group, weights, 0)
            share = divide(ties.first(sets.remaining(own) + own), at_risk)
            return by_group(weights * sets.since_entry(variance * share, ties.end))

        if on_host(weights):  # The last group's links are all among the others'.
            links = xp.stack([links_of(k) for k in positions(excess)[:-1]])
        else:
            links = map_items(links_of, indices(self.groups - 1), len(weights))
        statistic, df = _quadratic_form(excess, xp.pad(links, [(0, 1), (0, 0)]))
        p_value = chi_squared.upper_tail(statistic, df, self.groups - 1)
        return LogRank(defined(statistic, df > 0), xp.asarray(df), defined(p_value, df > 0))


def _traced_codes(gate: Gate, labels: Column, most: int) -> Array:
    """Numbers the labels from the lowest up, which takes no sort."""
    labels = constant(labels)

    def drop_lowest(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        left, codes = state
        left &= labels != jnp.where(left, labels, labels.max()).min()
        return (left, codes + left), None

    live = jnp.asarray(gate.live & (labels == labels))  # In `shard_map`, it varies as they do.
    (left, codes), _ = lax.scan(drop_lowest, (live, 0 * live.astype(np.int32)), length=most)
    gate.forbid(left, f"`group` has over {most} distinct labels. Raise `max_groups`.")
    return codes.clip(0, most - 1)


def _read_groups(gate: Gate, given: ArrayLike, max_groups: int) -> tuple[Column, int]:
    """Codes from 0, and a number of at least 2 that they are below."""
    labels = gate.column("group", given, "label")
    if labels.dtype == bool or not gate.n:
        return labels.astype(np.int32), 2
    if not at_hand(labels):
        return _traced_codes(gate, labels, max_groups), max_groups
    if on_host(labels) and labels.dtype.kind == "i" and 0 <= labels.min() <= labels.max() < 256:
        codes = np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1  # This spares a sort.
        return codes.take(labels), max(int(codes[-1]) + 1, 2)
    ranked = gate.grouping("group", given)
    assert ranked is not None
    ascending = sum_before(changes(ranked.start).astype(np.int32), inclusive=True)
    count = int(ascending[-1])
    if count > _MOST_GROUPS:
        raise ValueError(
            f"`group` has {count:,} distinct labels; the limit is {_MOST_GROUPS:,}. "
            "Cut scores into a few groups first."
        )
    return place(ascending - 1, ranked.order), max(count, 2)


@entry_point
def logrank(
    group: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    max_groups: int = 10,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> LogRank:
    """The log-rank test of whether groups differ in their hazard, as in R's `survdiff`.

    Args:
        group: (n,) labels of any kind.
        time: (n,) time of the event or of censoring.
        event: (n,) true where the event was seen. `event == k` tests the hazard of cause k.
        strata: (n,) labels. Groups are compared only within a stratum.
        entry: (n,) delayed entry: a row is at risk on (entry, time].
        max_groups: Traced labels cannot be counted, so this much room is set aside for them, and
            more groups give NaN. The time taken grows with it. Booleans and concrete labels
            do not need it.
        weights: (n,) non-negative numbers of rows. The test does not hold for sampling weights.
        where: (n,) false for rows to ignore, whatever they hold.

    Examples:
        >>> found = logrank(["a", "a", "a", "b", "b", "b"], [1, 2, 3, 4, 5, 6], [1, 1, 1, 1, 0, 1])
        >>> print(f"{found.statistic:.2f} {found.df:.0f} {found.p_value:.3f}")
        5.05 1 0.025
    """
    gate = CohortGate(time, event, weights, where, strata=strata, entry=entry)
    codes, count = _read_groups(gate, group, positive_integer("max_groups", max_groups, 2))
    return Plan(gate, LogRankTest(codes, count)).run()
