"""Calls of curves and tests that need no model."""

import jax
import jax.numpy as jnp

import jaxsurv as js
from tests.catalogue.entry import Entry, plain


def _intervals(d, **options):
    """The shared tests spoil `event` as a flag, which `kaplan_meier` is there to notice."""
    survival = js.kaplan_meier(d["time"], d["event"], **options)
    incidence = js.aalen_johansen(d["time"], d["event"], cause=1, **options)
    return jax.tree.map(jnp.multiply, *(x.interval(d["horizons"]) for x in (survival, incidence)))


def _restricted_mean(d, **options):
    return js.kaplan_meier(d["time"], d["event"], **options).restricted_mean(d["tau"])


ENTRIES = {
    # One loop numbers traced labels, and one eliminates the groups.
    "logrank": Entry(
        plain(js.logrank, "positive", "time", "event"), "other", repeats=False, loops=2
    ),
    "aalen_johansen": Entry(_intervals, "other", repeats=False),
    "restricted_mean": Entry(
        _restricted_mean, "other", from_origin=True, in_time_units=True, repeats=False
    ),
}
