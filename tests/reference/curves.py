"""Writes curves.json. It needs pycox, SurvivalEVAL, and `Rscript` with survival and jsonlite."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

SURVFIT = """
library(survival)
set.seed(1)
n <- 60
d <- data.frame(x = round(rnorm(n), 2), strata = rep(c("a", "b", "c"), 20))
d$weights <- 1 + 1:n %% 4 / 2
d$time <- pmin(ceiling(10 * rexp(n, exp(d$x))), 15)
d$event <- rbinom(n, 1, 0.7) * (d$time < 15)
d$entry <- floor(d$time * runif(n, 0, 0.6))
fit <- coxph(Surv(entry, time, event) ~ x + strata(strata), d, weights, ties = "breslow")
new <- data.frame(x = c(-3, 0.3, 1.2, -0.4), strata = c("c", "a", "b", "a"))
curves <- survfit(fit, new, ctype = 1, stype = 2)
table <- summary(curves, rmean = 9)$table
horizons <- c(0.5, 3, 8.5)
cat(jsonlite::toJSON(c(d[-1], list(
  score = d$x * coef(fit), new_score = new$x * coef(fit), new_strata = new$strata,
  horizons = horizons, survival = matrix(summary(curves, horizons)$surv, 4, byrow = TRUE),
  median = unname(table[, "median"]), restricted_mean = unname(table[, "rmean"])
)), digits = 12, na = "null"))
"""


def from_python():
    """No two curves are tied at an event, as pycox would give those no credit."""
    from pycox.evaluation import EvalSurv
    from SurvivalEVAL import SurvivalEvaluator

    rng, grid = np.random.default_rng(0), np.array([0, 1.0, 3, 6, 10, 20])
    scale, shape = np.exp(rng.normal([2, 0], 0.5, (60, 2))).T
    survival = np.exp(-((grid / scale[:, None]) ** shape[:, None])).round(8)
    time = np.clip(scale * rng.exponential(size=60), 1.5, 19).round(1)
    event = rng.integers(0, 4, 60).clip(0, 1)
    evaluator = SurvivalEvaluator(survival, grid, time, event)
    p_value, histogram = evaluator.d_calibration()
    found = {
        "pycox_step": EvalSurv(pd.DataFrame(survival.T, grid), time, event).concordance_td(
            "antolini"
        ),
        "survival_eval_linear": evaluator.concordance_time_dependent()[0],
        "histogram": histogram,
        "p_value": p_value,
    }
    found |= {"grid": grid, "survival": survival, "time": time, "event": event}
    return {name: np.asarray(x).tolist() for name, x in found.items()}


if __name__ == "__main__":
    from_r = subprocess.run(
        ["Rscript", "-"], input=SURVFIT, text=True, stdout=subprocess.PIPE, check=True
    )
    values = {"curves": from_python(), "survfit": json.loads(from_r.stdout)}
    Path(__file__).with_name("curves.json").write_text(json.dumps(values) + "\n")
