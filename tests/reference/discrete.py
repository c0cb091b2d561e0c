"""Writes discrete.json: a simulated cohort, and what pycox and SurvivalEVAL make of it."""

import importlib.metadata
import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pycox.evaluation import EvalSurv
from pycox.models import loss
from SurvivalEVAL.evaluations.prediction_error.mean_error import mean_error


def likelihood(function, logits, interval, event):
    logits = torch.tensor(logits, requires_grad=True)
    value = function(logits, torch.tensor(interval), torch.tensor(event * 1.0))
    return value.item(), torch.autograd.grad(value, logits)[0].round(decimals=9).tolist()


def main():
    rng, n = np.random.default_rng(0), 40
    grid, tau = np.array([2.0, 5, 9, 16]), 12
    risk = rng.normal(size=n)
    latent, censored = 12 * rng.exponential(np.exp(-risk)), rng.uniform(0, 24, n)
    time, event = np.minimum(latent, censored).round(4), (latent <= censored) * 1
    survival = np.exp(-np.outer(np.exp(risk), grid / 12)).round(4)
    logits, predicted = rng.normal(-1, 1, (n, 4)).round(2), (8 * np.exp(-risk)).round(2)
    interval = rng.integers(0, 4, n)
    data = {"time": time, "event": event, "grid": grid, "tau": tau, "survival": survival}
    data |= {"logits": logits, "predicted": predicted, "interval": interval}

    scores = EvalSurv(pd.DataFrame(survival.T, grid), time, event, censor_surv="km")
    # IPCW-D reads only events, so the rows that reach tau are given one there.
    capped = np.minimum(time, tau), (event > 0) | (time >= tau)
    options = {"method": "IPCW-D", "truncation_time": tau}
    values = {
        "hazard": likelihood(loss.nll_logistic_hazard, logits, interval, event),
        "pmf": likelihood(loss.nll_pmf, logits, interval, event),
        "nbll": scores.nbll(grid).tolist(),
        "ipcw_d": [
            mean_error(predicted, *capped, *capped, error_type=x, **options)
            for x in ("absolute", "squared")
        ],
    }
    found = {
        "versions": {name: importlib.metadata.version(name) for name in ("pycox", "SurvivalEVAL")},
        "data": {name: np.asarray(x).tolist() for name, x in data.items()},
        **values,
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
