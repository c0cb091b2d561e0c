"""Does training on a concordance surrogate beat the Cox loss? One network, several losses."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxsurv as js
from benchmarks import pages
from benchmarks.study_cohorts import REAL, SIMULATED

TEMPERATURES, RATES = (0.03, 0.1, 0.3, 1.0, 3.0), (1e-3, 1e-2)
CHECKS, STEPS, BATCH, HIDDEN = 25, 20, 128, 32
LOSSES = {  # The kind of loss, and whether pairs have Uno's weights.
    "Cox": ("cox", False),
    "Sigmoid, Harrell": ("sigmoid", False),
    "Sigmoid, Uno": ("sigmoid", True),
    "Logistic, Harrell": ("logistic", False),
    "Logistic, Uno": ("logistic", True),
    "Mix": ("mix", True),
}


def network(params, x):
    return jax.nn.relu(x @ params[0] + params[1]) @ params[2]


def batch_loss(kind, risk, time, event, ipcw, tau):
    if kind == "cox":
        return js.cox_loss(risk, time, event)
    surrogate = "logistic" if kind == "logistic" else "sigmoid"
    pairs = js.concordance_loss(risk, time, event, ipcw=ipcw, tau=tau, surrogate=surrogate)
    return pairs + 0.2 * js.cox_loss(risk, time, event) if kind == "mix" else pairs


@functools.partial(jax.jit, static_argnums=0)
def fit(kind, key, train, tau, batches, temperature, rate):
    """The network's parameters at each check. Every loss sees scores over the temperature."""
    optimiser, (first, second), inputs = optax.adam(rate), jax.random.split(key), train[0].shape[1]
    params = (
        jax.random.normal(first, (inputs, HIDDEN)) / inputs**0.5,
        jnp.zeros(HIDDEN),
        jax.random.normal(second, (HIDDEN,)) / HIDDEN,
    )

    def step(carry, rows):
        x, *rest = (column[rows] for column in train)
        gradient = jax.grad(lambda p: batch_loss(kind, network(p, x) / temperature, *rest, tau))
        updates, state = optimiser.update(gradient(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    def check(carry, rows):
        carry = jax.lax.scan(step, carry, rows)[0]
        return carry, carry[0]

    return jax.lax.scan(check, (params, optimiser.init(params)), batches)[1]


@jax.jit
def score(history, valid, test, tau, temperature):
    """At the check that is best on the validation rows: C there, C on test rows, saturation."""

    def uno(params, part):
        return js.uno_c(network(params, part[0]), *part[1:], tau=tau)

    found = jax.vmap(uno, (0, None))(history, valid)
    best = jax.tree.map(lambda x: x[found.argmax()], history)
    stuck = js.saturation(network(best, valid[0]), *valid[1:], tau=tau, temperature=temperature)
    return jnp.stack([found.max(), uno(best, test), stuck])


def one_split(x, time, event, seed):
    """Results by loss, temperature and learning rate."""
    rng, n = np.random.default_rng(seed), len(time)
    parts = np.split(rng.permutation(n), [int(0.6 * n), int(0.8 * n)])
    known = x[parts[0]]
    x = np.nan_to_num((x - np.nanmean(known, 0)) / (np.nanstd(known, 0) + 1e-6)).clip(-5, 5)
    train, valid, test = (jax.device_put((x[rows], time[rows], event[rows])) for rows in parts)
    tau = np.quantile(time[parts[0]], 0.8)
    batches = np.stack([rng.choice(len(known), BATCH, False) for _ in range(CHECKS * STEPS)])
    found = []
    for kind, uno in LOSSES.values():
        columns = *train, js.ipcw(*train[1:]) if uno else jnp.ones(len(known))
        fixed = kind, jax.random.key(seed), columns, tau, batches.reshape(CHECKS, STEPS, BATCH)
        for temperature, rate in itertools.product(TEMPERATURES, RATES):
            found.append(score(fit(*fixed, temperature, rate), valid, test, tau, temperature))
    return np.reshape(found, (len(LOSSES), len(TEMPERATURES), len(RATES), 3))


def tuned(results, axes):
    """The results at the setting, among the last `axes` axes, that is best on validation rows."""
    results = results.reshape(*results.shape[: -1 - axes], -1, 3)
    best = results[..., 0].argmax(-1)[..., None, None]
    return np.take_along_axis(results, best, -2)[..., 0, :]


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()
    rows, everything = [], []
    for name, load in (REAL | SIMULATED).items():
        cohort = load()
        everything.append(np.array([one_split(*cohort, seed) for seed in range(options.splits)]))
        test = tuned(everything[-1], 2)[..., 1]
        gaps = (test[:, 1:] - test[:, :1]).T
        cells = [f"{x.mean():+.3f} ({x.std(ddof=1) / len(x) ** 0.5:.3f})" for x in gaps]
        rows.append([name, f"{len(cohort[1]):,}", f"{test[:, 0].mean():.3f}", *cells])
        jax.clear_caches()
    table = pages.table(["Cohort", "n", *LOSSES], rows)
    pages.publish(table, "training.md", "losses", options.write)

    means = tuned(np.array(everything[: len(REAL)]), 1).mean((0, 1))  # By loss and temperature.
    rows = [
        [temperature, *(f"{x:.3f}" for x in means[:, k, 1]), f"{means[2, k, 2]:.0%}"]
        for k, temperature in enumerate(TEMPERATURES)
    ]
    table = pages.table(["Temperature", *LOSSES, "Saturation (sigmoid, Uno)"], rows)
    pages.publish(table, "training.md", "temperatures", options.write)


if __name__ == "__main__":
    main()
