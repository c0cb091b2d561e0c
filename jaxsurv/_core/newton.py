"""Newton's method for a few coefficients, inside a compiled program."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.ratios import divide

product = functools.partial(jnp.matmul, precision="highest")


def uncorrelated(covariates: Array, weights: Array) -> Array:
    """(p, n) covariates with the same span, and variances of 1. Redundant ones become zero.

    On these, one tolerance suits every fit. No derivative flows through the change of basis, as
    fitted values do not depend on it.
    """
    share = lax.stop_gradient(divide(weights, weights.sum()))[None]
    # Taking away one row's values first makes a constant column exactly zero.
    x = covariates.T - lax.stop_gradient(covariates[share.argmax()])[:, None]
    x = jnp.where(share > 0, x - lax.stop_gradient((share * x).sum(1, keepdims=True)), 0)
    x = divide(x, lax.stop_gradient(abs(x).max(1, keepdims=True)))  # Or squares might overflow.
    x = divide(x, lax.stop_gradient((share * x**2).sum(1, keepdims=True) ** 0.5))
    if len(x) == 1:
        return x
    triangle = jnp.linalg.qr(lax.stop_gradient(x * share**0.5).T, mode="r")
    _, spread, axes = jnp.linalg.svd(triangle, full_matrices=False)
    kept = spread > jnp.finfo(x.dtype).eps ** 0.65
    return product(axes * divide(kept * 1.0, spread)[:, None], x)


def inverted(curvature: Array, flat: float, *, convex: bool) -> tuple[Array, Array]:
    """The inverse that steps are taken with, and the eigenvalues. Those up to `flat` count as 0.

    A negative one is rounding if the loss is `convex`. If not, it is negated, to step downhill.
    """
    single = len(curvature) == 1
    sizes, axes = (curvature[0], jnp.ones_like(curvature)) if single else jnp.linalg.eigh(curvature)
    used = sizes if convex else abs(sizes)
    return product(axes * jnp.where(used <= flat, 0, 1 / used)[None], axes.T), sizes


class Minimum(NamedTuple):
    """The best point so far. When the search has ended, the minimum is at `beta + step`.

    Attributes:
        inverse: Of the curvature at `beta`, as `inverted` gives it.
        sizes: That curvature's eigenvalues, from the least; and `first_sizes`, those at zero.
    """

    beta: Array
    step: Array
    loss: Array
    inverse: Array
    sizes: Array
    first_sizes: Array


def minimise(
    expansion: Callable[[Array], tuple[Array, Array, Array]],
    zero: Array,
    *,
    turns: int,
    flat: float = 0,
    longest: float = math.inf,
    convex: bool = True,
    bracket: bool = False,
) -> tuple[Minimum, Array]:
    """Searches from `zero`, halving any step that raises the loss. It has no derivative.

    Args:
        expansion: From (p,) coefficients to the loss, its gradient and its curvature.
        zero: Make it from the data, so that under `shard_map` it differs by device as they do.
        longest: The most that a step may change a coefficient.
        bracket: For one coefficient of unknown scale, whose changes may be lost in the rounding
            of a convex loss. The gradient's signs then bracket the minimum, a step that leaves
            the bracket goes to its middle, and the tolerance is relative.

    Returns:
        Where the search ended, and whether its steps had become negligible within `turns`.
    """
    expansion, data = jax.closure_convert(expansion, zero)
    data = lax.stop_gradient(data)

    def matters(step: Array, beta: Array) -> Array:
        # Each step squares the error, so one this short is the last that changes anything.
        return (abs(step) > jnp.finfo(zero.dtype).eps ** 0.5 * (abs(beta) if bracket else 1)).any()

    def advance(state: tuple) -> tuple:
        turn, best, trial, low, high = state
        beta = best.beta + trial
        loss, gradient, curvature = expansion(beta, *data)
        inverse, sizes = inverted(curvature, flat, convex=convex)
        step = -product(inverse, gradient)
        if longest < math.inf:
            step /= jnp.maximum(abs(step).max() / longest, 1)
        first_sizes = jnp.where(turn > 0, best.first_sizes, sizes)
        found = Minimum(beta, step, loss, inverse, sizes, first_sizes)
        if bracket:
            low, high = jnp.where(gradient < 0, beta, low), jnp.where(gradient > 0, beta, high)
            astray = ((beta + step <= low) | (beta + step >= high)) & matters(step, beta)
            trial = jnp.where(astray, (low + high) / 2 - beta, step)
            best = found._replace(step=trial)
        else:  # Near the minimum, rounding alone may raise the loss a little.
            better = jnp.isfinite(loss + sizes.sum()) & (loss < best.loss + 1e-5 * abs(loss))
            choose = functools.partial(jnp.where, better)
            best, trial = jax.tree.map(choose, (found, step), (best, trial / 2))
        return turn + 1, best, trial, low, high

    def unfinished(state: tuple) -> Array:
        turn, best, trial, *_ = state
        return (turn == 0) | (matters(trial, best.beta) & (turn < turns))

    start = Minimum(zero, zero, zero[0] + jnp.inf, jnp.diag(zero), zero, zero)
    state = 0, start, zero, zero - jnp.inf, zero + jnp.inf
    _, best, trial, *_ = lax.while_loop(unfinished, advance, state)
    return best, ~matters(trial, best.beta)


@jax.custom_jvp
def with_derivative(beta: Array, step: Array) -> Array:
    """`beta`, with the derivative of Newton's `step` from it, which is that of the minimum itself.

    It is right to first order. A program that takes no derivative does not compute the step.
    """
    return beta


with_derivative.defjvp(lambda values, tangents: (with_derivative(*values), tangents[1]))
