"""Time, memory and the machine."""

import importlib.metadata
import platform
import re
import statistics
import threading
import time
from pathlib import Path

import jax
import psutil


def once(call):
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return result, time.perf_counter() - start


def side_by_side(calls, budget=0.75, rounds=5):
    """The median seconds of each warm call. They take turns, so that noise reaches them all."""
    seconds = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            spent = 0
            while spent < budget / rounds and sum(seconds[name]) < 5:
                seconds[name].append(once(call)[1])
                spent += seconds[name][-1]
    return {name: statistics.median(x) for name, x in seconds.items()}


def peak_memory(call):
    """The most bytes by which the process grew during the call, sampled every 2 ms."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        jax.block_until_ready(call())
    finally:
        done.set()
        watcher.join()
    return max(sizes) - sizes[0]


def device_memory(compiled):
    """The bytes that XLA sets aside for a compiled call, its arguments and results included."""
    found = compiled.memory_analysis()
    return found.temp_size_in_bytes + found.argument_size_in_bytes + found.output_size_in_bytes


def machine(*packages):
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    device = jax.devices()[0]
    parts = [f"{named[1] if named else platform.processor()}, {psutil.cpu_count()} cores"]
    parts += [device.device_kind] * (device.platform != "cpu")
    parts += [f"Python {platform.python_version()}"]
    parts += [f"{name} {importlib.metadata.version(name)}" for name in ("jax", "numpy", *packages)]
    return "; ".join(parts) + "."
