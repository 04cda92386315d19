import csv
import gzip
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import labctl
from labctl.storage import corrections
from labctl.storage.recovery import recover

STORED = Path(__file__).parents[2] / "stored"
POLARISATION = "remanent_polarisation_at_most_uC_per_cm2"


def readings(path):
    streams = labctl.load(path).streams
    return {
        (name, each): streams[name][each].tobytes() for name in streams for each in streams[name]
    }


def test_a_correction_is_what_every_reader_sees_and_keeps_the_earlier_values(cli, measure):
    run = measure("iv", "sim:b1500:resistor", points=5, sample="W3", notes="first")
    before = readings(run.path)
    words = "sample=W4", "notes=", "area=25 um2", "temperature=358.15K", "position=3,4", "lot=07"
    assert cli("label", run.path, *words).code == 0
    labctl.label(run, sample="W5")
    shown = cli("show", run.path, "--json").json
    assert (shown["sample"], shown["notes"], shown["area_m2"]) == ("W5", "", 25e-12)
    assert shown["temperature_degC"] == shown["summary"]["temperature_degC"] == 85
    assert [each["earlier"]["sample"] for each in shown["corrections"]] == ["W3", "W4"]
    assert labctl.table("runs").loc[0, ["x", "y", "lot"]].tolist() == [3, 4, "07"]
    with h5py.File(run.path) as file:
        assert file.attrs["sample"] == "W5"
    labctl.label(run, temperature="")
    assert labctl.load(run.path).summary == run.summary and readings(run.path) == before
    assert [path.name for path in run.path.parent.iterdir()] == [run.path.name]


def test_results_follow_the_area_also_in_the_campaigns_table(cli):
    Path("p.toml").write_text('[[step]]\nprocedure = "pund"\nparameters = { samples = 1000 }')
    (row,) = labctl.run_plan("p.toml", out="night", seed=1).summary["runs"]
    table = Path("night/plan.csv")
    headings, cells = table.read_text("utf-8-sig").splitlines()
    table.write_text(f"{headings},mine,offset\n{cells},'=1,-0.5\n", "utf-8-sig")
    labctl.label("night", area=4 * row["summary"]["area_m2"], device="C1")
    (now,) = labctl.load("night/plan.h5").summary["runs"]
    run = labctl.load(Path("night", row["file"]))
    assert run.summary[POLARISATION] == pytest.approx(row["summary"][POLARISATION] / 4)
    assert (now["summary"], now["device"]) == (run.summary, "C1")
    (line,) = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    assert (float(line[POLARISATION]), line["device"]) == (run.summary[POLARISATION], "C1")
    assert (line["mine"], line["offset"], line["file"]) == ("'=1", "-0.5", row["file"])
    assert labctl.analyse(run, "polarisation")[POLARISATION] == run.summary[POLARISATION]


def test_a_label_and_a_setting_may_not_disagree(measure):
    with pytest.raises(labctl.Refused, match="differ"):
        measure("pund", area=1e-8, labels={"area": "25 um2"})


def test_results_that_cannot_be_worked_out_again_need_the_users_word():
    with labctl.open_bench("sim:b1500:resistor") as bench, labctl.session(bench, "own", {}) as own:
        own.summary["yield"] = 0.5
        with pytest.raises(labctl.Refused, match="still being written"):
            labctl.label(own.path, sample="W3")
    with pytest.raises(labctl.Refused, match="keep-results"):
        labctl.label(own.path, area="1 um2")
    labctl.label(own.path, area="1 um2", keep_results=True)
    assert labctl.load(own.path).summary["yield"] == 0.5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.h5", "area=25"], "with its unit"),
        (["a.h5", "area=25 uA"], "wrong unit"),
        (["a.h5", "temperature=-300"], "absolute zero"),
        (["a.h5", "position=3"], "two numbers"),
        (["a.h5", "status=finished"], "labctl uses it"),
        (["a.h5", "smaple=W3"], "Did you mean 'sample'"),
        (["a.h5", "missing.h5", "sample=W3"], "no file"),
        (["sample=W3"], "Name their files"),
    ],
)
def test_a_bad_label_changes_nothing(cli, store, words, message):
    before = store("a.h5").read_bytes()
    done = cli("label", *words)
    assert done.code == 2 and message in done.err and Path("a.h5").read_bytes() == before


def test_files_of_0_2_0_take_labels():
    Path("iv.h5").write_bytes(gzip.decompress((STORED / "iv-0.2.0.h5.gz").read_bytes()))
    for path in ("iv.h5", shutil.copy(STORED / "format-1.h5", ".")):
        before, summary = readings(path), labctl.load(path).summary
        labctl.label(path, device="B2", area="4 um2", keep_results=True)
        (found,) = labctl.find(path, "area=4um2")
        assert (found.device, found.load().summary, readings(path)) == ("B2", summary, before)


def test_a_killed_run_takes_labels_and_can_still_be_recovered():
    streams = {"data": {"current": "A"}}
    with (
        labctl.open_bench("sim:b1500:resistor") as bench,
        labctl.session(bench, "own", streams) as own,
    ):
        own.record("data", current=np.arange(1.0, 20_000))
        own._recorder.flush()
        shutil.copy(own.path, "killed.h5")
    before = readings("killed.h5")
    labctl.label("killed.h5", sample="W3", area="1 um2")
    assert labctl.load("killed.h5").status == "interrupted" and readings("killed.h5") == before
    os.truncate("killed.h5", Path("killed.h5").stat().st_size - 70_000)
    recover(Path("killed.h5"), Path("saved.h5"))
    assert labctl.load("saved.h5").labels == labctl.Labels("W3", area="1 um2")


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_point_leaves_the_old_run_or_the_new(store, request):
    """The process is killed before each line that stores the correction, and each write."""
    original = store("original.h5", {"a": 1}, sample="old").read_bytes()
    before, seen = readings("original.h5"), set()
    stride = 1 if request.config.getoption("--exhaustive") else 23

    def killing_at(last):
        lines = itertools.count()

        def trace(frame, event, argument):
            if not frame.f_code.co_filename.endswith(("corrections.py", "drafts.py")):
                return None
            if next(lines) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace

        return trace

    path = Path("run.h5")
    for last in itertools.count(0, stride):
        path.write_bytes(original)
        if not (child := os.fork()):
            try:
                sys.settrace(killing_at(last))
                with corrections.held_for_correction(path) as run:
                    corrections.store_correction(run, labctl.Labels("new"), {"a": 2})
            finally:
                os._exit(0)
        was_killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
        run = labctl.load(path)
        seen.add((run.sample, run.summary["a"], len(run.corrections), run.status))
        assert readings(path) == before
        if not was_killed:
            break
    assert seen == {("old", 1, 0, "finished"), ("new", 2, 1, "finished")} and last > 100
    assert sorted(each.name for each in Path().iterdir()) == ["original.h5", "run.h5"]
