"""Trains a Cox model and a network on the Rotterdam cohort, and validates both on GBSG."""

import sys

import jax
import numpy as np
import optax
from data import breast_cancer
from models import fit_cox, init_network, network
from tqdm import trange

import jaxsurv as js

HORIZONS, TAU = [365, 730, 1095, 1460, 1825], 1825
train, test = breast_cancer()

beta = np.asarray(fit_cox(*train))
for name, cohort, published in ("Rotterdam", train, 0.673), ("GBSG", test, 0.658):
    c = js.harrell_c(cohort.x @ beta, cohort.time, cohort.event)
    print(f"Cox model on {name}: Harrell's C {c:.3f} (Royston and Altman: {published})")

# The censoring weights are computed once, and then batched like any other column.
ipcw = np.asarray(js.ipcw(train.time, train.event))
optimiser = optax.adamw(3e-3, weight_decay=0.1)


def loss(params, batch, ipcw):
    risk = network(params, batch.x)
    return js.concordance_loss(risk, batch.time, batch.event, ipcw=ipcw, tau=TAU, temperature=0.3)


@jax.jit
def step(params, state, batch, ipcw):
    updates, state = optimiser.update(jax.grad(loss)(params, batch, ipcw), state, params)
    return optax.apply_updates(params, updates), state


params, rng = init_network(jax.random.key(0), train.x.shape[1]), np.random.default_rng(0)
state = optimiser.init(params)
for _ in trange(400, desc="Training the network"):
    rows = rng.choice(len(ipcw), 256, replace=False)
    params, state = step(params, state, train.take(rows), ipcw[rows])

models = {"Cox": lambda x: x @ beta, "Network": lambda x: network(params, x)}
risks, probabilities = {}, {}
for name, model in models.items():
    # From scores to probabilities: a slope and a baseline, both fitted on the training rows.
    fitted, risks[name] = model(train.x), model(test.x)
    slope = js.calibration_slope(fitted, train.time, train.event)
    baseline = js.breslow(slope * fitted, train.time, train.event)
    probabilities[name] = baseline.event_probability(slope * risks[name], HORIZONS)

print("\nOn GBSG, with 95% intervals from 1,000 vmapped bootstrap replicates:")
for title, metric, options in [
    ("Harrell's C", js.harrell_c, {}),
    ("Uno's C to 5 years", js.uno_c, {"tau": TAU}),
    ("AUC at 5 years", js.cumulative_dynamic_auc, {"horizons": TAU}),
]:
    for name, risk in risks.items():
        found = js.bootstrap(metric, risk, test.time, test.event, key=jax.random.key(1), **options)
        print(f"  {title:20}{name:9}{found.value:.3f} ({found.low:.3f} to {found.high:.3f})")

report = js.evaluate(
    risks, test.time, test.event, HORIZONS, tau=TAU, probabilities=probabilities, bins=5
)
path = sys.argv[1] if len(sys.argv) > 1 else "report.png"
report.plot().savefig(path, dpi=100)
print(f"\nThe full report on GBSG, with times in days:\n\n{report}\n\nIts figure is in {path}.")
