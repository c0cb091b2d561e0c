"""The calibration slope: a Cox model with one covariate."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inputs import predictions
from jaxsurv._inputs.arrays import ArrayLike, widened
from jaxsurv._inputs.job import Job, Weighted, metric
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._metrics.likelihood import Sorted, mean_loss


def _derivatives(function: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    one = jnp.ones_like(x)
    return jax.jvp(lambda x: jax.jvp(function, (x,), (one,))[1], (x,), (one,))


def _minimise(convex: Callable[[Array], Array], start: Array, wanted: Array) -> Array:
    """Newton's method, kept inside a bracket and from more than doubling. NaN if it fails."""
    tolerance = jnp.finfo(start.dtype).eps ** 0.5

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, x, low, high, _ = state
        slope, curvature = _derivatives(convex, x)
        low, high = jnp.where(slope < 0, x, low), jnp.where(slope > 0, x, high)
        reach = 1 + jnp.abs(x)
        new = x - divide(slope, jnp.maximum(curvature, jnp.abs(slope) / reach))
        new = jnp.where((new < low) | (new > high), (low + high) / 2, new)
        return count + 1, new, low, high, jnp.abs(new - x) > tolerance * reach

    state = 0, start, start - jnp.inf, start + jnp.inf, wanted
    _, x, _, _, unfinished = lax.while_loop(lambda s: s[4] & (s[0] < 100), step, state)  # type: ignore[arg-type]
    return defined(x, ~unfinished)


def _slope(cohort: Cohort, risk: Array) -> Weighted[Array]:
    sets = Sorted.of(cohort)
    risk = sets.sort(risk)

    def at(weights: Array) -> Array:
        weights = sets.sort(weights)
        used = jnp.where(weights > 0, risk, 0)
        mean = lax.stop_gradient(divide((weights * used).sum(), weights.sum()))
        spread = lax.stop_gradient(divide((weights * jnp.abs(used - mean)).sum(), weights.sum()))
        score = divide(used - mean, spread)

        def loss(slope: Array, score: Array = score, weights: Array = weights) -> Array:
            return mean_loss(sets, slope * score, weights, efron=True)

        fixed = lax.stop_gradient((score, weights))

        def always_first(sign: Array) -> Array:
            top = sets.hazard_sums(sign * fixed[0], fixed[1])[0]
            return ((top == sign * fixed[0]) | ~sets.event | (weights == 0)).all()

        # If no event is ever outranked, the likelihood rises without end.
        rises, falls = jax.vmap(always_first)(jnp.array([1, -1], risk.dtype))
        finite = ~(rises | falls)
        slope = _minimise(lambda x: loss(x, *fixed), jnp.zeros_like(fixed[0].sum()), finite)
        # One more step, outside the loop, carries the derivatives.
        slope = divide(slope - divide(*_derivatives(loss, slope)), spread)
        return jnp.where(
            finite, slope, defined(jnp.where(rises, jnp.inf, -jnp.inf), rises != falls)
        )

    return at


@metric
def calibration_slope(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Job[Array]:
    """The coefficient of `risk` in a Cox model with Efron's ties: `slope * risk` is a log-hazard.

    For log-hazards on new data, 1 is ideal and less means that they are too spread out. The
    arguments are those of `harrell_c`, and `risk` must be finite.

    Returns:
        A scalar. It is infinite if the order is perfect, and NaN if the data say nothing about it.

    Examples:
        >>> print(f"{calibration_slope([1, 0, 1, 0], time=[1, 2, 3, 4], event=[1, 1, 1, 0]):.3f}")
        0.941
    """
    gate = Outcomes(time, event, weights, where)
    values = gate.column("risk", risk, least=True)
    gate.forbid_rows(abs(widened(values) * 1) == np.inf, "`risk` must be finite to have a slope.")
    score = predictions.centred(gate, "risk", values)
    gate.forbid(
        (values != values[:1]).any() & (abs(score) < np.finfo(score.dtype).tiny * 2**24).all(),
        f"`risk` varies too little for its slope to fit in {score.dtype}. Rescale it.",
    )
    return Job(gate, _slope, gate.cohort, score)
