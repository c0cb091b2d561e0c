"""What named results need to pass through JAX's transformations, pickling and `jax.export`."""

import json
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeVar, cast

import jax

T = TypeVar("T", bound=tuple)
_FORMAT = 1  # Of what is pickled or exported.


class Bounds(NamedTuple):
    """The range of the metric that a result is of.

    Attributes:
        high: One limit, or one for each value.
        of_difference: Whether the result is the difference of two values in that range.
    """

    low: float = -math.inf
    high: float | tuple[float, ...] = math.inf
    of_difference: bool = False

    @property
    def value_range(self) -> tuple[float, Any]:
        if not self.of_difference:
            return self.low, self.high
        width = cast(float, self.high) - self.low
        return -width, width

    @property
    def scale(self) -> Literal["plain", "log", "logit"]:
        """The scale of its intervals: logit between two limits, and log beyond one."""
        finite = (self.low > -math.inf) + (self.high != math.inf)
        return "plain" if self.of_difference or not finite else "log" if finite == 1 else "logit"


def bounds_of(result: object) -> Bounds:
    return getattr(result, "_bounds", Bounds())


def within(result: T, bounds: Bounds, **hidden: object) -> T:
    """A `ranged` result that has just been made, marked with its range."""
    vars(result).update(_bounds=bounds, **hidden)
    return result


def exported(kind: type[T]) -> type[T]:
    """Lets a function that returns this named tuple be serialised."""
    jax.export.register_namedtuple_serialization(
        kind, serialized_name=f"jaxsurv.{kind.__name__}.v{_FORMAT}"
    )
    return kind


def export_node(kind: type, restore: Callable[[Any], object] = tuple) -> None:
    """The same for any other pytree. `restore` makes its static part from the JSON for that."""
    jax.export.register_pytree_node_serialization(
        kind,
        serialized_name=f"jaxsurv.{kind.__name__}.v{_FORMAT}",
        serialize_auxdata=lambda static: json.dumps(static).encode(),
        deserialize_auxdata=lambda text: restore(json.loads(text)),
    )


def ranged(*hidden: str) -> Callable[[type[T]], type[T]]:
    """Makes a named tuple carry its `Bounds` beside its fields, so that it unpacks as before.

    Args:
        *hidden: The names of any arrays that it also carries. They are None if built by hand.
    """

    def decorate(fields: Any) -> Any:
        def replace(result: Any, **changes: object) -> Any:
            new = fields._replace(result, **changes)
            vars(new).update(vars(result))
            return new

        def flatten(result: Any) -> tuple[list[tuple[Any, object]], Bounds]:
            names = fields._fields + hidden
            keyed = [(jax.tree_util.GetAttrKey(x), getattr(result, x)) for x in names]
            return keyed, bounds_of(result)

        def unflatten(bounds: Bounds, children: Iterable[object]) -> Any:
            parts, count = tuple(children), len(fields._fields)
            extras = dict(zip(hidden, parts[count:], strict=True))
            return within(kind(*parts[:count]), bounds, **extras)

        def get_state(result: Any) -> dict[str, Any]:
            extras = [getattr(result, name) for name in hidden]
            return {"format": _FORMAT, "range": tuple(bounds_of(result)), "extras": extras}

        def set_state(result: Any, state: dict[str, Any]) -> None:
            if state["format"] != _FORMAT:
                raise ValueError(f"This result is not in a format that opens here: {_FORMAT}.")
            extras = dict(zip(hidden, state["extras"], strict=True))
            within(result, Bounds(*state["range"]), **extras)

        members = {
            "__doc__": fields.__doc__,
            "__module__": "jaxsurv",  # So that a pickle holds no private name.
            "__getstate__": get_state,
            "__setstate__": set_state,
            "_replace": replace,
            "__replace__": replace,
            "value_range": property(lambda result: bounds_of(result).value_range),
        }
        kind: Any = type(fields.__name__, (fields,), members | dict.fromkeys(hidden))
        jax.tree_util.register_pytree_with_keys(kind, flatten, unflatten)
        export_node(kind, lambda x: Bounds._make(tuple(y) if type(y) is list else y for y in x))
        return kind

    return decorate
