import csv
from dataclasses import replace
from pathlib import Path

import pytest

import labctl
from labctl.analysis.figures import evidence_of
from procedures.dc.iv import Iv


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(Iv, "analyses", ("resistance",))
    return labctl.run("iv", "sim:b1500:resistor", stop=1, points=11, compliance="75uA", out="a.h5")


def test_a_figure_is_made_once_and_only_when_it_is_wanted():
    made = []
    figure = labctl.Figure("a", labctl.Panel(labctl.Axis("x"), labctl.Axis("y")))
    result = labctl.Result(labctl.Value("n", 1), figure=lambda: made.append(1) or figure)
    assert result.summary() == {"n": 1} and not made
    assert result.figure is result.figure is figure and made == [1]


def test_analyze_writes_the_figure_and_overwrites_nothing(run, cli):
    cli("analyze", "a.h5", "resistance", "--figure", "a.svg")
    picture = Path("a.svg").read_text(encoding="utf-8")
    assert "(simulated)" in picture and "current (µA)" in picture
    assert "already exists" in cli("analyze", "a.h5", "resistance", "--figure", "a.svg").err
    assert ".pdf" in cli("analyze", "a.h5", "resistance", "--figure", "a.jpg").err


def test_figure_files_hold_the_evidence_and_its_points(run):
    (path,) = labctl.write_figures([replace(run, plots=())], "figures")
    assert path.name == "a_resistance-analysis.svg"
    with path.with_suffix(".csv").open(encoding="utf-8-sig") as file:
        fit = [row for row in csv.DictReader(file) if row["role"] == "fit"][-1]
    ohms = float(fit["x: voltage (V)"]) / float(fit["y: current (A)"])
    assert ohms == pytest.approx(1e4, rel=0.01) and fit["simulated"] == "True"


def test_a_figure_says_when_it_differs_from_the_stored_summary(run):
    def note(run):
        return dict(evidence_of(run, []))["resistance"].panels[0].note

    assert not note(run)
    older = replace(run, summary=run.summary | {"resistance_ohm": 11e3})
    assert note(older) == "differs from the summary"


def test_a_faulty_figure_costs_only_itself(run, monkeypatch):
    faulty = labctl.Result(labctl.Value("points", 11), figure=lambda: "no figure")
    monkeypatch.setattr("labctl.analysis.figures.result_of", lambda *_: faulty)
    page = labctl.write_report([replace(run, plots=run.plots[:1])], "a.html").read_text("utf-8")
    assert page.count("<img") == 1 and "must be a labctl.Figure" in page
