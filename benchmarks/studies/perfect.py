"""A perfect model under every design that jaxsurv supports, alone and in pairs."""

import itertools
from types import SimpleNamespace

import jax
import numpy as np
from scipy import special

import jaxsurv as js
from benchmarks import pages

FEATURES = "crossing", "censoring", "case-cohort", "clusters", "entry", "competing", "discrete"
DESIGNS = [x for size in range(3) for x in itertools.combinations(FEATURES, size)]
HORIZON = 5
TRUTH = {"O/E": 1, "Intercept": 0, "Slope": 1}
_GRID = np.append(np.geomspace(1e-6, 0.2, 30)[:-1], np.linspace(0.2, 10, 50))


def simulate(design, n, seed):
    """One study of n subjects, less any who do not enter or are not sampled."""
    rng, cluster = np.random.default_rng(seed), np.arange(n) % max(n // 25, 10)

    def normal():
        shared = 0.3 * ("clusters" in design)
        return shared**0.5 * rng.normal(size=n)[cluster] + (1 - shared) ** 0.5 * rng.normal(size=n)

    x = normal()
    own = 0.06 * np.exp(x)
    hazard = own + 0.05 * ("competing" in design)
    # Bending time about the horizon makes hazards cross, and changes no outcome there.
    power = np.exp(0.8 * x * ("crossing" in design))
    time = HORIZON * (-special.log_ndtr(normal()) / hazard / HORIZON) ** power
    entry = rng.uniform(0, 4, n) * (rng.random(n) < 0.6) * ("entry" in design)
    follow_up = rng.exponential(12 * np.exp(-0.6 * x * ("censoring" in design)))
    grid = _GRID
    if "discrete" in design:
        time, entry, follow_up = np.ceil(time), np.floor(entry), np.ceil(follow_up)
        grid = np.arange(1.0, 11)
    end = np.minimum(entry + follow_up, 10)
    event = (time <= end) * np.where(rng.random(n) < own / hazard, 1, 2)
    kept, options = time > entry, {}
    if "case-cohort" in design:
        kept &= (event == 1) | (rng.random(n) < 0.15)
        options["weights"] = np.where(event == 1, 1, 1 / 0.15)
    if "entry" in design:
        options["entry"] = np.where(kept, entry, 0)
    if "competing" in design:
        options["cause"] = 1
    bent = HORIZON * (grid[None] / HORIZON) ** (1 / power[:, None])
    return SimpleNamespace(
        x=x,
        probability=own / hazard * -np.expm1(-HORIZON * hazard),
        survival=np.exp(-hazard[:, None] * bent),
        grid=grid,
        outcome=(np.minimum(time, end), event),
        options=options | {"where": kept},
        cluster=cluster if "clusters" in design else None,
    )


def _censoring(design, study):
    """What the report's note asks for, if censoring depends on the score."""
    if "censoring" not in design:
        return None
    if "entry" in design:
        return js.Censoring(strata=np.digitize(study.x, [-0.5, 0.5]))
    return js.Censoring(covariates=study.x)


def intervals(design, study):
    """Those of `TRUTH`. One is None if its weights cannot be had."""
    rows = study.probability, *study.outcome, HORIZON
    options = study.options | {"cluster": study.cluster}

    def estimate(metric, **more):
        try:
            return js.estimate(metric, *rows, **options, **more)
        except ValueError:
            return None

    ratio = estimate(js.calibration_ratio, censoring=_censoring(design, study))
    return [ratio, *(estimate(js.calibration_line) or [None, None])]


def ici(study):
    rows, key = (study.probability, *study.outcome, HORIZON), jax.random.key(0)
    options = study.options | {"cluster": study.cluster, "replicates": 50}
    return js.bootstrap(js.smooth_calibration, *rows, key=key, **options).ici


def d_calibration(study):
    """The p-value of the curves of any event."""
    time, event = study.outcome
    options = {name: x for name, x in study.options.items() if name != "cause"}
    curves = js.PredictedCurves.from_survival(study.survival, study.grid)
    return js.d_calibration(curves, time, event > 0, **options).p_value


def false_notes(design, study):
    """The report's notes, other than any that are true of the design."""
    options = study.options | {"cluster": study.cluster, "probabilities": study.probability}
    notes = js.evaluate(study.x, *study.outcome, HORIZON, tau=HORIZON, **options).notes
    true = ("A few censoring weights", *["Censoring"] * ("censoring" in design))
    return [note for note in notes if not note.startswith(true)]


def weighted_logrank(n, seed):
    """The p-value of a treatment that does nothing, but goes to the sicker, under its weights."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    treated = rng.random(n) < (chance := special.expit(x))
    time, end = rng.exponential(np.exp(-x / 2)), rng.exponential(2, n)
    weights = 1 / np.where(treated, chance, 1 - chance)
    return js.logrank(treated, np.minimum(time, end), time < end, weights=weights).p_value


def _share(flags):
    return f"{100 * np.mean(flags):.1f}" if len(flags) else ""


def _line(design, n, studies):
    covered, slopes, rejected, noted, at_zero = [[] for _ in TRUTH], [], [], [], []
    for seed in range(studies):
        study = simulate(design, n, seed)
        found = jax.device_get(intervals(design, study))
        for flags, x, truth in zip(covered, found, TRUTH.values(), strict=True):
            if x is not None and np.isfinite(x.low):
                flags.append(x.low <= truth <= x.high)
        if found[-1] is None:
            continue
        slopes.append(found[-1].value)
        if "clusters" not in design:
            rejected.append(d_calibration(study) < 0.05)
        if seed % 2 == 0:
            noted.append(bool(false_notes(design, study)))
        if seed % 5 == 0:
            at_zero.append(ici(study).low == 0)
    missing = np.arange(studies) >= min(map(len, covered))
    shares = map(_share, (*covered, at_zero, rejected, noted, missing))
    return [" + ".join(design) or "plain", f"{np.nanmedian(slopes):.2f}", *shares]


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--studies", type=int, default=500)
    arguments = parser.parse_args()
    headings = ["Design", "Median slope", *TRUTH, "ICI", "D-calibration rejected", "False note"]
    headings.append("No result")
    for section, designs, n in ("perfect", DESIGNS, 2000), ("perfect-small", DESIGNS[:8], 200):
        rows = []
        for design in designs:
            rows.append(_line(design, n, arguments.studies))
            jax.clear_caches()
        pages.publish(pages.table(headings, rows), "simulations.md", section, arguments.write)
    sizes, seeds = (40, 100, 400, 2000), range(4 * arguments.studies)
    rejected = [_share([weighted_logrank(n, seed) < 0.05 for seed in seeds]) for n in sizes]
    table = pages.table(["Rows", *sizes], [["True nulls rejected, %", *rejected]])
    pages.publish(table, "simulations.md", "log-rank", arguments.write)


if __name__ == "__main__":
    main()
