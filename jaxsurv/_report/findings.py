"""What `evaluate` found. Text, HTML and figures are made from this."""

import dataclasses
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from jaxsurv._core.results import bounds_of, ranged, within
from jaxsurv._inference.intervals import Estimate
from jaxsurv._inputs.placement import Deferred
from jaxsurv._metrics.auc import Roc
from jaxsurv._metrics.calibration import Calibration
from jaxsurv._metrics.smooth_calibration import SmoothCalibration
from jaxsurv._nonparametric.curve import Curve

Time: TypeAlias = float | np.timedelta64 | np.datetime64
R = TypeVar("R", "Row", "Contrast")


def plain_time(value: Any) -> Time:
    """A time as a Python number, or as it is if it has a unit."""
    scalar = np.asarray(value).flat[0]
    if scalar.dtype.kind in "mM":
        return scalar
    return int(scalar) if scalar.dtype.kind in "iu" else float(str(scalar))  # 0.1 stays 0.1.


@ranged()
class Row(NamedTuple):
    """One estimate; or with `versus`, the paired difference `model - versus` and its p-value.

    Only a metric at thresholds, such as net benefit, has a `threshold`.
    """

    metric: str
    horizon: Time | None
    model: str
    versus: str | None
    value: float
    se: float
    low: float
    high: float
    p_value: float | None
    threshold: float | None = None


@ranged()
class Contrast(NamedTuple):
    """One model's estimate in `group` minus that in the group `versus`, and its p-value."""

    metric: str
    horizon: Time | None
    model: str
    group: str
    versus: str
    value: float
    se: float
    low: float
    high: float
    p_value: float
    threshold: float | None = None


def listed(
    kind: type[R], labels: tuple[Any, ...], result: Any, k: int = 0, threshold: float | None = None
) -> R:
    """A `Row` or a `Contrast`, from its first fields and the k-th value of a result."""
    columns = (getattr(result, x, None) for x in ("value", "se", "low", "high", "p_value"))
    numbers: Any = (None if x is None else float(np.ravel(x)[k]) for x in columns)
    return within(kind._make([*labels, *numbers, threshold]), bounds_of(result))


class Check(NamedTuple):
    """A chi-squared test of an assumption, which a small p-value speaks against.

    Attributes:
        name: "d_calibration", "censoring" or "entry".
        of: The model whose curves or scores were tested, or the keyword that gave the groups.
    """

    name: str
    of: str
    statistic: float
    df: int
    p_value: float


class Support(NamedTuple):
    """The rows behind Uno's C (`horizon` is None) or behind one horizon, and their weights.

    Attributes:
        cases: For Uno's C, the events before `tau`.
        largest_weight: For Uno's C it is squared, as in the index.
        largest_share: The largest weight's share of the total.
        effective_n: The number of equal weights that would be as precise.
    """

    horizon: Time | None
    cases: int
    controls: int | None
    largest_weight: float
    largest_share: float
    effective_n: float


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """The fields of a `Report`, which describes them."""

    n: int
    events: int
    censored_share: float
    tau: Time | None
    cause: int | None
    level: float
    estimator: str
    rows: list[Row]
    support: list[Support]
    notes: list[str]
    censoring: Curve | None
    _curves: dict[str, Deferred[Any]] = dataclasses.field(default_factory=dict)
    models: list[str] = dataclasses.field(default_factory=list)
    start_stop_rows: int | None = None
    time_unit: str | None = None
    checks: list[Check] = dataclasses.field(default_factory=list)
    groups: "dict[str, Findings]" = dataclasses.field(default_factory=dict)
    contrasts: list[Contrast] = dataclasses.field(default_factory=list)
    risks: dict[str, dict[Time, np.ndarray]] = dataclasses.field(default_factory=dict)
    titles: dict[str, str] = dataclasses.field(default_factory=dict)

    def _read(self, name: str) -> dict[Any, Any]:
        return self._curves[name].value if name in self._curves else {}

    @property
    def censoring_curves(self) -> dict[str | None, Curve]:
        return self._read("censoring") or ({} if self.censoring is None else {None: self.censoring})

    @property
    def roc(self) -> dict[str, dict[Time, Roc]]:
        return self._read("roc")

    @property
    def calibration(self) -> dict[str, dict[Time, Calibration]]:
        return self._read("calibration")

    @property
    def observed(self) -> dict[str, dict[Time, Estimate]]:
        return self._read("observed")

    @property
    def smooth(self) -> dict[str, dict[Time, SmoothCalibration]]:
        return self._read("smooth")
