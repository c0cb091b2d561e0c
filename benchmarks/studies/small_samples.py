"""Whether intervals cover where samples are small: high accuracy, few events, few clusters."""

import functools
from typing import NamedTuple

import jax
import numpy as np

import jaxsurv as js
from benchmarks import pages
from benchmarks.studies.coverage import over_studies

METRICS = {
    "Harrell": js.harrell_c,
    "Uno": functools.partial(js.uno_c, tau=1.0),
    "AUC": functools.partial(js.cumulative_dynamic_auc, horizons=1.0),
    "Brier": functools.partial(js.brier_score, horizons=1.0),
    "O/E": functools.partial(js.calibration_ratio, horizons=1.0),
}


class Corner(NamedTuple):
    """Log-hazards are normal, with this spread around the log of `rate`. Follow-up ends at 1.5.

    Attributes:
        clusters: If not 0, each cluster has its own frailty, and its own quality for each model.
    """

    n: int
    spread: float
    rate: float
    clusters: int = 0

    def simulate(self, rng, studies):
        """Two equally good probabilities of the event by time 1; times; events; the true risks."""
        groups = self.clusters or self.n
        shape, shared = (studies, groups, self.n // groups), (studies, groups, 1)
        x = np.log(self.rate) + rng.normal(0, self.spread, shape)
        noise = 0.5 * np.exp(rng.normal(0, 0.7 * bool(self.clusters), (2, *shared)))
        a, b = -np.expm1(-np.exp(x + noise * rng.normal(size=(2, *shape))))
        hazard = np.exp(x + rng.normal(0, 0.5 * bool(self.clusters), shared))
        latent, censored = rng.exponential(1 / hazard), rng.exponential(3, shape).clip(0, 1.5)
        columns = a, b, np.minimum(latent, censored), latent <= censored, -np.expm1(-hazard)
        return [x.reshape(studies, self.n) for x in columns]

    @property
    def cluster(self):
        return np.arange(self.n) * self.clusters // self.n if self.clusters else None


CORNERS = {
    "60 rows, AUC 0.95": Corner(60, 3.0, 0.5),
    "About 3 events": Corner(100, 1.0, 0.019),
    "About 10 events": Corner(100, 1.0, 0.07),
    "5 clusters of 40": Corner(200, 1.0, 0.5, 5),
    "15 clusters of 10": Corner(150, 1.0, 0.5, 15),
}


def covered(found, truth):
    """Among the intervals that are given."""
    inside = (found.low <= truth) & (truth <= found.high)
    return f"{inside[~np.isnan(found.low)].mean():.1%}"


def inference(key, a, b, time, event, *, metric, cluster):
    resampling = {"key": key, "replicates": 200, "cluster": cluster}
    return (
        js.estimate(metric, a, time, event, cluster=cluster),
        js.bootstrap(metric, a, time, event, **resampling)._replace(replicates=None),
        js.compare(metric, a, b, time, event, cluster=cluster).p_value,
        js.bootstrap_compare(metric, a, b, time, event, **resampling)._replace(replicates=None),
    )


def metric_rows(rng, studies):
    keys = jax.random.split(jax.random.key(0), studies)
    for title, corner in CORNERS.items():
        whole, _, time, event, _ = (x.ravel() for x in corner.simulate(rng, 2_000_000 // corner.n))
        columns = corner.simulate(rng, studies)[:4]
        for name, metric in METRICS.items():
            truth = float(metric(whole, time, event))
            study = functools.partial(inference, metric=metric, cluster=corner.cluster)
            found, resampled, p, paired = over_studies(study, keys, *columns)
            rejected = [(p < 0.05)[~np.isnan(p)], (paired.low * paired.high > 0)[~np.isnan(p)]]
            tests = [f"{x.mean():.1%}" for x in rejected] if name != "O/E" else ["", ""]
            intervals = covered(found, truth), covered(resampled, truth)
            yield title, name, f"{np.isnan(found.low).mean():.0%}", *intervals, *tests


def bin_rows(rng, studies):
    """The predictions are the true risks, so a bin's truth is its mean prediction."""
    for n in 200, 1000:
        found = []
        for _, _, time, event, risk in zip(
            *Corner(n, 1.5, 0.3).simulate(rng, studies), strict=True
        ):
            report = js.evaluate(risk, time, event, 1, probabilities=risk)
            found.append([report.calibration["model"][1].predicted, *report.observed["model"][1]])
        truth, *interval = np.swapaxes(found, 0, 1)
        for name, k in ("Lowest bin", 0), ("Middle bin", 5), ("Highest bin", 9):
            own = js.Estimate(*(x[:, k] for x in interval))
            left_out = f"{np.isnan(own.low).mean():.0%}"
            yield f"{n:,} rows in 10 bins", name, left_out, covered(own, truth[:, k]), "", "", ""


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    rows = [*metric_rows(rng, options.studies), *bin_rows(rng, options.studies)]
    heads = ["Sample", "Metric", "NaN", "Coverage", "Bootstrap", "Nulls rejected", "Bootstrap"]
    pages.publish(pages.table(heads, rows, 2), "simulations.md", "corners", options.write)


if __name__ == "__main__":
    main()
