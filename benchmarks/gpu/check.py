"""Times jaxsurv on a GPU beside hand-written JAX and PyTorch, and finds its dense limits."""

import dataclasses
import functools
import sys

import jax
import numpy as np

import jaxsurv as js
from benchmarks import by_hand, measure, pages
from benchmarks.gpu.jobs import AUC_STEP, COX, MAIN, PAIRS, GpuJob
from jaxsurv._engine.tuning import ACCELERATOR, CPU, tuned

DENSE_LIMITS = {
    "dense_exact": js.harrell_c,
    "dense_smooth": PAIRS,
    "dense_auc": AUC_STEP,
    "dense_cox": COX,
}


def compiled(job):
    arguments = jax.device_put(job.arguments())
    return functools.partial(jax.jit(job.call).lower(arguments).compile(), arguments)


def timed(job, on_cpu):
    """A row of the table. The run stops if a peer's value is not ours."""
    calls = {"ours": compiled(job)}
    if job.by_hand:
        calls["by hand"] = compiled(job._replace(function=job.by_hand))
    if job.function is PAIRS and job.n <= 4096:
        calls["torch"] = by_hand.torch_step(**job.arguments(), device="cpu" if on_cpu else "cuda")
    ours, where = jax.tree.leaves(calls["ours"]()), f"{job.title}, n = {job.n:,}"
    repeats = all(map(np.array_equal, ours, jax.tree.leaves(calls["ours"]())))
    for name, call in calls.items():
        # A hand-written bootstrap draws other resamples, and the rest ignore the few ties.
        tolerance = 0.15 if "replicates" in job.title else 1e-3
        theirs = jax.tree.leaves(call())[0]
        np.testing.assert_allclose(theirs, ours[0], tolerance, err_msg=f"{where}, {name}")
    seconds = measure.side_by_side(calls)
    times = [pages.ms(seconds.get(name)) for name in ("ours", "by hand", "torch")]
    print(where, times, file=sys.stderr)
    return job.title, f"{job.n:,}", *times, "yes" if repeats else "no"


def dense_limit(field, platform, most):
    """Rows that time all pairs against the sorted method, at the limit and at twice that."""
    limit = max(getattr(platform, field), 128)
    for n in (n for n in (limit, 2 * limit) if n <= most):
        calls = {}
        for name, rows in ("dense", n), ("sorted", 0):
            variant = dataclasses.replace(platform, **{field: rows})
            with tuned(cpu=variant, accelerator=variant):
                calls[name] = compiled(GpuJob(field, n, DENSE_LIMITS[field]))
        seconds = measure.side_by_side(calls, budget=0.2)
        yield field, f"{getattr(platform, field):,}", f"{n:,}", *map(pages.ms, seconds.values())


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("--most", type=float, default=1e7, help="cap every n at this")
    parser.add_argument("--cpu", action="store_true", help="run without an accelerator")
    options = parser.parse_args()
    on_cpu = jax.devices()[0].platform == "cpu"
    if on_cpu and (options.write or not options.cpu):
        sys.exit("JAX finds no accelerator. `make gpu-report` needs none.")
    rows = [timed(job._replace(n=min(job.n, int(options.most))), on_cpu) for job in MAIN]
    platform = CPU if on_cpu else ACCELERATOR
    limits = [row for field in DENSE_LIMITS for row in dense_limit(field, platform, options.most)]
    parts = [
        measure.machine("torch"),
        pages.table(["Job", "n", "jaxsurv, ms", "By hand, ms", "PyTorch, ms", "Repeats"], rows),
        pages.table(["Limit", "Set to", "n", "All pairs, ms", "Sorted, ms"], limits),
    ]
    pages.publish("\n\n".join(parts), "gpu.md", "timings", options.write)


if __name__ == "__main__":
    main()
