"""What every kind of predicted curves can do, and all that the rest of the package asks of them.

A kind of curves is a subclass of `PredictedCurves`. Its `per_row` fields, which may be pytrees, are
its rows: indexing and the accumulator need no more. It defines the abstract methods, and if its
curves end, `_end` and `_last_known`. The constructors import their kind late, as it imports this.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    NoReturn,
    Self,
    TypeAlias,
    cast,
)

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.node import Node, aside, static
from jaxsurv._curves.logits import curves_of
from jaxsurv._engine.arrays import Column, rounded, to_float, xp
from jaxsurv._engine.kernels import Kernel
from jaxsurv._engine.ratios import defined
from jaxsurv._engine.shortcuts import owned, rows_of
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.checks import Checks, one_of, positive_integer
from jaxsurv._inputs.containers import ArrayLike, at_hand, read, row_index
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.placement import entry_point
from jaxsurv._inputs.scores import read_matrix, read_shares

Interpolation = Literal["linear", "step"]
KINDS: dict[str, type["PredictedCurves"]] = {}  # By the names that they are stored under.


class AtOwnTimes(NamedTuple):
    """Each curve at its own row's time. All arrays are (n,).

    Attributes:
        survival: Past the end of a curve, its last value.
        known: Whether the curve reaches that time.
        on_grid: Whether all of some flagged rows' times are the grid's. None if there is no grid.
        around: Survival at the end and at the start of the grid's interval that holds each time.
    """

    survival: Array
    known: Array
    on_grid: Callable[[Array], Column] | None = None
    around: Callable[[], list[Array]] | None = None


class Risks(Node):
    """Curves in a form in which any two can be compared at the time of either's row."""

    @property
    def row_ends(self) -> Array | None:
        """(n,) the cut in the rows' ranks at which each curve ends; None if all end together."""
        return None

    def comparison(self, kernel: Kernel | None) -> tuple[Callable[[Any], Array], Any]:
        """A function, and the per-row arrays of which it takes the rows of some leads.

        It gives (leads, n): how far each lead's probability of the event is above each row's, at
        the lead's time, times the kernel's scale. Without a kernel, only the signs matter.
        """
        raise NotImplementedError


class PredictedCurves(Node, abc.ABC):
    """One predicted curve per row, on the model's own grid of times. Make it with a `from_` method.

    It can stand for the (n, H) probabilities or risks of any metric at horizons, and is read at
    those. Interval k is `(grid[k - 1], grid[k]]`. The first starts at time 0, where survival is 1.
    Past the grid a curve is unknown, unless survival has reached 0. Index it to take some rows.

    A metric refuses curves whose index or cause differs from its own. Of curves of several causes,
    its `cause=` picks one. Their own methods, such as `survival`, are of any event.

    Attributes:
        grid: (K,) increasing times, as numbers or durations.
        interpolation: "linear" between the grid's times; or "step", as Cox models and forests give.
        cause: The one cause among several that they are of, or None.
        index: The rows' labels, if they came with any. They do not pass through `jit`.

    Examples:
        >>> curves = PredictedCurves.from_survival([[0.8, 0.4], [0.9, 0.7]], grid=[2, 4])
        >>> print(curves.event_probability(3), curves.median())
        [0.4 0.2] [3.5 inf]
    """

    cause: int | None = static(None, kw_only=True)
    _causes: int = static(1, kw_only=True)  # How many they hold.
    index: Any = aside()
    if TYPE_CHECKING:
        _kind: ClassVar[str]
        # For users: not every kind has these, so the package does not count on them.
        grid: Column
        interpolation: Interpolation

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        cls._kind = kind or cls.__qualname__
        KINDS[cls._kind] = cls

    @abc.abstractmethod
    def _at(self, name: str, times: Column, *, survival: bool = False) -> tuple[Array, Array]:
        """(n, H) probabilities of the event, or of none, by H times; and where they are known.

        The second is (n, H) or (1, H). Errors about the times call them `name`.
        """

    @abc.abstractmethod
    def _at_own(self, name: str, times: Column) -> AtOwnTimes:
        """The curves at (n,) times, one for each."""

    @abc.abstractmethod
    def _risks(self, gate: Outcomes, *, exact: bool) -> tuple[Risks, Column | None]:
        """The checked curves at the gate's times, and the cut at which the last ends, if it does.

        They are to be compared with no kernel if `exact`.
        """

    @abc.abstractmethod
    def _median(self) -> Array:
        """What `median` returns, in any precision."""

    @abc.abstractmethod
    def _area(self, tau: Column) -> Array:
        """What `restricted_mean` returns, in any precision, for a `tau` of shape (1,)."""

    def _end(self) -> Any:
        """The last time that any curve reaches, as a NumPy scalar. It may be infinite."""
        return np.float64(np.inf)

    def _last_known(self, rows: np.ndarray) -> Any:
        """The same for the last time that the curves of all these flagged rows reach."""
        return self._end()

    @classmethod
    @entry_point
    def from_survival(
        cls,
        survival: ArrayLike,
        grid: ArrayLike,
        *,
        interpolation: Interpolation = "linear",
        where: ArrayLike | None = None,
    ) -> "PredictedCurves":
        """From (n, K) probabilities of no event by each time.

        A row may hold NaN if the metric leaves it out, and anything if `where` is false for it.
        """
        from jaxsurv._curves.grid import GridCurves

        gate = Gate("survival", survival, None, where)
        values, points = read_shares(gate, "survival", survival, grid)
        sample = 1 - values[:: gate.n // 1000 + 1]
        if mistakes.falls(Gate("survival", sample, None, None), sample, points):
            raise ValueError(
                "`survival` rises with time. For probabilities of the event, use `from_incidence`."
            )
        return GridCurves.of(gate, (None, owned(values, survival)), points, interpolation)

    @classmethod
    @entry_point
    def from_incidence(
        cls,
        incidence: ArrayLike,
        grid: ArrayLike,
        *,
        interpolation: Interpolation = "linear",
        cause: int | None = None,
        where: ArrayLike | None = None,
    ) -> "PredictedCurves":
        """From (n, K) probabilities of the event by each time; or (n, K, C) for causes 1 to C.

        Args:
            cause: The cause that (n, K) probabilities are of, or the one to keep of several.
        """
        from jaxsurv._curves.grid import GridCurves

        gate = Gate("incidence", incidence, None, where)
        values, points = read_shares(gate, "incidence", incidence, grid, axes=3)
        causes = math.prod(values.shape[2:])
        if mistakes.falls(gate, values if values.ndim == 2 else values.mean(2), points):
            raise ValueError(
                "`incidence` falls as the horizon grows, as survival does. Use `from_survival`."
            )
        kept = owned(values, incidence).reshape(gate.n, len(points) * causes)
        found = GridCurves.of(gate, (kept, None), points, interpolation, _causes=causes)
        if cause is None or causes > 1:
            return found if cause is None else found.of_cause(cause)
        return found.replace(cause=positive_integer("cause", cause))

    @classmethod
    @entry_point
    def from_hazards(
        cls,
        hazards: ArrayLike,
        grid: ArrayLike,
        *,
        interpolation: Interpolation = "linear",
        where: ArrayLike | None = None,
    ) -> "PredictedCurves":
        """From (n, K) probabilities of the event in each interval, given none before it.

        These are not rates. For a rate r over an interval of width d, give `1 - exp(-r * d)`.
        """
        from jaxsurv._curves.grid import GridCurves

        gate = Gate("hazards", hazards, None, where)
        values, points = read_shares(gate, "hazards", hazards, grid)
        survival = (1 - values).cumprod(1)
        at_start = xp.pad(survival[:, :-1], [(0, 0), (1, 0)], constant_values=1)
        incidence = (at_start * values).cumsum(1)
        return GridCurves.of(gate, (incidence, survival), points, interpolation, _of_hazards=True)

    @classmethod
    @entry_point
    def from_logits(
        cls,
        logits: ArrayLike,
        grid: ArrayLike,
        *,
        kind: Literal["hazard", "pmf"],
        cause: int | None = None,
    ) -> "PredictedCurves":
        """From a network's (n, K) logits; or (n, K, C) for competing causes 1 to C.

        Args:
            kind: With "hazard", each interval has a softmax over its causes and a logit of 0 for no
                event. With "pmf", there is one softmax over them all and a 0 for "past the grid".
            cause: The one cause to keep, if there are several. By default they are all kept.
        """
        from jaxsurv._curves.grid import GridCurves

        one_of("kind", kind, "hazard", "pmf")
        gate = Gate("logits", logits, None, None)
        values, points = read_matrix(gate, "logits", logits, grid, axes=3)
        causes = 1 if values.ndim == 2 else values.shape[2]
        if cause is not None and positive_integer("cause", cause) > causes:
            raise ValueError(f"`cause` must be one of the {causes} in `logits`, counted from 1.")
        scores = jnp.array(to_float(values)).reshape(gate.n, len(points), causes)
        kept = tuple(range(1, causes + 1)) if cause is None else (int(cause),)
        incidence, survival = curves_of(scores, kind, kept)
        if len(kept) < causes:
            return GridCurves.of(gate, (incidence, None), points, "linear", cause=kept[0])
        return GridCurves.of(gate, (incidence, survival), points, "linear", _causes=causes)

    def of_cause(self, cause: ArrayLike) -> "PredictedCurves":
        """The curves of one cause, counted from 1, out of those of several."""
        checks = Checks()
        code = checks.option("cause", cause)
        if self.cause is None:
            raise ValueError("These curves do not tell causes apart.")
        message = f"These are the curves of cause {self.cause}, but `cause` is another."
        checks.forbid(code != self.cause, message)
        return self._with_columns(checks.finish(self._columns()))

    def any_cause(self) -> Self:
        """The curves of an event of any cause, out of those of several."""
        if self.cause is not None:
            raise ValueError(f"These curves hold only cause {self.cause}, not all the causes.")
        return self

    def _columns(self) -> dict[str, Column]:
        """By name, the arrays that have an entry for each row."""
        leaves = jax.tree.leaves_with_path({name: vars(self)[name] for name in self._pads})
        return {_column_name(path): x for path, x in leaves}

    def _with_columns(self, columns: dict[str, Column], **changes: object) -> Self:
        """With other such arrays, and None for any that is not given."""
        fields = jax.tree.map_with_path(
            lambda path, _: columns.get(_column_name(path)),
            {name: vars(self)[name] for name in self._pads},
            is_leaf=lambda x: x is None,
        )
        return self.replace(**fields, **changes)

    def _for_storage(self) -> Self:
        """As an `Accumulator` keeps them."""
        return self.replace(index=None)

    def _stored(self) -> dict[str, Any]:
        """The fields as plain arrays, numbers and text. A stored format fixes their names."""
        return {name.lstrip("_"): x for name, x in vars(self).items() if name != "index"}

    @classmethod
    def _restored(cls, stored: dict[str, Any]) -> Self:
        """Undoes `_stored`. A field that is newer than what was stored gets its default."""
        names = {x.name.lstrip("_"): x.name for x in dataclasses.fields(cast(Any, cls))}
        return cls(**{names[name]: x for name, x in stored.items() if name in names})

    def __len__(self) -> int:
        return len(jax.tree.leaves([vars(self)[name] for name in self._pads])[0])

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, tuple) and len(rows) != 1:
            raise ValueError("Curves are indexed by row only. For times, use `event_probability`.")
        if not isinstance(rows, slice):
            labels, rows = row_index(rows), read("rows", rows)[0].reshape(-1)
            if rows.dtype == bool and not (
                labels is None or self.index is None or self.index.equals(labels)
            ):
                raise ValueError("The mask and the curves have different indexes. Align them.")
            rows = rows if rows.size else slice(0)
        columns = {name: rows_of(x, rows) for name, x in self._columns().items()}
        if self.index is None or not at_hand(rows):
            return self._with_columns(columns, index=None)
        places = np.arange(len(self))[jax.device_get(rows)]
        return self._with_columns(columns, index=self.index[places])

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Curves are not an array. Read them first, with `event_probability`.")

    @property
    def incidence(self) -> Column:
        """(n, K) the probability of the event by each time in the grid; or (n, K, C), by cause."""
        raise ValueError(
            "These curves hold no matrix. Read them with `event_probability(horizons)`."
        )

    @entry_point
    def _for_caller(self, horizons: ArrayLike, survival: bool) -> Array:
        checks = Checks()
        points = checks.option("horizons", horizons, "time", ndim=1)
        values = defined(*self._at("horizons", points.reshape(-1), survival=survival))
        return checks.finish(rounded(values.reshape(len(values), *points.shape)))

    def event_probability(self, horizons: ArrayLike) -> Array:
        """(n, H) probabilities of the event by each horizon, or (n,) for one. NaN where unknown."""
        return self._for_caller(horizons, survival=False)

    def survival(self, horizons: ArrayLike) -> Array:
        """One minus `event_probability`."""
        return self._for_caller(horizons, survival=True)

    @entry_point
    def median(self) -> Array:
        """(n,) the first time with an incidence of a half; infinite if that is past the grid.

        Like `restricted_mean`, it is in days if the grid holds durations.
        """
        return rounded(self._median())

    @entry_point
    def restricted_mean(self, tau: ArrayLike) -> Array:
        """(n,) the expected time without the event up to `tau`. NaN where unknown."""
        checks = Checks()
        return checks.finish(rounded(self._area(checks.option("tau", tau, "time").reshape(1))))


def _column_name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="_")


Predictions: TypeAlias = ArrayLike | PredictedCurves


def matched(gate: Outcomes, curves: PredictedCurves) -> PredictedCurves:
    """The curves of the gate's cause, once they are known to be of its rows."""
    if not isinstance(curves, PredictedCurves):
        raise ValueError(
            f"`curves` must be `PredictedCurves`, but is a {type(curves).__name__}. "
            "Make them with `PredictedCurves.from_survival(survival, grid)`."
        )
    gate.check_index("curves", curves)
    if gate.cause is ... or (curves.cause is None and curves._causes == 1):
        return curves
    if gate.cause is None:
        raise ValueError(
            f"These are the curves of cause {curves.cause}, so give the same `cause=`."
            if curves._causes == 1
            else f"These curves hold {curves._causes} causes. Choose one with `cause=`, or score "
            "`curves.any_cause()` against `event > 0`."
        )
    return curves.of_cause(gate.cause)


def at_horizons(gate: Outcomes, given: Predictions) -> ArrayLike:
    """Curves read at the gate's horizons. Any other prediction stays as it is."""
    if not isinstance(given, PredictedCurves):
        return given
    values, known = matched(gate, given)._at("horizons", gate.horizons.reshape(-1))
    gate.forbid(
        ~known & gate.live[:, None] if len(known) == gate.n else ~known,
        "A horizon is past the end of the curves' `grid`, where they are unknown.",
    )
    return values


def for_own_times(gate: Outcomes, curves: PredictedCurves) -> PredictedCurves:
    """`matched`, for curves that are to be read at their own rows' times."""
    curves = matched(gate, curves)
    gate.unchecked("curves", np.broadcast_to(False, len(curves)))  # Checks their number.
    gate.forbid_rows(gate.cohort.time < 0, "`time` must not be negative: curves start at time 0.")
    return curves
