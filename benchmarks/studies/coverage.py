"""Whether intervals cover, and tests keep their level."""

import jax
import numpy as np

import jaxsurv as js
from benchmarks import pages

HORIZON = 0.8
CENSORING = {"light": 0.2, "heavy": 1.2}  # Rates of exponential censoring.
METRICS = {
    "Harrell": (js.harrell_c, {}),
    "Uno": (js.uno_c, {"tau": HORIZON}),
    "AUC": (js.cumulative_dynamic_auc, {"horizons": HORIZON}),
    "Brier": (js.brier_score, {"horizons": HORIZON}),
}


def simulate(rng, shape, rate):
    """Two equally good noisy predictions of a log-hazard x; times; events; and x."""
    x = rng.normal(size=shape)
    a, b = -np.expm1(-HORIZON * np.exp(x + rng.normal(0, 0.5, (2, *shape))))
    latent = rng.exponential(np.exp(-x))
    censored = rng.exponential(1 / rate, shape) if rate else np.inf
    return a, b, np.minimum(latent, censored), latent <= censored, x


def over_studies(function, *columns):
    return jax.device_get(jax.jit(lambda *x: jax.lax.map(lambda row: function(*row), x))(*columns))


def inference(a, b, time, event):
    return {
        name: (
            js.estimate(metric, a, time, event, **options),
            js.compare(metric, a, b, time, event, **options).p_value,
        )
        for name, (metric, options) in METRICS.items()
    }


def coverage(rng, studies, population):
    for level, rate in CENSORING.items():
        # Harrell's C estimates a value that depends on censoring. The others have one true value.
        whole, censored = (simulate(rng, (population,), x) for x in (0, rate))
        truth = {}
        for name, (metric, options) in METRICS.items():
            a, _, time, event, _ = censored if name == "Harrell" else whole
            truth[name] = float(metric(a, time, event, **options))
        for n in 100, 400, 2000:
            columns = simulate(rng, (studies, n), rate)[:4]
            for name, (found, p) in over_studies(inference, *columns).items():
                covered = (found.low <= truth[name]) & (truth[name] <= found.high)
                ratio = np.sqrt(np.nanmean(found.se**2)) / np.nanstd(found.value)
                label = f"{level} ({1 - columns[3].mean():.0%})"
                yield (
                    name,
                    label,
                    f"{n:,}",
                    f"{covered.mean():.1%}",
                    f"{ratio:.2f}",
                    f"{(p < 0.05).mean():.1%}",
                )


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--studies", type=int, default=4000)
    options = parser.parse_args()
    settings = np.random.default_rng(0), options.studies, 8_000_000
    rows = sorted(coverage(*settings), key=lambda row: list(METRICS).index(row[0]))
    heads = ["Metric", "Censoring", "n", "Coverage", "SE / spread", "True nulls rejected"]
    pages.publish(pages.table(heads, rows, 2), "simulations.md", "coverage", options.write)


if __name__ == "__main__":
    main()
