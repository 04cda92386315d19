"""Stresses that add up on unselected cells, long bursts among short ones, and heat."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.arrays.disturb import DisturbCheck
from instruments.core.errors import InstrumentError
from instruments.core.wiring import ArrayWiring
from instruments.safety.context import RunContext
from labctl import PulseTrain, Refused, Sampling, Spot
from labctl.benches.presets import load_preset
from simulated_backends.devices.base import Stimulus

THERMAL = '\n[thermal]\nmodel = "temptronic"\naddress = "GPIB0::9::INSTR"\nrange = [-60, 150]\n'
LONG_RESETS = "reset = { amplitude = 1.85, width = 1e-4 }"  # so that a burst may last 0.1 s


def shares(rig):
    """Each RRAM cell's conductance, as a share of the nominal range."""
    return rig.circuit.model.current(rig.circuit.cells, Stimulus(0.2)) / 0.2 / 370e-6


@pytest.fixture
def conducting(crossbar, rigged):
    def open_bench(**settings):
        bench, rig = rigged(crossbar("rram", 2, 2, profile=LONG_RESETS, **settings))
        rig.circuit.cells["filament"][:] = 2e-4
        return bench, rig

    return open_bench


@pytest.fixture
def heated(crossbar):
    def write(*given, **settings):
        path = Path(crossbar(*given, 2, 2, **settings))
        path.write_text(path.read_text("utf-8") + THERMAL, "utf-8")
        return str(path)

    return write


@pytest.mark.parametrize("in_one_run", [True, False])
def test_allowed_bursts_stop_once_they_have_moved_a_neighbour(conducting, in_one_run):
    bench, rig = conducting()
    before = shares(rig)
    with bench, pytest.raises(InstrumentError, match="has moved cell"):
        for _ in range(200):
            with nullcontext() if in_one_run else bench.running(RunContext()), bench.selecting(0):
                bench.pulser.fire(PulseTrain("top", 1.85, 0.045))
    assert 0.05 < np.abs(shares(rig) - before)[1:].max() < 0.1


def test_endurance_of_one_cell_looks_at_its_neighbours(conducting):
    bench, _ = conducting(drift_tolerance=0.002)
    with bench, pytest.raises(InstrumentError, match="has moved cell"):
        for _ in range(10):
            labctl.run("endurance", bench, cell=0, cycles=2, reset_width=0.045, set_width=1e-5)


def test_a_short_job_reads_no_other_cell(crossbar, measure):
    run = measure("pulse", crossbar("rram"), cell=0, set_pulses=2, reset_pulses=2)
    assert run.cost["relay_operations"] == 2 * (3 + 4)


@pytest.mark.parametrize(("tolerance", "reads"), [(0.05, False), (0.02, True)])
def test_neighbours_are_read_before_a_quarter_of_the_tolerance_can_go_unseen(
    conducting, tolerance, reads
):
    bench, _ = conducting(drift_tolerance=tolerance)
    with bench:
        bench.array.pulse(0, 1.85, 0.02)  # a fifth of the time in which a cell may move by 5 %
        assert (bench.cost.relay_operations > 12) is reads


def test_another_sample_between_two_runs_is_not_taken_for_drift(conducting):
    bench, rig = conducting()
    with bench:
        for filament in (2e-4, 5e-5):
            rig.circuit.cells["filament"][:] = filament
            with labctl.session(bench, "own", {}):
                bench.array.pulse(0, 1.85, 0.06)
                bench.array.pulse(0, 1.85, 0.06)
    assert bench.cost.drifted_cells == 0


def test_dc_is_watched_too_and_never_held_beyond_its_limits_time(crossbar, rigged):
    bench, _ = rigged(crossbar("fe-diode", 2, 2))
    with bench, bench.selecting(0):
        bench.check([Sampling("top", 1.5, 1e-6, 1.0, 3600)])
        with pytest.raises(Refused, match="3,600 s on end"):
            bench.check([Sampling("top", 1.7, 1e-6, 1.0, 3600)])
        with pytest.raises(InstrumentError, match="has moved cell"):
            for _ in range(40):
                bench.smu.spot(Spot("top", 3.5, 1e-6, delay=500))


def test_one_long_burst_refuses_the_whole_call(crossbar):
    with labctl.open_bench(crossbar("rram"), 1) as bench:
        with pytest.raises(Refused, match="on for over 1 ms"):
            bench.array.pulse([0, 1, 2], 1.85, 1e-6, [1, 1, 2000])
        assert bench.cost.pulses == 0


@pytest.mark.parametrize("name", ["rram", "fe-diode", "cbram", "transistor"])
def test_a_presets_hot_limit_leaves_its_cells_alone(moved_share, name):
    hot = load_preset(name).device.hot_disturb_limit
    assert moved_share(name, hot.voltage, 600, hot.temperature) < 0.05


def test_a_hot_array_is_held_to_its_hot_limit(heated, rigged, watch):
    bench, rig = rigged(heated("rram"))
    peaks, _ = watch(rig)
    with bench:
        bench.thermal.settle(125)
        bench.array.read(0)
        with pytest.raises(Refused, match=r"200 mV \(device.hot_disturb_limit\)"):
            bench.array.pulse(0, 1.85, 1e-6)
        bench.array.pulse(0, 0.5, 1e-6)
        bench.thermal.settle(140)
        with pytest.raises(Refused, match="hold up to 125 °C"):
            bench.array.pulse(0, 0.5, 1e-6)
        bench.thermal.rest()
        with pytest.raises(Refused, match="hold up to 125 °C"):
            bench.array.pulse(0, 0.5, 1e-6)
        assert peaks[1:].max() <= 0.2001
        bench.clock.sleep(600)
        bench.array.pulse(0, 1.85, 1e-6)


def test_a_file_with_no_hot_limit_only_reads_a_hot_array(heated, measure):
    bench = heated("resistor", profile='disturb_limit = "1 V"\ndc_disturb_limit = "1 V"')
    measure("array-map", bench, temperature=85)
    measure("iv", bench, cell=0, stop=0.9, points=2, temperature=-40)
    with pytest.raises(Refused, match=r"At 85 °C .* device\.hot_disturb_limit"):
        measure("iv", bench, cell=0, stop=0.9, points=2, temperature=85)


@pytest.mark.parametrize(
    ("values", "message"),
    [({"temperature": 125}, "hot_disturb_limit"), ({"pulses": 2000}, "on for over 1 ms")],
)
def test_a_hot_or_long_job_is_refused_before_it_starts(heated, values, message):
    with labctl.open_bench(heated("rram")) as bench, pytest.raises(Refused, match=message):
        labctl.make_procedure("pulse-cells", bench, amplitude=1.85, **values).check()


@pytest.mark.parametrize("exponent", [1, 2, 4, 30])
@pytest.mark.parametrize("volts", [0.47, 0.53, 0.6])
def test_a_dose_between_the_two_limits_is_safe_however_sharp_the_threshold(volts, exponent):
    """Each cell has ln τ = a + (b/V)ⁿ, and just meets both limits."""
    way = (volts**-exponent - 0.65**-exponent) / (0.45**-exponent - 0.65**-exponent)
    harmless = 1e-3 * (600 / 1e-3) ** way
    check = DisturbCheck(ArrayWiring(rows=(1,), columns=(2,)), {}, load_preset("rram").device, 0.0)
    assert check.dose(volts, harmless) >= 1
