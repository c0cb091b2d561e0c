"""The calibration slope: a Cox model with one covariate."""

import functools
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.likelihood import mean_loss
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import FIT, Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import is_float, on_host, widened, xp
from jaxsurv._engine.ratios import bounded, defined, divide
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import permuted, ranking
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.scores import centred
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study

_FAR = 1e15  # Its square is within the range of float32.


def _with_derivative(function: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    return jax.jvp(function, (x,), (jnp.ones_like(x),))


def _root(rising: Callable[[Array], Array], start: Array, wanted: Array) -> Array:
    """Newton's method, kept inside a bracket and from more than doubling. NaN if it fails."""
    tolerance = jnp.finfo(start.dtype).eps ** 0.5

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, x, low, high, _ = state
        slope, curvature = _with_derivative(rising, x)
        low, high = jnp.where(slope < 0, x, low), jnp.where(slope > 0, x, high)
        new = x - divide(slope, jnp.maximum(curvature, jnp.abs(slope) / (1 + jnp.abs(x))))
        # The test is relative, as one far score makes the first steps tiny until it has faded.
        astray = ((new <= low) | (new >= high)) & (jnp.abs(new - x) > tolerance * jnp.abs(x))
        new = jnp.where(astray, (low + high) / 2, new)
        return count + 1, new, low, high, jnp.abs(new - x) > tolerance * jnp.abs(x)

    state = 0, start, start - jnp.inf, start + jnp.inf, wanted
    _, x, _, _, unfinished = lax.while_loop(lambda s: s[4] & (s[0] < 200), step, state)  # type: ignore[arg-type]
    return defined(x, ~unfinished)


class Slope(Statistic[Array]):
    compiled = True
    effort = FIT
    risk: Array = per_row()
    order: Array = per_row(padding.own_number)
    timeline: Timeline = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(timeline=Timeline.of(cohort).with_ties())

    def compute(self, cohort: Weighted) -> Array:
        timeline = self.timeline
        risk, weights = timeline.sort(self.risk), timeline.sort(cohort.weights)
        # The median and the geometric mean of the distances from it are safe from a far score.
        in_order = permuted(cohort.weights, self.order)
        past_half = sum_before(in_order, inclusive=True) >= in_order.sum() / 2
        gap = jnp.where(
            weights > 0, risk - lax.stop_gradient(self.risk[self.order[past_half.argmax()]]), 0
        )
        distance = lax.stop_gradient(jnp.abs(gap))
        spread = jnp.exp(
            divide(jnp.log(jnp.where(gap == 0, 1, distance)).sum(), (gap != 0).sum(dtype=gap.dtype))
        )
        score = jnp.clip(gap / spread, -_FAR, _FAR)

        loss = mean_loss(timeline, weights, efron=True)

        def gradient(slope: Array) -> Array:
            # The bound also has the product rounded once, and not fused into each later difference.
            return _with_derivative(lambda x: loss(bounded(x * score, summed=True)), slope)[1]

        fixed = lax.stop_gradient((score, weights))

        def always_first(sign: Array) -> Array:
            top = timeline.hazard_sums(sign * fixed[0], fixed[1])[0]
            return ((top == sign * fixed[0]) | ~timeline.event | (weights == 0)).all()

        # If no event is ever outranked, the likelihood rises without end.
        rises, falls = jax.vmap(always_first)(jnp.array([1, -1], risk.dtype))
        finite = ~(rises | falls)
        slope = lax.custom_root(
            gradient,
            jnp.zeros_like(fixed[0].sum()),
            functools.partial(_root, wanted=finite),
            lambda linear, change: divide(change, linear(jnp.ones_like(change))),
        )
        slope = divide(slope, spread)
        return jnp.where(
            finite, slope, defined(jnp.where(rises, jnp.inf, -jnp.inf), rises != falls)
        )


@metric("Calibration slope", "the calibration slope")
def calibration_slope(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    strata: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Study[Array]:
    """The coefficient of `risk` in a Cox model with Efron's ties: `slope * risk` is a log-hazard.

    For log-hazards on new data, 1 is ideal and less means that they are too spread out. The
    arguments are those of `harrell_c`, and `risk` must be finite.

    Returns:
        A scalar. It is infinite if the order is perfect, and NaN if the data say nothing about it.

    Examples:
        >>> print(f"{calibration_slope([1, 0, 1, 0], time=[1, 2, 3, 4], event=[1, 1, 1, 0]):.3f}")
        0.941
    """
    gate = read_outcomes(time, event, weights, where, strata=strata, entry=entry)
    values = gate.column("risk", risk, least=True)
    gate.forbid_rows(xp.isinf(widened(values)), "`risk` must be finite to have a slope.")
    order, centre = ranking(values).order, None
    if on_host(values, gate.live) and is_float(values) and len(live := order[gate.live[order]]):
        centre = widened(values)[live[len(live) // 2]] * 1
    score = centred(gate, "risk", values, centre)
    gate.forbid(
        (values != values[:1]).any() & (abs(score) < np.finfo(score.dtype).tiny * 2**24).all(),
        f"`risk` varies too little for its slope to fit in {score.dtype}. Rescale it.",
    )
    return Study(gate, Slope(score, order))
