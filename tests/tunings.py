"""Tunings under which the CPU runs, on 200 rows, what other devices and long inputs run."""

from dataclasses import replace

from jaxsurv._engine.tuning import ACCELERATOR, CPU, tuned

_SORTED = {
    "dense_exact": 0,
    "dense_smooth": 0,
    "dense_scan": 0,
    "dense_auc": 0,
    "dense_cox": 0,
    "comparisons": 0,
}
_LONG = {
    "exact_tree": (3, 3),
    "smooth_tree": (3, 2),
    "dense_line": 0,
    "scan_elements": 16,
    "scan_block": 8,
    "long_rows": 32,
}
METHODS = {
    "accelerator, few rows": (ACCELERATOR, {}),
    "accelerator, many rows": (replace(ACCELERATOR, radix=8, **_SORTED), _LONG),
    "CPU, many rows": (replace(CPU, vmap_rows=0, **_SORTED), _LONG),
}


def using(method, **changes):
    platform, sizes = METHODS[method]
    return tuned(cpu=platform, accelerator=platform, **sizes, **changes)


def staying_on_device():
    """Eager calls treat JAX arrays of over 8 rows as an accelerator's large ones."""
    return tuned(cpu=replace(CPU, host_rows=8), accelerator=replace(ACCELERATOR, host_rows=8))
