"""One vmap trains an ensemble; two more score every member on every bootstrap replicate."""

import jax
import numpy as np
import optax
from data import simulated
from models import init_network, network

import jaxsurv as js

train, test = simulated(500), simulated(500, seed=1)
optimiser = optax.adam(1e-2)


def fit(key):
    def loss(params):
        return js.concordance_loss(network(params, train.x), train.time, train.event)

    def step(carry, _):
        updates, state = optimiser.update(jax.grad(loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    params = init_network(key, 8)
    return jax.lax.scan(step, (params, optimiser.init(params)), length=60)[0][0]


def uno(risk, weights):
    return js.uno_c(risk, test.time, test.event, tau=2.0, weights=weights)


ensemble = jax.vmap(fit)(jax.random.split(jax.random.key(0), 5))
risks = jax.vmap(network, (0, None))(ensemble, test.x)
resamples = js.bootstrap_weights(jax.random.key(1), len(test.time), 500)
table = jax.jit(jax.vmap(jax.vmap(uno, (None, 0)), (0, None)))(risks, resamples)  # (5, 500)
for member, (low, middle, high) in enumerate(np.quantile(table, [0.025, 0.5, 0.975], 1).T):
    print(f"Member {member}: 95% interval {low:.3f} to {high:.3f}, median Uno {middle:.3f}")
