"""Every script in examples/ runs, and its model learns."""

import os
import re
import runpy
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SCRIPTS = [
    "optax_schedule",
    "flax_early_stopping",
    "equinox_discrete_time",
    "ensemble_bootstrap",
    "optimism",
]


def run(script, *arguments, **environment):
    command = [sys.executable, ROOT / "examples" / f"{script}.py", *arguments]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def numbers(output):
    return [float(x) for x in re.findall(r"\d\.\d+", output.splitlines()[-1])]


def test_no_script_is_left_out():
    found = {path.stem for path in (ROOT / "examples").glob("*.py")}
    assert found == {*SCRIPTS, "full_batch", "demo", "distributed", "data", "models"}


@pytest.mark.parametrize("script", SCRIPTS)
def test_ends_with_a_good_concordance(script, monkeypatch, capsys):
    if script.startswith("flax"):  # Flax uses JAX's internals, and may lag behind its releases.
        pytest.importorskip("flax.nnx", exc_type=ImportError)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"), run_name="__main__")
    assert 0.68 < numbers(capsys.readouterr().out)[-1] < 0.8


def test_a_full_batch_learns():
    assert 0.68 < numbers(run("full_batch", "20000"))[-1] < 0.8


def test_demo_reproduces_the_published_validation(tmp_path):
    output = run("demo", tmp_path / "report.png")
    assert "Rotterdam: Harrell's C 0.673" in output and "GBSG: Harrell's C 0.658" in output
    assert "Network - Cox" in output and (tmp_path / "report.png").stat().st_size > 10_000


def test_two_processes_match_one():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    jobs = [[], ["0", "2", address], ["1", "2", address]]
    with ThreadPoolExecutor(3) as pool:
        alone, *together = pool.map(lambda x: run("distributed", *x, JAX_PLATFORMS="cpu"), jobs)
    assert numbers(alone)[-1] > 0.68
    for output in together:
        assert numbers(output) == pytest.approx(numbers(alone), abs=5e-5)
