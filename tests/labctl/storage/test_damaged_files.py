"""Files that were cut short, zeroed or changed. benchmarks/truncations.py tries thousands."""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest

import labctl
from labctl import Column, Refused
from labctl.benches.presets import load_preset
from labctl.benches.toml_files import parse_toml
from labctl.storage import reader
from labctl.storage.checkpoints import checkpoint_path, load_checkpoint, save_checkpoint
from labctl.storage.hdf5 import opening
from labctl.storage.hdf5.create import Header
from labctl.storage.recorder import Recorder
from labctl.storage.recovery import recover

ROWS = 30_000
TRUE = {
    "time": np.arange(ROWS) / 7,
    "current": np.random.default_rng(0).normal(size=ROWS),
    "status": np.zeros(ROWS, "u1"),
}
BURSTS = [[0, 10], [1, 10], [2, 10]]
RUN = Path("run.h5")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The bytes of one run, as a kill and as its end leave it."""
    path = tmp_path_factory.mktemp("whole") / "run.h5"
    columns = {name: Column(dtype=values.dtype.str) for name, values in TRUE.items()}
    recorder = Recorder(path, Header("own", {"rows": columns}, True))
    for block, rows in enumerate(np.split(np.arange(ROWS), 3)):
        recorder.note_burst(*BURSTS[block])
        recorder.record("rows", **{name: values[rows] for name, values in TRUE.items()})
        recorder.flush()
    killed = path.read_bytes()
    recorder.conclude("finished", {"answer": 42}, {})
    recorder.close()
    return {"killed": killed, "finished": path.read_bytes()}


def damaged(data, kept, damage):
    RUN.write_bytes(data[:kept].ljust(len(data) if damage == "zeroed" else 0, b"\0"))
    return RUN


def true_rows(path):
    stream = labctl.load(path).streams["rows"]
    for name, values in TRUE.items():
        assert np.array_equal(stream[name], values[: stream.rows])
    return stream.rows


@pytest.mark.parametrize("damage", ["cut", "zeroed"])
@pytest.mark.parametrize("kind", ["killed", "finished"])
def test_every_cut_is_refused_or_gives_true_rows(whole, kind, damage, monkeypatch):
    monkeypatch.setattr(reader, "_LOADED_AT_ONCE", 0)
    data, saved = whole[kind], []
    for kept in (0, 20, 5000, *range(14_001, len(data), 100_001), len(data) - 1):
        path, copy = damaged(data, kept, damage), Path(f"{kept}.h5")
        try:
            labctl.load(path, streams=False)
        except Refused:
            with pytest.raises(Refused):
                true_rows(path)
        else:  # a report that has listed a run can also read it
            assert true_rows(path) == ROWS and damage == "zeroed"
        with suppress(Refused):
            assert reader.load_bursts(path).tolist() == BURSTS
        with suppress(Refused):
            recover(path, copy)
        if copy.exists():
            saved.append(true_rows(copy))
            assert saved[-1] == ROWS or labctl.load(copy).status == "interrupted"
            with suppress(Refused):
                assert reader.load_bursts(copy).tolist() == BURSTS
    assert saved == sorted(saved) and len(set(saved)) > 3 and saved[-1] == ROWS


def test_commands_name_the_damage_and_the_remedy(whole, cli):
    damaged(whole["killed"], 300_000, "cut")
    for command in ("show", "export", "report"):
        outcome = cli(command, RUN)
        assert outcome.code == 2 and "bytes are missing" in outcome.err and "recover" in outcome.err
    outcome = cli("recover", RUN)
    assert f"keeps {true_rows('run-recovered.h5'):,} of its 30,000 rows" in outcome.err
    assert "of its 30,000 rows" in labctl.load("run-recovered.h5").log
    with h5py.File("run-recovered.h5") as file:
        assert file["streams/rows/time"][8000] == 8000 / 7
    assert cli("report", ".").code == 0
    assert "run.h5 is damaged" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_rows_left_on_disk_are_refused_if_the_file_is_damaged_later(whole, damage, monkeypatch):
    monkeypatch.setattr(reader, "_LOADED_AT_ONCE", 0)
    RUN.write_bytes(whole["killed"])
    stream = labctl.load(RUN).streams["rows"]
    damaged(whole["killed"], 400_000, damage)
    with pytest.raises(Refused, match="damaged"):
        stream.read("current", slice(-10, None))


def test_a_file_without_marks_opens_whole_and_shows_a_number_that_zeros_split(whole):
    RUN.write_bytes(whole["finished"])
    with h5py.File(RUN, "r+") as file:  # as 0.2.0 wrote it
        del file["bursts"]
        for column in file["streams/rows"].values():
            del column.attrs["nonzero_bytes"]
    assert (true_rows(RUN), len(reader.load_bursts(RUN))) == (ROWS, 0)
    last = TRUE["current"][-5:].tobytes()
    RUN.write_bytes(RUN.read_bytes().replace(last, last[:4].ljust(len(last), b"\0")))
    with pytest.raises(Refused, match="zeros have replaced"):
        labctl.load(RUN)


@pytest.mark.parametrize(("name", "first"), [("current", 8192), ("time", ROWS - 5)])
def test_a_killed_run_without_marks_shows_zeros_that_cannot_be_true(whole, name, first):
    RUN.write_bytes(whole["finished"])
    with h5py.File(RUN, "r+") as file:
        column = file["streams/rows"][name]
        del column.attrs["nonzero_bytes"]
        column.attrs["units"], column[first:] = "A", 0
    assert labctl.load(RUN).streams["rows"].rows == ROWS  # its summary vouches for the zeros
    with h5py.File(RUN, "r+") as file:
        file["status"][()] = b"running"
    with pytest.raises(Refused, match="zeros have replaced"):
        labctl.load(RUN)


def test_rows_that_a_power_cut_left_as_a_hole_are_not_recovered_as_zeros(whole):
    last = TRUE["time"][-100:].tobytes()[3:]
    RUN.write_bytes(whole["killed"].replace(last, bytes(len(last))))
    with pytest.raises(Refused, match="zeros have replaced"):
        labctl.load(RUN)
    recover(RUN, Path("copy.h5"))
    assert true_rows("copy.h5") == ROWS - 100


def test_a_changed_count_of_pulses_is_refused(whole):
    noted = np.array(BURSTS, np.int64)
    RUN.write_bytes(whole["killed"].replace(noted.tobytes(), (noted & ~2).tobytes()))
    with pytest.raises(Refused, match="pulses that were sent"):
        reader.load_bursts(RUN)


def test_a_cut_import_is_refused_and_recovered_with_its_text_and_flags(cli):
    rows = "".join(f"{n},{9.91e37 if n == 3 else n + 1},note {n}\n" for n in range(50))
    Path("table.csv").write_text(f"V,I,remark\n{rows}")
    assert cli("import", "table.csv", "--out", "whole.h5").code == 0
    data, true = Path("whole.h5").read_bytes(), labctl.load("whole.h5").streams["data"]
    with pytest.raises(Refused, match="damaged"):
        labctl.load(damaged(data, len(data) - 1, "cut"))
    recover(RUN, Path("copy.h5"))
    copy = labctl.load("copy.h5").streams["data"]
    assert copy.to_pandas().equals(true.to_pandas()) and copy.source == true.source


def test_ctrl_c_while_reading_is_not_taken_for_damage(whole, monkeypatch):
    RUN.write_bytes(whole["finished"])
    read = opening.FileView.readinto
    for fatal in range(0, 30, 3):
        calls = iter(range(10**6))

        def interrupted(view, buffer, calls=calls, fatal=fatal):
            if next(calls) == fatal:
                raise KeyboardInterrupt
            return read(view, buffer)

        monkeypatch.setattr(opening.FileView, "readinto", interrupted)
        with pytest.raises(KeyboardInterrupt):
            labctl.load(RUN)


STATE = {"procedure/done": np.array(7), "bench/cells": np.arange(6.0).reshape(2, 3)}


@pytest.mark.parametrize("has_checksum", [True, False])
def test_a_checkpoint_with_a_cut_or_a_changed_bit_is_refused_or_unchanged(has_checksum):
    path = checkpoint_path(RUN)
    np.savez(path, **STATE)  # as 0.2.0 did
    if has_checksum:
        save_checkpoint(RUN, load_checkpoint(RUN))
    data = path.read_bytes()
    flipped = [data[:n] + bytes([x ^ 1 << n % 8]) + data[n + 1 :] for n, x in enumerate(data)]
    for content in (
        *flipped[:: 7 if has_checksum else 1],
        *(data[:n] for n in range(0, len(data), 11)),
    ):
        path.write_bytes(content)
        try:
            parts = load_checkpoint(RUN)
        except Refused as refusal:
            assert "is damaged" in str(refusal)
        else:
            np.testing.assert_equal(
                {f"{p}/{n}": parts[p][n] for p in parts for n in parts[p]}, STATE
            )


@pytest.mark.parametrize("change", [None, np.zeros(2), np.array("7"), np.array(8)])
def test_a_checkpoint_that_is_a_valid_zip_with_other_contents_is_refused(change):
    save_checkpoint(RUN, {"procedure": {"done": 7, "begun": False}})
    with np.load(checkpoint_path(RUN)) as file:
        arrays = dict(file) | {"procedure/done": change}
    np.savez(checkpoint_path(RUN), **{k: v for k, v in arrays.items() if v is not None})
    with pytest.raises(Refused, match="contents have changed"):
        load_checkpoint(RUN)


def test_what_an_old_checkpoint_lacks_is_refused_by_name():
    np.savez(checkpoint_path(RUN), **STATE)
    shutil.copy(checkpoint_path(RUN), checkpoint_path(Path("other.h5")))
    parts = load_checkpoint(Path("other.h5"))
    with pytest.raises(Refused, match="has no 'run'"):
        parts["run"]
    with pytest.raises(Refused, match="has no 'epoch'"):
        parts["procedure"]["epoch"]
    zipfile.ZipFile(checkpoint_path(RUN), "w").close()
    with pytest.raises(Refused, match="does not hold the state"):
        load_checkpoint(RUN)


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 5000 + "]" * 5000,
        "a = " + "{b = " * 200 + "1" + "}" * 200,
        "a" + ".b" * 400_000 + " = 1",
        "[a" + " . 'b'" * 50 + "]",
    ],
    ids=["lists", "tables", "key", "heading"],
)
def test_deep_toml_is_refused(text):
    with pytest.raises(Refused, match="over 32 deep"):
        parse_toml(text, "bench.toml")


def test_an_endless_number_or_chain_of_presets_is_refused():
    with pytest.raises(Refused, match="not valid TOML"):
        parse_toml("a = " + "1" * 5000, "bench.toml")
    for number in range(40):
        Path(f"{number}.toml").write_text(f'extends = "{number + 1}.toml"')
    with pytest.raises(Refused, match="over 32 presets"):
        load_preset("0.toml")
