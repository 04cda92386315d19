"""Small files that copy the traps in real labs' retention, endurance, pulse and noise data."""

from pathlib import Path

import pytest
from pytest import approx

import labctl

CASES = Path(__file__).parents[2] / "cases"


@pytest.fixture
def analysed(tmp_path):
    def of(file, analysis, **options):
        run = labctl.import_file(CASES / file, out=tmp_path / "run.h5")
        return labctl.analyse(run, analysis, **options)

    return of


@pytest.mark.parametrize("file", ["retention_from_zero.csv", "retention_clock.csv"])
def test_retention_counts_from_its_first_read(analysed, file):
    found = analysed(file, "retention")
    assert found["first_conductance_S"] == approx(50e-6, rel=1e-3)
    assert found["retention"] == "falls by 10 % within the run"
    assert found["retention_time_s"] == approx(89, abs=2)
    assert (found["reads"], found["time_counted_from"]) == (60, "the first read")


def test_retention_from_a_source_meters_buffer(analysed):
    found = analysed("smu_buffer.csv", "retention")
    assert found["last_read_s"] == approx(29.8, abs=0.05)
    assert found["retention_time_s"] == approx(6.3, abs=0.3)


@pytest.mark.parametrize("options", [{}, {"train_length": 100}])
def test_trains_are_not_cut_on_their_plateaus(analysed, options):
    found = analysed("pulses_plateau.csv", "nonlinearity", **options)
    assert found["potentiation_nonlinearity"] == approx(9.9, abs=0.1)
    assert found["depression_nonlinearity"] == approx(9.6, abs=0.1)


def test_a_cell_that_recovered_is_not_stuck(analysed):
    columns = {"cycle": 4, "on_resistance": 2, "off_resistance": 3}
    found = analysed("endurance_recovers.tsv", "endurance", **columns)
    assert (found["endurance"], found["endurance_cycles"]) == ("recovered", 20_000)
    assert (found["first_failure_at_cycles"], found["first_recovery_at_cycles"]) == (6100, 6600)
    assert (found["cycles_read"], found["reads_failed"]) == (200, 5)


def test_a_filters_slope_is_not_the_devices(analysed):
    found = analysed("noise_filtered.csv", "noise")
    assert found["slope"] == [None]
    assert "filter" in found["note"][0] and "bandwidth" in found["note"][0]


def test_each_bias_step_has_its_own_telegraph_noise(analysed):
    found = analysed("telegraph_in_steps.csv", "noise")
    assert found["voltage_V"] == approx([0.1, 0.2, 0.3])
    assert (found["low_level_A"][1], found["high_level_A"][1]) == approx((20e-6, 20.8e-6), 1e-3)
    assert (found["low_dwell_s"][1], found["high_dwell_s"][1]) == approx((17e-3, 5.5e-3), 0.1)
