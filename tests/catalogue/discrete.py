"""Calls of discrete-time losses, and of errors in probability and in time."""

import jaxsurv as js
from tests.catalogue.entry import Entry, plain

_CHANCES = "probability", "time", "event", "horizons"
# tests/metrics/test_likelihoods_and_errors.py has longer grids.
_ONE_INTERVAL = "risk", "time", "event", "horizon"
_LIKELIHOOD = {"kind": "loss", "from_origin": True, "by_value": True, "by_one_row": True}
ENTRIES = {
    "log_loss": Entry(plain(js.log_loss, *_CHANCES), by_one_row=True),
    "integrated_log_loss": Entry(plain(js.integrated_log_loss, *_CHANCES), by_one_row=True),
    "time_error": Entry(
        plain(js.time_error, "positive", "time", "event", tau="@tau"),
        from_origin=True,
        in_time_units=True,
        by_one_row=True,
    ),
    "hazard_loss": Entry(plain(js.hazard_loss, *_ONE_INTERVAL), **_LIKELIHOOD),
    "pmf_loss": Entry(plain(js.pmf_loss, *_ONE_INTERVAL), **_LIKELIHOOD),
}
