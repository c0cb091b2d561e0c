"""The calibration slope: a Cox model with one covariate."""

import functools
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import per_row, prepared
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._engine.arrays import namespace, widened
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inputs import predictions
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.plan import Plan, metric
from jaxsurv._metrics.likelihood import Sorted, mean_loss


def _with_derivative(function: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    return jax.jvp(function, (x,), (jnp.ones_like(x),))


def _root(rising: Callable[[Array], Array], start: Array, wanted: Array) -> Array:
    """Newton's method, kept inside a bracket and from more than doubling. NaN if it fails."""
    tolerance = jnp.finfo(start.dtype).eps ** 0.5

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, x, low, high, _ = state
        slope, curvature = _with_derivative(rising, x)
        low, high = jnp.where(slope < 0, x, low), jnp.where(slope > 0, x, high)
        reach = 1 + jnp.abs(x)
        new = x - divide(slope, jnp.maximum(curvature, jnp.abs(slope) / reach))
        astray = ((new < low) | (new > high)) & (jnp.abs(new - x) > tolerance * reach)
        new = jnp.where(astray, (low + high) / 2, new)
        return count + 1, new, low, high, jnp.abs(new - x) > tolerance * reach

    state = 0, start, start - jnp.inf, start + jnp.inf, wanted
    _, x, _, _, unfinished = lax.while_loop(lambda s: s[4] & (s[0] < 100), step, state)  # type: ignore[arg-type]
    return defined(x, ~unfinished)


class Slope(Statistic[Array]):
    risk: Array = per_row()
    sets: Sorted = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(sets=Sorted.of(cohort))

    def compute(self, cohort: Weighted) -> Array:
        sets = self.sets
        risk, weights = sets.sort(self.risk), sets.sort(cohort.weights)
        used = jnp.where(weights > 0, risk, 0)
        mean = lax.stop_gradient(divide((weights * used).sum(), weights.sum()))
        spread = lax.stop_gradient(divide((weights * jnp.abs(used - mean)).sum(), weights.sum()))
        score = divide(used - mean, spread)

        loss = mean_loss(sets, weights, efron=True)

        def gradient(slope: Array) -> Array:
            return _with_derivative(lambda slope: loss(slope * score), slope)[1]

        fixed = lax.stop_gradient((score, weights))

        def always_first(sign: Array) -> Array:
            top = sets.hazard_sums(sign * fixed[0], fixed[1])[0]
            return ((top == sign * fixed[0]) | ~sets.event | (weights == 0)).all()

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


@metric
def calibration_slope(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Plan[Array]:
    """The coefficient of `risk` in a Cox model with Efron's ties: `slope * risk` is a log-hazard.

    For log-hazards on new data, 1 is ideal and less means that they are too spread out. The
    arguments are those of `harrell_c`, and `risk` must be finite.

    Returns:
        A scalar. It is infinite if the order is perfect, and NaN if the data say nothing about it.

    Examples:
        >>> print(f"{calibration_slope([1, 0, 1, 0], time=[1, 2, 3, 4], event=[1, 1, 1, 0]):.3f}")
        0.941
    """
    gate = CohortGate(time, event, weights, where)
    values = gate.column("risk", risk, least=True)
    gate.forbid_rows(
        namespace(values).isinf(widened(values)), "`risk` must be finite to have a slope."
    )
    score = predictions.centred(gate, "risk", values)
    gate.forbid(
        (values != values[:1]).any() & (abs(score) < np.finfo(score.dtype).tiny * 2**24).all(),
        f"`risk` varies too little for its slope to fit in {score.dtype}. Rescale it.",
    )
    return Plan(gate, Slope(score))
