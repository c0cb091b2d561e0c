"""How often the 95% intervals of survival and incidence curves hold the truth."""

import jax
import numpy as np

import jaxsurv as js
from benchmarks import pages

TIMES = np.array([0.1, 0.7, 2.0])  # Survival is 0.90, 0.50 and 0.14.
SHARE = 0.4  # Of the events, those of cause 1.
DESIGNS = [
    *(("Plain", n) for n in (15, 50, 1000)),
    *(("Delayed entry", n) for n in (50, 1000)),
    *(("Sampling weights", n) for n in (50, 1000)),
    *(("Clusters of 10", n) for n in (100, 1000)),
]


def simulate(rng, design, shape):
    """Event times are exponential with a mean of 1."""
    latent, options = rng.exponential(size=shape), {}
    start = np.zeros(shape)
    if design == "Delayed entry":  # An exponential has no memory, so those seen start afresh.
        start = options["entry"] = rng.uniform(-0.5, 1, shape).clip(0)
    elif design == "Sampling weights":
        options["weights"] = rng.exponential(size=shape)
    elif design == "Clusters of 10":  # Half of a cluster's rows share one time.
        shared = np.repeat(rng.exponential(size=shape)[:, ::10], 10, 1)
        latent = np.where(rng.random(shape) < 0.5, shared, latent)
        options["cluster"] = np.broadcast_to(np.arange(shape[1]) // 10, shape)
    censored = rng.uniform(0, 4, shape)
    causes = (latent <= censored) * (1 + (rng.random(shape) > SHARE))
    return start + np.minimum(latent, censored) + 1e-6, causes, options


@jax.jit
@jax.vmap
def estimates(time, causes, options):
    survival = js.kaplan_meier(time, causes > 0, **options)
    incidence = js.aalen_johansen(time, causes, cause=1, **options)
    return [f(TIMES) for x in (survival, incidence) for f in (x.interval, x.restricted_mean)]


def coverage(rng, studies):
    risk = -np.expm1(-TIMES)
    truths = 1 - risk, risk, SHARE * risk, SHARE * (TIMES - risk)
    for design, n in DESIGNS:
        found, cells = jax.device_get(estimates(*simulate(rng, design, (studies, n)))), []
        for x, truth in zip(found, truths, strict=True):
            covered = ((x.low <= truth) & (truth <= x.high)).sum(0) / np.isfinite(x.low).sum(0)
            cells.append(" / ".join(f"{100 * share:.1f}" for share in covered))
        yield design, f"{n:,}", *cells


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--studies", type=int, default=4000)
    options = parser.parse_args()
    heads = ["Design", "n", "Survival", "Its restricted mean", "Incidence", "Time lost"]
    table = pages.table(heads, coverage(np.random.default_rng(0), options.studies))
    pages.publish(table, "simulations.md", "curves", options.write)


if __name__ == "__main__":
    main()
