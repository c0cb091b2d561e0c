"""Plain optax, with a temperature that falls on a schedule and never forces a recompile."""

import jax
import numpy as np
import optax
from data import simulated
from models import init_network, network

import jaxsurv as js

STEPS, TAU = 600, 2.0
train, test = simulated(4000), simulated(1000, seed=1)
ipcw = np.asarray(js.ipcw(train.time, train.event))
schedule, optimiser = optax.exponential_decay(1.0, STEPS, 0.3), optax.adam(3e-3)


@jax.jit
def step(params, state, count, batch, ipcw):
    def loss(params):
        rows = network(params, batch.x), batch.time, batch.event
        return js.concordance_loss(*rows, ipcw=ipcw, tau=TAU, temperature=schedule(count))

    updates, state = optimiser.update(jax.grad(loss)(params), state)
    return optax.apply_updates(params, updates), state


params, rng = init_network(jax.random.key(0), 8), np.random.default_rng(0)
state = optimiser.init(params)
for count in range(1, STEPS + 1):
    rows = rng.choice(len(ipcw), 256, replace=False)
    params, state = step(params, state, count, train.take(rows), ipcw[rows])
    if count % 150 == 0:
        held_out, temperature = (network(params, test.x), test.time, test.event), schedule(count)
        stuck = js.saturation(*held_out, tau=TAU, temperature=temperature)
        c = js.uno_c(*held_out, tau=TAU)
        print(f"step {count}: temperature {temperature:.2f}, {stuck:.0%} saturated, Uno {c:.3f}")
