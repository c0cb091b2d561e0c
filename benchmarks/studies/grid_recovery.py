"""Whether the discrete-time likelihoods recover known hazards, and their intervals' coverage."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxsurv as js
from benchmarks import pages
from benchmarks.studies.coverage import HORIZON, over_studies, simulate

GRID, HAZARDS = np.array([1.0, 2, 3, 4]), np.array([0.1, 0.2, 0.3, 0.4])
LOSSES = {"hazard": js.hazard_loss, "pmf": js.pmf_loss}


def cohort(n, *, linear=True, delayed=False, seed=0):
    """Times, events and entries. Censoring and entry fall anywhere inside the intervals.

    Within an interval survival is `linear`, as the losses assume, or else exponential.
    """
    rng, scale = np.random.default_rng(seed), (lambda x: x) if linear else np.log
    survival = np.append(1, np.cumprod(1 - HAZARDS))
    latent = np.interp(-scale(rng.random(n)), -scale(survival), np.append(0, GRID), right=np.inf)
    entry = np.maximum(rng.uniform(-1, 3, n), 0) * delayed
    censored = entry + rng.exponential(3, n)
    seen = latent > entry
    return np.minimum(latent, censored)[seen], (latent <= censored)[seen], entry[seen]


@functools.partial(jax.jit, static_argnums=0)
def fitted_hazards(kind, time, event, entry):
    """Those of the one curve with the highest likelihood, by Newton's method."""

    def loss(logits):
        return LOSSES[kind](jnp.tile(logits, (len(time), 1)), time, event, GRID, entry=entry)

    def newton(_, logits):
        return logits - jnp.linalg.solve(jax.hessian(loss)(logits), jax.grad(loss)(logits))

    logits = jax.lax.fori_loop(0, 8, newton, jnp.full(len(GRID), -0.5))
    survival = js.PredictedCurves.from_logits(logits[None], GRID, kind=kind).survival(GRID)[0]
    return 1 - survival / jnp.append(1, survival[:-1])


def recovery(n):
    time, event, entry = cohort(n)
    late = cohort(n, delayed=True)
    ways = {
        "`hazard_loss`": ("hazard", time, event, entry),
        "`pmf_loss`": ("pmf", time, event, entry),
        "Censoring rounded down": ("hazard", np.where(event, time, time // 1), event, entry - 1),
        "Censoring rounded up": ("hazard", np.ceil(time), event, entry),
        "`hazard_loss`, exponential within intervals": ("hazard", *cohort(n, linear=False)),
        "`hazard_loss` with `entry`": ("hazard", *late),
        "`pmf_loss` with `entry`": ("pmf", *late),
        "Entry rounded down": ("hazard", *late[:2], late[2] // 1),
        "Entry ignored": ("hazard", *late[:2], 0 * late[2]),
    }
    yield "The truth", *(f"{x:.3f}" for x in HAZARDS)
    for name, way in ways.items():
        yield name, *(f"{x:.3f}" for x in fitted_hazards(*way))


def _hazard_loss(probability, time, event):
    """The metric and its arguments, for four equal hazards that add up to the probability."""
    odds = (1 - jnp.minimum(probability, 0.999)) ** -0.25 - 1
    return (
        js.hazard_loss,
        jnp.log(odds)[:, None] + jnp.zeros((1, 4)),
        time,
        event,
        GRID * HORIZON / 4,
    )


METRICS = {
    "`log_loss`": lambda *rows: (js.log_loss, *rows, HORIZON),
    "`time_error`": lambda p, *outcome: (
        functools.partial(js.time_error, tau=HORIZON),
        HORIZON * jnp.log(0.5) / jnp.log1p(-p),
        *outcome,
    ),
    "`hazard_loss`": _hazard_loss,
}


def coverage(rng, studies):
    def rows(shape, rate):
        probability, _, time, event, _ = simulate(rng, shape, rate)
        return probability, time, event

    for name, call in METRICS.items():
        # The likelihood's mean depends on censoring. The others have one true value.
        metric, *arguments = call(*rows((2_000_000,), 1.2 * (name == "`hazard_loss`")))
        truth, cells = metric(*arguments), []
        for n in 30, 100, 1000:
            found = over_studies(lambda *x, f=call: js.estimate(*f(*x)), *rows((studies, n), 1.2))
            covered = (found.low <= truth) & (truth <= found.high)
            cells.append(f"{covered[np.isfinite(found.value)].mean():.1%}")
        yield name, *cells


def main():
    options = pages.parser(__doc__).parse_args()
    table = pages.table(["Hazard in interval", 1, 2, 3, 4], recovery(500_000))
    pages.publish(table, "simulations.md", "recovery", options.write)
    table = pages.table(["Rows", 30, 100, "1,000"], coverage(np.random.default_rng(0), 2000))
    pages.publish(table, "simulations.md", "curve-metrics", options.write)


if __name__ == "__main__":
    main()
