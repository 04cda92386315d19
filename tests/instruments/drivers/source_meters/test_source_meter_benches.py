"""What a lab with one or two source meters can measure, and how it is wired."""

from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import Refused, Spot

MODELS = "k2400", "k2450", "k2600"
SLOW = {"set_width": 2e-3, "reset_width": 2e-3, "set_amplitude": -0.95, "reset_amplitude": 1.3}
each_model = pytest.mark.parametrize("model", MODELS)


def bench_file(tables, simulation='device = "resistor"'):
    text = f"simulated = true\nsimulation = {{ {simulation} }}\n{tables}"
    Path("lab.toml").write_text(text, "utf-8")
    return "lab.toml"


def one_meter(model, options="", channels="smu = 1"):
    return f"""
        terminals = {{ top = {{ {channels} }}, bottom = "ground" }}
        [instruments.meter]
        model = "{model}"
        address = "GPIB0::24::INSTR"
        {options}"""


@each_model
@pytest.mark.parametrize(("four_wire", "ohms"), [("false", 10_500), ("true", 10_000)])
def test_four_wires_take_out_the_leads(sim_bench, model, four_wire, ohms):
    leads = 'device = "resistor", lead_resistance = "500 ohm"'
    options = f'four_wire = {four_wire}\nsense_resistors = "100 kohm"'
    bench = sim_bench(bench_file(one_meter(model, options), leads))
    current = bench.smu.spot(Spot("top", 1, 1e-3)).current["top"]
    assert 1 / current == pytest.approx([ohms], rel=1e-3)


@each_model
@pytest.mark.parametrize("resistors", ["", 'sense_resistors = "1 Gohm"'])
def test_four_wires_are_refused_if_a_lifted_probe_could_raise_the_output(model, resistors):
    with pytest.raises(Refused, match="sense_resistors"):
        labctl.open_bench(bench_file(one_meter(model, f"four_wire = true\n{resistors}")))


@pytest.mark.parametrize("model", MODELS[:2])
def test_a_device_at_the_rear_is_seen_only_from_there(rigged, model):
    bench, rig = rigged(bench_file(one_meter(model, 'panel = "rear"')))
    assert bench.smu.spot(Spot("top", 1, 1e-3)).current["top"] == pytest.approx([1e-4], rel=1e-3)
    rig.emulators["meter"].write(b":ROUT:TERM FRON;:OUTP ON\n")
    assert bench.smu.spot(Spot("top", 1, 1e-3)).current["top"] == pytest.approx([0], abs=1e-9)


@pytest.mark.parametrize("model", MODELS[:2])
@pytest.mark.parametrize("after", ["hold", "bias", "off"])
def test_a_sweep_cut_short_by_its_compliance_ends_at_0_volts(rigged, model, after):
    simulation = f'device = "resistor", after_list = "{after}"'
    bench, rig = rigged(bench_file(one_meter(model), simulation))
    blocks = list(bench.smu.sweep(labctl.Sweep("top", 0, 1, 11, 55e-6, stop_on_compliance=True)))
    assert blocks[-1].voltage[-1] == pytest.approx(0.6)
    assert rig.circuit.drives[f"{model}.smu1"].voltage == 0


@each_model
def test_a_replay_gives_the_same_data(cli, model):
    bench = "--bench", f"sim:{model}:resistor"
    assert cli("run", "iv", "points=3", *bench, "--transcript", "--out", "a.h5").code == 0
    runs = labctl.load("a.h5"), labctl.replay("a.h5")
    assert np.array_equal(*(run.streams["iv"]["current"] for run in runs))


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        (one_meter("k2450", channels="smu = 2"), "has only channel 1"),
        (one_meter("k2600", channels="smu = 3"), r"1 \(A\) and 2 \(B\)"),
        (one_meter("k2400", channels="smu = 1, pulser = 1"), "needs no pulser"),
        (one_meter("k2600", 'panel = "rear"'), "panel"),
    ],
)
def test_slips_in_the_bench_file_are_named(tables, words):
    with pytest.raises(Refused, match=words):
        labctl.open_bench(bench_file(tables))


def test_one_2450_forms_cycles_and_pulses_a_cell_as_a_b1500a_does(sim_bench):
    def session(model):
        bench = sim_bench(f"sim:{model}:rram-pristine", seed=1)
        formed = labctl.run("forming", bench).summary
        loops = labctl.run("iv", bench, cycles=4, points=41).summary
        pulses = labctl.run("pulse", bench, set_pulses=4, reset_pulses=4, **SLOW).summary
        return formed | loops | pulses

    meter, analyser = session("k2450"), session("b1500")
    assert (meter["outcome"], meter["cycles_that_reset"]) == ("formed", 4)
    # The cell's own spread from cycle to cycle is about 5 % in voltage.
    for name, share in {
        "forming_voltage_V": 0.03,
        "set_voltage_V": 0.15,
        "on_resistance_ohm": 0.15,
        "highest_conductance_S": 0.15,
    }.items():
        assert meter[name] == pytest.approx(analyser[name], rel=share), name


@each_model
def test_endurance_can_be_pulsed(measure, model):
    strong = SLOW | {"set_amplitude": -1.3, "reset_amplitude": 1.7}
    summary = measure("endurance", f"sim:{model}:rram", cycles=3, mode="pulsed", **strong).summary
    assert (summary["cycles_read"], summary["failed_cycles"]) == (3, 0)


@pytest.mark.parametrize("drain", ["k2450", "b1500"])
def test_two_units_share_a_transistor(measure, drain):
    path = bench_file(
        f"""
        instruments.a = {{ model = "{drain}", address = "GPIB0::18::INSTR" }}
        instruments.b = {{ model = "k2400", address = "GPIB0::24::INSTR" }}
        terminals = {{ drain = {{ smu = "a.1" }}, source = "ground", gate = {{ smu = "b.1" }} }}""",
        'device = "transistor"',
    )
    two, one = (
        measure("transfer", bench, points=11).summary for bench in (path, "sim:k2600:transistor")
    )
    for name in ("on_current_A", "off_current_A", "rising_threshold_V"):
        assert two[name] == pytest.approx(one[name], rel=0.05), name


def test_sampling_sees_the_johnson_noise_of_a_resistor(sim_bench):
    def deviation(seconds):
        request = labctl.Sampling(
            "top", 0, 1e-3, 0.1, 400, acquisition=labctl.Acquisition(1e-8, seconds)
        )
        blocks = sim_bench("sim:k2450:resistor").smu.sample(request)
        return np.concatenate([block.current["top"] for block in blocks]).std()

    johnson = np.sqrt(4 * 1.38e-23 * 298 / 1e4 / (2 * np.array([2e-3, 32e-3])))
    assert [deviation(2e-3), deviation(32e-3)] == pytest.approx(johnson, rel=0.15)


@pytest.mark.parametrize(
    ("procedure", "bench", "words"),
    [
        ("pulse", "sim:k2450:telegraph", "at least 2 ms. .* HV-SPGU or the 4200's PMU"),
        ("pund", "sim:k2450:fe-diode-pad", "B1500A with a WGFMU .* 4200 with a 4225-PMU"),
        ("pund", "sim:b1500:fe-diode-pad", "Its 'b1500' would do with a WGFMU"),
        ("scope-noise", "sim:k2600:rram", "InfiniiVision"),
        ("transfer", "sim:k2450:transistor", "such as sim:k2600:transistor"),
    ],
)
def test_a_bench_that_cannot_run_a_procedure_says_which_instrument_would(procedure, bench, words):
    with pytest.raises(Refused, match=words):
        labctl.run(procedure, bench)


@pytest.mark.parametrize("device", ["rram", "fe-diode"])
def test_a_presets_pulses_are_slow_and_low_on_a_source_meter(measure, device):
    run = measure("pulse", f"sim:k2450:{device}", set_pulses=4, reset_pulses=4)
    first, on, off = run.streams["pulse"]["conductance"][::4]
    assert on > 5 * first and on > 1.3 * off
    assert set(run.streams["pulse"]["width"][1:]) == {2e-3}


def test_a_users_own_fast_pulses_are_refused_and_not_stretched(measure):
    device = """
        [device]
        limits.top = { voltage = [-2, 2], current = "1 mA" }
        read = { voltage = 0.2, compliance = "1 mA" }
        set = { amplitude = -1.3, width = "1 us" }
        reset = { amplitude = 1.85, width = "1 us" }"""
    with pytest.raises(Refused, match="at least 2 ms"):
        measure("pulse", bench_file(one_meter("k2450") + device, 'device = "rram"'))


@each_model
def test_a_sweep_takes_little_longer_than_its_waits_and_integration(sim_bench, model):
    bench = sim_bench(f"sim:{model}:resistor")
    start, reading = bench.clock.now(), labctl.Acquisition(integration=0.02)
    list(bench.smu.sweep(labctl.Sweep("top", 0.2, 0.8, 101, 1e-3, delay=0.01, acquisition=reading)))
    assert 1 < (bench.clock.now() - start) / (101 * 0.03) < 1.2


@pytest.mark.parametrize(("model", "once"), [("k2450", "AZER:ONCE"), ("k2600", "autozero = 1")])
def test_a_zero_that_is_a_minute_old_is_taken_again(model, once):
    with labctl.open_bench(f"sim:{model}:resistor", transcript=True) as bench:
        counts = []
        for wait in (0, 10, 55):
            bench.clock.sleep(wait)
            list(bench.smu.sample(labctl.Sampling("top", 0.5, 1e-3, 0.01, 5)))
            counts.append(sum(once in line for line in bench.transcript))
    assert counts == [1, 1, 2]


@each_model
def test_a_spot_read_takes_little_longer_than_its_wait_and_integration(sim_bench, model):
    bench, reading = sim_bench(f"sim:{model}:resistor"), labctl.Acquisition(integration=0.02)
    for _ in range(2):
        start = bench.clock.now()
        bench.smu.spot(labctl.Spot("top", 0.5, 1e-3, 0.01, acquisition=reading))
    assert 1 < (bench.clock.now() - start) / 0.03 < 1.2
