"""What curves have in common if they change course only at the times of a grid."""

import abc
import functools
from typing import Any

import numpy as np
from jax import Array

from jaxsurv._curves.predicted import AtOwnTimes, PredictedCurves
from jaxsurv._engine.arrays import Column, xp
from jaxsurv._engine.ratios import defined
from jaxsurv._inputs.containers import fetch
from jaxsurv._inputs.places import Place, knot_times, locate, numbers

BATCHED = "This is a batch of sets of curves: read it under `jax.vmap`."


class KnottedCurves(PredictedCurves):
    """It turns times into each one's `Place` among the knots, at which a subclass reads."""

    @abc.abstractmethod
    def _read(self, place: Place, *, survival: bool = False, own: bool = False) -> Array:
        """(n, H) values at H times; or with `own`, (n,) values, each at its row's time."""

    @abc.abstractmethod
    def _known(self, place: Place, *, own: bool = False) -> Array:
        """Where the curves are known, in a shape that broadcasts against `_read`'s."""

    @abc.abstractmethod
    def _area_over(self, covered: Array) -> Array:
        """The area under survival, given how much of each interval counts."""

    def _locate(self, name: str, times: Column) -> Place:
        return locate(name, self.grid, times, linear=self.interpolation == "linear")

    def _at(self, name: str, times: Column, *, survival: bool = False) -> tuple[Array, Array]:
        place = self._locate(name, times)
        return self._read(place, survival=survival), self._known(place)

    def _at_own(self, name: str, times: Column) -> AtOwnTimes:
        knot, earlier, _ = place = self._locate(name, times)
        survival = functools.partial(self._read, survival=True, own=True)
        return AtOwnTimes(
            survival(place),
            self._known(place, own=True),
            lambda rows: fetch(~(rows & (knot == earlier) & (knot < len(self.grid))).any()),
            lambda: [survival(Place(k, k, None)) for k in (earlier + 1, earlier)],
        )

    def _area(self, tau: Column) -> Array:
        known, times = self._known(self._locate("tau", tau))[:, 0], knot_times(self.grid)
        covered = xp.clip(numbers(tau) - times[:-1], 0, xp.diff(times))
        return defined(self._area_over(covered), known)

    def _end(self) -> Any:
        return np.asarray(self.grid)[-1]
