"""Pairs of predicted curves, each compared at the time of its event."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._censoring.cox_curves import CoxCurves, Steps, log_of
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.likelihood import hazard_of
from jaxsurv._core.node import Node, per_row, prepared
from jaxsurv._core.statistic import SHARE, Statistic, Weighted
from jaxsurv._engine.arrays import Column, constant, float_type, namespace, on_host, to_float
from jaxsurv._engine.dense import add
from jaxsurv._engine.derivatives import bounded_scalar
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.ratios import share
from jaxsurv._engine.scaled import Scaled
from jaxsurv._engine.scans import in_blocks
from jaxsurv._engine.sort import grouped, indices, permuted, take
from jaxsurv._engine.tuning import by_platform, either, serial, tuning
from jaxsurv._inputs import predictions
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.curves import PredictedCurves, own_times
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._metrics.comparable import Side, sides


class Table(Node):
    """Curves on one grid, and where each row's time falls on it, as in `Place`.

    Attributes:
        risk: (n, K). Within a column, differences are those of the probability of the event.
    """

    risk: Array = per_row()
    knot: Array = per_row()
    fraction: Array | None = per_row()

    def by_knot(self) -> Array:
        """(K + 1, n), from time 0."""
        return jnp.pad(self.risk.T, [(1, 0), (0, 0)])

    def comparison(self, kernel: Kernel | None) -> tuple[Callable[[Any], Array], Any]:
        """A function, and the per-row arrays of which it takes the rows of some leads.

        It gives (leads, n): how far each lead's risk is above each row's, at the lead's time,
        and on the kernel's scale.
        """
        places = indices(len(self.knot)), self.knot, self.fraction
        if kernel is None:
            return functools.partial(_exact_gaps, self.by_knot()), places
        scaled = self.replace(risk=self.risk * kernel.scale)
        table = scaled.by_knot()

        def gaps(leads: Any) -> Array:
            gathered = functools.partial(_gathered_gaps, table, leads[:3])
            return either(serial, gathered, lambda: _multiplied_gaps(scaled.risk, leads[1:]))

        return gaps, (*places, scaled.risk)


def _gathered_gaps(table: Array, leads: Any) -> Array:
    row, knot, fraction = leads
    own, others = table[knot, row], take(table, knot)
    if fraction is not None:
        following = jnp.minimum(knot + 1, len(table) - 1)
        own += (table[following, row] - own) * fraction
        others += (take(table, following) - others) * fraction[:, None]
    return own[:, None] - others


def _multiplied_gaps(risk: Array, leads: Any) -> Array:
    """By a product, whose derivative is another product and not a scatter."""
    knot, fraction, own = leads
    offset = (indices(risk.shape[1])[None] + 1 - knot[:, None]).astype(risk.dtype)
    offset = offset if fraction is None else offset - fraction[:, None]
    shares = jnp.maximum(1 - jnp.abs(offset), 0)
    return (shares * own).sum(1, keepdims=True) - jnp.matmul(shares, risk.T, precision="highest")


def _exact_gaps(table: Array, leads: Any) -> Array:
    """Subtracting before interpolating keeps equal curves tied."""
    row, knot, fraction = leads

    def gaps(knot: Array) -> Array:
        return table[knot, row][:, None] - take(table, knot)

    if fraction is None:
        return gaps(knot)
    start = gaps(knot) * (1 - fraction[:, None])
    end = gaps(jnp.minimum(knot + 1, len(table) - 1)) * fraction[:, None]
    # Curves that cross at this very time are tied, whichever way the two terms were rounded.
    crossing = jnp.abs(start + end) <= 16 * jnp.finfo(table.dtype).eps * jnp.abs(start)
    return jnp.where(crossing, 0, start + end)


class Hazards(Node):
    """The same for a Cox model's curves.

    Attributes:
        ends: (S,) the cut at the end of each stratum's curves.
    """

    log_hazard: Array = per_row()
    stratum: Array = per_row()
    knot: Array = per_row()
    steps: Steps
    ends: Array

    def comparison(self, kernel: Kernel | None) -> tuple[Callable[[Any], Array], Any]:
        """As for a `Table`. Without a kernel, only the signs are right."""

        def gaps(leads: Any) -> Array:
            score, stratum, knot = (x[:, None] for x in leads)
            own, others = self.steps.at(stratum, knot), self.log_hazard[None]
            other = Scaled(*(take(x, self.stratum).T for x in self.steps.of_all(knot[:, 0])))
            if kernel is None:
                return (score - others) * (own.factor > 0) + log_ratio(own, other)
            gap = jnp.expm1(-hazard_of(other, others)) - jnp.expm1(-hazard_of(own, score))
            return gap * kernel.scale

        return gaps, (self.log_hazard, self.stratum, self.knot)


def log_ratio(hazard: Scaled, other: Scaled) -> Array:
    """The logarithm of one cumulative hazard over another; 0 if both are zero."""
    some = (hazard.factor > 0) | (other.factor > 0)
    return jnp.where(some, log_of(hazard), 0) - jnp.where(some, log_of(other), 0)


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Working floats, each column measured from the end of its range where most of it lies.

    Or survival near 1, as a rare event gives, would lose its order.
    """
    sample = np.sort(values[:: len(values) // 255 + 1], 0)
    low, middle, high = sample[0], sample[len(sample) // 2], sample[-1]
    origin = np.where(middle - low <= high - middle, low, high)
    return np.subtract(values, origin, out=np.empty(values.shape, float_type()), casting="unsafe")


def read_curves(gate: CohortGate, curves: PredictedCurves, *, exact: bool) -> Table | Hazards:
    """Checks the curves against the cohort, and censors that at the end of their grid."""
    knot, _, fraction = own_times(gate, curves)
    grid, risks = fetch(curves.grid), None
    if isinstance(curves, CoxCurves):
        score, stratum, steps = curves._fetched
        ends = gate.times.up_to("grid", take(grid, steps.followed - 1), inclusive=True)
        ends = ends * (steps.followed > 0)
        risks = Hazards(gate.column("curves", score), stratum, knot, steps, ends)
        end = ends.max()
    else:
        end = gate.times.up_to("grid", grid[-1:], inclusive=True)[0]
    tau = gate.cohort.tau
    end = namespace(end, tau).asarray(end if tau is None else namespace(end, tau).minimum(end, tau))
    gate.cohort = gate.cohort.replace(tau=end)
    if risks is not None:
        return risks
    held, of_survival = curves._held(survival=exact)
    values: Column = gate.column("curves", constant(held) if exact else held, wide=True)
    if on_host(values) and values.itemsize > float_type().itemsize and gate.n:
        values = _narrowed(np.asarray(values))
    values = to_float(values)
    fraction = None if fraction is None else to_float(fraction)
    return Table(-values if of_survival else values, knot, fraction)


def read_kernel(
    gate: CohortGate, temperature: ArrayLike | None, *, logistic: bool = False
) -> Kernel | None:
    """The kernel alone. Scores of 32 bits leave it as it is, so one of those stands in."""
    return predictions.scores(gate, np.zeros(1, np.float32), temperature, logistic=logistic)[1]


class _Rows(NamedTuple):
    """What decides whether two rows are a pair."""

    rank: Array
    stratum: Array | None
    entry: Array | None
    end: Array | None


def _paired(leads: _Rows, rows: _Rows, *, competing: bool) -> Array:
    rank = leads.rank[:, None]
    found = rows.rank[None] <= rank if competing else rows.rank[None] > rank
    if rows.entry is not None and not competing:
        found &= rows.entry[None] <= rank
    if leads.stratum is not None and rows.stratum is not None:
        found &= rows.stratum[None] == leads.stratum[:, None]
    if leads.end is not None and rows.end is not None:
        found &= rank < jnp.minimum(rows.end[None], leads.end[:, None])
    return found


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _smooth(gap: Array, paired: Array, logistic: bool) -> Array:
    """The kernel of each pair, or 0. Its slope follows from it, so a gradient stores no more."""
    return jnp.where(paired, jax.nn.softplus(-gap) if logistic else jax.nn.sigmoid(gap), 0)


@_smooth.defjvp
def _smooth_jvp(logistic: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    value = _smooth(*primals, logistic)
    return value, tangents[0] * (jnp.expm1(-value) if logistic else value * (1 - value))


class CurvePairs(Statistic[Array]):
    """Antolini's C from a visit to every pair, a few leads at a time. A kernel smooths it.

    Attributes:
        order: The rows, with those that lead first.
    """

    limits = SHARE
    risks: Table | Hazards = per_row(Node.padded)
    kernel: Kernel | None = None
    order: Array = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(order=grouped(None, (~cohort.leads).astype(np.int32)))

    def sums(self, cohort: Weighted) -> tuple[Array, Array]:
        """The credit earned, and the credit at stake."""
        risks, kernel, n = self.risks, self.kernel, len(cohort.weights)
        end = take(risks.ends, risks.stratum) if isinstance(risks, Hazards) else None
        rows, weights = _Rows(cohort.rank, cohort.stratum, cohort.entry, end), sides(cohort)
        gaps, own = risks.comparison(kernel)

        def of_leads(leads: tuple[Any, _Rows, list[Array]]) -> tuple[Array, Array]:
            gap = gaps(leads[0])

            def of_side(side: Side, lead: Array) -> tuple[Array, ...]:
                paired = _paired(leads[1], rows, competing=side.competing)
                if kernel is None:
                    credit = jnp.where(paired, (jnp.sign(constant(gap)) + 1) / 2, 0)
                else:
                    credit = _smooth(gap, paired, kernel.logistic)
                matrices = credit, paired.astype(credit.dtype)
                summed = (jnp.matmul(x, side.partner, precision="highest") for x in matrices)
                return tuple((lead * x).sum() for x in summed)

            return add(*map(of_side, weights, leads[2]))

        def in_chunks(size: int) -> tuple[Array, Array]:
            leads = own, rows, [side.lead for side in weights]
            if size >= n:
                return of_leads(leads)
            chunks = jax.tree.map(
                lambda x: in_blocks(permuted(x, self.order), size), (cohort.leads, leads)
            )

            @jax.checkpoint  # Or a gradient would store every pair.
            def of_chunk(chunk: tuple[Array, Any]) -> tuple[Array, Array]:
                visit, zero = functools.partial(of_leads, chunk[1]), 0 * chunk[1][2][0][0]
                return either(
                    serial, lambda: lax.cond(chunk[0][0], visit, lambda: (zero, zero)), visit
                )

            earned, total = lax.map(of_chunk, chunks)
            return earned.sum(), total.sum()

        return by_platform(
            lambda platform: min(n, max(32, platform.cached_elements // n)), in_chunks
        )

    def value(self, cohort: Weighted) -> Array:
        return share(*self.sums(cohort))

    def compute(self, cohort: Weighted) -> Array:
        n = len(cohort.weights)
        held = min(n * n, max(32 * n, tuning().accelerator.cached_elements))
        return bounded_scalar(type(self).value, (held, n), self, cohort)
