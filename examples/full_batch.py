"""Full-batch training on a million subjects: every step sums over all their pairs.

Give a number as the argument for another size.
"""

import sys

import jax
import jax.numpy as jnp
import optax
from data import simulated

import jaxsurv as js

train = jax.device_put(simulated(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000))
ipcw, optimiser = js.ipcw(train.time, train.event), optax.adam(0.2)


@jax.jit
def step(beta, state, cohort, ipcw):
    def loss(beta):
        return js.concordance_loss(cohort.x @ beta, cohort.time, cohort.event, ipcw=ipcw, tau=2.0)

    value, gradient = jax.value_and_grad(loss)(beta)
    updates, state = optimiser.update(gradient, state)
    return optax.apply_updates(beta, updates), state, value


beta = jnp.zeros(8)
state = optimiser.init(beta)
for count in range(1, 16):
    beta, state, value = step(beta, state, train, ipcw)
    print(f"step {count}: loss {value:.4f}", flush=True)
print(f"Uno {js.uno_c(train.x @ beta, train.time, train.event, ipcw=ipcw, tau=2.0):.3f}")
