"""Antolini's C of many curves, in less than quadratic time."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import Node, per_row, prepared
from jaxsurv._core.padding import shared_size
from jaxsurv._core.statistic import SHARE, Statistic, Weighted
from jaxsurv._curves.cox import CoxRisks, log_ratio
from jaxsurv._curves.grid_risks import GridRisks
from jaxsurv._curves.predicted import Risks
from jaxsurv._engine.blocks import Block
from jaxsurv._engine.dense import add
from jaxsurv._engine.derivatives import pair_sum, sum_over_labels
from jaxsurv._engine.pairs import Scores
from jaxsurv._engine.ratios import divide, share
from jaxsurv._engine.scans import running_max, shift, sum_before
from jaxsurv._engine.search import Search, between, first_past, key_of, search_sums, starts_of
from jaxsurv._engine.sort import indices, permuted, ranking, take
from jaxsurv._engine.tuning import tuning
from jaxsurv._metrics.comparable import ByColumn, pair_sums, sides
from jaxsurv._metrics.concordance import Concordance

_CUTS = 1024  # Fewer would let curves that all cross at once move the result by over 1e-3.
_PROBES = 128  # Pairs of curves that are watched for crossings.


def _stakes(cohort: Cohort) -> Array:
    """About how much weight of pairs each row leads. The cohort is in the order of time."""
    weights = lax.stop_gradient(cohort.weights).astype(float)
    partners = sum_before(weights, reverse=True)
    if cohort.entry is not None:
        entries = ranking(cohort.entry)
        late = sum_before(jnp.append(permuted(weights, entries.order), 0), reverse=True)
        late = jnp.append(weights.sum(), late[:-1])
        entered = starts_of(take(cohort.entry, entries.order), len(weights) + 1)[1:]
        partners = jnp.maximum(partners - take(late, entered), 1e-6 * partners)
    if cohort.competing is not None:
        partners += sum_before(jnp.where(cohort.competing, weights, 0))
    # Partners are counted by position, which may leave a tied event with none. It keeps a stake.
    return jnp.where(cohort.leads, weights * jnp.maximum(partners, weights / 16), 0)


def _crossings(table: Array, knot: Array, fraction: Array, weights: Array) -> Array:
    """For each row in the order of time, how many probed pairs crossed since the row before."""
    n, passed = len(knot), sum_before(lax.stop_gradient(weights).astype(float), inclusive=True)
    marks = (indices(2 * _PROBES) + 0.5) / (2 * _PROBES) * passed[-1]
    rows = first_past(lambda row: take(passed, row) < marks, 0 * indices(len(marks)), n - 1, n)
    gaps = table[:, rows[:_PROBES]] - table[:, rows[_PROBES:]]
    low, high, interval = gaps[:-1], gaps[1:], indices(len(gaps) - 1)[:, None]
    at = divide(jnp.abs(low), jnp.abs(low) + jnp.abs(high))

    def before(row: Array) -> Array:
        own = take(knot, row)
        return jnp.where(own == interval, take(fraction, row) <= at, own < interval)

    row = first_past(before, jnp.zeros(at.shape, jnp.int32), n, n)
    crossed = (jnp.sign(low) != jnp.sign(high)).astype(jnp.int32)
    return jnp.zeros(n, jnp.int32).at[row].add(crossed, mode="drop")


def _rising(values: Array) -> Array:
    """Running sums from 0 to 1."""
    sums = running_max(sum_before(values, inclusive=True)).astype(float)
    return divide(sums, sums[-1])


def _linear_blocks(
    cohort: Cohort, table: Array, knot: Array, fraction: Array
) -> tuple[Array, Array, Array]:
    """Each row's block, its block as a row with another cause, and the row that reads each block.

    If there are cuts enough, one follows each event time. Or else a third of them even out the
    blocks' weight of pairs, a third their numbers of event times, and a third the crossings of
    curves. A block is read at the event that halves its weight. Rows of weight 0 have no say.
    """
    n, cuts, rank = len(knot), _CUTS + len(table), cohort.rank
    leads = cohort.leads & (cohort.weights > 0)
    crossings = _crossings(table, knot, fraction, cohort.weights)
    among_leads = running_max(leads.astype(jnp.int32), reverse=True)
    latest = running_max(jnp.where(leads, indices(n), -1))  # The last lead so far.
    times = (leads & (shift(latest, fill=-1) < rank)).astype(jnp.int32)
    weight = _rising(_stakes(cohort))
    progress = shift(weight + _rising(times)) + _rising(crossings * among_leads)
    cut = jnp.where(times.sum() <= cuts, sum_before(times), (progress * cuts / 3).astype(jnp.int32))
    # Curves may touch at a time in the grid and not after it, so such a time is a block too.
    block = running_max(take(1 + 2 * knot + (fraction > 0) + cut, rank))
    edges = starts_of(block, cuts + 2 * len(table) + 2)
    passed, start = take(jnp.append(0, weight), edges), edges[:-1]
    middle = (passed[:-1] + passed[1:]) / 2

    def early(row: Array) -> Array:
        return (take(weight, row) < middle) | (take(latest, row) < start)

    row = jnp.minimum(first_past(early, start, edges[1:] - 1, n), n - 1)
    # A row with another cause that comes before all its block's leads is moved to the block before.
    # It then meets them in the search, which allows for rounding as pairs within a block do not.
    before_all = take(shift(latest, fill=-1), rank) < take(edges, block)
    competing = block - (before_all & ~cohort.leads)
    return block, competing, jnp.minimum(jnp.maximum(take(latest, row), start), n - 1)


class InBlocks(Statistic[Array]):
    """The events are cut into short blocks of time, each of which reads all the curves once."""

    compiled = True
    limits = SHARE
    effort = 4
    risks: GridRisks = per_row(Node.padded)
    columns: ByColumn = prepared()
    search: Search = prepared()

    @staticmethod
    def cost(risks: GridRisks) -> int:
        """In visits to a pair, for each row. Knots end blocks, and linear curves need more cuts."""
        knots = risks.risk.shape[1] + 1
        return tuning().block_pairs * (knots if risks.fraction is None else 2 * knots + _CUTS)

    def prepare(self, cohort: Cohort) -> Self:
        order, cohort = cohort.by_time.order, cohort.in_time_order()
        moved = {name: vars(self.risks)[name] for name in GridRisks._pads}
        risks = self.risks.replace(**jax.tree.map(lambda x: permuted(x, order), moved))
        tables, rows = lax.optimization_barrier(risks.by_knot()), indices(len(order))
        block = competing = knot = running_max(take(risks.knot, cohort.rank))
        point, shares = indices(len(tables[0])), None
        if risks.fraction is not None:
            block, competing, reader = _linear_blocks(cohort, tables[0], knot, risks.fraction)
            point = take(knot, reader)
            shares, simple = risks.shares(point, take(risks.fraction, reader))

        def ends(column: Array) -> list[tuple[Array, Array]]:
            k = take(point, column)
            return [(x[k, rows], x[jnp.minimum(k + 1, len(x) - 1), rows]) for x in tables]

        def scores(column: Array) -> list[Array]:
            return [
                x[0] if shares is None else between(*x, shares[:, column]) for x in ends(column)
            ]

        columns = ByColumn.of(
            cohort,
            lambda rank: take(block, rank),
            lambda column: key_of(scores(column)),
            smooth=False,
            competing=competing,
        )
        own = scores(block)
        marks = key_of(own)
        if shares is not None:
            reading = knot, shares[:, block], take(simple, block)
            margins = [risks.margin(*x, *reading)[0] for x in ends(block)]
            low, high = (
                key_of([x + sign * y for x, y in zip(own, margins, strict=True)])
                for sign in (-1, 1)
            )
            marks = jnp.concatenate([low, high + 1])
        leads = jnp.where(cohort.leads, block, len(point))
        return self.replace(columns=columns, search=Search.of(tables, leads, marks, point, shares))

    def compute(self, cohort: Weighted) -> Array:
        def across(lead: Array, partner: Array, first: Array, last: Array) -> Array:
            search = self.search._replace(first=first, last=last)
            return pair_sum(search_sums, search, None, Block(None, None, partner, lead), None)

        ipcw = cohort.ipcw._replace(event=permuted(cohort.event_ipcw, cohort.by_time.order))
        return share(*self.columns.sums(cohort.in_time_order().replace(ipcw=ipcw), across))


def _against_stratum(shared: tuple[CoxRisks, Weighted], label: Array) -> Array:
    """The sums over the pairs whose partner is in one stratum.

    At its own time, a lead's risk is that of some score in this stratum. It is given that score.
    """
    risks, cohort = shared
    own, other = (risks.steps.at(x, risks.knot) for x in (risks.stratum, label))
    member = risks.stratum == label
    score = risks.log_hazard + jnp.where(member, 0, log_ratio(own, other))
    layout = Concordance(Scores(ranking(score, start=cohort.by_time.order))).prepare(cohort)
    known = cohort.rank < jnp.minimum(take(risks.ends, risks.stratum), risks.ends[label])
    tied = (own.factor == 0) & (other.factor == 0)  # Both curves are still at 0.

    def of_side(side: Any, pairs: Any) -> Array:
        lead, partner = jnp.where(known, side.lead, 0), jnp.where(member, side.partner, 0)
        earned, total = pair_sums(pairs, jnp.where(tied, 0, lead), partner)
        ties = pair_sums(pairs, jnp.where(tied, lead, 0), partner)[1]
        return jnp.stack([earned + ties / 2, total + ties])

    return add(*map(of_side, sides(cohort), (layout.outlasting, layout.competing)))


class ByStratum(Statistic[Array]):
    """A Cox model's curves cross only between strata, which leaves a concordance for each."""

    compiled = True
    limits = SHARE
    risks: CoxRisks = per_row(Node.padded)

    @staticmethod
    def cost(risks: CoxRisks) -> int:
        return tuning().stratum_pairs * len(risks.ends)

    def compute(self, cohort: Weighted) -> Array:
        risks = lax.stop_gradient(self.risks)
        if len(risks.ends) == 1:
            return share(*_against_stratum((risks, cohort), jnp.int32(0)))
        return share(*sum_over_labels(_against_stratum, (risks, cohort), risks.stratum))


_QUICKER: dict[type[Risks], Any] = {GridRisks: InBlocks, CoxRisks: ByStratum}


def quicker(risks: Risks, n: int) -> Statistic[Array] | None:
    """A statistic that costs less than a visit to every pair, if these risks have one."""
    kind = _QUICKER.get(type(risks))
    pays = kind and shared_size(n) > max(tuning().dense_curves, kind.cost(risks))
    return kind(risks) if kind and pays else None
