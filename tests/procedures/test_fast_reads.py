"""Pulsed procedures on the pulse units that read between their own pulses."""

import gzip
import signal
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import FastReads, PulseStep, ReadStep, Refused, Sequence, SmuReads

FAST = ("k4200", "b1500-wgfmu")
STORED = Path(__file__).parents[1] / "stored"
sources = pytest.mark.parametrize("source", FAST)


def resistor(ohms):
    Path("fixed.toml").write_text(
        f'extends = "resistor"\nparameters.resistance = {ohms}.0\n[device]\n'
        'conductance = ["30 uS", "400 uS"]\nread = { voltage = "0.2 V", time = "100 us" }'
    )
    return "fixed.toml"


def conductances(bench, *steps, reads, repeats=1):
    blocks = bench.play(Sequence(steps, repeats, reads))
    return np.concatenate([block.current["top"] / block.voltage for block in blocks])


@sources
def test_fast_and_smu_reads_of_one_state_agree(source):
    """Within 0.5 % and 100 nA, as stated for this range. The PMU's own 100 Ω would be 3 %."""
    read = ReadStep("top", 0.2, 100e-6)
    with labctl.open_bench(f"sim:{source}:rram", seed=1) as bench:
        list(bench.smu.sweep(labctl.Sweep("top", 0, -1.5, 16, 300e-6)))
        bench.clock.sleep(60)
        fast, slow = (
            conductances(bench, read, reads=reads, repeats=8).mean()
            for reads in (FastReads(96e-6), SmuReads(1e-3))
        )
    assert slow > 200e-6
    assert fast == pytest.approx(slow, abs=0.005 * slow + 100e-9 / 0.2)


@sources
def test_a_sequence_leaves_the_state_that_its_single_steps_leave(rigged, source):
    """The cell has no spread here, so one run of each way is enough."""
    spreads = "range_spread step_spread cycle_spread set_deviation growth_deviation "
    spreads += "rupture_deviation thinning_spread"
    zeros = "".join(f"{name} = 0\n" for name in spreads.split())
    Path("even.toml").write_text(f'extends = "rram"\n[parameters]\n{zeros}')
    read = ReadStep("top", 0.2, 100e-6)
    up, down = (PulseStep("top", volts, 1e-6, count=4) for volts in (-1.3, 1.85))
    steps, found = (up, labctl.WaitStep(150e-6), read, down, labctl.WaitStep(150e-6), read), []
    for reads in (FastReads(96e-6, 1e-3), SmuReads(1e-3)):
        with rigged(f"sim:{source}:even.toml")[0] as bench:
            found.append(conductances(bench, *steps, reads=reads, repeats=2))
    assert np.ptp(found[1]) > 30e-6
    assert found[0] == pytest.approx(found[1], rel=0.04)


@sources
def test_200_pulses_with_their_reads_take_under_1_2_s(measure, source):
    run = measure("pulse", f"sim:{source}:{resistor(5000)}", set_pulses=100, reset_pulses=100)
    assert run.streams["pulse"]["pulse"].tolist() == list(range(201))
    assert run.streams["pulse"]["conductance"] == pytest.approx(200e-6, rel=0.02)
    assert (run.summary["read_mode"], run.cost["bench_s"] < 1.2) == ("fast", True)


def test_a_setting_of_the_smu_chooses_the_smu(measure):
    few = {"set_pulses": 1, "reset_pulses": 0}
    assert measure("pulse", "sim:k4200:rram", integration=2e-3, **few).summary["read_mode"] == "smu"
    with pytest.raises(Refused, match="read_compliance needs an SMU"):
        measure("pulse", "sim:k4200:rram", read_mode="fast", read_compliance=1e-4, **few)


@sources
def test_endurance_stops_soon_after_a_failure_and_stores_the_overrun(measure, source):
    run = measure("endurance", f"sim:{source}:{resistor(5000)}", cycles=10_000, failures=3)
    rows, overrun = run.streams["endurance"], run.summary["overrun_cycles"]
    assert run.summary["cycles"] == len(rows["cycle"]) == 3 + overrun == run.cost["pulses"] / 2
    assert 0 < rows["time"][-1] - rows["time"][2] < 0.25


@sources
def test_ctrl_c_ends_a_long_sequence_within_a_second_and_keeps_every_read(rigged, source):
    bench, rig = rigged(f"sim:{source}:{resistor(5000)}")
    wait, due, pressed = rig.clock.wait, rig.clock.now() + 0.6, []

    def pressing(seconds):
        if not pressed and rig.clock.now() + seconds > due:
            pressed.append(rig.clock.now())
            signal.raise_signal(signal.SIGINT)
        wait(seconds)

    rig.clock.wait = pressing
    with bench, pytest.raises(KeyboardInterrupt):
        try:
            labctl.run("endurance", bench, cycles=10**6, failures=10**6, out="stopped.h5")
        finally:
            late, drives = rig.clock.now() - pressed[0], list(rig.circuit.drives.values())
    run = labctl.load("stopped.h5")
    assert late < 1 and not any(drive.voltage for drive in drives)
    assert len(run.streams["endurance"]["cycle"]) == run.cost["pulses"] / 2 > 100


@pytest.mark.parametrize("mode", ["fast", "smu"])
def test_a_resumed_run_keeps_its_kind_of_read(stopped, mode):
    cycles = 400 if mode == "fast" else 4
    bench, values = f"sim:k4200:{resistor(5000)}", {"cycles": cycles, "failures": cycles}
    first = stopped("endurance", bench, lambda done: done > 0, read_mode=mode, **values)
    second = labctl.resume(first.path)
    assert (first.status, second.summary["read_mode"]) == ("aborted", mode)
    assert first.cost["pulses"] + second.cost["pulses"] == 2 * cycles


def test_a_run_that_labctl_0_2_stopped_goes_on_with_smu_reads():
    for name in ("endurance-0.2.0.h5", "endurance-0.2.0.h5.checkpoint.npz"):
        Path(name).write_bytes(gzip.decompress((STORED / f"{name}.gz").read_bytes()))
    run = labctl.resume("endurance-0.2.0.h5")
    assert (run.status, run.summary["read_mode"], run.summary["cycles"]) == ("finished", "smu", 4)


@sources
def test_a_pulses_energy_is_the_devices_own(measure, source):
    """Of 500 Ω, beside which the PMU's return channel has 50 Ω."""
    pulses = {"start": 0.5, "stop": 1, "points": 2, "width": 1e-5, "current_range": 5e-3}
    run = measure("pulse-iv", f"sim:{source}:{resistor(500)}", sense="during", **pulses)
    joule = run.streams["pulses"]["current"] ** 2 * 500 * 1e-5
    assert run.summary["total_pulse_energy_J"] == pytest.approx(joule.sum(), rel=0.02)


@pytest.mark.parametrize("variant", ["", "kept-points"])
def test_the_pmu_is_sent_only_what_is_new_if_it_allows_that(variant):
    Path("bench.toml").write_text(
        f"""
        simulated = true
        analyser = {{ model = "k4200", address = "GPIB0::17::INSTR" }}
        simulation = {{ device = "resistor", kxci = "{variant}" }}
        terminals = {{ top = {{ smu = 1, pulser = 1 }}, bottom = {{ smu = 2, pulser = 2 }} }}
        pulses = {{ voltage_limit = "5 V", unlimited_current = true }}
        """
    )
    with labctl.open_bench("bench.toml", seed=1) as bench:
        messages = []
        for volts in (0.5, -0.9, 0.5, 0.7, -0.9):
            before, read = bench.cost.bus_messages, ReadStep("top", volts, 1e-4)
            (block,) = bench.play(Sequence((read,), 1, FastReads(1e-4)))
            assert block.current["top"] == pytest.approx([volts / 10.1e3], rel=0.01)
            messages.append(bench.cost.bus_messages - before)
    assert (messages[4] < 0.7 * messages[3]) == (variant == "")


@sources
def test_write_verify_keeps_to_pulses_that_a_measuring_channel_can_make(measure, source):
    run = measure("program", f"sim:{source}:rram", target=100e-6)
    assert (run.summary["read_mode"], run.summary["yield"]) == ("fast", 1)
