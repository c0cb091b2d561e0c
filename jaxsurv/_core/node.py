"""Small pytrees whose fields say what they hold."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

import jax

from jaxsurv._core import padding

_REQUIRED: Any = dataclasses.MISSING


def per_row(pad: Callable[..., object] = padding.zeros, *, default: object = _REQUIRED) -> Any:
    """A field with one entry per row. `pad(value, size)` extends it to a shared size."""
    return dataclasses.field(default=default, metadata={"pad": pad})


def static(default: object = _REQUIRED, *, kw_only: bool = False) -> Any:
    """An option that is fixed when compiling, such as a number of bins."""
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


def aside() -> Any:
    """A field that is no part of the pytree. JAX's transformations leave it out, as None."""
    return dataclasses.field(default=None, kw_only=True, repr=False, metadata={"aside": True})


def prepared() -> Any:
    """A field that `prepare` fills in."""
    return dataclasses.field(default=None, kw_only=True)


class Node:
    """Each subclass is a frozen dataclass and a pytree.

    A field that is annotated as a JAX array may also hold a NumPy one.
    """

    if TYPE_CHECKING:
        _pads: dict[str, Callable[..., object]]

        def __init__(self, *fields: object, **named: object) -> None: ...

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False)(cls))  # type: ignore[arg-type]
        cls._pads = {x.name: x.metadata["pad"] for x in fields if "pad" in x.metadata}
        fixed = [x.name for x in fields if x.metadata.get("static")]
        arrays = [x.name for x in fields if x.name not in fixed and "aside" not in x.metadata]

        # Not `register_dataclass`: JAX finds two such classes with the same fields to be equal, and
        # `jit` now and then runs one's program for the other.
        def flatten(node: Node) -> tuple[list[object], tuple[object, ...]]:
            own = vars(node)
            return [own[name] for name in arrays], (cls, *(own[name] for name in fixed))

        def unflatten(kind: tuple[object, ...], children: Iterable[object]) -> Node:
            return cls(**dict(zip(arrays + fixed, (*children, *kind[1:]), strict=True)))

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    @property
    def compiled(self) -> bool:
        """Whether its work needs JAX itself. If not, a small eager call compiles nothing."""
        return False

    def replace(self, **changes: object) -> Self:
        new = object.__new__(type(self))  # A frozen dataclass's `__init__` is ten times as slow.
        vars(new).update(vars(self), **changes)
        return new

    def padded(self, size: int) -> Self:
        """With `size` rows. NumPy arrays are copied, as JAX may read them after the call ends."""
        fields = vars(self)
        given = (name for name in self._pads if fields[name] is not None)
        return self.replace(**{name: self._pads[name](fields[name], size) for name in given})
