"""Whether predicted risks are the right size."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._censoring.risk_sets import Timeline
from jaxsurv._engine.bins import quantile_bins
from jaxsurv._engine.ratios import defined, divide, share
from jaxsurv._engine.sort import Ranking
from jaxsurv._inputs import fixed_weights, predictions
from jaxsurv._inputs.arrays import ArrayLike, widened
from jaxsurv._inputs.gate import positive_integer
from jaxsurv._inputs.job import Job, Weighted, metric, poisoned
from jaxsurv._inputs.order import ranking
from jaxsurv._inputs.outcomes import Cohort, Outcomes
from jaxsurv._metrics.brier import observable
from jaxsurv._metrics.horizons import weigh
from jaxsurv._metrics.likelihood import mean_loss


class Calibration(NamedTuple):
    """Predicted against observed risk, by bin. Both are NaN in a bin that ties left empty.

    Attributes:
        predicted: The mean predicted probability.
        observed: The share of cases, among cases and controls weighted for censoring.
        count: The number of rows, or their total weight.
    """

    predicted: Array
    observed: Array
    count: Array  # type: ignore[assignment]


def _calibration(
    cohort: Cohort,
    probability: Array,
    score: Ranking,
    ipcw: Any,
    *,
    cut: Array,
    known: Any,
    bins: Array,
) -> Weighted[Calibration]:
    weighed = weigh(cohort, ipcw, cut)

    def at(weights: Array) -> Calibration:
        subjects, horizons = weighed(weights)
        member = quantile_bins(score, subjects.weights, len(bins))
        masses = jax.tree.map(lambda x: x[0], horizons).split(subjects)
        cases, controls, expected, count = (
            jnp.where(member, x[None], 0).sum(1) for x in (*masses, weights * probability, weights)
        )
        observed = defined(share(cases, cases + controls), observable(cohort, weights, cut))
        return Calibration(share(expected, count), poisoned(observed, known), count)

    return at


def calibration_curve(
    probability: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    *,
    bins: int = 10,
    ipcw: ArrayLike | None = None,
    cause: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Calibration:
    """Predicted and observed risk at one horizon, in `bins` quantile bins of the prediction.

    Equal predictions share a bin. The other arguments are those of `brier_score`.

    Example:
        >>> curve = calibration_curve([0.1, 0.3, 0.6, 0.8], [9, 7, 8, 2], [0, 1, 0, 1], 5, bins=2)
        >>> print(curve.observed, curve.count)
        [0.  0.5] [2. 2.]
    """
    gate = Outcomes(time, event, weights, where, cause=cause)
    point, cut = gate.horizons(horizon, "horizon")
    given = gate.column("probability", probability)
    values = predictions.probabilities(gate, given, point)[:, 0]
    fixed, known = fixed_weights.by_horizon(gate, ipcw, point, cut, paired=False)
    slots = np.zeros(positive_integer("bins", bins), bool)
    return Job(
        gate,
        _calibration,
        gate.cohort,
        values,
        ranking(given),
        fixed,
        cut=cut,
        known=known,
        bins=slots,
    ).run()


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
    timeline = Timeline.of(cohort)
    ties, risk = timeline.ties(), timeline.sort(risk)

    def at(weights: Array) -> Array:
        weights = timeline.sort(weights)
        used = jnp.where(weights > 0, risk, 0)
        mean = lax.stop_gradient(divide((weights * used).sum(), weights.sum()))
        spread = lax.stop_gradient(divide((weights * jnp.abs(used - mean)).sum(), weights.sum()))
        score = divide(used - mean, spread)

        def loss(slope: Array, score: Array = score, weights: Array = weights) -> Array:
            return mean_loss(timeline, ties, slope * score, weights, efron=True)

        fixed = lax.stop_gradient((score, weights))

        def always_first(sign: Array) -> Array:
            top = timeline.hazard_sums(sign * fixed[0], fixed[1], ties)[0]
            return ((top == sign * fixed[0]) | ~timeline.event | (weights == 0)).all()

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

    Example:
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
