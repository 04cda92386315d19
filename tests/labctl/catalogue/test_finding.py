import shutil
import sqlite3
from datetime import date
from pathlib import Path

import h5py
import pytest

import labctl
from labctl.catalogue import describing, index


@pytest.fixture
def wafer(store):
    for name, volts, amperes, labels in (
        ("a", -0.8, 1e-4, {"sample": "W3", "device": "A1", "area": "25 um2", "anneal": "400 C"}),
        ("b", -0.9, 2e-4, {"sample": "W3", "device": "A2", "area": "10x10 µm", "anneal": "573K"}),
        ("c", -1.0, 3e-4, {"sample": "W4", "device": "007", "notes": "Leaky", "flow": "30 sccm"}),
    ):
        summary = {"set_voltage_V": volts, "cycles": 2, "temperature_degC": 25.3}
        store(f"runs/{name}.h5", summary, {"set_compliance": amperes, "cycles": 3}, **labels)


def names(*given, **equal):
    return "".join(run.path.stem for run in labctl.find(*given, **equal))


def test_conditions_choose_by_label_date_setting_and_result(wafer):
    expected = {
        "sample=W3": "ab",
        "sample!=W3": "c",
        "device=A*": "ab",
        "device=A2,007": "bc",
        "device=7": "",
        "notes~leak": "c",
        "set_voltage_V<-0.9": "c",
        "set_voltage_V <= -900 mV": "bc",
        "set_compliance=200uA": "b",
        "set_compliance_A>0.15m": "bc",
        "area=100 um2": "b",
        "area<5e-7cm2": "a",
        "area=": "c",
        "area!=": "ab",
        "anneal>350C": "a",
        "flow>=30 sccm": "c",
        "temperature=298K": "abc",
        "cycles=2": "abc",
        "cycles_setting=2": "",
        "simulated=no": "",
        f"date={date.today():%Y-%m}": "abc",
        "date>today": "",
        "date>=yesterday": "abc",
    }
    assert {condition: names(condition) for condition in expected} == expected
    assert names("runs", "runs/a.h5", "runs/*.h5", sample="W3", device=["A1", "B"]) == "a"
    assert names([]) == ""


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("smaple=W3", "Did you mean 'sample'"),
        ("set_compliance>1V", "wrong unit"),
        ("sample<3", "not a number"),
        ("date>01/02/2027", "Write a date like"),
        ("nowhere", "no file or folder"),
    ],
)
def test_a_mistake_is_refused_and_never_just_finds_nothing(wafer, cli, word, message):
    done = cli("find", word)
    assert done.code == 2 and message in done.err


def test_the_table_has_a_row_a_run_in_si_units(wafer):
    table = labctl.table("runs")
    assert table["area_m2"][:2].tolist() == [25e-12, 100e-12] and table["area_m2"].isna()[2]
    assert table["anneal_degC"][:2].tolist() == [400, 299.85]
    assert (table["cycles"][0], table["cycles_setting"][0], table["device"][2]) == (2, 3, "007")
    assert table.attrs["units"]["set_compliance"] == "A"
    assert names(table[table["set_voltage_V"] < -0.85]) == "bc"
    assert labctl.table("runs", "sample=none").empty


def test_users_text_stays_text(store):
    texts = ["x'); DROP TABLE runs; --", "100%", "a_b", "[ab]", "W3, left", "A?", "1e3", "Ω"]
    for number, text in enumerate([*texts, "axb", "a", "AB", "1000"]):
        store(f"it's 100%/{number}.h5", sample=text)
    for text in texts:
        assert [run.sample for run in labctl.find("it's 100%", f"sample={text}")] == [text]


def test_the_index_spares_unchanged_files_and_notices_all_else(wafer, store, monkeypatch):
    read, describe = [], describing.describe_file
    monkeypatch.setattr(describing, "describe_file", lambda p: read.append(p.stem) or describe(p))
    assert (names(), names(), read) == ("abc", "abc", ["a", "b", "c"])
    Path("runs/a.h5").unlink()
    shutil.copy2(store("other.h5", sample="W4"), "runs/b.h5")
    store("runs/later/d.h5", sample="W4")
    assert (names(sample="W4"), read[3:]) == ("bcd", ["b", "d"])
    with sqlite3.connect(index.index_path()) as kept:
        assert kept.execute("SELECT count(*) FROM runs").fetchone() == (3,)
    kept.close()
    assert {path.suffix for path in Path("runs").rglob("*.*")} == {".h5"}


def test_an_index_that_is_damaged_or_cannot_be_made_costs_only_time(wafer, monkeypatch):
    names()
    index.index_path().write_bytes(b"not a database" * 500)
    assert names() == "abc" and index.index_path().read_bytes().startswith(b"SQLite")
    monkeypatch.setenv("LABCTL_CACHE", "runs/a.h5/cache")
    assert names() == "abc"


def test_a_live_run_is_never_listed_as_it_was(monkeypatch):
    monkeypatch.setattr(index, "_SETTLED", -1)
    with labctl.open_bench("sim:b1500:resistor") as bench, labctl.session(bench, "own", {}):
        assert [run.status for run in labctl.find()] == ["running"]
    assert [run.status for run in labctl.find()] == ["finished"]


def test_the_command_lists_runs_and_what_it_left_out(wafer, cli):
    Path("runs/cut.h5").write_bytes(Path("runs/a.h5").read_bytes()[:3000])
    found = cli("find", "runs", "sample=W3", "set_voltage_V<-0.85", "--json").json
    assert [(Path(run["file"]).name, run["set_voltage_V"]) for run in found["runs"]] == [
        ("b.h5", -0.9)
    ]
    done = cli("find", "--show", "set_compliance,area")
    assert "200 µA" in done.out and "25 µm²" in done.out and "cut.h5 is damaged" in done.err


def test_a_devices_history_counts_every_pulse_and_sweep(cli):
    with labctl.open_bench("sim:b1500:rram", seed=1) as bench:
        labctl.run("iv", bench, device="A1", cycles=2, points=11)
        labctl.run("endurance", bench, device="A1", cycles=5, verify=0)
        labctl.run("iv", bench, device="A2", points=11)
    found = cli("find", "device=A1", "--history", "--json").json
    assert (found["pulses"], found["sweeps"]) == (10, 4)
    assert [(run["lowest_voltage_V"], run["highest_voltage_V"]) for run in found["runs"]] == [
        (-1.5, 1.5),
        (-1.3, 1.85),
    ]


def test_a_label_that_another_program_made_a_list_is_damage(wafer):
    with h5py.File("runs/a.h5", "r+") as file:
        file.attrs["sample"] = ["W3"] * 50
    assert "not one value" in dict(labctl.find().left_out)["a.h5"]
