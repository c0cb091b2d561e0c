import os

import jax
import jax.extend
import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from jaxsurv._inputs import route

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("agg")
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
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
    # The workers keep the cores busy already. With `reset`, XLA reads its flags for each program.
    flags = "--xla_cpu_parallel_codegen_split_count=1 --xla_flags_reset=true"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flags}".strip()


@pytest.fixture(autouse=True, scope="module")
def compiler(request):
    """Modules that check accuracy are marked to run optimised code. The rest compile in a hurry."""
    quick = jax.default_backend() == "cpu" and not request.node.get_closest_marker("optimised")
    flags = os.environ["XLA_FLAGS"]
    if jax.__version_info__ < (0, 11):  # Its older code generator takes half the time.
        os.environ["XLA_FLAGS"] += f" --xla_cpu_use_fusion_emitters={str(not quick).lower()}"
    jax.config.update("jax_disable_most_optimizations", quick)
    if not quick or jax.__version_info__ >= (0, 11):  # Optimised modules share no code.
        jax.clear_caches()
    yield
    os.environ["XLA_FLAGS"] = flags


@pytest.fixture(autouse=True)
def few_programs():
    """Each compiled program takes some of a process's memory maps, and running out is a crash."""
    if len(jax.extend.backend.get_backend().live_executables()) > 250:
        jax.clear_caches()


@pytest.fixture(params=["numpy", "compiled"])
def both_ways(request):
    """Small eager calls run in NumPy. This runs a test that way, and then compiled."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "compiled":  # Unlike `tuned`, this leaves the ways sharing their code.
            patch.setattr(route, "suits_numpy", lambda _: False)
        yield


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
