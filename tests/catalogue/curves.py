"""Calls of predicted curves."""

import jaxsurv as js
from tests.catalogue.entry import Entry, plain


def _curves(d, options):
    where = options.get("where")
    return js.PredictedCurves.from_incidence(d["probability"], d["horizons"], where=where)


def _of_curves(function, **fixed):
    return plain(function, _curves, "time", "event", **fixed)


ENTRIES = {
    "d_calibration": Entry(
        _of_curves(js.d_calibration, bins=3), "other", from_origin=True, repeats=False
    ),
    "antolini_of_curves": Entry(_of_curves(js.antolini_c), "other", from_origin=True, loops=2),
    "loss_of_curves": Entry(
        _of_curves(js.concordance_loss, temperature=0.1), "other", from_origin=True, loops=1
    ),
}
