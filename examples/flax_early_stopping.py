"""A Flax NNX model, validated in batches after each epoch, with early stopping."""

import numpy as np
import optax
from data import simulated
from flax import nnx

import jaxsurv as js

BATCH, PATIENCE, TAU = 128, 5, 2.0
train, valid = simulated(1024), simulated(700, seed=1)
ipcw = np.asarray(js.ipcw(train.time, train.event))
rngs = nnx.Rngs(0)
model = nnx.Sequential(nnx.Linear(8, 32, rngs=rngs), nnx.relu, nnx.Linear(32, 1, rngs=rngs))
optimiser = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)


@nnx.jit
def train_step(model, optimiser, batch, ipcw):
    def loss(model):
        return js.concordance_loss(model(batch.x), batch.time, batch.event, ipcw=ipcw, tau=TAU)

    optimiser.update(model, nnx.grad(loss)(model))


@nnx.jit
def valid_step(model, seen, batch, real):
    return seen.add(model(batch.x), batch.time, batch.event, where=real)


def validate(model):
    n = len(valid.time)
    seen = js.Accumulator(n)
    for start in range(0, n, BATCH):
        rows = np.arange(start, start + BATCH)  # The last batch is filled up, and masked.
        seen = valid_step(model, seen, valid.take(rows % n), rows < n)
    return float(seen.compute(js.uno_c, tau=TAU))


rng, scores, best = np.random.default_rng(0), [], None
while len(scores) < 200 and (not scores or len(scores) - np.argmax(scores) <= PATIENCE):
    for rows in rng.permutation(len(ipcw)).reshape(-1, BATCH):
        train_step(model, optimiser, train.take(rows), ipcw[rows])
    scores.append(validate(model))
    if scores[-1] == max(scores):
        best = nnx.clone(model)
print(f"Stopped after epoch {len(scores)}. The best model has Uno {validate(best):.3f}")
