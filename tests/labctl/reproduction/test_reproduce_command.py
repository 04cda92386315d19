"""`labctl reproduce` with its worker processes. CI runs all experiments with --quick."""

import importlib
import json
from pathlib import Path

import pytest

import labctl
from labctl.reproduction import catalogue
from labctl.reproduction.jobs import Experiment
from labctl.reproduction.spreading import spread

MISHAPS = """
import os
from labctl.reproduction.rows import OUTCOME, Row, at_least

def dies(lab):
    yield os._exit(1)

def misses(lab):
    yield Row("Size", 2, 1, "", OUTCOME, at_least(2))

def endless(lab):
    yield Row("Size", 2, 2, "", OUTCOME, at_least(2))
    lab.measure("iv", "b1500:resistor", cycles=10**6)
"""


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Puts some of the mishaps in place of the papers, where a new process can import them."""
    (tmp_path / "mishaps.py").write_text(MISHAPS)
    monkeypatch.syspath_prepend(tmp_path)

    def offer(*names):
        module = importlib.import_module("mishaps")
        experiments = tuple(Experiment(getattr(module, name), "Fig. 1") for name in names)
        monkeypatch.setattr(catalogue, "PAPERS", (catalogue.Paper("mine", "Mine", experiments),))

    return offer


def test_an_experiment_leaves_its_runs_figures_and_table(cli, monkeypatch):
    monkeypatch.setenv("LABCTL_BENCH", "no-such-bench.toml")
    done = cli("reproduce", "transfer", "cifar", "--json", "--processes=1", "--out", "Zoë's runs")
    record, folder = done.json, Path("Zoë's runs")
    assert (done.code, record["counts"]) == (0, {"met": 4, "not run": 1})
    assert record == json.loads((folder / "table.json").read_text("utf-8"))
    assert "[2/2] transfer: 4 met" in done.err
    (row,) = (each for each in record["rows"] if each["quantity"] == "Drain current at 2 V")
    assert (row["paper"], row["basis"]) == ("63 µA", "fitted")
    run = labctl.load(*record["experiments"]["transfer"]["runs"])
    assert run.simulated
    assert row["value"] == run.summary["on_current_A"] == pytest.approx(6.3e-5, rel=0.15)
    page = (folder / "report.html").read_text("utf-8")
    assert page.count("<img") == len(run.plots)
    assert 'href="transfer/transfer.h5"' in page

    again = cli("reproduce", "transfer", "--out", folder)
    assert (again.code, "is not empty" in again.err) == (2, True)


def test_a_process_that_dies_costs_only_its_own_experiment(cli, offer):
    offer("dies", "misses")
    done = cli("reproduce", "--processes=1")
    assert done.code == 1
    assert "Its process died" in done.out
    assert "1 missed, 1 failed" in done.out


def test_ctrl_c_keeps_what_is_done_and_writes_the_report(cli, offer, monkeypatch):
    offer("misses", "endless", "dies")
    pressed = []

    def press_once_a_run_is_going(ended, running):
        if any(doing.startswith("iv") for doing in running.values()) and not pressed:
            pressed.append(Path("out/endless/iv.h5").exists())
            raise KeyboardInterrupt

    monkeypatch.setattr(
        "labctl.cli.commands.reproduce.spread",
        lambda jobs, processes, _: spread(jobs, processes, press_once_a_run_is_going),
    )
    done = cli("reproduce", "--processes=1", "--json", "--out=out")
    assert done.code == 130
    assert [row["verdict"] for row in done.json["rows"]] == ["missed", "met", "stopped", "stopped"]
    assert labctl.load("out/endless/iv.h5", streams=False).status == "aborted"
    assert "was interrupted" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("transistors", "Did you mean 'transistor'"),
        ("--seeds=0", "from 1"),
        ("--seed=-1", "from 0"),
        ("--processes=0", "at least 1"),
        ("--cbram-data=.", "iv-threshold.csv"),
        ("--fashion-mnist=.", "train-images"),
        ("--cifar10=nowhere", "no folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(words, said, cli, tmp_path):
    done = cli("reproduce", words)
    assert (done.code, said in done.err) == (2, True)
    assert not list(tmp_path.iterdir())
