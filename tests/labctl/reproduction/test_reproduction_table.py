"""How rows are judged, averaged and kept, with made-up experiments."""

import csv
import math
import threading

import numpy as np
import pytest

from instruments.core.errors import Refused
from labctl.plotting import Axis
from labctl.reproduction.catalogue import PAPERS, Paper, choose
from labctl.reproduction.experiments import bayesnn, cbram
from labctl.reproduction.jobs import Experiment, ExperimentJob, JobOutcome, perform
from labctl.reproduction.outside_data import OutsideData, gather
from labctl.reproduction.report import write_reproduction
from labctl.reproduction.results import jobs_of, lines_of, sections_of
from labctl.reproduction.rows import (
    OUTCOME,
    Row,
    above,
    at_least,
    at_most,
    between,
    exactly,
    near,
    within,
    written,
)
from labctl.running.worker_process import Oversight


def performed(rows, folder, stop=None, **settings):
    job = ExperimentJob(Experiment(rows, "Fig. 1"), folder / "job", **settings)
    return perform(job, Oversight(stop or threading.Event()))


def row(ours, target=None, quantity="Size"):
    return Row(quantity, 1, ours, "", OUTCOME, target)


@pytest.mark.parametrize(
    ("target", "met", "missed"),
    [
        (at_least(98), 98, 97.999),
        (at_most(0.5), -1, 0.51),
        (above(1), 1.001, 1),
        (within(0, 0.1), -0.1, 0.11),
        (near(-20), -22.9, -16.9),
        (between(1, 5, "S"), 5, 0.9),
        (exactly(0), 0, 1),
        (exactly("bipolar"), "bipolar", "threshold"),
    ],
)
def test_a_target_is_missed_by_a_wrong_value_and_by_none(target, met, missed):
    assert row(met, target).verdict == "met"
    assert {row(each, target).verdict for each in (missed, None, math.nan)} == {"missed"}


def test_values_read_as_they_would_be_printed():
    values = (6.3e-5, "A"), (0.078, "eV"), (0.99996, ""), (13984.2, ""), (None, "s")
    assert [written(*each) for each in values] == [
        "63 µA",
        "0.078 eV",
        "0.99996",
        "13,984",
        "no result",
    ]


def test_seeds_are_averaged_before_they_are_judged():
    experiment, target = Experiment(bayesnn.mnist, ""), at_least(98)
    seeds = [JobOutcome([row(value, target)]) for value in (97.5, 98.0, 99.1)]
    (line,) = lines_of(experiment, seeds)
    assert (line.value, line.verdict) == (pytest.approx(98.2), "met")
    assert "97.5, 98, 99.1" in line.note
    assert lines_of(experiment, [*seeds, JobOutcome([row(None, target)])])[0].verdict == "missed"
    line, ending = lines_of(
        experiment, [*seeds, JobOutcome(cut_short="failed", reason="No memory.")]
    )
    assert "3 of 4 seeds" in line.note
    assert (ending.verdict, ending.note) == ("failed", "No memory.")


def test_only_trainings_get_more_seeds(tmp_path):
    jobs = jobs_of(choose(["rc", "transfer"]), tmp_path, range(4, 6), False, OutsideData())
    assert [(job.folder.name, job.seed) for job in jobs] == [
        ("transfer", 4),
        ("rc", 4),
        ("rc-seed5", 5),
    ]


def test_names_are_unique_and_a_paper_stands_for_its_experiments():
    names = [each.name for paper in PAPERS for each in (paper, *paper.experiments)]
    assert len(set(names)) == len(names)
    assert choose(["cbram", "rc"]) == [PAPERS[2]]


def sweeps(lab):
    for quick in (None, {"points": 3}):
        run = lab.measure("iv", "b1500:resistor", "", quick, points=5, shape="single")
        yield row(run.streams["iv"].rows, exactly(5), quantity=str(quick))


def test_only_rows_from_smaller_runs_go_unjudged(tmp_path):
    rows = performed(sweeps, tmp_path, quick=True).rows
    assert [(each.ours, each.verdict, each.reduced) for each in rows] == [
        (5, "met", ""),
        (3, "reduced", "points=3"),
    ]
    assert sorted(path.name for path in tmp_path.glob("job/*.h5")) == ["iv-2.h5", "iv.h5"]


def test_a_bench_file_cannot_be_named(tmp_path):
    def on_a_file(lab):
        yield lab.measure("iv", "bench.toml")

    outcome = performed(on_a_file, tmp_path)
    assert outcome.cut_short == "failed"
    assert "sim:bench.toml" in outcome.reason


def test_a_stopped_experiment_starts_no_run(tmp_path):
    (stop := threading.Event()).set()
    assert performed(sweeps, tmp_path, stop).cut_short == "stopped"
    assert not list(tmp_path.rglob("*.h5"))


def breaks(lab):
    """A <b>broken</b> experiment."""
    lab.panel("Drawn", Axis("x"), Axis("y")).line([0, 1], [1, 2])
    lab.panel("Never reached", Axis("x"), Axis("y"))
    yield row(np.float32(0.5), at_least(1))
    raise KeyError("gone")


def test_a_failure_keeps_the_rows_and_figures_before_it(tmp_path):
    papers = [Paper("mine", "My paper", (Experiment(breaks, "Fig. 1"),))]
    (job,) = jobs_of(papers, tmp_path, range(1, 2), False, OutsideData())
    sections = sections_of(papers, [job], [perform(job, Oversight())])
    record = write_reproduction(sections, tmp_path, range(1, 2), False)
    assert (record["status"], record["counts"]) == ("failed", {"missed": 1, "failed": 1})
    assert "raise KeyError" in (tmp_path / "breaks" / "error.txt").read_text("utf-8")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<img") == 1
    assert "&lt;b&gt;broken" in page
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        first = next(csv.DictReader(file))
    assert (first["value"], first["target"], first["verdict"]) == ("0.5", "≥ 1", "missed")


@pytest.mark.parametrize(
    ("rows", "option"), [(bayesnn.fashion, "--fashion-mnist"), (bayesnn.cifar, "--cifar10")]
)
def test_without_its_data_a_row_has_a_remedy_and_no_value(rows, option, tmp_path):
    (line,) = lines_of(Experiment(rows, ""), [performed(rows, tmp_path)])
    assert (line.verdict, line.simulated, line.value) == ("not run", "", None)
    assert option in line.note


@pytest.fixture
def authors(tmp_path):
    """Loops that lie at the floor, and a model that lies a decade above it."""
    for name, steps in (("threshold", 5), ("bipolar", 10)):
        out = np.r_[:steps, steps:0:-1] * 0.05
        voltage = np.r_[out, -out, 0]
        table = np.c_[voltage, np.full((len(voltage), 2), (30e-12, 300e-12))]
        np.savetxt(tmp_path / f"iv-{name}.csv", table, delimiter=",", header="V,I,model")
    (tmp_path / "relaxation-time.csv").write_text("V,width,time\n0.15,1e-7,5e-8\n")
    (tmp_path / "pulse-stream-3bit.csv").write_text("bits,a,b,c\n001,0,0,1\n")
    return tmp_path


def test_loops_are_judged_against_the_data_that_is_given(authors):
    rows = performed(cbram.loops, authors, data=gather(authors, None, None), drawn=False).rows
    assert [(each.paper, each.verdict) for each in rows] == 2 * [
        ("1.00 decades, their model", "missed")
    ]


def test_the_loops_fit_the_authors_own(shared, tmp_path):
    data = gather(shared / "papers" / "cbram-data", None, None)
    rows = performed(cbram.loops, tmp_path, data=data, drawn=False).rows
    assert [(each.paper[:4], each.verdict) for each in rows] == [("0.20", "met"), ("0.40", "met")]


@pytest.mark.parametrize("text", ["V,I\n1,2\n", "V,I,model\n1,2,x\n", "V,I,model\n1,2,nan\n"])
def test_a_wrong_table_is_refused_by_name(text, authors):
    (authors / "iv-bipolar.csv").write_text(text)
    with pytest.raises(Refused, match=r"iv-bipolar\.csv.*voltage, measured current"):
        gather(authors, None, None)
