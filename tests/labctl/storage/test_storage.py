import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import pytest

import labctl
from labctl import Column, Refused
from labctl.storage import recorder
from labctl.storage.checkpoints import load_checkpoint
from labctl.storage.hdf5 import growing
from labctl.storage.recovery import recover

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
    assert stored.summary["long"] == "µ" * 3000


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


def test_a_run_stops_before_the_disk_is_full(bench, monkeypatch):
    """So the rows that were already taken are all kept."""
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
    assert (run.status, run.streams["rows"]["n"].tolist()) == ("failed", [1, 2, 3, 4])
    with pytest.raises(Refused, match="No space left"):
        labctl.run("iv", bench, out="next.h5")


def test_a_second_ctrl_c_cannot_put_columns_out_of_step(bench, monkeypatch):
    append = growing._extend

    def interrupted(dataset, rows):
        before = append(dataset, rows)
        if dataset.name.endswith("/a"):
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        return before

    monkeypatch.setattr(growing, "_extend", interrupted)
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


def test_single_rows_of_every_type_come_back_as_given(bench):
    row = {"f8": 0.1, "f4": 0.5, "i8": -(2**62) - 1, "u1": 255, "i2": -3, "u8": 2**63 + 1}
    streams = {
        "all": {kind: Column(dtype=kind) for kind in row},
        "flag": {"on": Column(dtype="?")},
    }
    with labctl.session(bench, "types", streams) as session:
        session.record_row("all", **row)
        session.record_row("all", **dict(reversed(row.items())))
        session.record_row("all", **row | {"i2": -3.0, "f8": np.float64(0.1)})
        session.record_row("flag", on=True)
    stored = labctl.load(session.path).streams
    assert {kind: column.tolist() for kind, column in stored["all"].items()} == {
        kind: [value] * 3 for kind, value in row.items()
    }
    assert stored["flag"]["on"].tolist() == [True]


def test_blocks_may_be_empty_transposed_or_text(bench):
    streams = {"pairs": {"x": Column(shape=(2,)), "name": Column(dtype="S4")}, "none": {"x": ""}}
    with labctl.session(bench, "odd", streams) as session:
        session.record("pairs", x=np.arange(6).reshape(2, 3).T, name=["a", "bc", "def"])
        session.record("none", x=[])
    stored = labctl.load(session.path).streams
    assert stored["pairs"]["x"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert (stored["pairs"]["name"].tolist(), stored["none"].rows) == ([b"a", b"bc", b"def"], 0)


@contextmanager
def files_no_larger_than(size):
    """As a quota or a FAT drive: the disk shows room, and a write fails all the same."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with patch.object(sys, "dont_write_bytecode", True):  # it would be left cut short
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("rows", "state"), [(10**6, 1), (1, 10**6)])
def test_a_write_that_fails_keeps_the_earlier_rows_and_checkpoint(
    rigged, monkeypatch, tmp_path_factory, rows, state
):
    elsewhere = [tmp_path_factory.mktemp("elsewhere")]
    monkeypatch.setattr("labctl.storage.recorder.rescue_folders", lambda lost: elsewhere)
    bench, rig = rigged("sim:b1500:resistor")
    with (
        files_no_larger_than(4 * 2**20),
        pytest.raises(labctl.LabctlError, match=r"File too large\. Earlier rows are kept"),
        labctl.session(bench, "fill", {"rows": {"n": ""}}, out="full.h5") as session,
    ):
        bench.smu.bias(labctl.Bias("top", 0.5, 1e-3))
        session.record("rows", n=[1, 2])
        session.checkpoint({"state": 7})
        session.record("rows", n=np.full(rows, 3))
        session.checkpoint({"state": np.ones(state)})
    assert not rig.emulators["b1500"].outputs_on
    run = labctl.load("full.h5")
    assert run.status == "failed"
    assert run.streams["rows"]["n"].tolist() == [1, 2] + [3] * (rows == 1)
    assert load_checkpoint(run.path)["procedure"] == {"state": 7}
    assert sorted(path.name for path in Path().iterdir()) == ["full.h5", "full.h5.checkpoint.npz"]


def test_a_file_that_cannot_be_made_leaves_nothing(bench):
    whole = labctl.run("iv", bench, points=3, out="whole.h5").path
    with files_no_larger_than(5000):
        with pytest.raises(Refused, match="File too large"):
            labctl.run("iv", bench, out="new.h5")
        with pytest.raises(Refused, match="File too large"):
            recover(whole, Path("copy.h5"))
    assert list(Path().iterdir()) == [whole]


def test_a_file_in_the_place_of_the_runs_folder_is_refused(bench):
    Path("runs").touch()
    with pytest.raises(Refused, match="cannot be written"):
        labctl.run("iv", bench)


def test_a_live_run_is_seen_as_running_through_a_link(bench):
    with labctl.session(bench, "live", {}) as session:
        try:
            Path("latest.h5").symlink_to(session.path)
        except OSError:
            pytest.skip("this user may not make links")
        if not Path("latest.h5").exists():
            pytest.skip("Wine reports a link that it has not made")
        assert labctl.load("latest.h5").status == "running"


class Counting(labctl.Procedure):
    name = "test-counting"
    streams = {"s": {"n": Column()}}  # noqa: RUF012
    cut_at = None

    def acquire(self):
        for n in range(int(self.resumption.state["n"]) if self.resumption else 0, 4):
            if n == self.cut_at:
                raise labctl.Aborted
            self.record("s", n=n)
            self.checkpoint(n=n + 1)


def test_a_resumed_run_cut_off_before_its_first_checkpoint_can_be_resumed(monkeypatch):
    monkeypatch.setattr(Counting, "cut_at", 2)
    second = labctl.resume(labctl.run(Counting, "sim:b1500:resistor").path)
    assert (second.status, second.streams["s"].rows) == ("aborted", 0)
    monkeypatch.setattr(Counting, "cut_at", None)
    assert labctl.resume(second.path).streams["s"]["n"].tolist() == [2, 3]


def test_a_run_never_resumes_from_the_checkpoint_of_a_deleted_namesake(monkeypatch):
    monkeypatch.setattr(Counting, "cut_at", 2)
    labctl.run(Counting, "sim:b1500:resistor", out="a.h5").path.unlink()
    monkeypatch.setattr(Counting, "cut_at", 0)
    labctl.run(Counting, "sim:b1500:resistor", out="a.h5")
    with pytest.raises(Refused, match="cannot be resumed"):
        labctl.resume("a.h5")


def test_a_reader_that_comes_as_the_file_is_made_cannot_fail_the_run(bench, monkeypatch):
    fcntl, create = pytest.importorskip("fcntl"), recorder.create

    def create_and_hold(path, header):
        create(path, header)
        reader = path.open("rb")
        fcntl.flock(reader, fcntl.LOCK_SH)  # as HDF5 does
        threading.Timer(0.05, reader.close).start()

    monkeypatch.setattr(recorder, "create", create_and_hold)
    assert labctl.run("iv", bench, points=3).status == "finished"


OUTSIDE_READER = """
import h5py, sys
try:
    with h5py.File("live.h5", swmr=True, locking={locking}) as file:
        print(file["streams/s/n"][:].tolist(), flush=True)
        sys.stdin.read()
except OSError as error:
    print("locked out" if "lock" in str(error) else error, flush=True)
"""


@pytest.mark.parametrize("locking", [False, None])
def test_h5py_in_another_process_reads_a_live_run_or_is_turned_away(bench, locking):
    """Windows would deny the writer while the reader held HDF5's lock."""
    command = [sys.executable, "-c", OUTSIDE_READER.format(locking=locking)]
    with labctl.session(bench, "live", {"s": {"n": ""}}, out="live.h5") as session:
        session.record("s", n=1)
        session.checkpoint({})
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
            is_fenced = sys.platform == "win32" and locking is None
            assert reader.stdout.readline().strip() == (b"locked out" if is_fenced else b"[1.0]")
            session.record("s", n=2)
            session.checkpoint({})
        with h5py.File("live.h5", swmr=True, locking=False) as file:
            assert file["streams/s/n"][:].tolist() == [1, 2]
    assert labctl.load("live.h5").status == "finished"


@pytest.mark.parametrize(
    ("owner", "name"),
    [(growing.GrowingFile, "_reserve"), (growing, "_open_for_swmr"), (Path, "replace")],
)
def test_a_passing_denial_is_ridden_out(monkeypatch, owner, name):
    allowed, calls = getattr(owner, name), itertools.count()

    def denied_at_first(*arguments):
        if next(calls) % 2 == 0:
            raise PermissionError(errno.EACCES, "denied")
        return allowed(*arguments)

    monkeypatch.setattr(owner, name, denied_at_first)
    run = labctl.run(Counting, "sim:b1500:resistor")
    assert (run.status, run.streams["s"]["n"].tolist()) == ("finished", [0, 1, 2, 3])


def test_a_checkpoint_waits_for_a_program_that_has_the_last_one_open(bench):
    with labctl.session(bench, "scanned", {}, out="a.h5") as session:
        session.checkpoint({"n": 1})
        threading.Timer(0.1, Path("a.h5.checkpoint.npz").open("rb").close).start()  # noqa: SIM115
        session.checkpoint({"n": 2})
        assert load_checkpoint(session.path)["procedure"] == {"n": 2}


def test_a_checkpoint_written_with_numpy_2_0_loads():
    np.savez("a.h5.checkpoint.npz", **{"procedure/n": 7})
    with zipfile.ZipFile("a.h5.checkpoint.npz", "a") as archive:
        archive.writestr("allow_pickle.npy", archive.read("procedure/n.npy"))
    assert load_checkpoint(Path("a.h5"))["procedure"] == {"n": 7}


def test_the_checkpoint_goes_only_once_the_run_is_stored_as_finished():
    def full(self, name, text):
        if "wall_s" in text:
            raise OSError(errno.ENOSPC, "full")

    with patch.object(growing.GrowingFile, "append_text", full), pytest.raises(labctl.LabctlError):
        labctl.run(Counting, "sim:b1500:resistor", out="a.h5")
    assert labctl.resume("a.h5", out="b.h5").status == "finished"
    assert not Path("b.h5.checkpoint.npz").exists()
