"""Every script in examples/ runs, and its model learns."""

import importlib
import os
import re
import runpy
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import jaxsurv as js
from tests.data import cohort

ROOT = Path(__file__).parents[2]
SCRIPTS = [
    "optax_schedule",
    "flax_early_stopping",
    "equinox_discrete_time",
    "ensemble_bootstrap",
    "optimism",
    "pytorch_training",
]


def run(script, *arguments, **environment):
    command = [sys.executable, ROOT / "examples" / f"{script}.py", *arguments]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def run_here(monkeypatch, capsys):
    """Runs a script in this process, which spares it the imports. Returns what it printed."""
    monkeypatch.syspath_prepend(ROOT / "examples")

    def output(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / f"{script}.py"), run_name="__main__")
        return capsys.readouterr().out

    return output


def numbers(output):
    return [float(x) for x in re.findall(r"\d\.\d+", output.splitlines()[-1])]


def test_no_script_is_left_out():
    found = {path.stem for path in (ROOT / "examples").glob("*.py")}
    tested_apart = {"full_batch", "demo", "distributed", "paper_table", "clinical_validation"}
    assert found <= {*SCRIPTS, *tested_apart, "data", "models"}


@pytest.mark.parametrize("script", SCRIPTS)
def test_ends_with_a_good_concordance(script, run_here):
    if script.startswith("flax"):  # Flax uses JAX's internals, and may lag behind its releases.
        pytest.importorskip("flax.nnx", exc_type=ImportError)
    if script.startswith("pytorch"):
        pytest.importorskip("torch")
    assert 0.68 < numbers(run_here(script))[-1] < 0.8


def test_the_paper_table_has_three_models_that_learn(run_here, tmp_path):
    lines = run_here("paper_table", tmp_path / "table.tex").splitlines()
    (row,) = (line for line in lines if "Antolini" in line)
    assert numbers(row)[::2] == pytest.approx([0.67] * 3, abs=0.015)
    assert "Discrete-time" in (tmp_path / "table.tex").read_text()


def test_pytorch_gets_the_gradient_of_the_loss(monkeypatch, x64):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "examples")
    for_torch, d = importlib.import_module("pytorch_training").for_torch, cohort(20, tied=False)
    risk, time, event, weights = map(torch.tensor, (*d.rows, d.weights))
    loss = for_torch(js.cox_loss, ties="breslow")
    assert torch.autograd.gradcheck(
        lambda risk: 3 * loss(risk, time, event, weights=weights), risk.requires_grad_()
    )
    with pytest.raises(ValueError, match="`event` must be 0"):
        loss(risk, time, event + 1, weights=weights)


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
