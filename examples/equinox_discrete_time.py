"""An Equinox model with one hazard per interval, scored by Antolini's C and the Brier score."""

import equinox as eqx
import jax
import numpy as np
import optax
from data import simulated

import jaxsurv as js

GRID = np.linspace(0.2, 2.0, 10)  # Where each interval ends.
train, test = simulated(2000), simulated(1000, seed=1)
model = eqx.nn.MLP(8, len(GRID), width_size=32, depth=1, key=jax.random.key(0))
optimiser = optax.adam(1e-2)


def loss(model):
    return js.hazard_loss(jax.vmap(model)(train.x), train.time, train.event, GRID)


@eqx.filter_jit
def step(model, state):
    updates, state = optimiser.update(eqx.filter_grad(loss)(model), state)
    return eqx.apply_updates(model, updates), state


state = optimiser.init(eqx.filter(model, eqx.is_array))
for _ in range(100):
    model, state = step(model, state)

curves = js.PredictedCurves.from_logits(jax.vmap(model)(test.x), GRID, kind="hazard")
brier = js.integrated_brier_score(curves, test.time, test.event, GRID)
print(f"Integrated Brier score {brier:.3f}")
print(f"Antolini {js.antolini_c(curves, test.time, test.event):.3f}")
