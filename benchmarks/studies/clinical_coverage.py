"""Whether the intervals of the clinical metrics, and of `pool`, cover."""

import functools

import jax
import numpy as np

import jaxsurv as js
from benchmarks import pages
from benchmarks.studies.coverage import over_studies
from benchmarks.studies.small_samples import Corner, covered

SIZES, POPULATION = (1000, 150), 1_000_000
METRICS = {
    ("Scaled Brier",): functools.partial(js.scaled_brier_score, horizons=1.0),
    ("Net benefit at 0.1", "Net benefit at 0.4", "Net benefit at 0.8"): functools.partial(
        js.net_benefit, horizon=1.0, thresholds=np.array([0.1, 0.4, 0.8])
    ),
    ("Sensitivity", "Specificity", "PPV", "NPV"): functools.partial(
        js.threshold_metrics, horizon=1.0, thresholds=0.4
    ),
    ("Calibration intercept", "Calibration slope"): functools.partial(
        js.calibration_line, horizon=1.0
    ),
}
SMOOTH = functools.partial(js.smooth_calibration, horizon=1.0)


def simulate(rng, n, studies):
    """As `Corner.simulate`, with a third of the rows having the event by time 1."""
    return Corner(n, 1.0, 0.35).simulate(rng, studies)


def entries(found):
    """The result of many studies, as a list with one item for each field or threshold."""
    if not hasattr(found, "low"):
        return [x for x in found if x is not None]
    if found.low.ndim == 1:
        return [found]
    return [jax.tree.map(lambda x, k=k: x[:, k], found) for k in range(found.low.shape[1])]


def rejected(found):
    return f"{(found.low * found.high > 0)[~np.isnan(found.low)].mean():.1%}"


def smooth_in_weights(rng, studies):
    whole, _, time, event, _ = (x[0] for x in simulate(rng, POPULATION, 1))
    samples = [simulate(rng, n, studies)[:4] for n in SIZES]
    for names, metric in METRICS.items():

        def study(a, b, *outcomes, metric=metric):
            return js.estimate(metric, a, *outcomes), js.compare(metric, a, b, *outcomes)

        truths = np.ravel(metric(whole, time, event))
        found = [list(map(entries, over_studies(study, *columns))) for columns in samples]
        for k, name in enumerate(names):
            cells = [(covered(own[k], truths[k]), rejected(gap[k])) for own, gap in found]
            yield name, *cells[0], *cells[1]


def distances(rng, studies):
    def models(noisy, risk):
        return {"perfect": risk, "noisy": noisy, "too high": 1 - (1 - risk) ** 1.5}

    def resampled(function, keys, *columns):
        def study(key, *columns):
            found = function(SMOOTH, *columns, key=key, replicates=100)
            return [x._replace(replicates=None) for x in found[2:]]

        return over_studies(study, keys, *columns)

    whole, _, time, event, risk = (x[0] for x in simulate(rng, POPULATION, 1))
    truths = [SMOOTH(x, time, event)[2:] for x in models(whole, risk).values()]
    truths[0], cells = np.zeros(4), []
    keys = jax.random.split(jax.random.key(0), studies)
    for n in SIZES:
        a, b, time, event, risk = simulate(rng, n, studies)
        # The models are run as one batch of studies, so that they are compiled once.
        stacked = np.concatenate(list(models(a, risk).values()))
        outcomes = (np.tile(x, (3, 1)) for x in (time, event))
        found = resampled(js.bootstrap, jax.numpy.tile(keys, 3), stacked, *outcomes)
        for k, truth in enumerate(truths):
            own = jax.tree.map(lambda x, k=k: x.reshape(3, -1)[k], found)
            cells.append([covered(x, float(value)) for x, value in zip(own, truth, strict=True)])
        cells.append(list(map(rejected, resampled(js.bootstrap_compare, keys, a, b, time, event))))
    titles = [
        f"Coverage, {name} (ICI {truth[0]:.3f})"
        for name, truth in zip(models(0, 0), truths, strict=True)
    ]
    labels = [(title, f"{n:,}") for n in SIZES for title in (*titles, "True nulls rejected")]
    return [(*label, *row) for label, row in zip(labels, cells, strict=True)]


def _pooled(parts, **options):
    """`parts` is an `Estimate` of (studies, parts) arrays."""
    columns = range(parts.value.shape[1])
    return js.pool([jax.tree.map(lambda x, k=k: x[:, k], parts) for k in columns], **options)


def centres(rng, studies):
    """Each centre's true O/E is log-normal around 1."""
    for count in 2, 3, 5, 20:
        _, _, time, event, risk = Corner(300, 0.5, 0.15).simulate(rng, studies * count)
        ratios = np.exp(rng.normal(0, 0.2, (studies * count, 1)))
        study = functools.partial(js.estimate, js.calibration_ratio, horizons=1.0)
        parts = over_studies(study, (risk / ratios).clip(0, 1), time, event)
        parts = jax.tree.map(lambda x: x.reshape(studies, -1), parts)
        found = _pooled(parts, method="random_effects")
        new = found._replace(low=found.prediction_low, high=found.prediction_high)
        predicted = covered(new, np.exp(rng.normal(0, 0.2, studies))) if count > 2 else ""
        yield f"{count} centres of 300", covered(found, 1), predicted


def imputations(rng, studies, n=100, seen=60):
    """The mean of normal values, with the missing ones drawn from their posterior."""
    for count in 3, 20:
        known, shape = rng.normal(size=(studies, 1, seen)), (studies, count, 1)
        sd = known.std(2, keepdims=True) * (seen / rng.chisquare(seen - 1, shape)) ** 0.5
        mean = rng.normal(known.mean(2, keepdims=True), sd / seen**0.5)
        drawn = rng.normal(mean, sd, (studies, count, n - seen))
        filled = np.concatenate([known.repeat(count, 1), drawn], 2)
        value, se = filled.mean(2), filled.std(2, ddof=1) / n**0.5
        found = _pooled(js.Estimate(value, se, value - 2 * se, value + 2 * se), method="rubin")
        yield f"{count} imputations", covered(found, 0), ""


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    options, rng = parser.parse_args(), np.random.default_rng(0)

    def publish(section, heads, rows, labels=1):
        pages.publish(pages.table(heads, rows, labels), "simulations.md", section, options.write)

    heads = [f"{x}, n = {n:,}" for n in SIZES for x in ("Coverage", "Nulls rejected")]
    publish("clinical", ["Metric", *heads], smooth_in_weights(rng, options.studies))
    rows = [*centres(rng, options.studies), *imputations(rng, options.studies)]
    publish("pooled", ["Pooled over", "Coverage", "A new centre's coverage"], rows)
    rows = distances(rng, options.studies // 8)
    publish("distances", ["Share", "n", "ICI", "E50", "E90", "Emax"], rows)


if __name__ == "__main__":
    main()
