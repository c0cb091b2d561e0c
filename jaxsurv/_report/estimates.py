"""From each model's influence to estimates, paired differences and contrasts between subgroups."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from jax import Array

from jaxsurv._core.statistic import Range
from jaxsurv._inference.influence import Linear, spread
from jaxsurv._inference.intervals import Comparison, Estimate, Spread, interval, is_lucky, test
from jaxsurv._report.findings import Contrast, Row, Time, listed

_spread = jax.jit(spread)
Pair: TypeAlias = tuple[str, str | None]


class Table(NamedTuple):
    """One metric at one horizon, for each model.

    Attributes:
        bases: The models that the others are compared with.
    """

    metric: str
    horizon: Time | None
    limits: Range
    parts: dict[str, Linear]
    bases: list[str]


class Own(NamedTuple):
    """One estimate, kept to be set against another subgroup's.

    Attributes:
        terms: Each cluster's influence, as a cluster may span subgroups; None without clusters.
    """

    spread: Spread
    limits: Range
    terms: Array | None


Estimates: TypeAlias = dict[tuple[str, Time | None, str], Own]


def pairs(models: list[str], bases: list[str]) -> Iterator[Pair]:
    """Each model alone, then against each base in turn. No two are compared twice."""
    yield from ((model, None) for model in models)
    for k, base in enumerate(bases):
        yield from ((model, base) for model in models if model not in bases[: k + 1])


def rows(tables: Iterable[Table], level: Array, *, keep_terms: bool) -> tuple[list[Row], Estimates]:
    sent = []  # All are sent to the device before any result is waited for.
    for table in tables:
        wanted = pairs(list(table.parts), table.bases)
        spreads = {x: _spread(*(table.parts[k] for k in x if k is not None)) for x in wanted}
        terms = {model: x.terms for model, x in table.parts.items() if keep_terms}
        sent.append((table._replace(parts={}), spreads, terms))

    found, own = [], {}
    for (metric, horizon, limits, _, _), spreads, terms in sent:
        spreads = {pair: jax.device_get(x) for pair, x in spreads.items()}
        for (model, base), x in spreads.items():
            result: Estimate | Comparison
            if base is None:
                result = interval(x, limits, level)
                own[metric, horizon, model] = Own(x, limits, terms.get(model))
            else:
                lucky = is_lucky(spreads[model, None].se, spreads[base, None].se)
                result = test(x, lucky, limits, level)
            found.append(listed(Row, (metric, horizon, model, base), result))
    return found, own


def contrasts(
    group: tuple[str, Estimates], versus: tuple[str, Estimates], level: Array
) -> Iterator[Contrast]:
    """Each estimate in one subgroup, minus the same in another."""
    for key, (own, limits, terms) in group[1].items():
        if (other := versus[1].get(key)) is None:
            continue
        base, se = other.spread, np.hypot(own.se, other.spread.se)
        if terms is not None and np.isfinite(se):
            se = np.linalg.norm(np.asarray(terms, float) - np.asarray(other.terms, float))
        events, step = np.minimum(own.events, base.events), np.maximum(own.step, base.step)
        clusters = None if terms is None else np.minimum(own.units, base.units)
        gap = Spread._make([own.value - base.value, se, events, step, clusters])
        result = test(gap, is_lucky(own.se, base.se), limits, level)
        yield listed(Contrast, (*key, group[0], versus[0]), result)
