"""Printed numbers say what is true, and LaTeX sets any name within its margins."""

# ruff: noqa: RUF001

import dataclasses
import re
import shutil
import subprocess
import unicodedata
from math import inf, nan

import numpy as np
import pytest

import jaxsurv as js
from jaxsurv._report.findings import Check, Contrast, Row, Support
from jaxsurv._report.report import Report

LETTERS = "ąćęłńóśźż ĄĆĘŁŃÓŚŹŻ đĐþÞðÐőșřħḑ Nguyễn Hưởng Ὀδυσσεύς ΐ ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ"
SIGNS = "µ − ± × ≥ ≤ ≠ – ² ₂ ⁻ ° „a” «b» Ⅳ"
LONG = ["Gradient boosted trees with clinical and genomic features " * 2, "W" * 150, "DEEP_" * 12]


def made(rows, **fields):
    """A report put together by hand, which compiles nothing."""
    plain = Report(200, 90, 0.55, 15.0, None, 0.95, "Methods.", rows, [], [], None)
    return dataclasses.replace(plain, **fields)


def row(value, low, high, p=None, model="a", threshold=None):
    return Row("brier", 9.0, model, None if p is None else "b", value, 0.1, low, high, p, threshold)


def last_row(result):
    return re.split(r"  +", str(result).split("\n\n")[1].splitlines()[-1])


@pytest.mark.parametrize(
    ("numbers", "printed"),
    [
        ((0.7123, 0.6512, 0.7634), "0.712; 0.651 to 0.763"),
        ((0.000312, 0.000141, 0.000683), "0.00031; 0.00014 to 0.00068"),
        ((0.999951, 0.99991, 0.99998), "0.999951; 0.999910 to 0.999980"),
        ((0.000312, nan, nan), "0.00031; n/a"),
        ((nan, nan, nan), "n/a; n/a"),
        ((2.0, 0.0, inf), "2.000; 0.000 to inf"),
        ((3e12, 2e-30, 4e54), "3.0e+12; 2.0e-30 to 4.0e+54"),
        ((2e-5, -3e-5, 7.1e-5, 0.42), "+0.00002; -0.00003 to +0.00007; 0.420"),
        ((0.0212, 0.0002, 0.0422, 0.0498), "+0.0212; +0.0002 to +0.0422; 0.0498"),
        ((-0.02, -0.04, 3e-11, 0.0501), "-0.020; -0.040 to +3.0e-11; 0.050"),
        ((-0.0002, -0.02, 0.02, 0.98), "0.000; -0.020 to +0.020; 0.980"),
        ((2e-9, 1.9e-9, 2.1e-9, 0.0), "+2.00e-09; +1.90e-09 to +2.10e-09; <0.001"),
        ((0.0, 0.0, 0.0, 1.0), "0.000; 0.000 to 0.000; 1.000"),
    ],
)
def test_a_row_gets_the_digits_that_it_needs(numbers, printed):
    report = made([row(*numbers)])
    assert "; ".join(last_row(report)[2:]) == printed
    ends = printed.split("; ")[1]
    assert ends in report._repr_html_() and ends in report.to_markdown()
    assert ends.replace("-", "$-$").replace("/", r"\slash{}") in report.to_latex()


def test_printed_limits_differ_and_keep_their_signs():
    random = np.random.default_rng(0)
    for _ in range(500):
        value = random.normal() * 10 ** random.uniform(-12, 9)
        margin = abs(value) * 10 ** random.uniform(-6, 2)
        limits = np.array([value - margin, value + margin])
        printed = np.array(last_row(made([row(value, *limits, 0.5)]))[3].split(" to "), float)
        assert printed[0] < printed[1] and (np.sign(printed) == np.sign(limits)).all()
        assert (abs(printed - limits) <= margin).all()


@pytest.mark.parametrize(
    ("values", "printed"),
    [
        ([0.70, 0.71, 0.72], "0.710 (0.010)"),
        ([0.7001, 0.7003, 0.7005], "0.70030 (0.00020)"),
        ([0.0001, 0.0003, 0.0005], "0.00030 (0.00020)"),
        ([0.7, 0.7], "0.700 (0.000)"),
        ([0.0003], "0.00030 (n/a)"),
    ],
)
def test_folds_get_the_digits_that_they_need(values, printed):
    assert last_row(js.fold_table(made([row(x, 0, 1)]) for x in values))[1] == printed


def test_percentages_do_not_round_to_none_or_all_or_each_other():
    for share, printed in {0: "0.0", 2e-4: "0.02", 0.99996: "99.996", 1: "100.0"}.items():
        assert f"; {printed}% censored" in str(made([], censored_share=share))
    rows = [row(0.2, 0.1, 0.3, threshold=x) for x in (0.1, 0.100001, 1 / 3)]
    report = made(rows, level=0.99999)
    assert "99.999% interval" in str(report)
    for result in report, js.fold_table([report]):
        assert re.findall(r"threshold (\S+)%", str(result)) == ["10", "10.0001", "33.33"]


def test_the_check_of_entry_has_a_title():
    assert last_row(made([], checks=[Check("entry", "a", 1.0, 1, 0.3)]))[0] == "Independent entry"


def test_latex_spells_out_letters_and_signs():
    def source(name):
        return made([row(0.2, 0.1, 0.3, model=name)]).to_latex()

    assert source(LETTERS + SIGNS).isascii()
    assert source(unicodedata.normalize("NFD", LETTERS)) == source(LETTERS)
    assert r"\'{\i}\v{r}$\mu$$-$\textsuperscript{2}" in source("ířµ−²")
    assert r"\jaxsurvchar{中}{4E2D}" in source("中")


def crowded(models, groups, scale):
    """The LaTeX of a report with every kind of table, and of its folds."""
    numbers = -1.23 * scale, -2.34 * scale, -0.12 * scale
    own = [row(*numbers, model=x, threshold=0.125)._replace(metric="net_benefit") for x in models]
    note = f"See {models[0]!r}. Pass `censoring=Censoring(covariates=x, strata=centre)`. "
    report = made(
        own + [x._replace(versus=models[0], p_value=0.0) for x in own[1:]],
        models=models,
        time_unit="months",
        notes=[note * 3],
        groups={x: made(own) for x in groups},
        contrasts=[
            Contrast("calibration_ratio", 9.0, x, *groups, numbers[0], 1, *numbers[1:], 0.0)
            for x in models
        ],
        checks=[Check("censoring", x, 12345.6, 9, 0.0) for x in models],
        support=[Support(1826.25, 1234567, 12345678, 1234.5, 1e-6, 1234567.8)],
    )
    return report.to_latex() + js.fold_table([report] * 2).to_latex()


def compiled(engine, options, body, folder):
    """The log of an article that loads only the packages which the first line names."""
    if not shutil.which(engine):
        pytest.skip(f"It needs {engine}.")
    start = body.splitlines()[0].removeprefix("% Needs ")
    source = (
        f"\\documentclass[{options}]{{article}}{start}\\begin{{document}}\n{body}\\end{{document}}"
    )
    (folder / "a.tex").write_text(source, "utf-8")
    subprocess.run([engine, "-halt-on-error", "a.tex"], cwd=folder, check=True, input=b"")
    return (folder / "a.log").read_text("latin-1")


@pytest.mark.parametrize("options", ["10pt", "11pt,a4paper", "12pt"])
def test_latex_stays_within_its_margins(options, tmp_path):
    body = crowded(["Cox"], ["young", "old"], 0.1) + crowded(LONG[1:2], LONG[:2], 1e-5)
    body += crowded([*LONG, "COX", "RANDOM SURVIVAL FOREST"], LONG[1:], 1e-5)
    assert not re.findall("Overfull|too large", compiled("pdflatex", options, body, tmp_path))


@pytest.mark.parametrize("engine", ["pdflatex", "lualatex", "xelatex"])
def test_latex_sets_every_character_or_its_code(engine, tmp_path):
    body = crowded([LETTERS, SIGNS], ["中 Ж €", r"\oops %́ ^^5c [1] --"], 0.1)
    body += r"\setbox0\hbox{\jaxsurvchar{中}{4E2D}}\ifdim\wd0>3em\typeout{The code is set.}\fi"
    log = compiled(engine, "12pt", body, tmp_path)
    assert not re.findall("Missing character|Overfull", log) and "The code is set." in log
