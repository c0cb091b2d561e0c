"""Calls of the clinical functions, which the catalogue adds to its tables."""

import jax.numpy as jnp
import numpy as np

import jaxsurv as js
from tests.catalogue.entry import Entry, plain, then

_AT_HORIZON = "first_probability", "time", "event", "horizon"


def _curve(found):
    # Rows that play no part are NaN, and a bad value makes the summaries so.
    return jnp.nansum(found.predicted * found.observed) * found.ici, *found[2:]


def _second_horizon(d, _):
    # By the first horizon there are too few cases for a finite slope. With `get`, the tests of
    # bad `horizons` pass over this call, as they do the others that take one `horizon`.
    return d.get("horizons")[1]


ENTRIES = {
    "scaled_brier_score": Entry(
        plain(js.scaled_brier_score, "probability", "time", "event", "horizons")
    ),
    "net_benefit": Entry(
        plain(js.net_benefit, *_AT_HORIZON, thresholds=np.array([0.25, 0.125])), by_one_row=True
    ),
    "threshold_metrics": Entry(
        plain(js.threshold_metrics, "risk", "time", "event", "horizon", thresholds=[0.25, -0.5]),
        kind="other",
        by_value=True,
    ),
    "smooth_calibration": Entry(
        then(plain(js.smooth_calibration, *_AT_HORIZON), _curve),
        kind="other",
        repeats=False,
        loops=6,  # One is the fit. The others are in the linear algebra of its few coefficients.
        iterates=True,
    ),
    "calibration_line": Entry(
        plain(js.calibration_line, *_AT_HORIZON[:3], _second_horizon),
        kind="other",
        loops=6,
        iterates=True,
    ),
}
