"""An Equinox model with one hazard per interval, scored by Antolini's C and the Brier score."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from data import simulated

import jaxsurv as js

GRID = np.linspace(0.2, 2.0, 10)  # Where each interval ends.
train, test = simulated(2000), simulated(1000, seed=1)
survived = train.time[:, None] > GRID
failed = train.event[:, None] & ~survived & (train.time[:, None] > GRID - 0.2)

model = eqx.nn.MLP(8, len(GRID), width_size=32, depth=1, key=jax.random.key(0))
optimiser = optax.adam(1e-2)


def loss(model):
    errors = optax.sigmoid_binary_cross_entropy(jax.vmap(model)(train.x), failed)
    return errors.mean(where=survived | failed)


@eqx.filter_jit
def step(model, state):
    updates, state = optimiser.update(eqx.filter_grad(loss)(model), state)
    return eqx.apply_updates(model, updates), state


state = optimiser.init(eqx.filter(model, eqx.is_array))
for _ in range(100):
    model, state = step(model, state)

probability = 1 - jnp.cumprod(jax.nn.sigmoid(-jax.vmap(model)(test.x)), axis=1)
outcome = test.time, test.event, GRID
null = np.broadcast_to(1 - js.kaplan_meier(train.time, train.event).at(GRID), probability.shape)
brier, null_brier = (js.integrated_brier_score(x, *outcome) for x in (probability, null))
print(f"Integrated Brier score {brier:.3f}, against {null_brier:.3f} for Kaplan-Meier")
print(f"Antolini {js.antolini_c(probability, *outcome):.3f}")
