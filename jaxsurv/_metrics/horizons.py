"""Cases and controls at a horizon, and what each weighs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv._censoring.weights import fit_inverse
from jaxsurv._engine.ratios import defined, rescaled
from jaxsurv._inputs.outcomes import Cohort
from jaxsurv._inputs.traced import poisoned


class Subjects(NamedTuple):
    """The columns that all horizons share.

    Attributes:
        competing: Rows with another cause, or None.
        inverse: 1 / G(time-), or None if each horizon has its own weights.
    """

    rank: Array
    case: Array
    competing: Any
    weights: Array
    inverse: Any


class Horizon(NamedTuple):
    """One horizon, or many stacked.

    Attributes:
        inverse: 1 / G(horizon), or (n,) weights for every row.
    """

    cut: Array
    inverse: Array

    def split(self, subjects: Subjects) -> tuple[Array, Array]:
        """Each row's weight as a case, and as a control."""
        within = subjects.rank < self.cut
        early = self.inverse if subjects.inverse is None else subjects.inverse
        controls = jnp.where(within, 0, self.inverse)
        if subjects.competing is not None:
            controls = jnp.where(within & subjects.competing, early, controls)
        cases = jnp.where(within & subjects.case, early, 0)
        return subjects.weights * cases, subjects.weights * controls


def weigh(cohort: Cohort, ipcw: Any, cuts: Array) -> Callable[[Array], tuple[Subjects, Horizon]]:
    """From case weights to subjects and stacked horizons. `ipcw` is (n,), (n, H) or None (fit)."""
    cuts = cuts.reshape(-1)
    fit = fit_inverse(cohort, cuts)
    competing = None if cohort.case is None else cohort.event & ~cohort.case

    def at(weights: Array) -> tuple[Subjects, Horizon]:
        weights = rescaled(weights)
        early: Array | None
        if ipcw is None:
            early, late = fit(weights)
        else:
            early, late = (
                (ipcw, jnp.ones(len(cuts), ipcw.dtype)) if ipcw.ndim == 1 else (None, ipcw.T)
            )
        subjects = Subjects(cohort.time.rank, cohort.scored, competing, weights, early)
        return subjects, Horizon(cuts, late)

    return at


def where_known(values: Array, known: Array | None, cuts: Array) -> Array:
    """Results in the shape of the horizons; NaN at those that lack a censoring weight."""
    if known is not None:
        values = poisoned(values, known) if len(values) == 1 else defined(values, known)
    return values.reshape(cuts.shape)
