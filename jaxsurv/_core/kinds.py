"""Kinds of statistic whose intervals are found in a way of their own."""

from typing import Any, Self, TypeVar

import jax
from jax import Array

from jaxsurv._core.statistic import SHARE, Statistic

T = TypeVar("T")


class Separable(Statistic[T]):
    """It has many values, as a curve over thresholds does, and each can be computed alone.

    Standard errors are then found for one at a time, so memory does not grow with their number.

    Attributes:
        parts: What sets the values apart: a pytree of arrays, each in the shape of the result.
    """

    parts: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return jax.tree.leaves(self.parts)[0].shape

    def lowest(self) -> Array | None:
        """Each value's own lower limit, if that is above the one in `limits`."""
        return None

    def only(self, index: Array) -> Self:
        """The statistic for one value, by its place in the flattened result."""
        return self.replace(parts=jax.tree.map(lambda x: x.reshape(-1)[index], self.parts))


class Distance(Statistic[T]):
    """A summary of the absolute gaps between estimated and predicted risks.

    It has no usable derivative in the weights, so only the bootstrap gives its interval. Noise
    adds to every gap, so that interval allows for an upward bias.
    """

    limits = SHARE
