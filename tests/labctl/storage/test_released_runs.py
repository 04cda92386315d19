"""A lab's folder as each release left it: nearly every procedure, a stopped run and a stopped plan.

as-read.json holds what that release's own reader gave for each file. Never remake the archives.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import labctl
from labctl.services.viewing.run_pages import page_of


@pytest.fixture(params=["0.1.0", "0.2.0"])
def as_read(request):
    archive = Path(__file__).parents[2] / "stored" / f"runs-of-{request.param}.tar.xz"
    shutil.unpack_archive(archive)
    assert labctl.load("iv.h5").versions["labctl"] == request.param
    return json.loads(Path("as-read.json").read_text("utf-8"))


def digest(column):
    return hashlib.sha256(repr(column.tolist()).encode()).hexdigest()[:12]


def test_every_run_opens_whole(as_read):
    assert len(as_read) > 25
    for name, then in as_read.items():
        run = labctl.load(name)
        now = {
            "procedure": run.procedure,
            "status": run.status,
            "parameters": run.parameters,
            "summary": run.summary,
            "streams": {
                title: {column: digest(stream[column]) for column in stream.units}
                for title, stream in run.streams.items()
            },
        }
        assert json.dumps(now, sort_keys=True) == json.dumps(then, sort_keys=True), name


@pytest.mark.slow
def test_the_folder_is_found_reported_and_exported(as_read, cli):
    assert len(labctl.find(".", sample="W1")) == sum(
        "/" not in name and name != "stopped.h5" for name in as_read
    )
    reported = cli("report", ".", "--out", "all.html")
    page = Path("all.html").read_text("utf-8")
    assert (reported.code, reported.err) == (0, "")
    assert [name for name in as_read if Path(name).name not in page] == ["night/plan.h5"]
    assert not labctl.export(".", to="csv", out="exported").left_out


def test_the_window_has_a_page_for_every_run(as_read):
    pages = [page_of(Path(name)) for name in as_read]
    assert all(page.findings.sections for page in pages)


def test_a_stopped_run_goes_on(as_read):
    run = labctl.resume("stopped.h5")
    assert (run.status, run.streams["endurance"]["cycle"][-1]) == ("finished", 60)


def test_a_stopped_plan_goes_on_and_repeats_no_finished_run(as_read, cli):
    assert cli("resume", "night/plan.h5").code == 0
    runs = [labctl.load(path) for path in sorted(Path("night").glob("0*.h5"))]
    finished = [(run.device, run.procedure) for run in runs if run.status == "finished"]
    steps = ("forming", "iv", "iv")
    assert sorted(finished) == [(cell, step) for cell in ("A1", "A2", "A3") for step in steps]
