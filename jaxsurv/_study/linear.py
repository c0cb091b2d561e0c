"""Standard errors as derivatives in the case weights: the infinitesimal jackknife.

There are three stages: fitting the censoring weights, a statistic's gradient given those, and
carrying that back through the fit. A report runs each as a program of its own, so a metric adds
only its gradient to the compiling. A lone call runs them `at_once`, which is faster once compiled.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.statistic import Basis, Statistic, Task, Weighted
from jaxsurv._core.weighting import Absent, Fixed, Ipcw, Weighting
from jaxsurv._engine.arrays import varying_alike
from jaxsurv._engine.batches import map_items
from jaxsurv._engine.ratios import defined, difference, divide
from jaxsurv._engine.sort import Ranking, indices
from jaxsurv._study.units import Spread, by_unit, evidence, without_rounding

Floats: TypeAlias = tuple[Array | None, Array | None]  # The parts of an `Ipcw` with a derivative.


class Fit(NamedTuple):
    """A cohort under its censoring weights.

    Attributes:
        pull: From a gradient in those to one in the case weights; None if they are not fitted.
    """

    cohort: Weighted
    pull: Callable[[Floats], tuple[Array]] | None


class Linear(NamedTuple):
    """A metric to first order in the case weights.

    Attributes:
        terms: The centred influence of each unit (a row or a cluster), along the last axis.
        units: How many units count.
    """

    spread: Spread
    terms: Array
    units: Array


# Weights of 1 read no argument, but must still be made on the arguments' devices.
@functools.partial(jax.jit, keep_unused=True)
def _weigh(cohort: Cohort, weighting: Weighting) -> tuple[Array | None, Ipcw, Any]:
    cohort = weighting.closed(cohort, cohort.weights)

    def weigh(weights: Array) -> tuple[Floats, Ipcw]:
        ipcw = weighting.weigh(cohort, weights)
        return ipcw[:2], Ipcw(None, None, *ipcw[2:])

    floats, pull, rest = jax.vjp(weigh, cohort.weights, has_aux=True)
    fitted = not isinstance(weighting, Absent | Fixed)
    return cohort.cuts, Ipcw(*floats, *rest[2:]), pull if fitted else None


def fit_of(cohort: Cohort, weighting: Weighting) -> Fit:
    cuts, ipcw, pull = _weigh(cohort, weighting)
    return Fit(Weighted.of(cohort.replace(cuts=cuts), cohort.weights, ipcw), pull)


def _size(result: Any) -> int:
    return sum(x.size for x in jax.tree.leaves(result))


def each_value(function: Callable[[Array], Any], result: Any, rows: int) -> Any:
    """`result`, with each array replaced by `function` of the indices of its values."""
    return _by_field(result, map_items(function, indices(_size(result)), rows))


def _by_field(result: Any, flat: Any) -> Any:
    """The same from `flat`, whose arrays have an entry for each value along their first axis."""
    fields, structure = jax.tree.flatten(result)

    def share(field: Array, end: int) -> Any:
        own = slice(end - field.size, end)
        return jax.tree.map(lambda x: x[own].reshape(field.shape + x.shape[1:]), flat)

    return jax.tree.unflatten(structure, map(share, fields, np.cumsum([x.size for x in fields])))


@functools.partial(jax.jit, static_argnums=(2, 3))
def _forward(statistic: Statistic[Any], cohort: Weighted, field: str | None, both: bool) -> Any:
    """The result; its first value's index; and its pullback, or for one value its gradient.

    The gradient is in the case weights, and with `both` in the censoring weights too.
    """

    def result(weights: Array, floats: Floats | None) -> tuple[Any, int]:
        ipcw = cohort.ipcw if floats is None else Ipcw(*floats, *cohort.ipcw[2:])
        found = statistic.result(cohort.replace(weights=weights, ipcw=ipcw))
        if field is None:
            return found, 0
        return getattr(found, field), _size(found[: found._fields.index(field)])

    floats = cohort.ipcw[:2] if both else None
    found, pull, first = jax.vjp(result, cohort.weights, floats, has_aux=True)
    if _size(found) > 1:
        return found, jnp.int32(first), pull
    basis = statistic.basis(cohort, jnp.int32(first))
    basis = basis._replace(span=jnp.asarray(basis.span, cohort.weights.dtype))
    return found, None, (pull(jax.tree.map(jnp.ones_like, found)), basis)


@jax.jit
def _through_fit(pull: Any, direct: Array, floats: Floats) -> Array:
    return direct + pull(floats)[0]


@jax.jit
def _centred(
    value: Array, gradient: Array, basis: Basis, weights: Array, clusters: Ranking | None
) -> Linear:
    terms = by_unit(jnp.where(weights > 0, weights * gradient, 0), clusters)
    counted = by_unit((weights > 0).astype(jnp.int32), clusters) > 0
    units = counted.sum(dtype=weights.dtype)
    terms = jnp.where(counted, terms - divide(terms.sum(), units), 0)
    terms = defined(terms, jnp.isfinite(value.reshape(())))
    se = defined(without_rounding(jnp.sqrt((terms**2).sum()), value.reshape(()), 1), units > 1)
    found = Linear(Spread(value.reshape(()), se, *evidence(basis, clusters)), terms, units)
    return jax.tree.map(lambda x: x.reshape(value.shape + x.shape), found)


def _one(value: Array, gradients: Any, basis: Basis, fit: Fit, clusters: Ranking | None) -> Linear:
    gradient = gradients[0] if fit.pull is None else _through_fit(fit.pull, *gradients)
    return _centred(value, gradient, basis, fit.cohort.weights, clusters)


@jax.jit
def _many(
    statistic: Statistic[Any], result: Any, first: Array, pull: Any, fit: Fit, clusters: Any
) -> Any:
    values = jnp.concatenate([x.reshape(-1) for x in jax.tree.leaves(result)])

    def of_value(index: Array) -> Linear:
        chosen = varying_alike(((indices(len(values)) == index).astype(values.dtype), values))[0]
        basis = statistic.basis(fit.cohort, first + index)
        return _one(values[index], pull(_by_field(result, chosen)), basis, fit, clusters)

    return each_value(of_value, result, len(fit.cohort.weights))


def linearised(
    statistic: Statistic[Any],
    fit: Fit,
    clusters: Ranking | None,
    field: str | None = None,
    *,
    shared: bool = True,
) -> Any:
    """The `Linear` of a prepared statistic: of its `field`, or else of each that it has.

    Args:
        shared: Whether its gradient is a program that later calls can use.
    """
    forward, many = (x if shared else x.__wrapped__ for x in (_forward, _many))  # type: ignore[attr-defined]
    # Harrell's C takes the gradient that it does not need, and so shares the program of Uno's.
    both = fit.pull is not None or (shared and fit.cohort.cuts is None)
    result, first, back = forward(statistic, fit.cohort, field, both)
    if first is not None:
        return many(statistic, result, first, back, fit, clusters)
    return jax.tree.map(lambda value: _one(value, back[0], back[1], fit, clusters), result)


@functools.partial(jax.jit, static_argnums=2)
def at_once(task: Task[Any], clusters: Ranking | None, field: str | None) -> Any:
    task = task.traced()
    fit = fit_of(task.cohort, task.censoring)
    return linearised(task.statistic, fit, clusters, field, shared=False)


def each_linear(function: Callable[..., Any], *results: Any) -> Any:
    return jax.tree.map(function, *results, is_leaf=lambda x: type(x) is Linear)


@jax.jit
def gap(part: Linear, base: Linear) -> Spread:
    """Of the difference between two models."""
    own = part.spread
    # Rounding is judged against the influences too, as a metric near 0 may be a difference itself.
    value = difference(own.value, base.spread.value, jnp.abs(part.terms).sum(-1))
    se = without_rounding(jnp.sqrt(((part.terms - base.terms) ** 2).sum(-1)), own.value, part.units)
    return own._replace(value=value, se=defined(se, part.units > 1))


@functools.partial(jax.jit, static_argnums=0)
def part_by_part(
    summary: Callable[..., Any], tasks: list[Task[Any]], clusters: Ranking | None
) -> Any:
    """`summary` of the models' `Linear`s, for one value of a `Separable` statistic at a time."""
    tasks = [task.traced() for task in tasks]
    models: list[Any] = [(x.statistic, fit_of(x.cohort, x.censoring)) for x in tasks]
    shape, rows = models[0][0].shape, len(tasks[0].cohort.weights)

    def of_part(index: Array) -> Any:
        parts = (linearised(x.only(index), fit, clusters, shared=False) for x, fit in models)
        return each_linear(summary, *parts)

    found = map_items(of_part, indices(math.prod(shape)), rows)
    return jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), found)
