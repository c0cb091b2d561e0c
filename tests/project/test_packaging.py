"""The built wheel, outside the checkout and without its extras."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

PROGRAM = """
import sys

sys.modules.update(dict.fromkeys(["matplotlib", "pandas", "optax", "chex"]))  # Not importable.
import jax

before = dict(jax.config.values)
import jaxsurv

assert jax.config.values == before
jax.config.update("jax_num_cpu_devices", 3)  # JAX refuses this once a backend has started.
print(jaxsurv.__file__, jaxsurv.evaluate([4, 2, 3, 1], [1, 2, 3, 4], [1, 1, 1, 0]))
"""


def test_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "jaxsurv/py.typed" in wheel.namelist()
        wheel.extractall(tmp_path / "site")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    command = [sys.executable, "-c", PROGRAM]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert output.startswith(str(tmp_path)) and "0.833" in output
