"""Every Python block in the docs runs, a page at a time."""

import inspect
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jaxsurv as js

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_examples_run(page):
    text, names = page.read_text(), {}
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.S | re.M))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], page, "exec"), names)
    plt.close("all")


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: jaxsurv\.(\w+)", (ROOT / "docs" / "api.md").read_text(), re.M)
    assert sorted(listed) == sorted(js.__all__)


def test_the_table_of_options_is_true_and_gives_its_reasons():
    text = (ROOT / "docs" / "inputs.md").read_text().split("## Which function")[1].split("\n## ")[0]
    head, _, *lines = (x.strip("|").split("|") for x in text.splitlines() if x.startswith("|"))
    options, stated = [x.strip(" `") for x in head[1:]], {}
    for names, *cells in lines:
        assert all(x == " yes " or f"\n-{x}" in text for x in cells)
        taken = {option for option, x in zip(options, cells, strict=True) if x == " yes "}
        stated |= dict.fromkeys(re.findall(r"\w+", names), taken | {"weights", "where"})
    functions = (x for x in map(vars(js).get, js.__all__) if inspect.isfunction(x))
    parameters = {x.__name__: inspect.signature(x).parameters.keys() for x in functions}
    assert stated == {
        name: x & {*options, "weights", "where"}
        for name, x in parameters.items()
        if "time" in x and "metric" not in x
    }


def test_the_published_validation_is_reproduced(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "page.html")])
    runpy.run_path(str(ROOT / "examples" / "clinical_validation.py"))
    table = [line.split()[1:3] for line in capsys.readouterr().out.splitlines()[1:-1]]
    assert len(table) == 11 and all(here == published for here, published in table)
    assert "Decision curve" in (tmp_path / "page.html").read_text()
    plt.close("all")
