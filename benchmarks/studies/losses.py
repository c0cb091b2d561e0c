"""Does any loss beat Cox's? One network, trained on each loss and scored on held-out rows."""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxsurv as js
from benchmarks import pages
from benchmarks.studies.loss_cohorts import REAL, SIMULATED

TEMPERATURES, RATES = (0.03, 0.3, 1.0, 3.0), (1e-3, 1e-2)
SETTINGS = np.array(list(itertools.product(TEMPERATURES, RATES)))
CHECKS, STEPS, BATCH, HIDDEN, INTERVALS, SPLITS = 25, 20, 128, 32, 10, 10
# Covariates and held-out rows are padded to these sizes, so that the cohorts share compiled code.
INPUTS, HELD_OUT = 24, (320, 640, 1600)


class Rows(NamedTuple):
    x: np.ndarray
    time: np.ndarray
    event: np.ndarray
    ipcw: np.ndarray


class Design(NamedTuple):
    """The grid ends at tau. A discrete model's logits start near `offset`."""

    grid: np.ndarray
    offset: float
    inputs: int

    @property
    def tau(self):
        return self.grid[-1]

    @property
    def early(self):
        return self.grid[2]


def _pairs(surrogate, *, uno):
    return lambda out, b, d: js.concordance_loss(
        out, b.time, b.event, tau=d.tau, ipcw=b.ipcw if uno else None, surrogate=surrogate
    )


LOSSES = {  # Each takes the network's output, a batch and the design.
    "Cox": lambda out, b, d: js.cox_loss(out, b.time, b.event),
    "Sigmoid, Harrell": _pairs("sigmoid", uno=False),
    "Sigmoid, Uno": _pairs("sigmoid", uno=True),
    "Logistic, Harrell": _pairs("logistic", uno=False),
    "Logistic, Uno": _pairs("logistic", uno=True),
    "Mix": lambda *x: LOSSES["Sigmoid, Uno"](*x) + 0.2 * LOSSES["Cox"](*x),
    "Early AUC": lambda out, b, d: js.auc_loss(out, b.time, b.event, d.early, ipcw=b.ipcw),
    "Early Cox": lambda out, b, d: js.cox_loss(out, b.time, b.event, tau=d.early),
    "Hazard": lambda out, b, d: js.hazard_loss(out, b.time, b.event, d.grid),
    "PMF": lambda out, b, d: js.pmf_loss(out, b.time, b.event, d.grid),
}
DISCRETE = {"Hazard": "hazard", "PMF": "pmf"}


def network(params, x, temperature, design):
    """A score for each row, or its logits. Every loss sees them over the temperature."""
    hidden, bias, output, last_bias = params
    out = jax.nn.relu(x @ hidden + bias) @ output / temperature
    return out[:, 0] if out.shape[1] == 1 else out + last_bias + design.offset


@functools.partial(jax.jit, static_argnums=0)
@functools.partial(jax.vmap, in_axes=(None, None, None, None, 0))
def fit(name, key, batches, design, setting):
    """For each setting, the network's parameters at each check."""
    (temperature, rate), (first, second) = setting, jax.random.split(key)
    optimiser, outputs = optax.adam(rate), INTERVALS if name in DISCRETE else 1
    params = (
        jax.random.normal(first, (INPUTS, HIDDEN)) / design.inputs**0.5,
        jnp.zeros(HIDDEN),
        jax.random.normal(second, (HIDDEN, outputs)) / HIDDEN,
        jnp.zeros(outputs),
    )

    def step(carry, batch):
        def loss(params):
            return LOSSES[name](network(params, batch.x, temperature, design), batch, design)

        updates, state = optimiser.update(jax.grad(loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    def check(carry, batches):
        carry = jax.lax.scan(step, carry, batches)[0]
        return carry, carry[0]

    return jax.lax.scan(check, (params, optimiser.init(params)), batches)[1]


@functools.partial(jax.jit, static_argnums=0)
def predict(kind, history, x, design):
    """(settings, checks, 2, n) scores: one for the time up to tau, and one for the early event."""

    def scores(params, temperature):
        out = network(params, x, temperature, design)
        if kind is None:
            return jnp.stack([out, out]) * temperature
        curves = js.PredictedCurves.from_logits(out, design.grid, kind=kind)
        return jnp.stack(
            [-curves.restricted_mean(design.tau), curves.event_probability(design.early)]
        )

    return jax.vmap(jax.vmap(scores, (0, None)))(history, SETTINGS[:, 0])


@jax.jit
def score(valid_scores, test_scores, valid, test, design):
    """(settings, 2, 3) for Uno's C and the early AUC, each at the check that validates best.

    The last axis has the metric on validation rows, that on test rows, and the saturation.
    """

    def uno(risk, time, event, where):
        return js.uno_c(risk, time, event, tau=design.tau, where=where)

    def auc(risk, time, event, where):
        return js.cumulative_dynamic_auc(risk, time, event, design.early, where=where)

    def at_best(metric, valid_scores, test_scores, temperature):
        found = jax.vmap(lambda risk: metric(risk, *valid))(valid_scores)
        best, options = found.argmax(), {"tau": design.tau, "temperature": temperature}
        stuck = js.saturation(valid_scores[best], *valid[:2], where=valid[2], **options)
        return jnp.stack([found[best], metric(test_scores[best], *test), stuck])

    def of_setting(item):
        valid_scores, test_scores, temperature = item
        return jnp.stack(
            [
                at_best(metric, valid_scores[:, k], test_scores[:, k], temperature)
                for k, metric in enumerate([uno, auc])
            ]
        )

    return jax.lax.map(of_setting, (valid_scores, test_scores, SETTINGS[:, 0]))


def one_split(x, time, event, seed):
    """Results by loss, setting and metric."""
    rng, (n, inputs) = np.random.default_rng(seed), x.shape
    train, *held = np.split(rng.permutation(n), [int(0.6 * n), int(0.8 * n)])
    x = np.nan_to_num((x - np.nanmean(x[train], 0)) / (np.nanstd(x[train], 0) + 1e-6)).clip(-5, 5)
    x, outcome = np.pad(x, [(0, 0), (0, INPUTS - inputs)]), (time[train], event[train])

    tau = np.quantile(time[train], 0.8)
    event_times = np.unique(time[train][event[train] & (time[train] < tau)])
    grid = np.append(np.quantile(event_times, np.arange(1, INTERVALS) / INTERVALS), tau)
    hazard = -np.log(js.kaplan_meier(*outcome).at(tau)) / INTERVALS
    design = Design(grid, np.log(hazard), inputs)

    drawn = np.stack([rng.choice(len(train), BATCH, False) for _ in range(CHECKS * STEPS)])
    columns = x[train], *outcome, np.asarray(js.ipcw(*outcome))
    batches = jax.device_put(Rows(*(c[drawn.reshape(CHECKS, STEPS, BATCH)] for c in columns)))
    size = next(size for size in HELD_OUT if size >= max(map(len, held)))
    padded = [np.resize(rows, size) for rows in held]
    outcomes = [
        (time[rows], event[rows], np.arange(size) < len(real))
        for rows, real in zip(padded, held, strict=True)
    ]
    found = []
    for name in LOSSES:
        history = fit(name, jax.random.key(seed), batches, design, SETTINGS)
        scores = [predict(DISCRETE.get(name), history, x[rows], design) for rows in padded]
        found.append(score(*scores, *outcomes, design))
    return np.array(found)


def study(name):
    cohort = (REAL | SIMULATED)[name]()
    return np.array([one_split(*cohort, seed) for seed in range(SPLITS)])


def tuned(results):
    """The results at the setting, on the last axis but one, that is best on validation rows."""
    best = results[..., 0].argmax(-1)[..., None, None]
    return np.take_along_axis(results, best, -2)[..., 0, :]


def gains(results):
    """One cohort's column: the mean for Cox, and then each other loss's paired gain."""
    test = tuned(results)[..., 1]
    test = test[np.isfinite(test).all(1)]  # A small test set may have no early event.
    gaps = (test[:, 1:] - test[:, :1]).T
    cells = [f"{x.mean():+.3f} ({x.std(ddof=1) / len(x) ** 0.5:.3f})" for x in gaps]
    return [f"{test[:, 0].mean():.3f}", *cells]


def publish(results, write):
    for k, section in enumerate(["losses", "early"]):
        columns = [gains(x[..., k, :]) for x in results.values()]
        table = pages.table(["Loss", *results], zip(LOSSES, *columns, strict=True))
        pages.publish(table, "simulations.md", section, write)

    real = np.concatenate([results[name][..., 0, :] for name in REAL])
    means = tuned(real.reshape(-1, len(LOSSES), len(TEMPERATURES), len(RATES), 3)).mean(0)
    shown = {
        name: means[list(LOSSES).index(name)] for name in ("Cox", "Sigmoid, Uno", "Logistic, Uno")
    }
    rows = [[name, *(f"{x:.3f}" for x in found[:, 1])] for name, found in shown.items()]
    rows.append(["Saturation of the sigmoid", *(f"{x:.0%}" for x in shown["Sigmoid, Uno"][:, 2])])
    table = pages.table(["Temperature", *TEMPERATURES], rows)
    pages.publish(table, "simulations.md", "temperatures", write)


if __name__ == "__main__":
    options = pages.parser(__doc__).parse_args()
    publish({name: study(name) for name in REAL | SIMULATED}, options.write)
