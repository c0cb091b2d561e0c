"""Writes an Orbax checkpoint that every later release must restore. Never rewrite a stored one.

Run it with the name of the archive to make, and the accumulators to put there:

    python tests/reference/checkpoints.py orbax_columns_v1 numbers table cox
    python tests/reference/checkpoints.py orbax_packed_v1 text objects dates durations
"""

import shutil
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

import jaxsurv as js

RISK, TIME, EVENT = [3.0, 1.0, 2.0, 0.0], np.array([1, 2, 3, 4]), [1, 1, 1, 0]
SURVIVAL = [[0.5, 0.25], [0.75, 0.5], [0.5, 0.125], [1.0, 0.75]]


def batches():
    """By name, the arguments of `add`."""
    days, rows = TIME.astype("m8[D]"), {"risk": RISK, "time": TIME, "event": EVENT}
    return {
        "numbers": rows | {"strata": [Decimal("0.1"), Decimal(2)] * 2},
        "table": rows | {"risk": js.PredictedCurves.from_survival(SURVIVAL, [2, 4])},
        "cox": rows | {"risk": js.breslow(RISK, TIME, EVENT).curves(RISK)},
        "text": rows | {"strata": ["a", "Zürich"] * 2},
        "objects": rows | {"strata": [("a", 1), Decimal("0.10000000000000000001")] * 2},
        "dates": rows | {"time": pd.to_datetime(TIME, unit="D", utc=True)},
        "durations": rows
        | {"risk": js.PredictedCurves.from_survival(SURVIVAL, days[1::2]), "time": days},
    }


if __name__ == "__main__":
    import orbax.checkpoint as orbax

    saved = {name: js.Accumulator(6).add(**batches()[name]) for name in sys.argv[2:]}
    with tempfile.TemporaryDirectory() as folder, orbax.StandardCheckpointer() as store:
        store.save(Path(folder) / "step", saved)
        store.wait_until_finished()
        (Path(folder) / "step/commit_success.txt").write_text("")  # It names the folder.
        shutil.make_archive(str(Path(__file__).parent / sys.argv[1]), "zip", folder)
