"""A report's tables, page and figure, the table over folds, and the plots."""

import base64
import dataclasses
import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import jaxsurv as js
from jaxsurv._inputs.placement import Deferred
from jaxsurv._report.findings import Check, Contrast, Row
from tests.data import HORIZONS, assert_close
from tests.report.conftest import NAME, OUTCOME, d

MARKUP = r"[a](b) *c* `d` x|y\|z ~~e~~ &amp; 5% #1 {f}^2 www.g.org -- β"


@pytest.fixture(scope="module")
def everything(report):
    """With each optional part put in by hand, which compiles nothing."""
    benefit = [
        Row(
            "net_benefit", 14.0, model, None, value, 0.01, value - 0.02, value + 0.02, None, k / 100
        )
        for j, model in enumerate([*report.models, "Treat all"])
        for k in range(1, 100)
        for value in [0.6 - (j + 1) * k / 200]
    ]
    risks = d.probability[:, 2]
    smooth = js.SmoothCalibration(np.append(risks, np.nan), np.append(risks**2, np.nan), *[0] * 4)
    return dataclasses.replace(
        report,
        rows=report.rows + benefit,
        time_unit="years",
        n=150,
        start_stop_rows=200,
        groups={MARKUP: dataclasses.replace(report, notes=["Pass `tau`."]), "All": report},
        contrasts=[Contrast("auc", 14.0, "cox", "All", MARKUP, -0.1, 0.1, -0.3, 0.1, 0.3)],
        checks=[Check("d_calibration", NAME, 30.0, 9, 0.0004)],
        _curves=report._curves
        | {"smooth": Deferred(lambda: {x: {14.0: smooth} for x in report.models})},
    )


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.cells, self.inside = set(), [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.inside = tag == "td"

    def handle_data(self, data):
        self.cells += [data] * (self.inside and bool(data.strip()))


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes if ax.get_title("left")]


def test_text_is_aligned_and_html_is_escaped(report):
    table = str(report).split("\n\n")[1].splitlines()
    assert len(set(map(len, table))) == 1 and NAME in table[3]
    assert "<b>net" not in report._repr_html_() and "&lt;b&gt;net" in report._repr_html_()


def test_conversions(report):
    stored = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert stored["rows"][0] == report.rows[0]._asdict()
    assert report.to_frame().value.tolist() == [row.value for row in report.rows]


def test_each_plot_draws_its_result_on_the_given_axes(report):
    axes = plt.subplots(1, 5)[1]
    roc, curve = report.roc["cox"][9], report.calibration["cox"][9]
    assert js.plot.roc(roc, ax=axes[0]) is axes[0]
    assert_close(axes[0].lines[-1].get_data(), [roc.fpr, roc.tpr])
    assert_close(js.plot.calibration(curve, ax=axes[1]).lines[0].get_data(), curve[:2])
    drawn = js.plot.censoring(report.censoring, ax=axes[2]).lines[0]
    assert_close(drawn.get_ydata()[1:], report.censoring.at(drawn.get_xdata()[1:]))

    key = jax.random.key(0)
    found = js.bootstrap(js.cumulative_dynamic_auc, d.risk, *OUTCOME, key=key, replicates=50)
    band = js.plot.auc_over_time(HORIZONS, found, simultaneous=0.9, ax=axes[3]).collections[0]
    assert_close(band.get_paths()[0].vertices[:, 1].max(), found.band(0.9)[1].max())
    with pytest.raises(ValueError, match="several values"):
        js.plot.bootstrap(found)
    one = js.Bootstrap(*(x[..., 0] for x in found))
    assert js.plot.bootstrap(one, ax=axes[4]).patches[0].get_data().values.sum() == 50


def test_a_missing_extra_gives_the_install_command(report, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        report.plot()


def test_tables_show_every_part_and_stay_short(everything):
    text = str(everything)
    assert text.startswith("n = 150 in 200 rows") and "tau = 15 years" in text
    assert set(re.findall(r"at 14 years, threshold (\d+)%", text)) == {"25", "50", "75"}
    assert "3 of its 99 thresholds" in text and "In group '[a](b)" in text
    assert re.search(r"cox +All - \[a\].* -0\.100 +-0\.300 to \+0\.100 +0\.300", text)
    assert re.search(r"D-calibration .* 30\.00 +9 +<0\.001", text)


def test_frames_and_dicts_have_every_part(everything, report):
    assert everything.to_frame().threshold.count() == 3 * 99
    assert everything.to_frame("groups").group.tolist().count(MARKUP) == len(report.rows)
    assert everything.to_frame("contrasts").p_value.tolist() == [0.3]
    assert list(report.to_frame("contrasts")) == list(Contrast._fields)
    stored = json.loads(json.dumps(everything.to_dict(), allow_nan=False))
    assert stored["groups"]["All"] == report.to_dict() and stored["checks"][0]["df"] == 9
    assert_close(stored["smooth"][0]["observed"], np.unique(d.probability[:, 2]) ** 2)


def test_markdown_renders_to_the_same_cells(everything):
    reader = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    found = Parsed(reader.render(everything.to_markdown()))
    assert found.cells == Parsed(everything._repr_html_()).cells and MARKUP in found.cells
    assert found.tags == {"p", "strong", "code", "table", "thead", "tbody", "tr", "th", "td"}


def test_latex_quotes_names(everything):
    source = everything.to_latex()
    assert r"\_\allowbreak{}\textless{}b\textgreater{}net" in source
    assert r"\$\textbackslash{}oops\$" in source and r"5\% \#1 \{f\}" in source
    assert r"& $-$0.100 & $-$0.300 to +0.100 & 0.300 \\" in source and source.isascii()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs LaTeX.")
def test_latex_compiles(everything, tmp_path):
    body = everything.to_latex() + js.fold_table([everything] * 2).to_latex()
    start = r"\documentclass{article}\usepackage{array,booktabs,longtable}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{start}\n{body}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, input=b"")
    assert "too large" not in (tmp_path / "a.log").read_text("latin-1")


def test_the_page_stands_alone(everything, tmp_path):
    page = everything.to_html(tmp_path / "a.html", title=NAME)
    assert (tmp_path / "a.html").read_text("utf-8") == page and not plt.get_fignums()
    found = Parsed(page)
    assert MARKUP in found.cells and "<b>net" not in page and "script" not in found.tags
    images = [x.removeprefix("data:image/svg+xml;base64,") for x in found.links if x[0] != "#"]
    texts = ["".join(ElementTree.fromstring(base64.b64decode(x)).itertext()) for x in images]
    assert len(texts) == 10 and "Time (years)" in texts[1] and "[a](b)" in texts[-1]


def test_the_page_says_why_it_has_no_figures(report, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "There are no figures. Plots need matplotlib." in report.to_html()


def test_the_figure_has_every_part_and_names_stay_text(everything):
    figure = everything.plot()
    figure.canvas.draw()
    assert [x.get_text() for x in figure.legends[0].get_texts()] == ["cox", NAME, "Kaplan-Meier"]
    panels = {ax.get_title("left"): ax for ax in figure.axes}
    predicted, observed = panels["Calibration at 14 years"].lines[0].get_data()
    assert_close(observed, predicted**2)
    for k, line in enumerate(panels["Decision curve at 14 years"].lines[:3]):
        assert_close(line.get_ydata(), 0.6 - (k + 1) * line.get_xdata() / 2)
    row = next(x for x in everything.rows if x[:4] == ("auc", 14, NAME, None))
    assert_close(panels["AUC at 14 years"].lines[1].get_xdata(), [row.value] * 3)


def test_the_figure_suits_the_call():
    one = js.evaluate(*d.rows, 9, tau=15, probabilities=d.probability[:, 1])
    assert titles(one.plot())[1:] == ["ROC at 9", "Calibration at 9", "Censoring"]
    late = js.evaluate(*d.rows, [9, 30], tau=15)  # There is no control at 30.
    assert titles(dataclasses.replace(late, censoring=None).plot())[1:] == ["ROC at 9"]
    with pytest.raises(ValueError, match="no result to draw"):
        js.evaluate(*d.rows, tau=15, where=np.zeros(200, bool)).plot()


def test_durations_are_shown_in_the_users_unit():
    weeks = [np.int64(7 * x).astype("m8[D]") for x in (d.time, HORIZONS, 15)]
    found = js.evaluate(d.risk, weeks[0], d.event, weeks[1], tau=weeks[2], time_unit="weeks")
    ax = found.plot().axes[1]
    assert "AUC at 9 weeks" in str(found) and ax.get_xlabel() == "Time (weeks)"
    assert_close(ax.lines[0].get_xdata(), HORIZONS)


def test_long_curves_are_thinned_without_changing_their_shape():
    fpr = np.linspace(0, 1, 10**6)
    x, y = js.plot.roc(js.Roc(threshold=fpr, fpr=fpr, tpr=fpr**0.2)).lines[-1].get_data()
    assert len(x) <= 600 and abs(np.trapezoid(y, x) - 1 / 1.2) < 1e-4


def test_fold_table(report):
    def shifted(by):
        return dataclasses.replace(
            report, rows=[x._replace(value=x.value + by) for x in report.rows]
        )

    table = js.fold_table(map(shifted, [0, 0.1, 0.2, np.nan]))
    frame = table.to_frame()
    assert_close(frame["mean"], [row.value + 0.1 for row in report.rows])
    assert_close(frame.sd, [0.1] * len(report.rows))
    assert f"{report.rows[0].value + 0.1:.3f} (0.100) in 3 of 4" in str(table)
    assert "not independent" in table.to_markdown() and NAME in str(table)
    chosen = js.fold_table({"a": report, "b": report}, metrics=["auc", "uno_c"])
    assert list(dict.fromkeys(row.metric for row in chosen.rows)) == ["auc", "uno_c"]


def test_latex_splits_a_table_of_many_models(report):
    rows = [report.rows[0]._replace(model=f"net {k}") for k in range(6)]
    source = js.fold_table([dataclasses.replace(report, rows=rows)] * 2).to_latex()
    assert re.findall(r"Metric & (.*) \\\\", source) == [
        "net 0 & net 1 & net 2",
        "net 3 & net 4 & net 5",
    ]


def test_fold_table_refuses_runs_that_do_not_match(report):
    with pytest.raises(ValueError, match="same horizons"):
        js.fold_table([report, dataclasses.replace(report, rows=report.rows[:-1])])
    with pytest.raises(ValueError, match="list of results"):
        js.fold_table(report)
    with pytest.raises(ValueError, match="must be among"):
        js.fold_table([report], metrics=["c"])
    assert "`tau` differs" in js.fold_table([report, dataclasses.replace(report, tau=9)]).notes[0]


@pytest.mark.parametrize("cause", [None, 1])
def test_risk_groups(cause):
    names, event = ["z", NAME, "a"], d.event if cause is None else d.causes
    group = pd.Series(pd.Categorical.from_codes(d.strata, names))
    ax = js.plot.risk_groups(group, d.time, event, cause=cause, entry=d.entry, times=[5, 10])
    ax.figure.canvas.draw()
    assert [x.get_text() for x in ax.get_legend().get_texts()] == names
    for k, line in enumerate(ax.lines):
        own, (times, drawn) = d.strata == k, np.array(line.get_data())[:, 1:]
        curve = js.aalen_johansen(d.time, event, cause=1, entry=d.entry, where=own)
        assert_close(drawn if cause else 1 - drawn, curve.at(times))
        at_risk = [str((own & (d.entry < t) & (d.time >= t)).sum()) for t in (5, 10)]
        assert [x.get_text() for x in ax.texts[2 + 3 * k : 4 + 3 * k]] == at_risk
    p = js.logrank(d.strata, d.time, event == 1, entry=d.entry).p_value
    assert ax.get_title("right").endswith(f"p = {p:.3f}")


def test_plots_name_what_they_cannot_draw():
    for call, message in [
        (lambda: js.plot.risk_groups(np.arange(200), d.time, d.event), "Cut scores"),
        (lambda: js.plot.survival(js.censoring_curve(d.time, d.event)), "`kaplan_meier`"),
        (lambda: js.plot.decision_curve([0.1, 0.2], [0.3]), "2 `thresholds` but 1"),
        (lambda: js.plot.forest({"a": 0.7}), "with an interval"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
