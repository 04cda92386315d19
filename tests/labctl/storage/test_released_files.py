"""What 0.2.0 stored beside its measured runs. Never remake the archive."""

import shutil
from pathlib import Path

import pytest
from pytest import approx

import labctl


@pytest.fixture(autouse=True)
def unpacked(isolated):
    archive = Path(__file__).parents[2] / "stored" / "files-of-0.2.0.tar.xz"
    shutil.unpack_archive(archive)


def test_an_imported_run_keeps_its_units_and_is_reported(cli):
    run = labctl.load("imported.h5")
    assert (run.versions["labctl"], run.sample) == ("0.2.0", "W1")
    assert labctl.analyse(run, "resistance")["resistance_ohm"] == approx(2000)
    reported = cli("report", "imported.h5")
    assert (reported.code, reported.err) == (0, "")


def test_an_export_is_imported_as_simulated():
    run = labctl.import_file("tables")
    assert run.simulated
    assert labctl.analyse(run, "resistance")["resistance_ohm"] == approx(1e4, rel=0.01)


def test_a_twin_responds_as_it_did(measure):
    run = measure("pulse", "sim:b1500:twin.toml", set_pulses=16, reset_pulses=16)
    ends = [run.summary[f"{end}_conductance_S"] for end in ("lowest", "highest")]
    assert ends == approx([30.3e-12, 211e-12], rel=0.05)


def test_the_example_bench_files_are_read(cli):
    benches = sorted(Path("benches").glob("*.toml"))
    assert [cli("describe", each).err for each in benches] == [""] * 7
