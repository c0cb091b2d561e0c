"""Every choice of method that depends on the device or on a size.

Only `dense_curves` and `block_pairs` can change a result by more than rounding. They choose when
Antolini's C is read in blocks of time, which is approximate for linear curves that cross between
over a thousand distinct event times.

A function is traced before JAX knows where it will run. So where the platforms choose differently,
both methods are traced, and lowering keeps the one for its device. Tests override the choices to
run every method on the CPU, on few rows.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax

T = TypeVar("T")
Choice = TypeVar("Choice")


@dataclasses.dataclass(frozen=True)
class Platform:
    """What suits one kind of device.

    Attributes:
        serial: Whether it works through an array in order, as a CPU does. A turn of a loop then
            costs next to nothing and a scatter adds in a fixed order, but reductions are slow.
        dense_exact: The most rows for which an exact concordance visits all pairs.
        dense_smooth: The same for a smooth concordance.
        dense_scan: The same for what otherwise needs only a sort and running sums: ranks, and the
            total weight of pairs.
        dense_auc: The same for the smooth AUC.
        dense_cox: The same for the Cox likelihood.
        comparisons: The most comparisons of limits with times that beat a search.
        vmap_rows: The most rows for which horizons go side by side, and not one after another.
        replicate_elements: The most replicates times rows in a batch of the bootstrap.
        cached_elements: The size that a batch of over 64 replicates keeps to.
        radix: How many blocks make up the next larger block, in sums over intervals.
        host_rows: The most rows of a JAX array that an eager call copies to the host to sort.
        compiled: False for NumPy, which has its own way to sum over pairs.
    """

    serial: bool
    dense_exact: int
    dense_smooth: int
    dense_scan: int
    dense_auc: int
    dense_cox: int
    comparisons: int
    vmap_rows: float
    replicate_elements: int
    cached_elements: int
    radix: int
    host_rows: float
    compiled: bool = True


# Measured. A CPU's arrays are on the host already, and NumPy sorts faster than XLA does there.
CPU = Platform(
    serial=True,
    dense_exact=128,
    dense_smooth=1024,
    dense_scan=128,
    dense_auc=128,
    dense_cox=0,
    comparisons=1 << 18,
    vmap_rows=2048,
    replicate_elements=1 << 22,
    cached_elements=1 << 18,
    radix=4,
    host_rows=float("inf"),
)
# The dense limits are timed on an H100, the exact one under `vmap`. The rest are from counts.
ACCELERATOR = Platform(
    serial=False,
    dense_exact=2048,
    dense_smooth=8192,
    dense_scan=8192,
    dense_auc=4096,
    dense_cox=4096,
    comparisons=1 << 26,
    vmap_rows=float("inf"),
    replicate_elements=1 << 25,
    cached_elements=1 << 25,
    radix=64,
    host_rows=1 << 15,
)
NUMPY = dataclasses.replace(CPU, dense_exact=0, dense_scan=0, compiled=False)


@dataclasses.dataclass(frozen=True)
class Tuning:
    """The platforms, and the sizes that they share.

    Attributes:
        most_elements: The largest array that a `vmap` may make the engine hold. More lanes than
            that go in batches.
        exact_tree: Bits in the size of a tree's chunk, and the most bits in its number of buckets.
        smooth_tree: The same for smooth sums, whose tables are filled once per term of the kernel.
        dense_line: The most rows for which the exact AUC visits all pairs.
        dense_curves: The most rows for which the concordance of curves always visits all pairs.
        block_pairs: How many pairs per row cost as much as one of its blocks of time. Blocks are
            used where they cost less, and may misread a pair of linear curves that crosses in one.
        stratum_pairs: The same for one stratum of a Cox model's curves.
        product_lanes: The fewest sets of weights for which exact sums become matrix products.
        sweep_horizons: The fewest horizons that a serial device walks along the scores for at once.
            That is 1.2 to 1.8 times as fast at 20 horizons, and 2 to 3 times in a bootstrap.
        scan_elements: The most values that a serial device scans by doubling alone, which compiles
            fastest.
        scan_block: The rows in one masked block of a running sum, on other devices.
        short_search: The most sorted times that are compared with many limits one after another,
            and not searched. That makes a CPU's likelihood on a short grid a seventh faster.
        long_rows: The most rows that XLA can be left to sum, and to fold as constants, by itself.
            Past that, chains of additions make a CPU's Brier score 1.3 to 2.5 times as fast.
        aligned_elements: The fewest values that are padded into aligned memory, which a CPU uses
            without a copy. That makes a Brier score of a million rows 1.7 times as fast.
        numpy_rows: The most rows for which an eager call may run in NumPy. Up to here, compiling
            would take as long as a thousand calls save.
        numpy_elements: The same for rows times horizons.
        numpy_piece: The most values in one of NumPy's temporary arrays, where that is a choice.
    """

    cpu: Platform = CPU
    accelerator: Platform = ACCELERATOR
    most_elements: int = 1 << 25
    exact_tree: tuple[int, int] = (7, 7)
    smooth_tree: tuple[int, int] = (6, 4)
    dense_line: int = 128
    dense_curves: int = 5120
    block_pairs: int = 16
    stratum_pairs: int = 512
    product_lanes: int = 16
    sweep_horizons: int = 3
    scan_elements: int = 1 << 13
    scan_block: int = 256
    short_search: int = 32
    long_rows: int = 4096
    aligned_elements: int = 1 << 15
    numpy_rows: int = 1 << 13
    numpy_elements: int = 1 << 17
    numpy_piece: int = 1 << 15


_current = jax.make_user_context(Tuning())  # Part of the key to `jit`'s cache.


def tuning() -> Tuning:
    return _current.value


def tuned(**changes: Any) -> contextlib.AbstractContextManager[None]:
    """Overrides fields of `Tuning` for the calls in a `with` block, in this thread."""
    return _current(dataclasses.replace(tuning(), **changes))


@contextlib.contextmanager
def in_numpy() -> Iterator[None]:
    """For work on NumPy arrays alone. Like JAX, it overflows and divides by zero in silence."""
    with tuned(cpu=NUMPY, accelerator=NUMPY), np.errstate(all="ignore"):
        yield


def anywhere(test: Callable[[Platform], bool]) -> bool:
    """Whether `test` holds on some platform."""
    return test(tuning().cpu) or test(tuning().accelerator)


def by_platform(choose: Callable[[Platform], Choice], function: Callable[[Choice], T]) -> T:
    """`function` of the choice made for the device that this computation runs on."""
    cpu, other = choose(tuning().cpu), choose(tuning().accelerator)
    if cpu == other:
        return function(cpu)
    return lax.platform_dependent(
        cpu=functools.partial(function, cpu), default=functools.partial(function, other)
    )


def either(
    test: Callable[[Platform], bool], yes: Callable[..., T], no: Callable[..., T], *args: Any
) -> T:
    """`yes(*args)` on a device that passes `test`, and `no(*args)` on any other."""
    return by_platform(test, lambda passed: (yes if passed else no)(*args))


def serial(platform: Platform) -> bool:
    return platform.serial
