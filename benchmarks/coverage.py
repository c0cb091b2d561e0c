"""Whether intervals cover, tests keep their level, and modelled weights remove bias."""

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


def simulate(rng, shape, rate, dependence=0.0):
    """Two equally good noisy predictions of a log-hazard x; times; events; and x."""
    x = rng.normal(size=shape)
    a, b = -np.expm1(-HORIZON * np.exp(x + rng.normal(0, 0.5, (2, *shape))))
    latent = rng.exponential(np.exp(-x))
    censored = rng.exponential(np.exp(-dependence * x) / rate) if rate else np.inf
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


def dependent_censoring(rng, studies, population):
    def both(time, event, x):
        slope = js.calibration_slope(x, time, ~event)  # A Cox model for censoring.
        ipcw = js.horizon_ipcw(time, event, HORIZON, censoring_log_hazard=slope * x)
        return [js.cumulative_dynamic_auc(x, time, event, HORIZON, ipcw=w) for w in (None, ipcw)]

    *_, time, event, x = simulate(rng, (population,), 0)
    truth = float(js.cumulative_dynamic_auc(x, time, event, HORIZON))
    found = over_studies(both, *simulate(rng, (studies, 2000), 0.7, dependence=1.0)[2:])
    yield "None: no censoring", f"{truth:.4f}", "", ""
    for name, values in zip(["Marginal (the default)", "Modelled"], found, strict=True):
        yield name, f"{values.mean():.4f}", f"{values.mean() - truth:+.4f}", f"{values.std():.4f}"


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--studies", type=int, default=4000)
    options = parser.parse_args()
    settings = np.random.default_rng(0), options.studies, 8_000_000
    rows = sorted(coverage(*settings), key=lambda row: list(METRICS).index(row[0]))
    heads = ["Metric", "Censoring", "n", "Coverage", "SE / spread", "True nulls rejected"]
    pages.publish(pages.table(heads, rows, 2), "uncertainty.md", "coverage", options.write)
    table = pages.table(["Weights", "Mean AUC", "Bias", "Spread"], dependent_censoring(*settings))
    pages.publish(table, "censoring.md", "dependent", options.write)


if __name__ == "__main__":
    main()
