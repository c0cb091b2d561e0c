"""Predicted curves as risks that can be compared at any row's time, to within their rounding."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core.likelihood import hazard_of
from jaxsurv._core.node import Node, per_row, static
from jaxsurv._curves.cox import CoxCurves, Steps, log_of
from jaxsurv._curves.predicted import PredictedCurves, matched, own_times
from jaxsurv._engine.arrays import (
    Column,
    constant,
    float_type,
    is_float,
    namespace,
    on_host,
    to_float,
    xp,
)
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scaled import Scaled
from jaxsurv._engine.sort import indices, take
from jaxsurv._engine.tuning import by_platform, either, serial
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.places import knot_times
from jaxsurv._inputs.scores import ranked

_NEAR = 2**-7  # Probabilities this near to 0 or 1 are measured from there.


def _as_fraction(x: Array, error: Array | float) -> tuple[Array, Array]:
    """The numerator and denominator of a simple fraction within `error` of x; or else x and 1.

    It follows the continued fraction, as far as denominators that `error` can tell apart.
    """

    def step(_: Array, state: Array) -> Array:
        rest, p, q, last_p, last_q = state
        term = jnp.round(1 / rest)
        further = jnp.stack([1 / rest - term, term * p + last_p, term * q + last_q, p, q])
        return jnp.where(fits(p, q)[None], state, further)

    def fits(p: Array, q: Array) -> Array:
        return (jnp.abs(x - p / q) <= error) & (q * q * error <= 0.5)

    one = jnp.ones_like(x)
    start = jnp.stack([x - jnp.round(x), jnp.round(x), one, one, 0 * one])
    # Nine steps reach any denominator up to 2,000.
    _, p, q, _, _ = by_platform(
        serial, lambda loop: lax.fori_loop(0, 9, step, start, unroll=not loop)
    )
    found = fits(p, q) & (jnp.abs(q) > 1)
    return jnp.where(found, p * jnp.sign(q), x), jnp.where(found, jnp.abs(q), 1)


class Table(Node):
    """Curves on one grid, and where each row's time falls on it, as in `Place`.

    Attributes:
        risk: (n, K). Within a column, differences are those of the probability of the event.
        upper: The same, for the rows near 1 in a column that also has rows near 0; or None.
        blur: (K + 1,) how far the rounding of times can move a fraction after each knot.
        eps: The precision of the curves as they were given, or of the work if that is less.
    """

    risk: Array = per_row()
    upper: Array | None = per_row()
    knot: Array = per_row()
    fraction: Array | None = per_row()
    blur: Array | None
    eps: float = static()

    def by_knot(self) -> list[Array]:
        """`risk` and any `upper` as (K + 1, n), from time 0."""
        return [jnp.pad(x.T, [(1, 0), (0, 0)]) for x in (self.risk, self.upper) if x is not None]

    def shares(self, knot: Array, fraction: Array) -> tuple[Array, Array]:
        """(2, m) the weights of the knots around some times, and whether they are simple fractions.

        Those that are lose the rounding of the times: 10.3 is three tenths of the way to 11.
        """
        assert self.blur is not None
        p, q = _as_fraction(constant(fraction), take(constant(self.blur), knot))
        return jnp.stack([(q - p) / q, p / q]), q > 1

    def margin(
        self, low: Array, high: Array, knot: Array, shares: Array, simple: Array
    ) -> tuple[Array, Array]:
        """How far rounding can part a curve from one that crosses it, between `low` and `high`.

        That is relative, so tiny risks keep their order. But simple fractions, such as tenths or
        votes of trees, may have been rounded as one minus another number, so theirs is absolute.
        The second result says which curves are such.
        """
        inside = (knot > 0) & (shares[1] > 0)  # All curves start together, and knots are exact.
        roundings = jnp.where(simple, 4, 1)  # Exact crossings are at simple fractions.
        ends = jnp.stack([low, high])
        whole = ends == jnp.round(ends)
        simple &= (whole | (_as_fraction(ends, self.eps)[1] > 1)).all(0)
        simple &= ~whole[0] | (low != high)  # Nothing crosses a curve that stays at 0 or 1.
        size = jnp.where(simple, 1, (jnp.abs(ends) * shares).sum(0))
        return jnp.where(inside, roundings * size * self.eps, 0), simple

    def comparison(self, kernel: Kernel | None) -> tuple[Callable[[Any], Array], Any]:
        """A function, and the per-row arrays of which it takes the rows of some leads.

        It gives (leads, n): how far each lead's risk is above each row's, at the lead's time,
        and on the kernel's scale.
        """
        row = indices(len(self.knot))
        if kernel is None:
            tables = self.by_knot()
            table, count = lax.optimization_barrier(jnp.concatenate(tables)), len(tables[0])
            knots = [self.knot, jnp.minimum(self.knot + 1, count - 1)]
            if self.upper is not None:  # Each lead reads the table whose origin is nearer to it.
                knots = [k + count * (table[k, row] + table[k + count, row] > 0) for k in knots]
            linear = None
            if self.fraction is not None:
                shares, simple = self.shares(self.knot, self.fraction)
                low, high = (table[k, row] for k in knots)
                margin, simple = self.margin(low, high, self.knot, shares, simple)
                # Other curves are tied only if they cross, having started far further apart.
                linear = *shares, margin, jnp.where(simple, 0, 256 * margin)
                linear = lax.optimization_barrier(linear)  # Or it is worked out for each pair.
            return functools.partial(_exact_gaps, table), (row, knots, linear)
        places = row, self.knot, self.fraction
        scaled = self.replace(risk=self.risk * kernel.scale)
        table = scaled.by_knot()[0]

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
    row, knots, linear = leads

    def gaps(knot: Array) -> Array:
        return table[knot, row][:, None] - take(table, knot)

    if linear is None:
        return gaps(knots[0])
    before, after, margin, least = (x[:, None] for x in linear)
    start, end = gaps(knots[0]) * before, gaps(knots[1]) * after
    margin = jnp.where(jnp.abs(start) >= least, margin, 0)
    return jnp.where(jnp.abs(start + end) <= margin, 0, start + end)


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
                ratio = log_ratio(own, other)  # It is added first, as `ByStratum` has to.
                return jnp.where(own.factor > 0, score + ratio - others, ratio)
            gap = jnp.expm1(-hazard_of(other, others)) - jnp.expm1(-hazard_of(own, score))
            return gap * kernel.scale

        return gaps, (self.log_hazard, self.stratum, self.knot)


def log_ratio(hazard: Scaled, other: Scaled) -> Array:
    """The logarithm of one cumulative hazard over another; 0 if only rounding parts them."""
    some = (hazard.factor > 0) | (other.factor > 0)
    top = jnp.where(other.factor > 0, other.top, 0)  # Taken out first, as it may be large.
    logs = (jnp.where(some, log_of(Scaled(x.top - top, x.factor)), 0) for x in (hazard, other))
    ratio = jnp.subtract(*logs)
    return jnp.where(jnp.abs(ratio) <= 16 * jnp.finfo(ratio.dtype).eps, 0, ratio)


def _eps(*given: Column) -> float:
    """The coarsest precision among the floats."""
    return max(float(jnp.finfo(x.dtype).eps) for x in given if is_float(x))


def _from_origins(held: dict[bool, Column], live: Column) -> list[Column]:
    """A `Table`'s `risk` and perhaps `upper`, from incidence (False), survival (True) or both.

    Floats are precise only near 0. So a column with rows near 1 is measured from 1, and one whose
    rows are all close together from one of them. Rows that play no part have no say in that.
    """
    given, xp = next(iter(held.values())), namespace(live)
    sample = {side: constant(x) for side, x in held.items()}
    if xp is np:
        rows = np.flatnonzero(live)[:: np.count_nonzero(live) // 512 + 1]
        sample = {side: x.take(rows, 0) for side, x in held.items()}
    ends = [sample[side] if side in held else 1 - sample[not side] for side in (False, True)]
    ends = ends if xp is np else [jnp.where(live[:, None], x, 1) for x in ends]
    least = [x.min(0, keepdims=True) for x in ends]
    span = jnp.finfo(given.dtype).eps + abs(1 - least[0] - least[1])
    origin = [xp.where(span < x / 256, x, 0) for x in least]
    low, high = (xp.any((x > 0) & (x < _NEAR), 0, keepdims=True) for x in ends)
    # A row near 0 was so at all earlier times, and one near 1 stays there.
    low, high = low[:, ::-1].cumsum(1)[:, ::-1] > 0, high.cumsum(1) > 0
    other = ~low if True in held else high

    def measured(upper: Array) -> Column:
        shift = xp.where(upper, -origin[1], origin[0])
        if len(held) == 2:
            terms = xp.where(upper, -held[True], held[False]), shift
        else:
            terms = (1 - upper - shift, given) if True in held else (given, upper + shift)
        if xp is np:
            return np.subtract(*terms, out=np.empty(given.shape, float_type()), casting="unsafe")
        return to_float(terms[0]) - to_float(terms[1])

    both = low & high
    if xp is np and not both.any():
        return [measured(other)]
    return [measured(other & ~both), measured(other | both)]


_from_origins_on_device = jax.jit(_from_origins)


def read_curves(
    gate: Outcomes, curves: PredictedCurves, *, exact: bool
) -> tuple[Outcomes, Table | Hazards]:
    """The outcomes, censored at the end of the curves' grid, and the checked curves."""
    curves = matched(gate, curves)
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
    end = xp.asarray(end if tau is None else xp.minimum(end, tau))
    gate = gate.with_cohort(tau=end)
    if risks is not None:
        return gate, risks
    # A kernel hardly sees the small gaps that survival would add to incidence.
    wanted = (False, True) if exact else (False,)
    held: dict[bool, Column] = {side: x for x, side in map(curves._held, wanted)}
    for side, values in held.items():
        held[side] = gate.column("curves", constant(values) if exact else values, wide=True)
    (of_survival, given), *others = held.items()
    blur, working = None, np.zeros(0, float_type())
    if exact and fraction is not None:
        times = knot_times(grid)
        eps = _eps(gate.time, grid, fraction)
        blur = to_float(xp.pad(2 * eps * divide(times[1:], xp.diff(times)), (0, 1)) + _eps(working))
    live, narrowed, upper = gate.live, on_host(given) and given.itemsize > working.itemsize, []
    if not gate.n or not (others or narrowed or blur is not None):
        risk = to_float(-given if of_survival else given)
    elif narrowed or on_host(given, live):  # Narrowing cannot wait for traced weights.
        counted = live if on_host(live) and live.any() else np.ones(gate.n, bool)
        risk, *upper = _from_origins(held, counted)
    else:
        risk, *upper = _from_origins_on_device(held, live)
    fraction = None if fraction is None else to_float(fraction)
    return gate, Table(
        risk, upper[0] if upper and exact else None, knot, fraction, blur, _eps(given, working)
    )


def read_kernel(
    gate: Outcomes, temperature: ArrayLike | None, *, logistic: bool = False
) -> Kernel | None:
    """The kernel alone. Scores of 32 bits leave it as it is, so one of those stands in."""
    return ranked(gate, np.zeros(1, np.float32), temperature, logistic=logistic)[1]
