"""Pairs of predicted curves, each compared at the time of its event."""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core.cohort import Cohort
from jaxsurv._core.node import Node, per_row, prepared
from jaxsurv._core.statistic import Weighted
from jaxsurv._curves.predicted import PredictedCurves, Risks, for_own_times
from jaxsurv._engine.arrays import xp
from jaxsurv._engine.dense import add
from jaxsurv._engine.derivatives import bounded_scalar
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.ratios import share
from jaxsurv._engine.scans import in_blocks
from jaxsurv._engine.sort import grouped, permuted
from jaxsurv._engine.tuning import by_platform, either, serial, tuning
from jaxsurv._inputs import scores
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._metrics.comparable import MeanCredit, Side, sides


class _Pairing(NamedTuple):
    """What decides whether two rows are a pair."""

    rank: Array
    stratum: Array | None
    entry: Array | None
    end: Array | None


def _are_pairs(leads: _Pairing, rows: _Pairing, *, competing: bool) -> Array:
    rank = leads.rank[:, None]
    found = rows.rank[None] <= rank if competing else rows.rank[None] > rank
    if rows.entry is not None and not competing:
        found &= rows.entry[None] <= rank
    if leads.stratum is not None and rows.stratum is not None:
        found &= rows.stratum[None] == leads.stratum[:, None]
    if leads.end is not None and rows.end is not None:
        found &= rank < jnp.minimum(rows.end[None], leads.end[:, None])
    return found


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _smooth_credit(gap: Array, paired: Array, logistic: bool) -> Array:
    """The kernel of each pair, or 0. Its slope follows from it, so a gradient stores no more."""
    return jnp.where(paired, jax.nn.softplus(-gap) if logistic else jax.nn.sigmoid(gap), 0)


@_smooth_credit.defjvp
def _smooth_credit_jvp(logistic: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    value = _smooth_credit(*primals, logistic)
    return value, tangents[0] * (jnp.expm1(-value) if logistic else value * (1 - value))


class CurvePairs(MeanCredit):
    """Antolini's C from a visit to every pair, a few leads at a time. A kernel smooths it.

    Attributes:
        order: The rows, with those that lead first.
    """

    compiled = True
    risks: Risks = per_row(Node.padded)
    kernel: Kernel | None = None
    order: Array = prepared()

    def prepare(self, cohort: Cohort) -> Self:
        return self.replace(order=grouped(None, (~cohort.leads).astype(np.int32)))

    def sums(self, cohort: Weighted) -> tuple[Array, Array]:
        """The credit earned, and the credit at stake."""
        risks, kernel, n = self.risks, self.kernel, len(cohort.weights)
        rows = _Pairing(cohort.rank, cohort.stratum, cohort.entry, risks.row_ends)
        weights, (gaps, own) = sides(cohort), risks.comparison(kernel)

        def of_leads(leads: tuple[Any, _Pairing, list[Array]]) -> tuple[Array, Array]:
            gap = gaps(leads[0])

            def of_side(side: Side, lead: Array) -> tuple[Array, ...]:
                paired = _are_pairs(leads[1], rows, competing=side.competing)
                if kernel is None:
                    half = jnp.where(gap == 0, 0.5, 0).astype(gap.dtype)
                    credit = jnp.where(paired, jnp.where(gap > 0, 1, half), 0)
                else:
                    credit = _smooth_credit(gap, paired, kernel.logistic)
                matrices = credit, paired.astype(credit.dtype)
                summed = (jnp.matmul(x, side.partner, precision="highest") for x in matrices)
                return tuple((lead * x).sum() for x in summed)

            return add(*map(of_side, weights, leads[2]))

        def in_chunks(size: int) -> tuple[Array, Array]:
            leads = own, rows, [side.lead for side in weights]
            if size >= n:
                return of_leads(leads)
            columns = cohort.leads, leads
            chunks = jax.tree.map(lambda x: in_blocks(permuted(x, self.order), size), columns)

            @jax.checkpoint  # Or a gradient would store every pair.
            def of_chunk(chunk: tuple[Array, Any]) -> tuple[Array, Array]:
                # The leads come first, so a CPU can skip a chunk whose first row is not one.
                visit, zero = functools.partial(of_leads, chunk[1]), 0 * chunk[1][2][0][0]
                return either(
                    serial, lambda: lax.cond(chunk[0][0], visit, lambda: (zero, zero)), visit
                )

            earned, total = lax.map(of_chunk, chunks)
            return earned.sum(), total.sum()

        return by_platform(lambda x: min(n, max(32, x.cached_elements // n)), in_chunks)

    def value(self, cohort: Weighted) -> Array:
        return share(*self.sums(cohort))

    def compute(self, cohort: Weighted) -> Array:
        n = len(cohort.weights)
        held = min(n * n, max(32 * n, tuning().accelerator.cached_elements))
        return bounded_scalar(type(self).value, (held, n), self, cohort)


def read_curves(
    gate: Outcomes,
    curves: PredictedCurves,
    temperature: ArrayLike | None,
    *,
    logistic: bool = False,
) -> tuple[Outcomes, Risks, Kernel | None]:
    """The outcomes, censored where the last curve ends; the checked curves; and their kernel."""
    # Only the kernel is wanted. `ranked` would move the temperature from it into float64 scores,
    # so it is given a float32 one.
    kernel = scores.ranked(gate, np.zeros(1, np.float32), temperature, logistic=logistic)[1]
    risks, end = for_own_times(gate, curves)._risks(gate, exact=kernel is None)
    if end is not None:
        tau = gate.cohort.tau
        gate = gate.with_cohort(tau=xp.asarray(end if tau is None else xp.minimum(end, tau)))
    return gate, risks, kernel
