"""Times jaxsurv beside its peers in one process, and checks that their values agree."""

import functools
import sys

import jax
import numpy as np
from lifelines.utils import concordance_index

import jaxsurv as js
from benchmarks import first_calls, measure, pages
from benchmarks.cohorts import cohort
from benchmarks.jobs import WITH_PEERS, WITHOUT_PEERS
from benchmarks.pages import ms

JOBS = WITH_PEERS | WITHOUT_PEERS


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
        for peer in peers or [None] * (name in WITH_PEERS):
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
        if name in WITHOUT_PEERS:
            times = [
                " / ".join(ms(x["seconds"][ours]) for x in both if ours in x["seconds"])
                for ours in ("eager", "jit")
            ]
            yield JOBS[name].title, f"{n:,}", *times, *costs(both[0])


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


def main():
    parser, names = pages.parser(__doc__), ["first", *JOBS, "sizes"]
    parser.add_argument("--jobs", nargs="+", choices=names, default=names)
    parser.add_argument("--most", type=float, default=1e7, help="the largest n")
    options = parser.parse_args()
    if "first" in options.jobs:
        first_calls.publish(options.most, options.write)
    results = {}
    for name in filter(JOBS.get, options.jobs):
        jax.clear_caches()
        for n in (n for n in JOBS[name].sizes if n <= options.most):
            results[name, n] = [run(JOBS[name], n, tied) for tied in (False, True)]

    last = ["First call, s", "Memory, MB"]
    heads = ["Job", "Peer", "n", "Peer, ms", "Eager, ms", "Jit, ms", "Eager, x", "Jit, x", *last]
    peers = ["fast-cindex", "survival", "scikit-survival", "lifelines"]
    peers += [name for name in ("tausurv", "torch") if name in sys.modules]
    parts = [measure.machine(*peers), pages.table(heads, peer_rows(results), 2)]
    parts += [many_sizes()] if "sizes" in options.jobs else []
    pages.publish("\n\n".join(parts), "performance.md", "peers", options.write)
    others = pages.table(["Job", "n", "Eager, ms", "Jit, ms", *last], other_rows(results))
    pages.publish(others, "performance.md", "features", options.write)
    if options.write:
        draw(results, pages.DOCS / "speed.png")


if __name__ == "__main__":
    main()
