"""Writes clinical.json: a simulated cohort, and what dcurves, SurvivalEVAL and R make of it.

It needs those two packages, and `Rscript` with survival, rms, riskRegression and prodlim.
"""

import json
import subprocess
from pathlib import Path

import dcurves
import numpy as np
import pandas as pd
from SurvivalEVAL.evaluations.calibration.single_time.integrated_calibration_index import (
    integrated_calibration_index,
)

HORIZON, THRESHOLDS = 30, [0.05, 0.2, 0.35, 0.5, 0.875, 0.99]


def cohort(n=200):
    rng = np.random.default_rng(14)
    x = rng.normal(size=n)
    latent, censored = 70 * rng.exponential(np.exp(-x)), rng.uniform(0, 120, n)
    time, event = np.ceil(np.minimum(latent, censored)), (latent <= censored) * 1
    p = -np.expm1(-0.4 * np.exp(1.2 * x + rng.normal(0, 0.4, n)))
    p = np.round(0.85 * p + 0.001, 4)
    p[np.flatnonzero((event == 0) & (time < HORIZON))[0]] = 0.9  # Its risk cannot be told.
    entry = np.floor(time * rng.uniform(-1, 0.9, n)).clip(0)
    causes = event * rng.choice([1, 1, 2], n)
    return pd.DataFrame({"p": p, "time": time, "event": event, "causes": causes, "entry": entry})


def main():
    d, path = cohort(), Path(__file__).with_suffix(".json")
    found = {"horizon": HORIZON, "thresholds": THRESHOLDS, "data": d.to_dict("list")}
    path.write_text(json.dumps(found))
    command = ["Rscript", path.with_suffix(".R"), path]
    found["R"] = json.loads(subprocess.check_output(command))
    curves = dcurves.dca(d, "event", ["p"], THRESHOLDS, time=HORIZON, time_to_outcome_col="time")
    found["dcurves"] = {
        model: [None if pd.isna(x) else x for x in rows.net_benefit]
        for model, rows in curves.groupby("model")
    }
    summary = integrated_calibration_index(d.p.values, d.time.values, d.event.values, HORIZON)
    found["SurvivalEVAL"] = [float(summary[name]) for name in ("ICI", "E50", "E90", "E_max")]
    path.write_text(json.dumps(found, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
