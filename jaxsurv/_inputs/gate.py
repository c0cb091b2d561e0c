"""Reading and checking the columns of one call."""

from decimal import Decimal
from typing import Any, Self

import jax
import numpy as np

from jaxsurv._core.cohort import Cohort
from jaxsurv._engine.arrays import Column, on_host, to_float, widened, xp
from jaxsurv._engine.memory import remembered
from jaxsurv._engine.sort import Ranking, ranking
from jaxsurv._inputs.checks import Checks, check_kind
from jaxsurv._inputs.containers import (
    WHOLE_FLOATS,
    ArrayLike,
    at_hand,
    category_codes,
    coordinate,
    dimensions,
    read_all,
    row_index,
)

MAX_ROWS = 100_000_000


class _RowLabels:
    """Checks that all the columns which label their rows do so alike."""

    def __init__(self, name: str, n: int) -> None:
        self.n, self._indexed = n, name  # The column that `index` came from.
        self.index: Any = None
        self._axes: dict[object, tuple[str, bool]] = {}  # By name: whose, and whether of rows.

    def check(self, name: str, given: Any) -> None:
        if type(given) is np.ndarray:
            return
        index = row_index(given)
        self._check_axes(name, given, index)
        if index is None:
            return
        if self.index is None:
            self.index, self._indexed = index, name
        elif not self.index.equals(index):
            raise ValueError(
                f"`{name}` and `{self._indexed}` have different indexes, so their rows may not "
                "match. Align them, or pass arrays."
            )

    def _check_axes(self, name: str, given: Any, index: Any) -> None:
        """A square DataArray fits either way round, but its names or labels may tell which."""
        for k, axis in enumerate(dimensions(given)):
            if given.shape[k] != self.n or self.n < 2:
                continue
            other, of_rows = self._axes.get(axis, (name, k == 0))
            if not str(axis).startswith("dim_"):  # xarray's default names mean nothing.
                self._axes[axis] = other, of_rows
            if k and self.index is not None and not self.index.equals(index):
                labelled = self.index.equals(coordinate(given, axis))
                telling = labelled and list(self.index) != list(range(self.n))
                if telling or axis == getattr(self.index, "name", None):
                    other, of_rows = self._indexed, True
            if of_rows != (k == 0):
                turned, upright = (name, other) if k else (other, name)
                raise ValueError(
                    f"`{turned}` looks transposed: rows go first, but its later dimension "
                    f"{axis!r} holds the rows of `{upright}`."
                )


class Gate(Checks):
    """Reads the columns of one call. The first, `given`, sets the number of rows.

    Attributes:
        active: (n,) booleans from `where`, or None for all rows.
        weights: (n,) case weights, or None for all ones.
        cohort: What has been read, for statistics to use.
    """

    def __init__(
        self, name: str, given: ArrayLike, weights: ArrayLike | None, where: ArrayLike | None
    ) -> None:
        super().__init__()
        shape = getattr(given, "shape", None)
        shape = read_all(name, given)[0].shape if shape is None else shape
        if not shape:
            raise ValueError(f"`{name}` must have one entry per row, but is a scalar.")
        self.n, self._name = shape[0], name
        if self.n > MAX_ROWS:
            raise ValueError(f"`{name}` has {self.n:,} rows; the limit is {MAX_ROWS:,}.")
        self._base: Any = None
        self._labels = _RowLabels(name, self.n)
        self.check_index = self._labels.check
        self.check_index(name, given)
        self.active: Column | None = None
        if where is not None:
            self.active = self.flag("where", where, "`where` must be boolean.")
        self.weights = None if weights is None else self._weights(weights)
        self.cohort = Cohort(self.live if self.weights is None else self.weights)

    def replace(self, **changes: object) -> Self:
        """A copy with other attributes. Its checks count for this gate too."""
        new = object.__new__(type(self))
        vars(new).update(vars(self), _base=self.base, **changes)
        return new

    def with_cohort(self, **changes: object) -> Self:
        return self.replace(cohort=self.cohort.replace(**changes))

    def weighted(self, given: ArrayLike | None) -> Self:
        if given is None:
            return self
        weights = self._weights(given)
        return self.replace(weights=weights).with_cohort(weights=weights)

    @property
    def base(self) -> Self:
        """The gate that this one is a copy of. What is read through that serves all its copies."""
        return self._base or self

    @property
    def index(self) -> Any:
        """The rows' labels as a pandas Index, or None if no column so far has had any."""
        return self._labels.index

    @property
    def live(self) -> Column:
        """The rows that count: active, with a positive weight."""
        if self.weights is not None:
            return self.weights > 0
        return np.ones(self.n, bool) if self.active is None else self.active

    def among_active(self, flags: Column) -> Column:
        if self.active is None:
            return flags
        return flags & self.active.reshape(self.n, *(1,) * (flags.ndim - 1))

    def forbid_rows(self, bad: Column, message: str, advice: str = "") -> None:
        bad = self.among_active(bad)

        def detail() -> str:
            rows = np.flatnonzero(np.reshape(bad, (self.n, -1)).any(1))
            return f"Found in {len(rows):,} of {self.n:,} rows, first in row {rows[0]}. {advice}"

        self.forbid(bad, message, detail)

    def unchecked(
        self, name: str, given: ArrayLike, *, wide: bool = False, labels: bool = False
    ) -> tuple[Column, Column | None]:
        """Values and missing entries, of shape (n,), or also (n, H) if `wide`."""
        shape = getattr(given, "shape", None)
        if shape is not None:
            self._check_shape(name, tuple(shape), wide)
        self.check_index(name, given)
        values, missing = read_all(name, given, labels=labels)
        if shape is None or tuple(shape) != values.shape:
            self._check_shape(name, values.shape, wide)
        if values.ndim == 2 and not wide:
            return values[:, 0], None if missing is None else missing[:, 0]
        return values, missing

    def _check_shape(self, name: str, shape: tuple[int, ...], wide: bool) -> None:
        if not shape or shape[0] != self.n:
            turned = " It looks transposed: rows go first." * (shape[1:] == (self.n,))
            raise ValueError(
                f"`{name}` has shape {shape}, but `{self._name}` has length {self.n}.{turned}"
            )
        if len(shape) > 2 or not (wide or shape[1:] in ((), (1,))):
            wanted = "(n,) or (n, H)" if wide else "(n,)"
            raise ValueError(
                f"`{name}` must have shape {wanted}, not {shape}. Pass one model at a time."
            )

    def column(
        self,
        name: str,
        given: ArrayLike,
        kind: str = "number",
        *,
        wide: bool = False,
        least: bool = False,
    ) -> Column:
        """A checked column. Rows that play no part hold zero, or with `least` the least value."""
        labels = kind == "label" and not wide  # In a matrix, numbers are measurements.
        values, missing = self.unchecked(name, given, wide=wide, labels=labels)
        if missing is not None:
            advice = "Drop those rows, or leave them out with `where=`." * (name != "where")
            self.forbid_rows(missing, f"`{name}` has NaN or missing values.", advice)
        check_kind(name, values, kind)
        if on_host(values) and not on_host(self.active):
            keep = None if missing is None else ~missing  # Masking would narrow the values.
        else:
            keep = self.active
        return values if keep is None else _filled(values, keep, least)

    def flag(self, name: str, given: ArrayLike, message: str, advice: str = "") -> Column:
        values = self.column(name, given)
        if values.dtype == bool:
            return values
        raised = values == 1
        self.forbid_rows(~raised & (values != 0), message, advice)
        return raised

    @remembered
    def grouping(self, name: str, given: ArrayLike | None, /) -> Ranking | None:
        """The rows in the order of their labels."""
        if given is None:
            return None
        values = self.column(name, given, "label")
        if values.dtype == object:  # Such labels may have no order of their own.
            found = set(values.tolist())
            numbers = all(isinstance(x, int | float | Decimal) for x in found)
            distinct = sorted(found) if numbers else sorted(found, key=repr)
            codes = {label: code for code, label in enumerate(distinct)}
            values = np.fromiter(map(codes.get, values), np.int32)
        elif values.dtype.kind in "UST":
            values = np.unique(values, return_inverse=True)[1]
        return ranking(values)

    @remembered
    def labels(self, name: str, given: ArrayLike | None, /) -> Column | None:
        """Codes below n that are equal where the labels are."""
        groups = self.grouping(name, given)
        return None if groups is None else groups.rank

    def named_groups(self, name: str, given: Any) -> tuple[np.ndarray, list[tuple[Any, int]]]:
        """The rows' codes on the host, and each label in use with its code.

        Categories keep their own order, and other labels are sorted.
        """
        labels = np.asarray(self.column(name, given, "label"))
        codes, live = np.asarray(self.labels(name, given)), np.flatnonzero(self.live)
        first = live[np.unique(codes[live], return_index=True)[1]]
        if (order := category_codes(given)) is not None:
            first = first[np.argsort(order[first])]
        return codes, list(zip(map(_in_full, labels[first]), codes[first], strict=True))

    @remembered
    def _weights(self, given: ArrayLike) -> Column:
        values = widened(self.column("weights", given))
        if values.dtype == bool:  # They only leave rows out, so the code for no weights serves.
            return self.among_active(values)
        self.forbid_rows(values < 0, "`weights` must not be negative.")
        weights = to_float(values)
        if self.active is not None:
            weights = xp.where(self.active, weights, 0)
        too_wide = f"`weights` must be finite, and within the range of {weights.dtype}."
        self.forbid_rows(weights == np.inf, too_wide)
        if at_hand(weights) and self.n:
            tiny = weights.max() < np.finfo(weights.dtype).tiny * 2**24
            self.forbid(tiny & values.any(), too_wide)
        return weights


def _in_full(label: object) -> object:
    """A long whole number as an integer, which prints with all its digits."""
    long = isinstance(label, float) and 1e12 <= abs(label) < WHOLE_FLOATS and label.is_integer()
    return int(label) if long else label  # type: ignore[call-overload]


@remembered
def _filled(values: Column, keep: Column, least: bool) -> Column:
    """The values that are to be kept, and zero or the least of those in the other places."""
    keep = keep.reshape(keep.shape + (1,) * (values.ndim - keep.ndim))
    if not on_host(values):
        fill = values.dtype.type(0)
        if least:
            known = jax.lax.stop_gradient(values)
            fill = xp.where(keep, known, xp.where(keep, known, 0).max()).min().astype(values.dtype)
        return xp.where(keep, values, fill)
    kept = values[np.broadcast_to(keep, values.shape)] if least else values[:0]
    filled = np.array(values)  # A copy keeps a time zone.
    np.copyto(filled, kept.min() if kept.size else np.zeros((), values.dtype), where=~keep)
    return filled
