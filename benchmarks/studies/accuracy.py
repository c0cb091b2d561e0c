"""How far results with x64 off are from those in float64, on ten million rows."""

import functools
import itertools
import multiprocessing

import jax
import numpy as np

import jaxsurv as js
from benchmarks import measure, pages
from benchmarks.cohorts import HORIZONS, TAU, cohort, probability

POINTS = HORIZONS[::9]


def calls(d, weights):
    """Each returns a value and its standard error, if it has one."""
    outcome, chances = (d.time, d.event), probability(d, POINTS)
    times = np.quantile(d.time, np.linspace(0, 0.9999, 500))

    def estimate(metric, first, *rest, **options):
        found = js.estimate(metric, first, *outcome, *rest, weights=weights, **options)
        return np.stack(
            [found.value, metric(first, *outcome, *rest, weights=weights, **options)]
        ), found.se

    def curve(fit):
        return fit(*outcome, weights=weights).at(times), None

    return {
        "Harrell": functools.partial(estimate, js.harrell_c, d.risk),
        "Uno": functools.partial(estimate, js.uno_c, d.risk, tau=TAU),
        "AUC": functools.partial(estimate, js.cumulative_dynamic_auc, d.risk, POINTS),
        "Brier": functools.partial(estimate, js.brier_score, chances, POINTS),
        "Kaplan-Meier": functools.partial(curve, js.kaplan_meier),
        "Censoring curve": functools.partial(curve, js.censoring_curve),
    }


def peak_memory(name, n):
    d = cohort(n, False)
    return measure.peak_memory(calls(d, d.weights)[name])


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    options = parser.parse_args()
    found = {}
    for tied, weighted in itertools.product([False, True], repeat=2):
        d = cohort(options.rows, tied)
        for name, call in calls(d, d.weights if weighted else None).items():
            value, se = call()
            with jax.enable_x64(True):
                exact, exact_se = jax.device_get(call())
            se_error = np.nan if se is None else np.abs(np.asarray(se) / exact_se - 1).max()
            errors = np.abs(np.asarray(value) - exact).max(), se_error
            found.setdefault(name, []).append(errors)
    rows, spawn = [], multiprocessing.get_context("spawn")
    for name, errors in found.items():
        se_error = np.max(errors, 0)[1]
        with spawn.Pool(1) as fresh:  # A new process has no freed memory to reuse.
            peak = fresh.apply(peak_memory, (name, options.rows)) / 1e9
        worst = "" if np.isnan(se_error) else f"{se_error:.0e}"
        rows.append([name, *(f"{x[0]:.0e}" for x in errors), worst, f"{peak:.1f}"])
    cases = ["Continuous", "Continuous, weighted", "12 times", "12 times, weighted"]
    table = pages.table(["", *cases, "Worst SE, relative", "Peak GB"], rows)
    text = f"{options.rows:,} rows. {measure.machine()}\n\n{table}"
    pages.publish(text, "performance.md", "accuracy", options.write)


if __name__ == "__main__":
    main()
