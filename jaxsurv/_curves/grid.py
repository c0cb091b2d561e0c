"""Curves that are given as a matrix, on a model's own grid of times."""

from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.node import per_row, static
from jaxsurv._curves.grid_risks import GridRisks
from jaxsurv._curves.knots import BATCHED, KnottedCurves
from jaxsurv._curves.predicted import Interpolation, PredictedCurves, Risks
from jaxsurv._engine.arrays import Column, constant, float_type, is_float, to_float, xp
from jaxsurv._engine.ratios import defined, divide, from_0_to_1
from jaxsurv._engine.shortcuts import (
    columns_of,
    in_python,
    one_per_row,
    precise_product,
    remeasured,
    surely,
)
from jaxsurv._inputs.checks import Checks, one_of
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.places import Place, knot_times


def _rounding(values: Column) -> float:
    """How far a sum or a product of probabilities may be from a value that it should equal."""
    return max(16 * float(np.finfo(values.dtype).eps), 1e-12)


def _eps(*given: Column) -> float:
    """The coarsest precision among the floats."""
    return max(float(jnp.finfo(x.dtype).eps) for x in given if is_float(x))


class GridCurves(KnottedCurves, kind="grid"):
    """Each matrix is (n, K), but for `_incidence` of C causes, which is (n, K * C).

    One minus the other would lose small values, so whichever were given are kept.
    """

    _incidence: Column | None = per_row()
    _survival: Column | None = per_row()
    grid: Column
    interpolation: Interpolation = static()
    _of_hazards: bool = static(False, kw_only=True)

    @classmethod
    def of(cls, gate: Gate, both: Any, grid: Column, interpolation: str, **more: object) -> Self:
        """From the incidence and the survival that the gate has read. Either may be None."""
        one_of("interpolation", interpolation, "linear", "step")
        return cls(*gate.finish(both), grid, interpolation, index=gate.index, **more)

    def _by_cause(self) -> Column:
        """(n, K, C) the incidences."""
        assert self._incidence is not None
        return fetch(self._incidence).reshape(*self._incidence.shape[:-1], -1, self._causes)

    def of_cause(self, cause: ArrayLike) -> PredictedCurves:
        if self._causes == 1:
            return super().of_cause(cause)
        checks = Checks()
        code = checks.option("cause", cause)
        message = f"`cause` must be one of the curves' {self._causes}, counted from 1."
        checks.forbid((code < 1) | (code > self._causes) | (code % 1 != 0), message)
        code = code.astype(np.int32)
        chosen = checks.finish(xp.take(self._by_cause(), code - 1, -1, mode="clip"))
        return self.replace(_incidence=chosen, _survival=None, _causes=1, cause=in_python(code))

    def any_cause(self) -> Self:
        if self._causes == 1:
            return super().any_cause()
        return self.replace(_incidence=from_0_to_1(self._by_cause().sum(-1)), _causes=1)

    def _for_storage(self) -> Self:
        """Checkpoints hold only the survival of hazards, and restore only into the same columns."""
        lean = self.replace(_incidence=None, _of_hazards=False) if self._of_hazards else self
        return lean.replace(index=None)

    @property
    def incidence(self) -> Column:
        if self._causes > 1:
            return self._by_cause()
        return 1 - self._held(survival=True)[0] if self._incidence is None else self._incidence

    def _held(self, survival: bool) -> tuple[Array, bool]:
        """The matrix that is asked for, or else the other; and whether it is of survival."""
        if self._causes > 1:
            return self.any_cause()._held(survival)
        survival = self._incidence is None or (survival and self._survival is not None)
        values = self._survival if survival else self._incidence
        assert values is not None
        if values.ndim != 2:
            raise ValueError(BATCHED)
        return cast(Array, fetch(values)), survival

    def _known(self, place: Place, *, own: bool = False) -> Array:
        within = place.earlier < len(self.grid)
        if surely(within):
            return within if own else within[None]
        values, of_survival = self._held(survival=True)
        last = constant(values[:, -1])
        ended = (last if of_survival else 1 - last) <= _rounding(values)
        return within | ended if own else within[None] | ended[:, None]

    def _read(self, place: Place, *, survival: bool = False, own: bool = False) -> Array:
        (values, of_survival), (knot, _, fraction) = self._held(survival), place
        column, by_row = (one_per_row, np.s_[:]) if own else (columns_of, None)
        found = column(values, knot - 1)
        if not surely(started := knot > 0):
            found = xp.where(started[by_row], found, int(of_survival))
        if fraction is not None and not surely(fraction == 0):
            change = column(values, knot) - found  # A new array, so NumPy can work in place.
            change *= fraction[by_row].astype(change.dtype)
            change += found
            found = change
        return found if of_survival == survival else 1 - found

    def _median(self) -> Array:
        (values, of_survival), times = self._held(survival=False), knot_times(self.grid)
        slack = _rounding(values)
        reached = values <= 0.5 + slack if of_survival else values >= 0.5 - slack
        before = reached.argmax(1)
        found = xp.take(times, before + 1)
        if self.interpolation == "linear":
            low, high = (self._read(Place(k, k, None), own=True) for k in (before, before + 1))
            early = divide(xp.maximum(high - 0.5, 0), high - low)
            found = found - (found - xp.take(times, before)) * early
        found = xp.where(reached.any(1), found, np.inf)
        return defined(found, ~xp.isnan(values).any(1))

    def _area_over(self, covered: Array) -> Array:
        (values, of_survival), times = self._held(survival=True), knot_times(self.grid)
        # A linear curve's area in an interval is shared between the values at its two ends.
        by_end = covered * divide(covered, 2 * xp.diff(times)) * (self.interpolation == "linear")
        by_start = covered - by_end
        shares = (by_end + xp.pad(by_start[1:], (0, 1))).astype(values.dtype)
        area = precise_product(values, shares)
        return area + by_start[0] if of_survival else covered.sum() - area

    def _risks(self, gate: Outcomes, *, exact: bool) -> tuple[Risks, Column]:
        (knot, _, fraction), grid = self._locate("time", gate.time), fetch(self.grid)
        # Survival tells apart curves near 0, but a kernel hardly sees such small gaps.
        held = {side: x for x, side in map(self._held, (False, True) if exact else (False,))}
        held = jax.tree.map(constant, held) if exact else held
        checked = {side: gate.column("curves", x, wide=True) for side, x in held.items()}
        blur, working = None, np.zeros(0, float_type())
        if exact and fraction is not None:
            times = knot_times(grid)
            moved = 2 * _eps(gate.time, grid, fraction) * divide(times[1:], xp.diff(times))
            blur = to_float(xp.pad(moved, (0, 1)) + _eps(working))
        risk, *upper = remeasured(checked, gate.live, always=blur is not None)
        fraction = None if fraction is None else to_float(fraction)
        eps = _eps(next(iter(checked.values())), working)
        risks = GridRisks(risk, upper[0] if upper and exact else None, knot, fraction, blur, eps)
        return risks, gate.times.up_to("grid", grid[-1:], inclusive=True)[0]
