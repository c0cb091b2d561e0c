"""Comparing curves on one grid at any row's time, to within their rounding."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.node import per_row, static
from jaxsurv._curves.predicted import Risks
from jaxsurv._engine.arrays import constant
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.sort import indices, take
from jaxsurv._engine.tuning import by_platform, either, serial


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


class GridRisks(Risks):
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

        Such weights are made exact: 10.3 is three tenths of the way to 11, however it was rounded.
        """
        assert self.blur is not None
        p, q = _as_fraction(constant(fraction), take(constant(self.blur), knot))
        return jnp.stack([(q - p) / q, p / q]), q > 1

    def margin(
        self, low: Array, high: Array, knot: Array, shares: Array, simple: Array
    ) -> tuple[Array, Array]:
        """How far rounding can part a curve from one that crosses it, between `low` and `high`.

        Two curves that are closer than that are tied. The margin is a share of the risk, so tiny
        risks keep their order. But simple fractions, such as tenths or votes of trees, may have
        been found as one minus another number, so their margin is a share of 1. The second
        result says which curves are such.
        """
        # Curves cannot cross before the first knot, and nothing is rounded at a knot itself.
        inside = (knot > 0) & (shares[1] > 0)
        # Curves that meet exactly at a row's time do so at a simple fraction, so allow more there.
        roundings = jnp.where(simple, 4, 1)
        ends = jnp.stack([low, high])
        whole = ends == jnp.round(ends)
        simple &= (whole | (_as_fraction(ends, self.eps)[1] > 1)).all(0)
        simple &= ~whole[0] | (low != high)  # Nothing crosses a curve that stays at 0 or 1.
        size = jnp.where(simple, 1, (jnp.abs(ends) * shares).sum(0))
        return jnp.where(inside, roundings * size * self.eps, 0), simple

    def comparison(self, kernel: Kernel | None) -> tuple[Callable[[Any], Array], Any]:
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
                # Unless a curve is of simple fractions, the margin holds only against those that
                # were much further from it at the last knot. Others are merely close, not crossing.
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
