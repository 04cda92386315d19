"""What can be checked only by looking at the far side of the cables."""

from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.b1500.replies import parse_binary_samples, parse_elements
from instruments.core.requests import ImpedanceSweep, Waveform
from labctl import Acquisition, Bias, PulseTrain, Sampling, Status, Sweep
from labctl.storage.bundled_data import data_folder

ANALYSERS = ["b1500", "k4200"]


@pytest.mark.parametrize("analyser", ANALYSERS)
@pytest.mark.parametrize(
    ("pulses", "volt_squared_seconds"),
    [
        (PulseTrain("top", 2, 1e-3, count=3), 3 * 4e-3),
        (
            Waveform(
                (0, 1e-6, 1e-3, 1.001e-3, 2e-3, 2.001e-3, 3e-3, 3.001e-3, 4e-3),
                {"top": (0, 2, 2, 0, 0, -1, -1, 0, 0)},
                5,
            ),
            5 * 5e-3,
        ),
    ],
)
def test_pulses_deliver_the_energy_asked_for(rigged, analyser, pulses, volt_squared_seconds):
    """A doubled level, a base of -0.5 V or a free run would each be far off."""
    bench, rig = rigged(f"sim:{analyser}:resistor")
    bench.pulser.fire(pulses)
    bench.clock.sleep(10)
    bench.make_safe()
    assert rig.cost.energy == pytest.approx(volt_squared_seconds / 1e4, rel=0.02)


@pytest.mark.parametrize("analyser", ANALYSERS)
def test_a_terminal_rests_at_zero_after_each_measurement(rigged, analyser):
    bench, rig = rigged(f"sim:{analyser}:resistor")
    for blocks in (
        bench.smu.sweep(Sweep("top", 1, 2, 3, 1e-3)),
        bench.smu.sample(Sampling("top", 1, 1e-3, 0.1, 3)),
    ):
        assert sum(map(len, blocks)) == 3
        assert all(drive.voltage == 0 for drive in rig.circuit.drives.values())


@pytest.mark.parametrize("analyser", ANALYSERS)
def test_the_gate_is_on_whenever_the_drain_is(rigged, analyser):
    bench, rig = rigged(f"sim:{analyser}:transistor")
    circuit, seen = rig.circuit, []
    drive = circuit.drive

    def watch(port, setting):
        drive(port, setting)
        on_node = {circuit.wiring.get(p): d.voltage for p, d in circuit.drives.items()}
        seen.append((on_node.get(0, 0), on_node.get(2, 0)))

    circuit.drive = watch
    run = labctl.run("iv", bench, stop=0.5, points=3, compliance="100 uA", bias="gate=1V")
    assert "gate_current" in run.streams["iv"]
    bench.smu.bias(Bias("gate", 1, 1e-6), Bias("drain", 0.5, 1e-5))
    bench.make_safe()
    assert {gate for drain, gate in seen if drain} == {1}


@pytest.mark.parametrize("analyser", ANALYSERS)
def test_a_one_hour_sweep_does_not_time_out_and_arrives_as_it_runs(rigged, analyser):
    bench, _ = rigged(f"sim:{analyser}:resistor")
    lags = [
        bench.clock.now() - block.time[0]
        for block in bench.smu.sweep(Sweep("top", 0, 1, 601, 1e-3, delay=6))
    ]
    assert bench.clock.now() > 3600
    assert max(lags) < 60


@pytest.mark.parametrize(
    ("analyser", "message"), [("b1500", b"CN 3;DV 3,0,1,1e-3\r\n"), ("k4200", b"US;DV1,0,1,1e-3\0")]
)
def test_make_safe_also_ends_a_bias_that_something_else_applied(rigged, analyser, message):
    bench, rig = rigged(f"sim:{analyser}:resistor")
    rig.emulators[analyser].write(message)
    assert rig.emulators[analyser].outputs_on
    bench.make_safe()
    assert not rig.emulators[analyser].outputs_on


def test_both_analysers_agree_within_noise(measure):
    iv = [measure("iv", f"sim:{a}:resistor", points=21).streams["iv"] for a in ANALYSERS]
    assert iv[0]["voltage"] == pytest.approx(iv[1]["voltage"], abs=1e-3)
    assert iv[0]["current"] == pytest.approx(iv[1]["current"], rel=0.003, abs=1e-7)
    # The same seed gives the same cell, but not the same luck for each of its pulses.
    Path("even.toml").write_text('extends = "fe-diode"\nparameters.cycle_spread = 0')
    values = {"set_pulses": 8, "reset_pulses": 8}
    pulse = [measure("pulse", f"sim:{a}:even.toml", **values).streams["pulse"] for a in ANALYSERS]
    assert pulse[0]["conductance"] == pytest.approx(pulse[1]["conductance"], rel=0.03, abs=1e-12)


def test_a_long_b1500_sweep_takes_few_writes():
    with labctl.open_bench("sim:b1500:resistor", transcript=True) as bench:
        bench.transcript.clear()
        assert sum(map(len, bench.smu.sweep(Sweep("top", 0, 1, 1001, 1e-3)))) == 1001
        writes = [line for line in bench.transcript if '"write"' in line and "ERRX?" not in line]
    assert len(writes) <= 8


def test_b1500_sampling_flags_skipped_samples(rigged):
    bench, _ = rigged("sim:b1500:fe-diode")
    blocks = list(
        bench.smu.sample(
            Sampling("top", 1.5, 1e-6, 2e-3, 20, acquisition=Acquisition(integration=1e-3))
        )
    )
    time, status = (
        np.concatenate([getattr(b, name) for b in blocks]) for name in ("time", "status")
    )
    assert np.array_equal(np.diff(time) > 3e-3, status[1:] & Status.GAP.value > 0)


@pytest.mark.parametrize("binary", ["true", "false"])
def test_b1500_fast_sampling_in_either_format(rigged, binary):
    text = (data_folder("benches") / "b1500.toml").read_text(encoding="utf-8")
    text = text.replace(
        "[analyser]", f'simulation.device = "resistor"\n[analyser]\nbinary = {binary}'
    )
    Path("b.toml").write_text(text.replace("gate =", "# gate ="), encoding="utf-8")
    bench, _ = rigged("b.toml")
    for voltage, flagged in ((0.5, False), (1.5, True)):
        blocks = list(
            bench.smu.sample(
                Sampling("top", voltage, 1e-4, 1e-4, 6000, acquisition=Acquisition(1e-4))
            )
        )
        assert np.diff(np.concatenate([b.time for b in blocks])) == pytest.approx([1e-4] * 5999)
        assert np.concatenate([b.current["top"] for b in blocks]).mean() == pytest.approx(
            min(voltage, 1) / 1e4, rel=0.01
        )
        assert all((b.status > 0).all() == flagged for b in blocks)
    assert bench.smu.spot(labctl.Spot("top", 0.1, 1e-3)).current["top"] == pytest.approx(
        [1e-5], rel=0.01
    )


def test_b1500_status_codes_and_the_overflow_value():
    data = b"008CI+100.0000E-06,132CI+01.00000E-03,001CI+199.9990E+99,  0CI-009.5350E-12\r"
    current, status = parse_elements(data, 1).currents(0, channel=3)
    assert current == pytest.approx([1e-4, 1e-3, np.nan, -9.535e-12], nan_ok=True, abs=0)
    assert status.tolist() == [Status.COMPLIANCE, Status.OTHER_COMPLIANCE, Status.OVERFLOW, 0]
    with pytest.raises(ValueError, match="channel"):
        parse_elements(data, 1).currents(0, channel=4)


def test_b1500_binary_scale():
    """Count × range / 10⁶, on the 1 nA range of channel 1."""
    data = bytes.fromhex("0600 00000007 0001810b 000186a0 0001")
    assert parse_binary_samples(data, 2).values.tolist() == [[7, pytest.approx(1e-10, abs=0)]]


def test_an_open_interlock_is_named(rigged):
    Path("hv.toml").write_text(
        'extends = "resistor"\n[device.limits]\ntop = { voltage = [0, 60], current = 0.01 }'
    )
    bench, rig = rigged("sim:b1500:hv.toml")
    rig.emulators["b1500"].interlock_open = True
    with pytest.raises(labctl.InstrumentError, match="Close the interlock"):
        labctl.run("iv", bench, stop=60, points=3, compliance="10 mA")
    assert not rig.emulators["b1500"].outputs_on


@pytest.mark.parametrize("analyser", ANALYSERS)
@pytest.mark.parametrize(("start", "stop"), [(-2, 2), (2, 0.5), (0.5, 2)])
def test_a_finished_sweep_only_moves_towards_zero(rigged, analyser, start, stop):
    """A jump back to a start of -2 V would reset the cell that the sweep had just set."""
    bench, rig = rigged(f"sim:{analyser}:resistor")
    circuit, levels = rig.circuit, []
    drive = circuit.drive

    def watch(port, setting):
        drive(port, setting)
        if setting and circuit.wiring.get(port) == 0:
            levels.append(setting.voltage)

    circuit.drive = watch
    as_blocks_came = [levels[-1] for _ in bench.smu.sweep(Sweep("top", start, stop, 3, 1e-3))]
    after = np.array(levels[np.flatnonzero(np.isclose(levels, stop, atol=2e-3))[0] :])
    assert ((after >= 0) & (after < stop + 2e-3)).all()
    assert as_blocks_came[-1] == 0


@pytest.mark.parametrize("integration", [1e-3, 15e-3])
def test_the_b1500_integrates_for_as_long_as_asked(rigged, integration):
    bench, _ = rigged("sim:b1500:resistor")
    sweep = Sweep("top", 0, 1, 11, 1e-3, acquisition=Acquisition(1e-3, integration))
    time = np.concatenate([block.time for block in bench.smu.sweep(sweep)])
    assert integration <= np.diff(time).mean() < integration + 1e-3


@pytest.mark.parametrize("analyser", ANALYSERS)
def test_a_capacitance_unit_does_not_drop_a_bias_in_silence(rigged, analyser):
    Path("both.toml").write_text(
        'extends = "resistor"\n[device.limits]\ntop = { voltage = [-2, 2], current = 1e-3 }\n'
        "bottom = { voltage = [-2, 2], current = 1e-3 }"
    )
    bench, _ = rigged(f"sim:{analyser}:both.toml")
    bench.smu.bias(Bias("bottom", 0.5, 1e-3))
    with pytest.raises(labctl.Refused, match="holds 'bottom' at 0 V"):
        list(bench.impedance.measure(ImpedanceSweep("top", (1e4,))))


def test_the_4200_does_not_hold_an_idle_terminal_above_its_current_limit(rigged):
    """KXCI would raise the gate's 10 pA to its own least compliance without saying so."""
    Path("thin.toml").write_text(
        'extends = "transistor"\n[device.limits]\ndrain = { voltage = [-1, 3], current = 1e-3 }\n'
        "gate = { voltage = [-1, 3], current = 1e-11 }"
    )
    bench, rig = rigged("sim:k4200:thin.toml")
    with pytest.raises(labctl.Refused, match="compliance on 'gate'"):
        bench.smu.spot(labctl.Spot("drain", 0.1, 1e-4))
    assert not rig.emulators["k4200"].outputs_on


def test_a_b1500_fetches_samples_on_a_low_fixed_range_in_blocks(sim_bench):
    bench, low = sim_bench("sim:b1500:fe-diode"), labctl.Acquisition(current_range=1e-9)
    blocks = list(bench.smu.sample(labctl.Sampling("top", 1.0, 1e-6, 0.05, 200, acquisition=low)))
    assert sum(map(len, blocks)) == 200 and bench.cost.bus_messages < 200
    assert max(block.time[-1] - block.time[0] for block in blocks) < 0.5
