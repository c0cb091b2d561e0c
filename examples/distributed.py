"""Data-parallel training and evaluation. Pairs span processes, so any number gives one result.

For two processes on one machine:

    python examples/distributed.py 0 2 127.0.0.1:9911 &
    python examples/distributed.py 1 2 127.0.0.1:9911

Without arguments it runs as one process.
"""

import sys

import jax
import numpy as np
import optax
from data import simulated
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from models import init_network, network

import jaxsurv as js

if len(sys.argv) > 1:
    process, processes, address = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    jax.distributed.initialize(address, processes, process, coordinator_bind_address=address)
mesh = jax.make_mesh((jax.device_count(),), ("rows",), axis_types=(AxisType.Auto,))


def load(seed):
    """Each process supplies only its own rows."""
    own = np.split(np.arange(512), jax.process_count())[jax.process_index()]
    sharding = NamedSharding(mesh, PartitionSpec("rows"))
    return jax.make_array_from_process_local_data(sharding, simulated(512, seed).take(own))


train, test = load(0), load(1)
ipcw, optimiser = js.ipcw(train.time, train.event), optax.sgd(2.0)


@jax.jit
def step(params, state, cohort, ipcw):
    def loss(params):
        risk = network(params, cohort.x)
        return js.concordance_loss(risk, cohort.time, cohort.event, ipcw=ipcw, tau=2.0)

    updates, state = optimiser.update(jax.grad(loss)(params), state)
    return optax.apply_updates(params, updates), state


params = init_network(jax.random.key(0), 8)
state = optimiser.init(params)
for _ in range(30):
    params, state = jax.block_until_ready(step(params, state, train, ipcw))

found = js.estimate(js.uno_c, jax.jit(network)(params, test.x), test.time, test.event, tau=2.0)
print(f"SE {found.se:.6f}, Uno {found.value:.6f}")
