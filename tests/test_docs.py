"""Every Python block in the docs runs, a page at a time."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jaxsurv as js

ROOT = Path(__file__).parent.parent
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
