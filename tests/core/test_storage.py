import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import labctl
from labctl import Column, Refused
from labctl.storage import recorder

WRITER = """
import itertools, sys, time, labctl
with labctl.open_bench("sim:b1500:resistor") as bench:
    with labctl.session(bench, "count", {"rows": {"n": "", "time": "s"}}, out="killed.h5") as run:
        for n in itertools.count():
            run.record_row("rows", n=n, time=time.time())
            print(n, time.time(), flush=True)
            time.sleep(0.005)
"""


@pytest.fixture
def bench():
    with labctl.open_bench("sim:b1500:resistor") as opened:
        yield opened


def test_a_killed_run_opens_as_interrupted_with_the_rows_a_reader_had_seen(cli):
    with subprocess.Popen([sys.executable, "-c", WRITER], stdout=subprocess.PIPE) as writer:
        try:
            seen = 0
            while seen < 100:
                assert writer.stdout.readline()
                live = labctl.load("killed.h5")
                assert live.status == "running"
                seen = live.streams["rows"].rows
        finally:
            writer.kill()
    shown = cli("show", "killed.h5", "--json").json
    rows = labctl.load("killed.h5").streams["rows"]["n"]
    assert shown["status"] == "interrupted"
    assert len(rows) >= seen
    assert np.array_equal(rows, np.arange(len(rows)))
    assert cli("recover", "killed.h5").code == 0
    with h5py.File("killed-recovered.h5") as copy:
        assert np.array_equal(copy["streams/rows/n"][:], rows)


def test_rows_reach_the_disk_while_the_procedure_is_blocked(bench):
    with labctl.session(bench, "wait", {"s": {"x": "V"}}) as run:
        run.record("s", x=1.0)
        for _ in range(400):
            if labctl.load(run.path).streams["s"].rows:
                break
            time.sleep(0.05)
        assert labctl.load(run.path).streams["s"]["x"].tolist() == [1.0]


def test_rows_and_blocks_keep_their_order_and_are_copied(bench):
    streams = {"s": {"x": "V", "n": Column(dtype="i4")}, "maps": {"g": Column("S", shape=(2, 2))}}
    with labctl.session(bench, "mixed", streams) as run:
        reused = np.array([1.0, 2.0])
        run.record("s", x=reused, n=7)
        reused[:] = 0
        run.record_row("s", n=8, x=3.0)
        run.record("s", x=[], n=9)
        run.record("maps", g=np.eye(2))
        run.summary["long"] = "µ" * 3000
    stored = labctl.load(run.path)
    assert stored.streams["s"]["x"].tolist() == [1, 2, 3]
    assert stored.streams["s"]["n"].tolist() == [7, 7, 8]
    assert stored.streams["maps"]["g"].tolist() == [[[1, 0], [0, 1]]]
    assert stored.summary == {"long": "µ" * 3000}


@pytest.mark.parametrize(
    "bad", [{"x": [1, 2], "n": [1, 2, 3]}, {"x": 1}, {"x": [[1, 2]], "n": 1}, {"x": "a", "n": 1}]
)
@pytest.mark.parametrize("method", ["record", "record_row"])
def test_a_bad_row_fails_at_once_and_earlier_rows_are_kept(bench, bad, method):
    with pytest.raises(Refused), labctl.session(bench, "bad", {"s": {"x": "", "n": ""}}) as run:
        run.record("s", x=1, n=2)
        getattr(run, method)("s", **bad)
    stored = labctl.load(run.path)
    assert (stored.status, stored.streams["s"]["n"].tolist()) == ("failed", [2])


def test_a_run_never_overwrites(cli, tmp_path):
    (tmp_path / "taken.h5").write_text("a night's data")
    outcome = cli("run", "iv", "--out", "taken.h5")
    assert (outcome.code, (tmp_path / "taken.h5").read_text()) == (2, "a night's data")
    assert os.listdir() == ["taken.h5"]  # noqa: PTH208


def test_a_failing_disk_stops_the_run_with_outputs_off(rigged, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    bench, rig = rigged("sim:b1500:resistor")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(labctl.LabctlError, match="No space left"):
        labctl.run("iv", bench, cycles=10**6, out="full.h5")
    assert not rig.emulators["b1500"].outputs_on
    assert labctl.load("full.h5").streams["iv"].rows > 0


def test_a_failing_analysis_costs_no_data(bench):
    class Odd(labctl.Procedure):
        name = "test-odd"
        streams = {"s": {"x": Column()}}  # noqa: RUF012
        analyses = ("resistance",)

        def acquire(self):
            self.record("s", x=[1, 2])

    run = labctl.run(Odd, bench)
    assert (run.status, run.streams["s"].rows) == ("finished", 2)
    assert "gave no result" in run.log


@pytest.mark.parametrize("content", [b"", b"not HDF5"])
def test_other_files_get_a_sentence(cli, content):
    Path("other.h5").write_bytes(content)
    outcome = cli("show", "other.h5")
    assert outcome.code == 2
    assert "not a run file" in outcome.err


def test_rows_stop_before_the_disk_is_full(bench, monkeypatch):
    """A write that meets a full disk leaves zeros among the rows."""
    real = shutil.disk_usage(".")
    with (
        pytest.raises(labctl.LabctlError, match="No space left"),
        labctl.session(bench, "fill", {"rows": {"n": ""}}, out="full.h5") as session,
    ):
        session.record("rows", n=[1, 2])
        session.checkpoint({})
        monkeypatch.setattr(shutil, "disk_usage", lambda path: real._replace(free=2**20))
        session.record("rows", n=[3, 4])
    run = labctl.load("full.h5")
    assert (run.status, run.streams["rows"]["n"].tolist()) == ("failed", [1, 2])
    with pytest.raises(Refused, match="No space left"):
        labctl.run("iv", bench, out="next.h5")


def test_a_second_ctrl_c_cannot_put_columns_out_of_step(bench, monkeypatch):
    append = recorder._append

    def interrupted(dataset, rows):
        append(dataset, rows)
        if dataset.name.endswith("/a"):
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(recorder, "_append", interrupted)
    with (
        pytest.raises(KeyboardInterrupt),
        labctl.session(bench, "two", {"rows": {"a": "", "b": ""}}, out="cut.h5") as session,
    ):
        session.record("rows", a=[1, 2], b=[3, 4])
        session.checkpoint({})
    assert labctl.load("cut.h5").streams["rows"]["b"].tolist() == [3, 4]


@pytest.mark.parametrize("bad", [float("nan"), 300])
def test_a_value_that_an_integer_column_cannot_hold_costs_no_other_row(bench, bad):
    with labctl.session(bench, "flags", {"rows": {"flag": Column(dtype="u1")}}) as session:
        session.record_row("rows", flag=1)
        with pytest.raises(Refused, match="does not fit"):
            session.record_row("rows", flag=bad)
    assert labctl.load(session.path).streams["rows"]["flag"].tolist() == [1]


def test_a_name_that_would_make_the_file_unreadable_is_refused_at_the_start(bench):
    with pytest.raises(Refused, match="dI/dV"), labctl.session(bench, "x", {"s": {"dI/dV": "S"}}):
        pass
