"""How near Antolini's C of many linear curves is to all pairs, and D-calibration's level."""

import numpy as np

import jaxsurv as js
from benchmarks import pages
from jaxsurv._engine.tuning import tuned


def _weibull(rng, n, points, spread=0.5, censoring=12.0):
    """True curves whose shapes differ, so that they cross."""
    grid, shape = np.linspace(0, 10, points + 1)[1:], np.exp(rng.normal(0, 0.6, n))
    scale = 6 * np.exp(rng.normal(0, spread, n))
    latent, censored = scale * rng.exponential(size=n) ** (1 / shape), rng.uniform(0, censoring, n)
    incidence = -np.expm1(-((grid / scale[:, None]) ** shape[:, None]))
    return incidence, grid, np.minimum(latent, censored), latent <= censored


def _reversing(rng, n, points):
    """The order is perfect at one time in the grid, and turns over all at once before the next."""
    grid, time = np.arange(1.0, points + 1), rng.uniform(0, points, n)
    sizes = rng.uniform(0.2, 1, points) * (-1) ** grid
    incidence = (grid + np.outer(time / points, sizes) / 2) / (points + 1)
    return incidence, grid, time, np.ones(n, bool)


def _tangents(rng, n):
    """Each curve is above all the others only at its own event."""
    time = rng.uniform(1, 2, n)
    lines = 2 * np.outer(time - 1, [0, 1]) - ((time - 1) ** 2)[:, None]
    return (lines + 1) / 2, np.array([1.0, 2]), time, np.ones(n, bool)


def _few_events(rng, n):
    incidence, grid, time, event = _weibull(rng, n, 3)
    return incidence, grid, time, event & (rng.uniform(size=n) < 1500 / n)


def _tied(rng, n):
    incidence, grid, time, event = _weibull(rng, n, 3)
    return incidence, grid, np.ceil(30 * time) / 30, event


CURVES = {
    "Weibull, 2 points": lambda rng, n: _weibull(rng, n, 2),
    "Weibull, 100 points": lambda rng, n: _weibull(rng, n, 100),
    "One scale, so all cross at once": lambda rng, n: _weibull(rng, n, 4, spread=0),
    "About 1,000 events": _few_events,
    "300 tied times": _tied,
    "Reversing in each of 3 intervals": lambda rng, n: _reversing(rng, n, 3),
    "Reversing in each of 300 intervals": lambda rng, n: _reversing(rng, n, 300),
    "Highest only at its own event": _tangents,
}


def errors(n):
    for title, make in CURVES.items():
        incidence, grid, *outcomes = make(np.random.default_rng(0), n)
        curves = js.PredictedCurves.from_incidence(incidence, grid)
        with tuned(dense_curves=2 * n):
            exact = float(js.antolini_c(curves, *outcomes))
        with tuned(block_pairs=0):
            error = float(js.antolini_c(curves, *outcomes)) - exact
        yield title, f"{exact:.4f}", f"{error:.0e}"


def _true_curves(rng, n, *, censoring=np.inf, step=False, whole=False, late=False):
    """The p-value for curves on 12 points, from which the times are drawn."""
    grid = np.arange(1.0, 13)
    incidence = -np.expm1(-np.outer(np.exp(rng.normal(0, 0.7, n)), grid / 3))
    knots, drawn = np.pad(incidence, [(0, 0), (1, 0)]), rng.uniform(size=n)
    latent = np.array([np.interp(u, x, np.arange(13), right=13) for u, x in zip(drawn, knots)])  # noqa: B905
    censored = rng.uniform(0, 1, n) * censoring
    latent, censored = (np.ceil(x) if whole else x for x in (latent, censored))
    time, entry = np.minimum(latent, censored), rng.uniform(0, 2, n) if late else None
    curves = js.PredictedCurves.from_incidence(
        incidence, grid, interpolation="step" if step else "linear"
    )
    options = {"entry": entry, "where": entry < time} if late else {}
    return js.d_calibration(curves, time, latent <= censored, **options).p_value


DESIGNS = {
    "No censoring": {},
    "A third censored": {"censoring": 9},
    "Delayed entry": {"late": True},
    "Whole times": {"whole": True, "step": True},
}


def levels(runs):
    for title, design in DESIGNS.items():
        rng = np.random.default_rng(0)
        found = [[_true_curves(rng, n, **design) for _ in range(runs)] for n in (50, 500)]
        yield title, *(f"{100 * np.mean(np.array(x) < 0.05):.1f}" for x in found)


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--runs", type=int, default=2000)
    options = parser.parse_args()
    heads = f"Linear curves, {options.rows:,} rows", "All pairs", "Error in blocks"
    table = pages.table(heads, errors(options.rows))
    pages.publish(table, "performance.md", "antolini", options.write)
    table = pages.table(("True curves", "Rejected of 50, %", "Of 500, %"), levels(options.runs))
    pages.publish(table, "simulations.md", "d-calibration", options.write)


if __name__ == "__main__":
    main()
