"""An eager call runs on its inputs' device, and leaves its result there."""

import contextlib
import contextvars
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsurv._engine.tuning import Platform, tuning

P = ParamSpec("P")
T = TypeVar("T")
# A device, a sharding that repeats arrays over a mesh, or None for no choice.
Home: TypeAlias = jax.Device | NamedSharding | None

_home: contextvars.ContextVar[Home] = contextvars.ContextVar("home", default=None)


def _arrays(arguments: Iterable[object]) -> Iterator[jax.Array]:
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


def home_of(arguments: Iterable[object], mesh: Mesh | None = None) -> Home:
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


def current_platform() -> Platform:
    """That of the device which an eager call will run on."""
    device = jax.default_device.value or jax.default_backend()
    return tuning().cpu if getattr(device, "platform", device) == "cpu" else tuning().accelerator


def soonest_device(rows: int) -> jax.Device | str | None:
    """The default device for a one-off job. Unless the caller chose one, few rows go to the CPU.

    An accelerator takes several times as long to compile for, and then has too little to do.
    """
    if jax.default_device.value is None and rows <= tuning().accelerator.host_rows:
        with contextlib.suppress(RuntimeError):  # `JAX_PLATFORMS` may leave out the CPU.
            return jax.local_devices(backend="cpu")[0]
    return jax.default_device.value


def sent_home(x: T) -> T:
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


class Deferred(Generic[T]):
    """Part of a result that is computed when first read, on its call's device and precision."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._call = function, _home.get(), jax.default_device.value, jax.enable_x64.value

    @functools.cached_property
    def value(self) -> T:
        function, place, device, x64 = self._call
        with jax.default_device(device), jax.enable_x64(x64), jax.numpy_dtype_promotion("standard"):
            return run_at(place, function)

    def __getstate__(self) -> dict[str, T]:
        return {"value": self.value}


def entry_point(function: Callable[P, T]) -> Callable[P, T]:
    """Makes a public function run where its arguments are, and take them in any mix of dtypes."""

    @functools.wraps(function)
    def public(*args: P.args, **options: P.kwargs) -> T:
        mesh: Any = options.get("mesh")
        place = home_of((*args, *options.values()), mesh)
        with jax.numpy_dtype_promotion("standard"):
            return run_at(place, lambda: function(*args, **options))

    return public
