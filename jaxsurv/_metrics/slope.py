"""The calibration slope: a Cox model with one covariate."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core import padding
from jaxsurv._core.cohort import Cohort
from jaxsurv._core.likelihood import mean_loss
from jaxsurv._core.newton import minimise
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import FIT, Statistic, Weighted
from jaxsurv._core.timeline import Timeline
from jaxsurv._engine.arrays import widened, xp
from jaxsurv._engine.ratios import bounded, defined, divide
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import permuted, ranking
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import read_outcomes
from jaxsurv._inputs.scores import centred, live_median
from jaxsurv._study.metric import metric
from jaxsurv._study.study import Study

_FAR = 1e15  # Its square is within the range of float32.


class Slope(Statistic[Array]):
    """It does not use `fit_cox`, whose sums would lose the other scores beside an extreme one."""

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
        # The score is standardised by its median and the geometric mean of the distances from
        # that. Unlike a mean and a variance, they are hardly moved by one extreme score.
        in_order = permuted(cohort.weights, self.order)
        past_half = sum_before(in_order, inclusive=True) >= in_order.sum() / 2
        median = lax.stop_gradient(self.risk[self.order[past_half.argmax()]])
        gap = jnp.where(weights > 0, risk - median, 0)
        logs = jnp.log(jnp.where(gap == 0, 1, abs(lax.stop_gradient(gap))))
        spread = jnp.exp(divide(logs.sum(), (gap != 0).sum(dtype=gap.dtype)))
        score = jnp.clip(gap / spread, -_FAR, _FAR)
        fixed, loss = lax.stop_gradient((score, weights)), mean_loss(timeline, weights, efron=True)

        def always_first(sign: Array) -> Array:
            top = timeline.hazard_sums(sign * fixed[0], fixed[1])[0]
            return ((top == sign * fixed[0]) | ~timeline.event | (weights == 0)).all()

        # If no event is ever outranked, the likelihood rises without end.
        rises, falls = jax.vmap(always_first)(jnp.array([1, -1], risk.dtype))
        finite, zero = ~(rises | falls), jnp.zeros_like(fixed[0].sum())

        def gradient(slope: Array) -> Array:
            # `bounded` also makes XLA round the product once. Fused into each later subtraction,
            # it would leave an extreme score differing from itself.
            return jax.jvp(lambda x: loss(bounded(x * score, summed=True)), [slope], [zero + 1])[1]

        def expansion(beta: Array) -> tuple[Array, Array, Array]:
            first, second = jax.jvp(gradient, [beta[0]], [zero + 1])
            # This floor keeps a step below 1 + |slope|. With no finite slope, none is taken.
            second = jnp.maximum(second, abs(first) / (1 + abs(beta[0])))
            return zero, jnp.where(finite, first, 0)[None], second[None, None]

        def root(_: object, start: Array) -> Array:
            # An extreme score keeps the steps tiny until its term has faded, so they may be many.
            found, converged = minimise(expansion, start[None], turns=200, bracket=True)
            return defined((found.beta + found.step)[0], converged)

        slope = lax.custom_root(gradient, zero, root, lambda line, y: divide(y, line(zero + 1)))
        endless = defined(jnp.where(rises, jnp.inf, -jnp.inf), rises != falls)
        return jnp.where(finite, divide(slope, spread), endless)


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
    order = ranking(values).order
    score = centred(gate, "risk", values, live_median(gate, values, order))
    gate.forbid(
        (values != values[:1]).any() & (abs(score) < np.finfo(score.dtype).tiny * 2**24).all(),
        f"`risk` varies too little for its slope to fit in {score.dtype}. Rescale it.",
    )
    return Study(gate, Slope(score, order))
