"""Standard errors of a Kaplan-Meier or Aalen-Johansen curve: its infinitesimal jackknife.

Differentiating would take one pass over the rows for each time asked for. These closed forms give
every time at once. Rows leave one by one, as the factors of tied rows telescope. A row's hazard is
its weight over the weight at risk, so it depends on the row itself and on all who are at risk.
"""

from typing import NamedTuple, Self

from jax import Array

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import positions, xp
from jaxsurv._engine.batches import map_items
from jaxsurv._engine.ratios import corrected, defined, divide
from jaxsurv._engine.scans import running_max, sum_before
from jaxsurv._engine.sort import Ranking, take
from jaxsurv._inference.intervals import Spread
from jaxsurv._nonparametric.curve import followed_rows
from jaxsurv._study.units import by_unit, design_effect, effective


def _running(steps: Array) -> Array:
    """The sum once 0, 1, ... n rows have left."""
    return sum_before(xp.pad(steps, (0, 1)))


class Steps(NamedTuple):
    """What happens as each row leaves.

    Attributes:
        events: The row's weight if it has an event of any cause, or else 0.
        remaining: The weight at risk once it has left.
        survival: The chance of no event before it leaves.
        case: Whether its event is of the cause in question.
    """

    timeline: Timeline
    weights: Array
    events: Array
    remaining: Array
    survival: Array
    case: Array

    @classmethod
    def of(cls, timeline: Timeline, cohort: Weighted) -> "Steps":
        weights = timeline.sort(cohort.weights)
        events, remaining = xp.where(timeline.event, weights, 0), timeline.remaining(weights)
        logs, ends = timeline.log_steps(weights, timeline.event, remaining)
        alive = positions(ends) <= xp.where(ends, positions(ends), len(ends)).min()
        survival = xp.where(alive, xp.exp(sum_before(logs)), 0)
        case = timeline.event if cohort.case is None else timeline.sort(cohort.case)
        return cls(timeline, weights, events, remaining, survival, case)

    @property
    def hazard(self) -> Array:
        return divide(self.events, self.remaining + self.weights)

    @property
    def jumps(self) -> Array:
        """What each row adds to the incidence."""
        return self.case * self.survival * self.hazard

    def slope(self, own: Array | float, later: Array | float) -> Array:
        """What a sum gains from a row's event, per unit of the event's weight.

        Args:
            own: What the row's own jump counts for in the sum.
            later: The part of the sum that comes from later rows, which the event shrinks.
        """
        gain = divide(self.case * self.survival * own, self.remaining + self.weights)
        gain -= later / xp.where(self.remaining > 0, self.remaining, 1)
        return xp.where((self.events > 0) & (self.remaining > 0), gain, 0)

    def influence(self, slope: Array) -> Array:
        """Each row's effect on that sum."""
        return self.events * slope - self.weights * self.timeline.since_entry(self.hazard * slope)

    def variances(self, squares: Array, *, competing: bool) -> Array:
        """(n + 1,) the curve's variance once 0, 1, ... rows have left, for independent rows.

        Args:
            squares: The sum of squared weights at risk as each row leaves.
        """

        def parts(slope: Array) -> tuple[Array, Array, Array, Array]:
            """A row's own gain, the loss to all at risk, and their losses by then and its own."""
            loss = self.hazard * slope
            borne = self.weights * self.timeline.since_entry(loss)
            held = sum_before(squares * loss - self.weights * borne) + squares * loss / 2
            return self.events * slope, loss, held, borne

        def products(a: tuple[Array, ...], b: tuple[Array, ...]) -> Array:
            """The sum over the rows of the product of two influences, at every time."""
            own = a[0] * b[0] - a[0] * b[3] - b[0] * a[3]
            return _running(own + a[1] * b[2] + b[1] * a[2])

        # An influence is `first + to_come * second`, which leaves nothing large to cancel.
        second = parts(self.slope(0, -1))
        if not competing:
            last = self.survival[-1] * (1 - self.hazard[-1])
            return xp.append(self.survival, last) ** 2 * products(second, second)
        to_come = sum_before(xp.pad(self.jumps, (0, 1)), reverse=True, inclusive=True)
        first = parts(self.slope(1, to_come[1:]))
        mixed = 2 * products(first, second) + to_come * products(second, second)
        return products(first, first) + to_come * mixed


class Incidence(Statistic[tuple[Array, Array]]):
    """The arrays of an Aalen-Johansen curve."""

    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def compute(self, cohort: Weighted) -> tuple[Array, Array]:
        steps = Steps.of(self.timeline, cohort)
        curve = _running(steps.jumps)
        ends = (steps.events > 0) & (steps.remaining == 0)
        followed = xp.where(ends.any(), len(curve), followed_rows(steps.weights))
        return corrected(curve, running_max(curve).clip(0, 1)), followed


class CurveSpread(Statistic[Spread]):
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
    timeline: Timeline = prepared()

    @property
    def compiled(self) -> bool:
        return self.cluster is not None

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort))

    def _by_unit(self, values: Array) -> Array:
        return (
            values if self.cluster is None else by_unit(self.timeline.unsort(values), self.cluster)
        )

    def _one(self, steps: Steps, item: tuple[Array, Array | None]) -> tuple[Array, Array]:
        """The value and the variance at one time, from each row's influence."""
        passed, tau = item
        worth = positions(steps.weights) < passed
        if self.time is not None and tau is not None:
            worth = worth * (1 - self.time / tau).clip(0, 1)
        terms = steps.jumps * worth
        slope = steps.slope(worth, sum_before(terms, reverse=True))
        return terms.sum(), (self._by_unit(steps.influence(slope)) ** 2).sum()

    def compute(self, cohort: Weighted) -> Spread:
        steps = Steps.of(self.timeline, cohort)
        weights, items = steps.weights, (self.passed, self.taus)
        squares = self.timeline.remaining(weights**2) + weights**2
        if self.cluster is None and self.taus is None:
            value = take(_running(steps.jumps), self.passed)
            variances = steps.variances(squares, competing=cohort.case is not None)
            variance = take(variances, self.passed)
        else:
            value, variance = map_items(lambda x: self._one(steps, x), items, len(weights))

        rows, units = (effective(x.sum(), (x**2).sum()) for x in (weights, self._by_unit(weights)))
        se = defined(xp.sqrt(xp.where(value > 0, variance, 0).clip(0)), units > 1.001)
        events, step = self._evidence(steps, squares, at_risk_too=cohort.case is None)
        if self.cluster is None:
            return Spread(value, se, xp.minimum(events, rows), step)
        # The outcome that shows how alike a cluster's rows are: an event among the first half.
        early = xp.where(sum_before(weights) < weights.sum() / 2, steps.events, 0)
        cases, controls = map(self.timeline.unsort, (early, weights - early))
        effect, clusters = design_effect(cases, controls, self.cluster), xp.minimum(events, units)
        events = xp.maximum(events / effect, 2)
        return Spread(value, se, events, step * effect, xp.minimum(clusters, events))

    def _evidence(self, steps: Steps, squares: Array, *, at_risk_too: bool) -> tuple[Array, Array]:
        """The effective number of events so far, and the jump that one of them makes.

        Survival also rests on the rows still at risk. Two is the fewest that a t reference takes.
        """
        cases = steps.case * steps.weights
        counted = (steps.weights > 0) & (steps.survival > 0)
        first_event = xp.where(steps.events > 0, positions(counted), len(counted)).min()
        # The last event so far, as an interval changes only when the curve does; or the last exit.
        marked = counted & ((steps.events > 0) | (positions(counted) < first_event))
        latest = running_max(xp.append(counted.argmax(), xp.where(marked, positions(marked), 0)))
        row = take(latest, self.passed)
        at_risk = effective(take(steps.remaining + steps.weights, row), take(squares, row))
        events = effective(*(take(_running(x), self.passed) for x in (cases, cases**2)))
        if at_risk_too and self.taus is None:
            events = xp.minimum(events, at_risk)
        return xp.maximum(events, 2), divide(take(steps.survival, row), at_risk)
