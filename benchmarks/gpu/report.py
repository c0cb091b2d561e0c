"""Counts what XLA compiles for an H100, and fails if a job is over its budget. Nothing runs."""

import sys

import jax

from benchmarks import pages
from benchmarks.gpu import h100
from benchmarks.gpu.jobs import MAIN, OPTIONS
from benchmarks.gpu.jobs_curves import CURVES

HEADINGS = "Job", "n", "Launches", "Syncs", "Work, 1e9", "Scratch, MB"


def main():
    parser = pages.parser(__doc__)
    parser.add_argument("words", nargs="*", help="only the jobs with these words in their title")
    options = parser.parse_args()
    rows, over = [], []
    for job in MAIN + OPTIONS + CURVES:
        if not all(word in f"{job.title} {job.n}" for word in options.words):
            continue
        program = h100.compiled(job.call, jax.eval_shape(lambda x: x, job.arguments()))
        launches, syncs, work = h100.counts(program.as_text())
        scratch = program.memory_analysis().temp_size_in_bytes
        figures = f"{launches:,}", syncs, f"{work / 1e9:,.2f}", f"{scratch / 1e6:,.1f}"
        rows.append((job.title, f"{job.n:,}", *figures))
        print(*rows[-1], sep="  ", file=sys.stderr)
        # Quadratic work would be a thousand times this.
        too_much_work = job.n == 10**6 and work >= 1e10
        if launches > job.launches or syncs or scratch > 4e9 or too_much_work:
            over.append(f"{job.title} at {job.n:,} rows")
    setting = f"jax {jax.__version__}, float32{'' if h100.RADIX_SORT else ', without radix sorts'}."
    text = f"{setting}\n\n{pages.table(HEADINGS, rows)}"
    pages.publish(text, "gpu.md", "counts", options.write)
    if over:
        sys.exit(f"Over budget: {'; '.join(over)}.")


if __name__ == "__main__":
    main()
