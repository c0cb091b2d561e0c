"""Times new processes with no compilation cache, beside R if it has riskRegression."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import measure, pages
from benchmarks.cohorts import cohort, probability

SCRIPTS = Path(__file__).parent / "scripts"
METRICS = "harrell_c", "uno_c", "cumulative_dynamic_auc"
RUNS = 3


def run(*command):
    environment = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    environment["PYTHONPATH"] = str(SCRIPTS.parents[2])
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def has_r():
    test = ["Rscript", "-e", "library(riskRegression)"]
    return shutil.which("Rscript") and subprocess.run(test, capture_output=True).returncode == 0


def write(n, path):
    d = cohort(n, False)
    chances = probability(d, np.array([2, 5, 8]))
    columns = np.column_stack([d.time, d.event, d.risk, d.other, chances, chances**2])
    np.savetxt(path, columns, "%.9g", ",", header="time,event,a,b,a1,a2,a3,b1,b2,b3", comments="")


def rows(path, most):
    commands = [(sys.executable, SCRIPTS / "report.py", path)]
    commands += [("Rscript", SCRIPTS / "report.R", path)] if has_r() else []
    for n in (n for n in (1000, 5000, 70_000) if n <= most):
        write(n, path)
        turns = [[measure.once(lambda x=x: run(*x))[1] for x in commands] for _ in range(RUNS)]
        ours, *theirs = np.median(turns, 0)
        beside = [f"{theirs[0]:.1f}", f"{ours / theirs[0]:.2f}"] if theirs else ["", ""]
        yield "A whole report script", f"{n:,}", f"{ours:.1f}", *beside
        for name in METRICS if n > 1000 else ():
            times = [
                float(run(sys.executable, SCRIPTS / "metric.py", path, name)) for _ in range(RUNS)
            ]
            yield f"First `{name}`", f"{n:,}", f"{statistics.median(times):.2f}", "", ""


def publish(most, write_docs):
    with tempfile.TemporaryDirectory() as folder:
        found = rows(Path(folder) / "cohort.csv", most)
        table = pages.table(["Job", "n", "jaxsurv, s", "R, s", "Share of R's time"], found)
    pages.publish(f"{measure.machine()}\n\n{table}", "performance.md", "first", write_docs)


if __name__ == "__main__":
    publish(np.inf, pages.parser(__doc__).parse_args().write)
