"""Bias and coverage when censoring depends on the centre or on covariates, or entry is delayed."""

import numpy as np

import jaxsurv as js
from benchmarks import pages
from benchmarks.studies.coverage import over_studies

HORIZON = 0.8
CENTRES = np.array([[-0.6, 0.1], [-0.2, 0.4], [0.2, 0.9], [0.6, 1.6]])  # Mean risk; censoring rate.
METRICS = {
    "O/E": (js.calibration_ratio, {"horizons": HORIZON}),
    "Brier": (js.brier_score, {"horizons": HORIZON}),
    "AUC": (js.cumulative_dynamic_auc, {"horizons": HORIZON}),
    "Uno": (js.uno_c, {"tau": HORIZON}),
}


def population(rng, shape):
    """Centres, log-hazards, a perfect model's predictions, and times to the event."""
    centre = rng.integers(0, len(CENTRES), shape)
    x = CENTRES[centre, 0] + rng.normal(0, 0.8, shape)
    return centre, x, -np.expm1(-HORIZON * np.exp(x)), rng.exponential(np.exp(-x))


def _observed(p, latent, censored, column):
    return p, np.minimum(latent, censored), latent <= censored, column


def by_centre(rng, shape):
    centre, _, p, latent = population(rng, shape)
    return _observed(p, latent, rng.exponential(1 / CENTRES[centre, 1]), centre)


def by_covariates(rng, shape):
    _, x, p, latent = population(rng, shape)
    covariates = np.stack([x, rng.normal(size=shape)], -1)
    return _observed(p, latent, rng.exponential(1.5 * np.exp(-covariates @ [0.6, 0.3])), covariates)


def delayed(rng, shape):
    """Three in ten enter at once. Those with the event before their entry are never seen."""
    larger = shape[0], 3 * shape[1]
    *_, p, latent = population(rng, larger)
    entry = rng.uniform(-0.45, 1.05, larger).clip(0)
    seen = np.argsort(latent <= entry, axis=1, kind="stable")[:, : shape[1]]
    columns = _observed(p, latent, entry + rng.exponential(2, larger), entry)
    return [np.take_along_axis(x, seen, 1) for x in columns]


SETTINGS = {
    "By centre": (by_centre, lambda x: {"censoring": js.Censoring(strata=x)}),
    "By covariates": (by_covariates, lambda x: {"censoring": js.Censoring(covariates=x)}),
    "Delayed entry": (delayed, lambda x: {"entry": x}),
}


def lines(rng, setting, sizes, studies, truth):
    simulate, keywords = SETTINGS[setting]
    metrics = {k: x for k, x in METRICS.items() if (k, setting) != ("Uno", "By covariates")}

    def study(p, time, event, column):
        return {
            name: (
                metric(p, time, event, **options),
                js.estimate(metric, p, time, event, **options, **keywords(column)),
            )
            for name, (metric, options) in metrics.items()
        }

    by_size = [over_studies(study, *simulate(rng, (studies, n))) for n in sizes]
    for name, true in ((name, truth[name]) for name in metrics):
        ignored, found = by_size[0][name]
        cells = [f"{np.nanmean(x) - true:+.4f}" for x in (ignored, found.value)]
        cells.append(f"{np.sqrt(np.nanmean(found.se**2)) / np.nanstd(found.value):.2f}")
        for x in (results[name][1] for results in by_size):
            covered = ((x.low <= true) & (true <= x.high))[np.isfinite(x.low)]
            cells.append(f"{covered.mean():.1%}")
        yield setting, name, *cells, f"{1 - len(covered) / studies:.0%}"


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    *_, p, time = population(rng, 4_000_000)
    truth = {name: float(f(p, time, time > 0, **given)) for name, (f, given) in METRICS.items()}
    rows = [x for name in SETTINGS for x in lines(rng, name, (1000, 150), options.studies, truth)]
    heads = "Bias if ignored", "Bias", "SE / spread", "Coverage", "Coverage, n = 150", "No result"
    table = pages.table(["Setting", "Metric", *heads], rows, 2)
    pages.publish(table, "simulations.md", "dependent", options.write)


if __name__ == "__main__":
    main()
