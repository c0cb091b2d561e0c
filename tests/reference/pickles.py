"""Writes pickled accumulators that every later release must open. Never rewrite a stored file.

Run it with the name of the file to make, and the accumulators to put there, or none for all:

    python tests/reference/pickles.py accumulator_format_3

The files `accumulator_format_2_*` came from the same command under earlier code. So did the
accumulators in `orbax_frame_v1.zip`, which the first release saved as `checkpoints.py` does.

Each accumulator holds the first three rows of its batch.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import jaxsurv as js

RISK, TIME, EVENT = np.array([3.0, 1, 2, 0]), np.array([1, 2, 3, 4]), np.array([1, 1, 1, 0])
SURVIVAL = np.array([[0.5, 0.25], [0.75, 0.5], [0.5, 0.125], [1.0, 0.75]])
LOGITS, GRID, STRATA = np.stack([SURVIVAL, -SURVIVAL], 2), np.array([2, 4]), ["a", "b", "b", "a"]
Curves = js.PredictedCurves
PREDICTIONS = {
    "scores": lambda: RISK,
    "survival": lambda: Curves.from_survival(SURVIVAL, GRID),
    "incidence": lambda: Curves.from_incidence(1 - SURVIVAL, GRID, interpolation="step"),
    "hazards": lambda: Curves.from_hazards(SURVIVAL / 2, GRID),
    "logits": lambda: Curves.from_logits(SURVIVAL, GRID, kind="pmf"),
    "one_cause": lambda: Curves.from_logits(LOGITS, GRID, kind="hazard", cause=1),
    "all_causes": lambda: Curves.from_logits(LOGITS, GRID, kind="hazard"),
    "cox": lambda: js.breslow(RISK, TIME, EVENT).curves(RISK),
    "cox_strata": lambda: js.breslow(RISK, TIME, EVENT, strata=STRATA).curves(RISK, strata=STRATA),
    "rolling": lambda: Curves.from_survival(SURVIVAL, GRID),
    "durations": lambda: Curves.from_survival(SURVIVAL, GRID.astype("m8[D]")),
    "cox_durations": lambda: js.breslow(RISK, TIME.astype("m8[D]"), EVENT).curves(RISK),
}


def empty(name):
    return js.Accumulator(2, rolling=True) if name == "rolling" else js.Accumulator(6)


def batch(name, rows):
    """The arguments of `add`."""
    time = TIME.astype("m8[D]") if "durations" in name else TIME
    return PREDICTIONS[name]()[rows], time[rows], EVENT[rows]


if __name__ == "__main__":
    saved = {name: empty(name).add(*batch(name, slice(3))) for name in sys.argv[2:] or PREDICTIONS}
    (Path(__file__).parent / f"{sys.argv[1]}.pickle").write_bytes(pickle.dumps(saved, protocol=4))
