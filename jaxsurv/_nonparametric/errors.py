"""Standard errors of a Kaplan-Meier or Aalen-Johansen curve: its infinitesimal jackknife.

Differentiating would take one pass over the rows for each time asked for. These closed forms give
every time at once. A row's hazard is its weight over the weight at risk, so it depends on the row
itself and on all who are at risk.
"""

from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.node import per_row
from jaxsurv._core.statistic import Weighted
from jaxsurv._engine.arrays import positions, xp
from jaxsurv._engine.batches import map_items
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._engine.scans import running_max, sum_before
from jaxsurv._engine.sort import Ranking, take
from jaxsurv._inference.intervals import Spread
from jaxsurv._nonparametric.curve import Exits, OfExits, once_left
from jaxsurv._study.units import by_unit, design_effect, effective


def _slope(exits: Exits, own: Array | float, later: Array | float) -> Array:
    """What a sum gains from a row's event, per unit of the event's weight.

    Args:
        own: What the row's own jump counts for in the sum.
        later: The part of the sum that comes from later rows, which the event shrinks.
    """
    gain = divide(exits.case * exits.survival * own, exits.remaining + exits.weights)
    gain -= later / xp.where(exits.remaining > 0, exits.remaining, 1)
    return xp.where((exits.events > 0) & (exits.remaining > 0), gain, 0)


class CurveSpread(OfExits[Spread]):
    """The incidence by some times; or with `taus`, its mean from time 0 up to each.

    Attributes:
        passed: (H,) how many rows have left by each time.
        time: (n,) the times in the order in which the rows leave; None without `taus`.
        taus: (H,) positive times, or None.
    """

    passed: Array
    cluster: Ranking | None = per_row(padding.ranked_last)
    time: Array | None = per_row(default=None)
    taus: Array | None = None

    @property
    def compiled(self) -> bool:
        return self.cluster is not None

    def _by_unit(self, values: Array) -> Array:
        if self.cluster is None:
            return values
        return by_unit(self.timeline.unsort(values), self.cluster)

    def _one(self, exits: Exits, item: tuple[Array, Array | None]) -> tuple[Array, Array]:
        """The value and the variance at one time, from each row's influence."""
        passed, tau = item
        worth = positions(exits.weights) < passed
        if self.time is not None and tau is not None:
            worth = worth * (1 - self.time / tau).clip(0, 1)
        terms = exits.jumps * worth
        slope = _slope(exits, worth, sum_before(terms, reverse=True))
        borne = exits.weights * self.timeline.since_entry(exits.hazard * slope)
        return terms.sum(), (self._by_unit(exits.events * slope - borne) ** 2).sum()

    def _variances(self, exits: Exits, squares: Array, *, competing: bool) -> Array:
        """(n + 1,) the curve's variance once 0, 1, ... rows have left, for independent rows.

        Args:
            squares: The sum of squared weights at risk as each row leaves.
        """

        def parts(slope: Array) -> tuple[Array, Array, Array, Array]:
            """The terms of each row's influence on a sum with this `_slope`.

            They are the gain from its own event; what that event takes from each unit of weight
            at risk; the losses so far of the rows at risk, summed by weight; and its own loss.
            """
            loss = exits.hazard * slope
            borne = exits.weights * self.timeline.since_entry(loss)
            held = sum_before(squares * loss - exits.weights * borne) + squares * loss / 2
            return exits.events * slope, loss, held, borne

        def products(a: tuple[Array, ...], b: tuple[Array, ...]) -> Array:
            """The sum over the rows of the product of two influences, at every time."""
            own = a[0] * b[0] - a[0] * b[3] - b[0] * a[3]
            return once_left(own + a[1] * b[2] + b[1] * a[2])

        # An influence is `first + to_come * second`, which leaves nothing large to cancel.
        second = parts(_slope(exits, 0, -1))
        if not competing:
            last = exits.survival[-1] * (1 - exits.hazard[-1])
            return xp.append(exits.survival, last) ** 2 * products(second, second)
        to_come = sum_before(xp.pad(exits.jumps, (0, 1)), reverse=True, inclusive=True)
        first = parts(_slope(exits, 1, to_come[1:]))
        mixed = 2 * products(first, second) + to_come * products(second, second)
        return products(first, first) + to_come * mixed

    def compute(self, cohort: Weighted) -> Spread:
        exits = self.exits(cohort)
        weights, items = exits.weights, (self.passed, self.taus)
        squares = self.timeline.remaining(weights**2) + weights**2
        if self.cluster is None and self.taus is None:
            value = take(once_left(exits.jumps), self.passed)
            variances = self._variances(exits, squares, competing=cohort.case is not None)
            variance = take(variances, self.passed)
        else:
            value, variance = map_items(lambda x: self._one(exits, x), items, len(weights))

        rows, units = (effective(x.sum(), (x**2).sum()) for x in (weights, self._by_unit(weights)))
        se = defined(xp.sqrt(xp.where(value > 0, variance, 0).clip(0)), units > 1.001)
        events, step = self._evidence(exits, squares, at_risk_too=cohort.case is None)
        if self.cluster is None:
            return Spread(value, se, xp.minimum(events, rows), step)
        # The outcome that shows how alike a cluster's rows are: an event among the first half.
        early = xp.where(sum_before(weights) < weights.sum() / 2, exits.events, 0)
        cases, controls = map(self.timeline.unsort, (early, weights - early))
        effect, clusters = design_effect(cases, controls, self.cluster), xp.minimum(events, units)
        events = xp.maximum(events / effect, 2)
        return Spread(value, se, events, step * effect, xp.minimum(clusters, events))

    def _evidence(self, exits: Exits, squares: Array, *, at_risk_too: bool) -> tuple[Array, Array]:
        """The effective number of events so far, and the jump that one of them makes.

        Survival also rests on the rows still at risk. Two is the fewest that a t reference takes.
        """
        cases = exits.case * exits.weights
        counted = (exits.weights > 0) & (exits.survival > 0)
        first_event = xp.where(exits.events > 0, positions(counted), len(counted)).min()
        # The last event so far, as an interval changes only when the curve does; or the last exit.
        marked = counted & ((exits.events > 0) | (positions(counted) < first_event))
        latest = running_max(xp.append(counted.argmax(), xp.where(marked, positions(marked), 0)))
        row = take(latest, self.passed)
        at_risk = effective(take(exits.remaining + exits.weights, row), take(squares, row))
        events = effective(*(take(once_left(x), self.passed) for x in (cases, cases**2)))
        if at_risk_too and self.taus is None:
            events = xp.minimum(events, at_risk)
        return xp.maximum(events, 2), divide(take(exits.survival, row), at_risk)
