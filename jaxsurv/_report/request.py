"""The options of a report, once they have been checked."""

from typing import NamedTuple

import numpy as np
from jax import Array

from jaxsurv._report.arguments import Models
from jaxsurv._report.findings import Time


class Request(NamedTuple):
    """What a report and its subgroups' reports share.

    Attributes:
        models: In the caller's order of rows.
        times: Those of the integrated scores.
        cox: Whether calibration comes from Cox models.
    """

    models: Models
    times: np.ndarray | None
    tau: Time | None
    cause: int | None
    time_unit: str | None
    bins: int
    thresholds: np.ndarray | None
    full: bool
    cox: bool
    replicates: int
    key: Array | None
    keep_terms: bool
