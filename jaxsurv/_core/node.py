"""Small pytrees whose fields say what they hold."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import jax

from jaxsurv._core import padding

_REQUIRED: Any = dataclasses.MISSING


def per_row(pad: Callable[..., object] = padding.zeros, *, default: object = _REQUIRED) -> Any:
    """A field with one entry per row. `pad(value, size)` extends it to a shared size."""
    return dataclasses.field(default=default, metadata={"pad": pad})


def static(default: object = _REQUIRED) -> Any:
    """An option that is fixed when compiling, such as a number of bins."""
    return dataclasses.field(default=default, metadata={"static": True})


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
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        cls._pads = {x.name: x.metadata["pad"] for x in fields if "pad" in x.metadata}

    def replace(self, **changes: object) -> Self:
        return type(self)(**vars(self) | changes)

    def padded(self, size: int) -> Self:
        """With `size` rows. NumPy arrays are copied, as JAX may read them after the call ends."""
        fields = vars(self)
        return self.replace(
            **{
                name: pad(fields[name], size)
                for name, pad in self._pads.items()
                if fields[name] is not None
            }
        )
