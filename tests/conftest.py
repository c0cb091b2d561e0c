import os

import jax
import matplotlib
import pytest
from hypothesis import settings

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Most of the tests' time is compilation, so they share what they compile, examples too."""
    cache = {
        "jax_compilation_cache_dir": str(config.rootpath / ".jax_cache"),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in cache.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)
    # The workers keep the cores busy already.
    flags = os.environ.get("XLA_FLAGS", ""), "--xla_cpu_parallel_codegen_split_count=1"
    os.environ["XLA_FLAGS"] = " ".join(flags).strip()


@pytest.fixture(scope="module")
def quick_compilation():
    """For modules that check logic on few rows. Those that check accuracy run optimised code."""
    jax.config.update("jax_disable_most_optimizations", jax.default_backend() == "cpu")
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="module")
def free_compiled_code():
    yield
    jax.clear_caches()  # Thousands of live executables exhaust a process's memory maps.
