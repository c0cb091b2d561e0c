"""An eager call runs on its inputs' device, and leaves its result there."""

import contextvars
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, TypeAlias, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

P = ParamSpec("P")
T = TypeVar("T")
# A device, a sharding that repeats arrays over a mesh, or None for no choice.
Home: TypeAlias = Any

_home: contextvars.ContextVar[Home] = contextvars.ContextVar("home", default=None)


def _arrays(arguments: Any) -> Iterator[jax.Array]:
    """The JAX arrays among arguments, and in those that are mappings or fitted curves."""
    for x in arguments:
        if x is None or type(x) is np.ndarray:  # The usual case, and the quickest test.
            continue
        if isinstance(x, jax.Array):
            yield x
        elif isinstance(x, Mapping):
            yield from _arrays(x.values())
        elif dataclasses.is_dataclass(x):
            yield from (leaf for leaf in jax.tree.leaves(x) if isinstance(leaf, jax.Array))


def home_of(arguments: Any, mesh: Mesh | None = None) -> Home:
    """Where the first committed array lives. Under a trace, or across processes, JAX decides."""
    arrays = list(_arrays(arguments))
    if any(isinstance(x, jax.core.Tracer) or not x.is_fully_addressable for x in arrays):
        return None
    sharding = next((x.sharding for x in arrays if x.committed), None)
    if sharding is None:
        return None
    if mesh is None and not isinstance(sharding, NamedSharding):
        return min(sharding.device_set, key=operator.attrgetter("id"))
    return NamedSharding(sharding.mesh if mesh is None else mesh, PartitionSpec())  # type: ignore[attr-defined]


def sent_home(x: Any) -> Any:
    """A JAX array on the current call's device. Anything else stays as it is."""
    place = _home.get()
    if place is None or not isinstance(x, jax.Array) or isinstance(x, jax.core.Tracer):
        return x
    return x if x.committed and x.devices() == {place} else jax.device_put(x, place)


def run_at(place: Home, function: Callable[[], T]) -> T:
    if place is None:
        return function()
    device = place.mesh.local_devices[0] if isinstance(place, NamedSharding) else place
    earlier = _home.set(place)
    try:
        with jax.default_device(device):
            return jax.tree.map(sent_home, function())
    finally:
        _home.reset(earlier)


def entry_point(function: Callable[P, T]) -> Callable[P, T]:
    """Makes a public function run where its arguments are, and take them in any mix of dtypes."""

    @functools.wraps(function)
    def public(*args: P.args, **options: P.kwargs) -> T:
        mesh: Any = options.get("mesh")
        place = home_of((*args, *options.values()), mesh)
        with jax.numpy_dtype_promotion("standard"):
            return run_at(place, lambda: function(*args, **options))

    return public
