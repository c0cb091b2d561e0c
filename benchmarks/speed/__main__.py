"""Times jaxsurv beside its peers in one process, and checks that their values agree."""

import functools
import sys

import jax
import numpy as np
from lifelines.utils import concordance_index

import jaxsurv as js
from benchmarks import measure, pages
from benchmarks.cohorts import cohort
from benchmarks.pages import ms
from benchmarks.speed import (
    first_calls,
    jobs_clinical,
    jobs_curves,
    jobs_discrete,
    jobs_nonparametric,
)
from benchmarks.speed.jobs import WITH_PEERS, WITHOUT_PEERS

SUITES = {  # By the section of the docs that holds their table.
    "peers": WITH_PEERS,
    "features": WITHOUT_PEERS,
    "curves": jobs_curves.JOBS,
    "likelihoods": jobs_discrete.JOBS,
    "nonparametric": jobs_nonparametric.JOBS,
    "clinical": jobs_clinical.JOBS,
}
JOBS = {name: job for suite in SUITES.values() for name, job in suite.items()}
PACKAGES = [
    "fast-cindex",
    "survival",
    "scikit-survival",
    "lifelines",
    "tausurv",
    "pycox",
    "SurvivalEVAL",
    "dcurves",
]
BANDS = {"1,000": 10**3, "10,000": 10**4, "100,000": 10**5, "1,000,000": 10**6}


def flat(result):
    return np.concatenate([np.ravel(x) for x in jax.tree.leaves(result)])


def run(job, n, tied):
    """Seconds by caller, and what the first calls cost."""
    d = cohort(n, tied)
    arguments, calls = job.arguments(d), {}
    if job.eager:
        calls["eager"] = functools.partial(job.call, *arguments)
    if job.jit:
        jitted, on_device = jax.jit(job.call), jax.device_put(arguments)
        calls["jit"] = functools.partial(jitted, *on_device)
    ours, firsts = zip(*map(measure.once, calls.values()), strict=True)
    found, slow = {"first": max(firsts)}, {}
    if job.jit:
        found["memory"] = measure.device_memory(jitted.lower(*on_device).compile())
    for peer in (peer for peer in job.peers if n <= peer.most):
        call = peer.prepare(d)
        theirs, seconds = measure.once(call)
        if seconds > 5 and n > job.sizes[0]:  # Warm from a smaller size, and too slow to repeat.
            slow[peer.name] = seconds
        else:
            calls[peer.name] = call
        if peer.tolerance is not None:
            values = [job.call(*arguments, ipcw=peer.ipcw(d))] if tied and peer.ipcw else ours
            for value in values:
                where = f"{job.title} against {peer.name}, n = {n:,}"
                np.testing.assert_allclose(
                    flat(value), flat(theirs), rtol=0, atol=peer.tolerance, err_msg=where
                )
    found["seconds"] = measure.side_by_side(calls) | slow
    times = {name: ms(x) for name, x in found["seconds"].items()}
    print(job.title, n, "tied" * tied, times, f"first {found['first']:.1f}", file=sys.stderr)
    return found


def costs(found):
    memory = f"{found['memory'] / 1e6:,.1f}" if "memory" in found else ""
    return [f"{found['first']:.1f}", memory]


def peer_rows(results):
    for (name, n), both in results.items():
        seconds = both[0]["seconds"]
        peers = [peer.name for peer in JOBS[name].peers if peer.name in seconds]
        for peer in peers or [None]:
            times = [ms(seconds.get(x)) for x in (peer, "eager", "jit")]
            ratios = [
                " / ".join(f"{x['seconds'][peer] / x['seconds'][ours]:.3g}" for x in both)
                if peer and ours in seconds
                else ""
                for ours in ("eager", "jit")
            ]
            yield JOBS[name].title, peer or "", f"{n:,}", *times, *ratios, *costs(both[0])


def other_rows(results):
    for (name, n), both in results.items():
        times = [
            " / ".join(ms(x["seconds"][ours]) for x in both if ours in x["seconds"])
            for ours in ("eager", "jit")
        ]
        yield JOBS[name].title, f"{n:,}", *times, *costs(both[0])


def summary_rows(results):
    """A line for each job: its lead at each size, and its costs at the largest."""
    for name in dict.fromkeys(name for name, _ in results):
        leads, fastest = dict.fromkeys(BANDS, ""), ""
        for n, (found,) in ((n, x) for (key, n), x in results.items() if key == name):
            theirs = dict(found["seconds"])
            ours = [theirs.pop(caller) for caller in ("eager", "jit") if caller in theirs]
            if theirs:
                fastest = min(theirs, key=theirs.get)
                band = next(band for band, most in BANDS.items() if n <= most)
                lead = " / ".join(f"{float(f'{theirs[fastest] / x:.2g}'):,g}" for x in ours)
                leads[band] = lead + f" (at {n:,})" * (n != BANDS[band])
        largest = f"{n:,}", " / ".join(map(ms, ours)), *costs(found)
        yield JOBS[name].title, fastest, *leads.values(), *largest


def many_sizes():
    cohorts = [cohort(n, False, n) for n in np.random.default_rng(0).integers(3000, 9000, 100)]
    jax.clear_caches()
    ours, our_time = measure.once(lambda: [js.harrell_c(*d.rows) for d in cohorts])
    theirs, their_time = measure.once(
        lambda: [concordance_index(d.time, -d.risk, d.event) for d in cohorts]
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    return (
        "100 eager calls of Harrell's C, each with a new n from 3,000 to 9,000, compilation "
        f"included: {our_time:.2f} s, against {their_time:.2f} s for lifelines "
        f"({their_time / our_time:.1f}x)."
    )


def draw(results, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(3, 3, figsize=(11, 8.5), layout="constrained")
    for ax, (name, job) in zip(axes.flat, WITH_PEERS.items(), strict=True):
        found = {n: both[0]["seconds"] for (key, n), both in results.items() if key == name}
        styles = {"eager": "C0o-", "jit": "C1o-"}
        styles |= {peer.name: f"k{'s^'[k]}--" for k, peer in enumerate(job.peers)}
        for caller, style in styles.items():
            points = [(n, 1000 * x[caller]) for n, x in found.items() if caller in x]
            if points:
                label = f"jaxsurv, {caller}" if caller in ("eager", "jit") else caller
                ax.loglog(*np.transpose(points), style, markersize=4, label=label)
        ax.set(title=job.title, xlabel="Rows", ylabel="Milliseconds")
        ax.legend(frameon=False)
    figure.savefig(path, dpi=90)


def table(suite, results):
    last = ["First call, s", "Memory, MB"]
    if suite == "features":
        return pages.table(["Job", "n", "Eager, ms", "Jit, ms", *last], other_rows(results))
    if suite == "peers":
        heads = ["Job", "Peer", "n", "Peer, ms", "Eager, ms", "Jit, ms", "Eager, x", "Jit, x"]
        text = f"{pages.table([*heads, *last], peer_rows(results), 2)}\n\n{many_sizes()}"
    else:
        heads = ["Job", "Fastest peer", *BANDS, "Largest n", "Its ms", *last]
        text = pages.table(heads, summary_rows(results), 2)
    used = {peer.name for name, _ in results for peer in JOBS[name].peers}
    return f"{measure.machine(*(x for x in PACKAGES if x in used))}\n\n{text}"


def main():
    parser = pages.parser(__doc__)
    choices = ["first", *SUITES, *JOBS]
    parser.add_argument("--jobs", nargs="+", choices=choices, default=["first", *SUITES])
    parser.add_argument("--most", type=float, default=1e7, help="the largest n")
    options = parser.parse_args()
    if "first" in options.jobs:
        first_calls.publish(options.most, options.write)
    for suite, jobs in SUITES.items():
        whole, results = suite in options.jobs, {}
        ties = (False, True) if suite in ("peers", "features") else (False,)
        for name in (name for name in jobs if whole or name in options.jobs):
            jax.clear_caches()
            for n in (n for n in jobs[name].sizes if n <= options.most):
                results[name, n] = [run(jobs[name], n, tied) for tied in ties]
        if results:
            pages.publish(table(suite, results), "performance.md", suite, options.write and whole)
        if suite == "peers" and options.write and whole:
            draw(results, pages.DOCS / "speed.png")


if __name__ == "__main__":
    main()
