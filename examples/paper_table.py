"""A paper's table: three networks on Rotterdam's node-positive patients, over five folds.

Give a path as the argument to write the table as LaTeX too.
"""

import functools
import sys
from pathlib import Path

import jax
import numpy as np
import optax
from data import breast_cancer
from models import init_network, network

import jaxsurv as js

GRID, HORIZONS = np.linspace(0.5, 7, 14), [1, 2, 3, 4, 5]  # In years.
METRICS = ["antolini_c", "auc", "integrated_brier", "integrated_log_loss", "d_calibration"]
LOSSES = {
    "Cox": js.cox_loss,
    "Concordance": js.concordance_loss,
    "Discrete-time": functools.partial(js.hazard_loss, grid=GRID),
}


@functools.partial(jax.jit, static_argnums=0)
def fit(name, batches, x):
    """The trained network's output for `x`."""
    params, optimiser = init_network(jax.random.key(0), 8), optax.adamw(1e-2, weight_decay=0.1)
    if name == "Discrete-time":  # A logit for each interval, and not one score.
        params["output"] = params["output"][:, None].repeat(len(GRID), 1)
        params["offset"] = np.full((1, len(GRID)), -2.5)

    def output(params, x):
        return network(params, x) + params.get("offset", 0)

    def step(carry, batch):
        params, state = carry
        gradient = jax.grad(lambda p: LOSSES[name](output(p, batch.x), batch.time, batch.event))
        updates, state = optimiser.update(gradient(params), state, params)
        return (optax.apply_updates(params, updates), state), None

    return output(jax.lax.scan(step, (params, optimiser.init(params)), batches)[0][0], x)


def held_out_curves(name, cohort, training, batches):
    found = np.asarray(fit(name, batches, cohort.x))
    if name == "Discrete-time":
        return js.PredictedCurves.from_logits(found, GRID, kind="hazard")[~training]
    if name == "Concordance":  # Scores that only rank need a slope to become log-hazards.
        found = found * float(
            js.calibration_slope(found, cohort.time, cohort.event, where=training)
        )
    return js.breslow(found, cohort.time, cohort.event, where=training).curves(found[~training])


cohort, rng = breast_cancer()[0], np.random.default_rng(0)
cohort = cohort._replace(time=cohort.time / 365.25)
fold, reports = rng.permutation(len(cohort.time)) % 5, []
for k in range(5):
    training, test = fold != k, cohort.take(fold == k)
    batches = cohort.take(rng.choice(np.flatnonzero(training), (150, 128)))
    models = {name: held_out_curves(name, cohort, training, batches) for name in LOSSES}
    reports.append(js.evaluate(models, test.time, test.event, HORIZONS, tau=5, time_unit="years"))

table = js.fold_table(reports, metrics=METRICS)
print(table.to_markdown())
if len(sys.argv) > 1:
    Path(sys.argv[1]).write_text(table.to_latex())
