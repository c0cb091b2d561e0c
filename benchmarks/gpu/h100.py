"""Compiles a function for an H100 with XLA's GPU compiler, which needs no card, and counts."""

import math
import re
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

_CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 << 20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "registers_per_core_limit": 1 << 16,
    "registers_per_block_limit": 1 << 16,
    "driver_version": '"13.0.0"',
    "runtime_version": '"12.8.0"',
    "compile_time_toolkit_version": '"12.8.0"',
    "dnn_version": '"9.10.0"',
    "cub_version": '"3.1.2"',
    "cuda_compute_capability": "{ major: 9 feature_extension: ACCELERATED_FEATURES }",
}
_NAME = "NVIDIA H100 80GB HBM3"
RADIX_SORT = jax.__version_info__ >= (0, 12)  # Before that, compiling one needs a card.
# These only name or regroup buffers.
_NO_KERNEL = re.compile("parameter|constant|(get-)?tuple.*|bitcast|opt-barrier|after-all|.*-done")


class Counts(NamedTuple):
    """What one call does.

    Attributes:
        launches: Kernels, with the turns of loops multiplied out.
        syncs: Conditionals and loops of unknown length, at which the host may have to wait.
        work: The elements of each kernel's largest array, whether or not it is stored, summed.
    """

    launches: int = 0
    syncs: int = 0
    work: int = 0


class Instruction(NamedTuple):
    operation: str
    elements: int
    callees: dict[str, list[str]]
    turns: int | None


def compiled(function, *shapes):
    jax.devices()  # Loads the plugins.
    card = " ".join(f"{field}: {value}" for field, value in _CARD.items())
    target = (
        f'gpu_device_info {{ name: "{_NAME}" {card} }} device_description_str: "{_NAME}" '
        'platform_name: "CUDA" dnn_version_info { major: 9 minor: 10 }'
    )
    found = topologies.get_topology_desc("h100", "cuda", target_config=target, topology="1x1x1")
    on_card = jax.NamedSharding(jax.sharding.Mesh(np.array(found.devices), "card"), jax.P())
    lowered = jax.jit(function, in_shardings=on_card).lower(*shapes)
    return lowered.compile({"xla_gpu_enable_cub_radix_sort": RADIX_SORT})


def _instruction(line):
    line, _, notes = line.partition(", metadata=")
    shapes = re.findall(r"\b[a-z]+\d*\[(\d[\d,]*)\]", line)
    turns = re.search(r"known_trip_count\D+(\d+)", line + notes)
    roles = re.findall(r"(\w+)=(%[\w.-]+|\{%[^}]*\})", line)
    return Instruction(
        re.search(r" ([a-z][a-z-]*)\(", line)[1],
        max((math.prod(map(int, shape.split(","))) for shape in shapes), default=1),
        {role: re.findall(r"%[\w.-]+", names) for role, names in roles},
        turns and int(turns[1]),
    )


def _computations(text):
    """The instructions of each computation in XLA's text, by name. The outermost is "ENTRY"."""
    found, current = {}, None
    for line in text.splitlines():
        if line.startswith(("%", "ENTRY")):
            current = found[line.split()[0]] = []
        elif line.startswith("}"):
            current = None
        elif current is not None:
            current.append(_instruction(line))
    return found


def counts(text):
    """The `Counts` of an optimised program. A conditional counts as its longest branch."""
    computations = _computations(text)

    def largest(step):
        fused = (x for name in step.callees.get("calls", []) for x in computations[name])
        return max([step.elements, *map(largest, fused)])

    def of_step(step):
        callees = [name for names in step.callees.values() for name in names]
        match step.operation:
            case "while":
                body = np.array(of_computation(*step.callees["body"]))
                return body * step.turns if step.turns else body + Counts(syncs=1)
            case "conditional":
                return np.add(max(map(of_computation, callees)), Counts(syncs=1))
            case "call" | "async-start":
                return of_computation(*callees)
        return Counts() if _NO_KERNEL.fullmatch(step.operation) else Counts(1, 0, largest(step))

    def of_computation(name):
        return Counts(*np.sum([of_step(step) for step in computations[name]], axis=0).tolist())

    return of_computation("ENTRY")
